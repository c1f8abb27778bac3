"""``cytowas.deconvolve``."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas.api.result import Result, running
from cytowas.deconvolution.catalogue import PanelSource, candidates, choose
from cytowas.deconvolution.composition import Composition, estimate_composition
from cytowas.deconvolution.panel import Panel
from cytowas.io import Source
from cytowas.io.betas import read_betas
from cytowas.options import Method, Values, check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page


@dataclass(frozen=True, eq=False, repr=False)
class DeconvolutionResult(Result):
    """Cell fractions and their diagnostics."""

    _composition: Composition

    @property
    def fractions(self) -> pd.DataFrame:
        """Samples × cell types, in the panel's order. Missing for a sample with too few markers."""
        return self._composition.fractions

    @property
    def diagnostics(self) -> pd.DataFrame:
        """Per sample: ``markers`` used, ``fit_error``, and the flag ``poor_fit``."""
        return self._composition.diagnostics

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
        from cytowas.report import composition, style

        return composition.plot_samples(style.axes(ax), self.fractions)

    def plot_fit(self, ax: "Axes | None" = None) -> "Axes":
        """Each sample's fit error, against the limit for a poor fit."""
        from cytowas.report import composition, style

        return composition.plot_fit(style.axes(ax), self.diagnostics)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"fractions.csv": self.fractions, "diagnostics.csv": self.diagnostics}

    def _summary(self) -> dict[str, Any]:
        return {"samples": len(self.fractions), "panel": self.panel.name, "method": self._composition.method}

    def _page(self) -> "Page":
        from cytowas.report.composition import deconvolution_page

        return deconvolution_page(self._composition)


def deconvolve(
    betas: Source,
    *,
    panel: PanelSource = "auto",
    method: Method = "auto",
    values: Values = "beta",
    threads: int | None = None,
) -> DeconvolutionResult:
    """Estimate each sample's cell fractions.

    Parameters
    ----------
    betas
        CpGs × samples: a data frame, or a CSV, TSV or Parquet file. Each sample is fitted on the
        markers that it has, so one sample never changes another's fractions.
    panel
        ``"auto"`` for the embedded six-type blood panel that suits the array, a catalogue name, or a
        table of mean beta values, CpGs × cell types.
    method
        ``"auto"`` is robust to failed probes and to a mismatch in preprocessing, and sums to 1.
        ``"houseman"`` (w ≥ 0, Σw ≤ 1) and ``"nnls"`` equal minfi; ``"rpc"`` and ``"cbs"`` equal EpiDISH.
    values
        What ``betas`` holds: ``"beta"``, ``"m"`` or ``"percent"``.
    threads
        By default, all available.

    Raises
    ------
    InputError
        If the input cannot be used, or has too few markers to tell the cell types apart.
    """
    with running("deconvolve", locals()) as run:
        check_choice("method", method, Method)
        panels = candidates(panel)
        needed = pd.Index([]).append([option.means.index for option in panels])
        matrix = read_betas(betas, values=values, only=needed)
        return DeconvolutionResult(run, estimate_composition(matrix, choose(panels, matrix.cpgs), method))
