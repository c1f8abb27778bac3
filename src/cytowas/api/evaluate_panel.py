"""``cytowas.evaluate_panel``."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas import defaults
from cytowas.api.result import Result, current_run, verb
from cytowas.deconvolution.accuracy import read_truth
from cytowas.deconvolution.catalogue import PanelSource, load_panel
from cytowas.deconvolution.composition import estimate_composition
from cytowas.deconvolution.panel import Panel
from cytowas.errors import InputError, listing
from cytowas.evaluation.explained import Explained, explained_variance
from cytowas.io import Source
from cytowas.io.matrices.betas import read_betas
from cytowas.options import Memory, Method, Missing, Values, check_choice, check_count
from cytowas.selection.assessment import Assessment, all_markers, assess, separability
from cytowas.selection.purified import read_purified

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page


@dataclass(frozen=True, eq=False, repr=False)
class PanelEvaluation(Result):
    """Panels compared. A table is ``None`` if the inputs that it needs were not given."""

    _assessment: Assessment
    _explained: Explained | None = None

    @property
    def accuracy(self) -> pd.DataFrame | None:
        """By ``panel``, ``set`` and ``cell_type``: ``n``, ``r2``, ``r``, ``p``, ``rmse`` and ``bias``."""
        return self._assessment.accuracy

    @property
    def agreement(self) -> pd.DataFrame | None:
        """The same scores for the ``first`` panel's fractions against the ``second`` one's."""
        return self._assessment.agreement

    @property
    def separability(self) -> pd.DataFrame | None:
        """By ``panel`` and ``types`` (``all``, then each pair): ``markers`` present and ``dsc``."""
        return self._assessment.separability and self._assessment.separability.dsc

    @property
    def separability_tests(self) -> pd.DataFrame | None:
        """The ``difference`` in DSC, ``first`` less ``second``, and its two-sided permutation ``p``."""
        return self._assessment.separability and self._assessment.separability.differences

    @property
    def overlap(self) -> pd.DataFrame | None:
        """For each two panels: their sizes, the CpGs ``shared``, and the ``jaccard`` index."""
        return self._assessment.overlap

    @property
    def explained(self) -> pd.DataFrame | None:
        """CpGs × panels: the share of each CpG's variance that the panel's fractions explain."""
        return self._explained and self._explained.r2

    @property
    def explained_tests(self) -> pd.DataFrame | None:
        """The ``share`` of CpGs where the ``first`` panel explains more than the ``second``, and its ``p``."""
        return self._explained and self._explained.comparisons

    @property
    def fractions(self) -> dict[str, pd.DataFrame]:
        """Each panel's estimates, samples × cell types."""
        return {found.panel.name: found.fractions for found in self._assessment.compositions}

    def plot_predicted(self, panel: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Estimated against measured fractions, for the panel of this name or the first."""
        from cytowas.report import style
        from cytowas.report.panels import plots

        pairs = self._pairs(panel)
        return plots.plot_predicted(style.axes(ax), pairs)

    def plot_bland_altman(self, panel: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """The difference of estimated and measured fractions against their mean."""
        from cytowas.report import style
        from cytowas.report.panels import plots

        pairs = self._pairs(panel)
        return plots.plot_bland_altman(style.axes(ax), pairs)

    def plot_markers(self, panel: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """A clustered heat map of the purified samples, or else of the panel's means."""
        from cytowas.report import style
        from cytowas.report.panels import evaluation

        chosen = self._panel(panel)
        return evaluation.plot_markers(style.axes(ax), self._assessment, chosen)

    def _panel(self, name: str | None) -> Panel:
        panels = {panel.name: panel for panel in self._assessment.panels}
        if name is not None and name not in panels:
            raise InputError(f"There is no panel {name} among {listing(panels)}.")
        return panels[name or next(iter(panels))]

    def _pairs(self, panel: str | None) -> pd.DataFrame:
        if (pairs := self._assessment.pairs) is None:
            raise InputError("This plot needs betas and truth.")
        return pairs[pairs["panel"] == self._panel(panel).name]

    def _tables(self) -> dict[str, pd.DataFrame]:
        names = (
            "accuracy",
            "agreement",
            "separability",
            "separability_tests",
            "overlap",
            "explained",
            "explained_tests",
        )
        tables = {f"{name}.csv": getattr(self, name) for name in names} | {"predictions.csv": self._assessment.pairs}
        if fractions := self.fractions:
            tables["fractions.csv"] = pd.concat(fractions, names=["panel"]).reset_index(allow_duplicates=True)
        return {name: table for name, table in tables.items() if table is not None}

    def _summary(self) -> dict[str, Any]:
        return {"panels": [panel.name for panel in self._assessment.panels], "tables": list(self._tables())}

    def _page(self) -> "Page":
        from cytowas.report.panels.evaluation import evaluation_page

        return evaluation_page(self._assessment, self._explained)


@verb("panel evaluate")
def evaluate_panel(
    panels: PanelSource | list[PanelSource] | tuple[PanelSource, ...],
    *,
    betas: Source | None = None,
    truth: Source | None = None,
    by: str | None = None,
    sorted: Source | None = None,
    samples: Source | None = None,
    cell_type: str = defaults.CELL_TYPE,
    method: Method = defaults.ESTIMATOR,
    permutations: int = defaults.PERMUTATIONS,
    values: Values = defaults.VALUES,
    seed: int = defaults.SEED,
    missing: Missing = None,
    threads: int | None = None,
    memory: Memory = None,
) -> PanelEvaluation:
    """Assess one or more panels. Use samples that took no part in building them.

    Parameters
    ----------
    panels
        Catalogue names, built panels or tables of means.
    betas
        Mixed samples, which give the agreement between the panels' fractions and the variance that they explain.
    truth, by
        Their measured fractions or percentages, and that table's column of validation sets (by default
        ``set``). Estimates are summed to match a coarse column such as ``Lymphocytes``.
    sorted, samples, cell_type
        Purified samples, as for :func:`cytowas.build_panel`. They give the dispersion separability criterion.
    missing
        Codes for missing values in ``truth`` and in the sheet, as ``[-9, 888]`` or ``{"NK": -1}``.
    permutations
        For the test of a difference in that criterion. That of the variance explained takes up to 999.
    """
    check_choice("method", method, Method)
    check_count("permutations", permutations, 1)
    current_run().refuse_unused("truth method", betas is not None, "--betas, the samples to deconvolve")
    current_run().refuse_unused("by", truth is not None, "--truth, of which it names a column")
    current_run().refuse_unused("samples cell_type", sorted is not None, "--sorted, the purified samples")
    current_run().refuse_unused("values permutations", betas is not None or sorted is not None, "--betas or --sorted")
    current_run().refuse_unused("missing", truth is not None or sorted is not None, "--truth or --sorted")
    loaded = load_panels(panels)
    if not loaded or (len(loaded) == 1 and betas is None and sorted is None):
        raise InputError("There is nothing to evaluate. Give a panel with --betas or --sorted, or two panels.")
    markers, compositions, measured, separation, explained = all_markers(loaded), [], None, None, None
    if betas is not None:
        matrix = read_betas(betas, values=values)
        if truth is not None:
            measured = read_truth(truth, matrix.samples, [name for p in loaded for name in p.cell_types], by, missing)
        compositions = [estimate_composition(matrix, panel, method) for panel in loaded]
        explained = explained_variance(matrix, compositions, permutations, seed)
    if sorted is not None:
        purified = read_purified(sorted, samples, cell_type=cell_type, values=values, only=markers, missing=missing)
        separation = separability(loaded, purified, permutations, seed)
    return PanelEvaluation(current_run(), assess(loaded, compositions, measured, separation), explained)


def load_panels(sources: PanelSource | list[PanelSource] | tuple[PanelSource, ...]) -> list[Panel]:
    """One panel or several, numbered where they share a name."""
    panels = [load_panel(source) for source in (sources if isinstance(sources, list | tuple) else [sources])]
    names = [panel.name for panel in panels]
    return [replace(p, name=f"{p.name} ({i + 1})") if names.count(p.name) > 1 else p for i, p in enumerate(panels)]
