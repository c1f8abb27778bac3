"""``cytowas.deconvolve``."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas import defaults, journal
from cytowas.api.result import Result, current_run, verb
from cytowas.deconvolution.catalogue import PanelSource, candidates, choose
from cytowas.deconvolution.composition import Composition, estimate_composition
from cytowas.deconvolution.cord_blood import sentinels
from cytowas.deconvolution.hierarchy import divide
from cytowas.deconvolution.panel import Panel
from cytowas.io import Source
from cytowas.io.matrices.betas import read_betas
from cytowas.options import Memory, Method, Values, check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page


@dataclass(frozen=True, eq=False, repr=False)
class DeconvolutionResult(Result):
    """Cell fractions and their diagnostics."""

    _composition: Composition
    _shared: pd.DataFrame | None
    """The intervals and diagnostics are computed later, perhaps from the caller's memory. While this shallow copy
    lives, pandas copies the caller's frame before any edit."""

    @property
    def fractions(self) -> pd.DataFrame:
        """Samples × cell types, in the panel's order. Missing for a sample with too few markers."""
        return self._composition.fractions

    @property
    def intervals(self) -> pd.DataFrame:
        """A row for each sample and ``cell_type``: its ``fraction``, and the 90% interval ``lower`` to ``upper``.

        ``below_detection`` marks a fraction under its ``detection_limit``: the type may be absent.
        With a cross-validated panel from :func:`cytowas.build_panel`, they are scaled to its held-out errors.
        With means alone, differences between the panel's cells and the sample's are judged from its misfit.
        """
        with self.run.resumed():
            return self._composition.intervals

    @property
    def diagnostics(self) -> pd.DataFrame:
        """Per sample: ``markers`` used, ``fit_error``, ``poor_fit``, and the ``unexplained`` share of its cells.

        ``fractions`` are shares of the cells that the panel does describe.
        """
        with self.run.resumed():
            return self._composition.diagnostics

    @property
    def detection_limits(self) -> pd.Series:
        """Per cell type: the median of the samples' limits of detection, which ``intervals`` has one by one."""
        return self.intervals.groupby("cell_type", sort=False)["detection_limit"].median()

    @property
    def coverage(self) -> pd.DataFrame:
        """Per cell type: ``markers`` in the panel, and those ``present`` in the data."""
        return self._composition.coverage

    @property
    def panel(self) -> Panel:
        """The panel that was used."""
        return self._composition.panel

    def plot_composition(self, ax: "Axes | None" = None) -> "Axes":
        """Stacked fractions, a bar for each sample."""
        from cytowas.report import style
        from cytowas.report.panels import composition

        return composition.plot_samples(style.axes(ax), self.fractions)

    def plot_fit(self, ax: "Axes | None" = None) -> "Axes":
        """Each sample's unexplained share and fit error, against the limits for a poor fit."""
        from cytowas.report import style
        from cytowas.report.panels import composition

        return composition.plot_fit(style.axes(ax), self.diagnostics, self.panel.unexplained_limit)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"fractions.csv": self.fractions, "diagnostics.csv": self.diagnostics, "intervals.csv": self.intervals}

    def _summary(self) -> dict[str, Any]:
        composition = self._composition
        return {
            "samples": len(self.fractions),
            "panel": self.panel.name,
            "method": composition.method,
            "intervals": "90%, cross-validated" if composition.calibrated else "90%, from each sample's misfit",
        }

    def _page(self) -> "Page":
        from cytowas.report.panels.composition import deconvolution_page

        return deconvolution_page(self._composition)


@verb("deconvolve")
def deconvolve(
    betas: Source,
    *,
    panel: PanelSource = defaults.PANEL,
    method: Method = defaults.ESTIMATOR,
    within: Mapping[str, PanelSource] | None = None,
    values: Values = defaults.VALUES,
    annotation: Source | None = None,
    min_depth: int = defaults.MIN_DEPTH,
    threads: int | None = None,
    memory: Memory = None,
) -> DeconvolutionResult:
    """Estimate each sample's cell fractions.

    Parameters
    ----------
    betas
        CpGs × samples: a data frame, an AnnData, a file or a store. Each sample is fitted on the
        markers that it has, so one sample never changes another's fractions.
    panel
        ``"auto"`` for the embedded six-type blood panel that suits the array, a catalogue name, a
        folder or panel from :func:`cytowas.build_panel`, or a table of mean beta values, CpGs × cell types.
    method
        ``"auto"`` is robust to failed probes and to a mismatch in preprocessing, and sums to 1. It uses
        the covariance that a built panel carries.
        ``"houseman"`` (w ≥ 0, Σw ≤ 1) and ``"nnls"`` equal minfi; ``"rpc"`` and ``"cbs"`` equal EpiDISH.
    within
        Cell types to divide further, each with the panel that does it, as in ``{"Immune": "epidish-blood-7"}``.
    values
        What ``betas`` holds: ``"beta"``, ``"m"`` or ``"percent"``.
    annotation, min_depth
        For sequencing: the positions that name the CpGs, and the fewest reads behind a value. Each value
        is weighted by its precision.
    threads, memory
        The most that the process may use, such as 8 and ``"4G"``; by default all available.

    Raises
    ------
    InputError
        If the input cannot be used, or has too few markers to tell the cell types apart.
    """
    check_choice("method", method, Method)
    panels, inner = candidates(panel), {part: candidates(source) for part, source in (within or {}).items()}
    needed = pd.Index([]).append([option.means.index for option in chain(panels, *inner.values())])
    needed = needed.append(sentinels(panels[0].cell_types).index)
    matrix = read_betas(betas, values=values, only=needed, annotation=annotation, min_depth=min_depth)
    if annotation is not None and matrix.depth is None:
        journal.warn("--annotation has no effect here. It names sequenced CpGs, and these values have their names.")
    composition = estimate_composition(matrix, choose(panels, matrix.cpgs), method)
    for part, options in inner.items():
        composition = divide(matrix, composition, part, choose(options, matrix.cpgs))
    return DeconvolutionResult(
        current_run(), composition, betas.copy(deep=False) if isinstance(betas, pd.DataFrame) else None
    )
