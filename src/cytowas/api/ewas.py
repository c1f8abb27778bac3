"""``cytowas.ewas``."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas.api.result import Result, running
from cytowas.association.analysis import FDR, Analysis, analyse
from cytowas.association.inputs import Controls, read_study
from cytowas.association.settings import listed
from cytowas.deconvolution.catalogue import PanelSource
from cytowas.io import Source
from cytowas.options import Correct, Method, PValues, Scale, Values

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page


@dataclass(frozen=True, eq=False, repr=False)
class EwasResult(Result):
    """The tests of every CpG, and what they were adjusted for."""

    _analysis: Analysis

    @property
    def results(self) -> pd.DataFrame:
        """Per CpG, in the input's order: ``effect``, ``se``, ``t``, ``p``, ``fdr``, ``n``, ``delta_beta``."""
        return self._analysis.adjusted.table

    @property
    def unadjusted(self) -> pd.DataFrame:
        """The same columns from the model without the correction."""
        return self._analysis.unadjusted.table

    @property
    def hits(self) -> pd.DataFrame:
        """The rows of ``results`` with a false discovery rate under 0.05, strongest first."""
        return self.results[self.results["fdr"] < FDR].sort_values("p")

    @property
    def inflation(self) -> float:
        """Genomic inflation λ."""
        return self._analysis.adjusted.inflation

    @property
    def correction(self) -> str:
        """What was adjusted for, and why."""
        return self._analysis.adjustment.summary

    @property
    def covariates(self) -> pd.DataFrame:
        """Samples × the covariates that the correction added to the model."""
        return self._analysis.adjustment.covariates.values.loc[self._analysis.adjusted.design.samples]

    @property
    def fractions(self) -> pd.DataFrame | None:
        """Samples × cell types, if they were estimated."""
        composition = self._analysis.adjustment.composition
        return None if composition is None else composition.fractions

    @property
    def diagnostics(self) -> pd.DataFrame | None:
        """How well the panel fits each sample, if fractions were estimated."""
        composition = self._analysis.adjustment.composition
        return None if composition is None else composition.diagnostics

    @property
    def fraction_links(self) -> pd.DataFrame | None:
        """Per cell type: its ``mean`` fraction, and the exposure's ``effect`` on it with ``se`` and ``p``."""
        return self._analysis.fraction_links

    @property
    def estimates(self) -> dict[str, pd.DataFrame]:
        """What else the correction estimated: the ``profiles`` and ``proportions`` of ``reffree-cellmix``."""
        return dict(self._analysis.adjustment.tables)

    @property
    def methods(self) -> str:
        """A methods paragraph for exactly what ran."""
        return " ".join(map(str, self._analysis.methods))

    def plot_qq(self, ax: "Axes | None" = None) -> "Axes":
        """Observed against expected p-values, adjusted and unadjusted."""
        from cytowas.report import association, style

        return association.plot_qq(style.axes(ax), association.labelled(self._analysis))

    def plot_volcano(self, ax: "Axes | None" = None) -> "Axes":
        """Effects against p-values."""
        from cytowas.report import association, style

        return association.plot_volcano(style.axes(ax), self._analysis.adjusted)

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {
            "results.csv": self.results,
            "covariates.csv": self.covariates,
            "fractions.csv": self.fractions,
            "diagnostics.csv": self.diagnostics,
            **{f"{name}.csv": table for name, table in self.estimates.items()},
        }
        return {name: table for name, table in tables.items() if table is not None}

    def _summary(self) -> dict[str, Any]:
        adjusted = self._analysis.adjusted
        return {
            "tested": adjusted.design.tested,
            "samples": len(adjusted.design.samples),
            "cpgs": adjusted.n_tested,
            "hits": adjusted.n_hits,
            "lambda": round(self.inflation, 4),
            "correction": self.correction,
        }

    def _page(self) -> "Page":
        from cytowas.report.ewas import ewas_page

        return ewas_page(self._analysis, self.fractions, None)


def ewas(
    betas: Source,
    samples: Source,
    model: str,
    *,
    test: str | None = None,
    correct: Correct = "auto",
    panel: PanelSource = "auto",
    method: Method = "auto",
    sorted: Source | None = None,
    controls: Controls | None = None,
    annotation: Source | None = None,
    factors: int | None = None,
    settings: Mapping[str, object] | None = None,
    values: Values = "beta",
    scale: Scale = "beta",
    p_values: PValues = "auto",
    seed: int = 0,
    threads: int | None = None,
) -> EwasResult:
    """Test every CpG for association with an exposure, adjusted for cell composition.

    Parameters
    ----------
    betas
        CpGs × samples: a data frame, or a CSV, TSV or Parquet file. Each CpG is fitted on the
        samples that it has.
    samples
        The sample sheet, joined to ``betas`` by ID.
    model
        A formula in the sheet's columns, such as ``"~ case + age + C(plate)"``.
    test
        The term or coefficient to test; by default the formula's first term.
    correct
        ``"auto"`` adjusts for cell fractions when a panel fits, and for robust latent factors.
        ``"reference"`` uses the fractions only, ``"latent"`` the factors only, ``"none"`` neither.
        Factors assume that most CpGs are unaffected by the exposure. The published methods are
        ``"houseman"``, ``"minfi"``, ``"ruv"``, ``"sva"``, ``"sva-two-step"``, ``"smartsva"``,
        ``"refactor"``, ``"reffree-ewas"``, ``"reffree-cellmix"`` and ``"ewasher"``.
    panel, method
        How fractions are estimated: see :func:`deconvolve`.
    sorted
        Purified samples, from which ``houseman``, ``minfi`` and ``ruv`` select their own markers: a
        folder with ``betas.*`` and ``samples.*``, or a matrix that carries its sheet.
    controls
        The control CpGs of ``ruv``: their IDs, or a file with them in its first column.
    annotation
        A manifest or table with the CpGs' positions.
    factors
        The number of latent factors; by default chosen from the data.
    settings
        Options of single corrections, such as ``{"ruv": 4}``. ``docs/corrections.md`` lists them.
    values
        What ``betas`` holds: ``"beta"``, ``"m"`` or ``"percent"``.
    scale
        What is tested: ``"beta"``, on which cells mix linearly, or ``"m"``.
    p_values
        ``"auto"`` stays honest under outliers and skewed or rare exposures; ``"limma"`` is the plain
        moderated t-test.
    seed
        For the random steps; equal seeds give equal results.
    threads
        By default, all available.

    Raises
    ------
    InputError
        If the input cannot be used or the model cannot be fitted.
    """
    with running("ewas", locals() | {"settings": listed(settings)}) as run:
        study = read_study(
            betas,
            samples,
            model,
            [correct],
            test=test,
            panel=panel,
            method=method,
            purified=sorted,
            controls=controls,
            annotation=annotation,
            factors=factors,
            settings=settings,
            values=values,
            scale=scale,
            p_values=p_values,
            seed=seed,
        )
        return EwasResult(run, analyse(study, correct))
