"""``cytowas.lookup``."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas import defaults
from cytowas.api.result import Result, current_run, verb
from cytowas.errors import InputError, listing
from cytowas.io import Source
from cytowas.options import Memory, check_count
from cytowas.summaries.columns import Named
from cytowas.summaries.lookup.comparison import OUR_COLUMNS, Lookup, look_up
from cytowas.summaries.lookup.published import COLUMNS
from cytowas.summaries.naming import SeveralSources, by_name
from cytowas.summaries.reading import StatisticsSource, read_statistics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page


@dataclass(frozen=True, eq=False, repr=False)
class LookupResult(Result):
    """Which hits are known, and how each published study replicates."""

    _lookup: Lookup

    @cached_property
    def hits(self) -> pd.DataFrame:
        """Our hits, strongest first: whether each is ``known``, in how many ``studies``, and for which ``traits``."""
        return self._lookup.hits

    @cached_property
    def known(self) -> pd.DataFrame:
        """A row for each hit and each ``study`` that published it, with ``published_effect`` and ``published_p``."""
        return self._lookup.known

    @property
    def replication(self) -> pd.DataFrame:
        """Per published study, of its CpGs that we ``tested``: how many are ``hits``, ``nominal`` replications and of
        the ``same_sign``, each with its number ``_expected`` among matched CpGs and a ``_p``; and the ``correlation``
        of the effects."""
        return self._lookup.replication

    @property
    def methods(self) -> str:
        """A methods paragraph for exactly what ran."""
        return " ".join(map(str, self._lookup.methods))

    def plot_effects(self, study: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Our effects against those of a published study; by default the first in ``replication``."""
        from cytowas.report import style
        from cytowas.report.summaries.lookup import plot_effects, with_effects

        choices = with_effects(self.replication)
        if (study := study or next(iter(choices), None)) not in choices:
            raise InputError(f"The studies whose effects can be set beside ours are: {listing(choices)}.")
        return plot_effects(style.axes(ax), self._lookup, str(study))

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"hits.csv": self.hits, "known.csv": self.known, "replication.csv": self.replication}

    def _summary(self) -> dict[str, Any]:
        return {"hits": len(self.hits), "known": int(self.hits["known"].sum()), "studies": len(self.replication)}

    def _page(self) -> "Page":
        from cytowas.report.summaries.lookup import lookup_page

        return lookup_page(self._lookup, self.hits)


@verb("lookup")
def lookup(
    results: StatisticsSource,
    published: SeveralSources,
    *,
    fdr: float = defaults.HIT_FDR,
    top: int | None = None,
    published_p: float | None = None,
    trait: str | None = None,
    studies: Source | None = None,
    columns: Named | None = None,
    threads: int | None = None,
    memory: Memory = None,
) -> LookupResult:
    """Say which hits have been published, and test whether published associations replicate.

    Parameters
    ----------
    results
        An EWAS or a meta-analysis: its result, folder, or any program's table. A list of CpGs is only looked up.
    published
        One or more tables or lists of CpGs, as a list or by name. A table with a column ``StudyID`` or ``Trait``,
        such as the EWAS Catalog's, holds many studies.
    fdr, top
        Which of our results are hits: those under this false discovery rate, or else the ``top`` smallest p-values.
    published_p
        Keep the published associations under this p-value. By default all are kept or, of a whole study, its hits.
    trait
        Keep the studies whose trait, or else name, holds this text.
    studies
        The EWAS Catalog's table of studies, which gives each ``StudyID`` its trait, paper and tissue.
    columns
        Names of columns that are not recognised, such as ``{"effect": "b1"}``.
    threads, memory
        The most that the process may use, such as 8 and ``"4G"``; by default all available.

    Raises
    ------
    InputError
        If a table cannot be read, or no study has the trait.
    """
    check_count("top", top, 1)
    current_run().refuse_unused("fdr", top is None, "hits chosen by it, not by --top")
    if published_p is not None and not 0 < published_p <= 1:
        raise InputError(f"published_p is {published_p!r}; give a p-value above 0 and at most 1.")
    ours = read_statistics(results, "the results", OUR_COLUMNS, columns)
    is_hit = ours.is_hit(fdr, top)
    if not (sources := by_name(published, "study")):
        raise InputError("Give one or more tables of published results.")
    tables = {
        name: read_statistics(source, f"the published results {name}", COLUMNS, columns)
        for name, source in sources.items()
    }
    found = look_up(ours, is_hit, tables, details=studies, trait=trait, largest_p=published_p)
    return LookupResult(current_run(), found)
