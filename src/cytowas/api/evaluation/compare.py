"""``cytowas.compare``."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas.api.result import Result, current_run, keywords_of, verb
from cytowas.association.corrections import Name
from cytowas.association.inputs import Inputs, Request, require_one_coefficient
from cytowas.association.options import CompareOptions
from cytowas.association.study_checks import checked
from cytowas.errors import InputError, listing
from cytowas.evaluation.comparison import Comparison, compare_corrections
from cytowas.evaluation.verdicts import BLIND_SPOTS, Check
from cytowas.options import check_choices, check_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page

_FEWEST_ROUNDS = 3


@dataclass(frozen=True, eq=False, repr=False)
class CompareResult(Result):
    """Several corrections of one study side by side, and the check of each on its data."""

    _comparison: Comparison

    @property
    def summary(self) -> pd.DataFrame:
        """Per correction: ``hits``, ``lambda``, overlap, change in effects, time, and the check's ``verdict``.

        A correction that could not run has only its ``reason``.
        """
        return self._comparison.summary

    @property
    def results(self) -> dict[str, pd.DataFrame]:
        """The per-CpG table of each correction that ran, as :func:`ewas` gives it."""
        places = {name: column.array for name, column in self._comparison.places.items()}
        return {name: tests.table.assign(**places) for name, tests in self._comparison.associations.items()}

    @property
    def overlap(self) -> pd.DataFrame:
        """Each correction's hits against each ``other``'s, within the ``universe`` of CpGs that both tested."""
        return self._comparison.overlap

    @property
    def hits(self) -> pd.DataFrame:
        """Per CpG that any correction finds: which do, how many, and the one that it is ``unique_to``."""
        return self._comparison.hits

    @property
    def common(self) -> pd.Index:
        """The CpGs that every correction finds."""
        return self._comparison.common

    @property
    def check(self) -> pd.DataFrame | None:
        """The ``true`` and ``false`` hits of each correction in each round of the check, if it ran."""
        return self._check.rounds if self._check else None

    @property
    def recommended(self) -> str | None:
        """The correction that did best in the check, if any did well."""
        return self._check.best[0] if self._check and self._check.best else None

    @property
    def advice(self) -> str:
        """The recommendation in words, and what the check cannot see."""
        return f"{self._check.advice}\n{BLIND_SPOTS}" if self._check else "The check did not run."

    def plot_qq(self, ax: "Axes | None" = None) -> "Axes":
        """Observed against expected p-values under each correction."""
        from cytowas.report import style
        from cytowas.report.association import plots

        return plots.plot_qq(style.axes(ax), self._comparison.associations)

    def plot_upset(self, ax: "Axes | None" = None) -> "Axes":
        """How the hits are shared between corrections."""
        from cytowas.report import style
        from cytowas.report.evaluation import compare_plots

        return compare_plots.plot_upset(style.axes(ax), self._comparison.called)

    def plot_concordance(self, ax: "Axes | None" = None) -> "Axes":
        """Each correction's effects against those of the chosen one."""
        from cytowas.report import style
        from cytowas.report.evaluation import compare_plots

        return compare_plots.plot_concordance(style.axes(ax), self._comparison)

    @property
    def _check(self) -> Check | None:
        return self._comparison.check

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"summary.csv": self.summary, "overlap.csv": self.overlap, "hits.csv": self.hits}
        if self._check:
            tables["check.csv"] = self._check.rounds
        return tables | {f"results-{name}.csv": table for name, table in self.results.items()}

    def _summary(self) -> dict[str, Any]:
        comparison = self._comparison
        return {
            "tested": comparison.design.tested,
            "samples": len(comparison.design.samples),
            "hits": {name: tests.n_hits for name, tests in comparison.associations.items()},
            "failed": list(self.summary.index[self.summary["reason"].notna()]),
            "against": comparison.against,
            "recommended": self.recommended,
        }

    def _page(self) -> "Page":
        from cytowas.report.evaluation.compare import compare_page

        return compare_page(self._comparison)


@verb("compare")
@keywords_of(CompareOptions)
def compare(options: CompareOptions) -> CompareResult:
    """Run several corrections on one study, and check which of them to trust on its data.

    Parameters that are not listed here are those of :func:`ewas`; each reaches the corrections that use it.

    Parameters
    ----------
    correct
        Names, as a list or separated by commas. By default ``none``, ``auto`` and the eight methods of
        Kaushal et al. (2017). One that cannot run becomes a row with its reason.
    against
        The correction that the summary's overlaps are with; by default ``sva``, as in that paper.
    rounds
        Of the check, each with a new pseudo-exposure and spiked effects. 0 skips the check.

    Raises
    ------
    InputError
        If the input cannot be used, or no correction can run.
    """
    names, against, rounds = list(check_choices("correct", options.correct, Name)), options.against, options.rounds
    if not names:
        raise InputError("Name at least one correction.")
    if against is not None and against not in names:
        raise InputError(f"against is {against!r}; choose another: it is not among {listing(names, 20)}.")
    check_count("rounds", rounds or None, _FEWEST_ROUNDS)
    study = Request.parse(options, names).study(Inputs.read(options))
    require_one_coefficient(study.design, "compare")
    study = checked(study, can_group=False)
    return CompareResult(current_run(), compare_corrections(study, names, against, rounds))
