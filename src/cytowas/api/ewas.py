"""``cytowas.ewas``."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas.api.ewas_plots import EwasPlots, strongest_values
from cytowas.api.result import current_run, keywords_of, verb
from cytowas.association import exports
from cytowas.association.analysis import FDR, analyse
from cytowas.association.cell_specific import CellSpecific, cell_specific_effects
from cytowas.association.corrections import declared
from cytowas.association.inputs import Inputs, Request
from cytowas.association.options import AnalysisOptions, EwasOptions
from cytowas.association.protocol.table_one import table_one
from cytowas.association.regions import find_regions
from cytowas.association.regions.requirements import check_regions
from cytowas.association.regions.table import significant, write_bed
from cytowas.association.study import Study
from cytowas.association.study_checks import checked
from cytowas.inference.empirical_null import EmpiricalNull
from cytowas.io.annotation.positions import build_of
from cytowas.options import Export

if TYPE_CHECKING:
    from cytowas.report.page import Page


@dataclass(frozen=True, eq=False, repr=False)
class EwasResult(EwasPlots):
    """The tests of every CpG, and what they were adjusted for."""

    _within: CellSpecific | None
    _exports: tuple[Export, ...]
    _figures: bool
    _min_group: int

    @property
    def results(self) -> pd.DataFrame:
        """Per CpG, in the input's order: ``effect``, ``se``, ``t``, ``p``, ``fdr``, ``n``, ``delta_beta``.

        Then come the 95% interval ``ci_low`` to ``ci_high``, its ``df``, ``p_raised`` where protection against
        outliers raised ``p``, and with latent factors ``p_strict`` and ``fdr_strict``, which adjust for them all.
        Each CpG's beta values are described by ``mean``, ``sd``, ``min`` and ``max``, and for two groups ``n_cases``
        and ``n_controls``; ``bonferroni`` is the adjusted p. The model of an outcome adds each fit's ``status``.
        ``chr``, ``pos`` and ``gene`` follow when they are known. A joint test has ``f`` and each
        coefficient in place of ``se`` and ``t``, and its ``effect`` is the range of the fitted term.
        """
        return self._analysis.adjusted.table

    @property
    def unadjusted(self) -> pd.DataFrame:
        """The estimates and tests of the model without the correction."""
        return self._analysis.unadjusted.table

    @property
    def hits(self) -> pd.DataFrame:
        """The rows of ``results`` with a false discovery rate under 0.05, strongest first."""
        return self.results[self.results["fdr"] < FDR].sort_values("p")

    @property
    def regions(self) -> pd.DataFrame | None:
        """If asked for: every candidate region, strongest first. Those with an ``fdr`` under 0.05 are the calls."""
        return self._regions and self._regions.table

    @property
    def inflation(self) -> float:
        """Genomic inflation λ."""
        return self._analysis.adjusted.inflation

    @property
    def empirical_null(self) -> EmpiricalNull:
        """The ``bias`` and ``inflation`` of the null CpGs alone, which real associations do not raise."""
        return self._analysis.adjusted.empirical_null

    @property
    def correction(self) -> str:
        """What was adjusted for, and why."""
        return self._analysis.adjustment.summary

    @property
    def covariates(self) -> pd.DataFrame:
        """Samples × the covariates that the correction added to the model."""
        return self._analysis.adjustment.covariates.values.loc[self._analysis.adjusted.design.samples]

    @property
    def factors(self) -> pd.DataFrame | None:
        """Per latent factor of ``auto`` or ``latent``: its ``source``, ``role`` and ``strength``, and each ``r2``."""
        strict = self._analysis.adjustment.strict
        return strict and strict.table

    @property
    def fractions(self) -> pd.DataFrame | None:
        """Samples × cell types, if they were estimated or given."""
        composition = self._analysis.adjustment.composition
        return self._study.fractions if composition is None else composition.fractions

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
    def cell_specific(self) -> pd.DataFrame | None:
        """If asked for: the exposure's effect at each CpG within each ``cell_type`` that is common enough."""
        return self._within and self._within.table

    @property
    def cell_types(self) -> pd.DataFrame | None:
        """With those, per cell type: whether it is ``too_rare``, its ``hits``, and the ``detectable`` effect."""
        return self._within and self._within.types

    @cached_property
    def table_one(self) -> pd.DataFrame:
        """The model's variables and the fractions, described in all samples and in those analysed."""
        return table_one(self._study.selection.everyone, self.fractions, self._analysis.adjusted.design)

    @property
    def trimmed(self) -> pd.DataFrame | None:
        """With ``trim``, each sample's count of values that were ``missing`` and that were ``trimmed``."""
        return self._analysis.trimmed

    @property
    def methods(self) -> str:
        """A methods paragraph for exactly what ran."""
        return " ".join(map(str, self._analysis.methods))

    def adjusted_betas(self) -> pd.DataFrame:
        """The beta values without the correction's covariates, for plots and prediction; not for testing."""
        return exports.adjusted_betas(self._study, self._analysis).to_frame()

    def _write(self, folder: Path) -> None:
        super()._write(folder)
        for export in self._exports:
            exports.write(export, self._study, self._analysis, self._min_group, folder)
        if self.regions is not None:
            write_bed(self.regions, folder / "regions.bed")
        if self._figures:
            from cytowas.report.figures import save_figures

            save_figures(self._page(), folder / "figures")

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {
            "results.csv": self.results,
            "table_one.csv": self.table_one,
            "trimmed.csv": self.trimmed,
            "regions.csv": self.regions,
            "covariates.csv": self.covariates,
            "factors.csv": self.factors,
            "fractions.csv": self.fractions,
            "diagnostics.csv": self.diagnostics,
            "cell_specific.csv": self.cell_specific,
            "cell_types.csv": self.cell_types,
            **{f"{name}.csv": table for name, table in self.estimates.items()},
        }
        return {name: table for name, table in tables.items() if table is not None}

    def _summary(self) -> dict[str, Any]:
        adjusted = self._analysis.adjusted
        return {
            "tested": adjusted.design.tested,
            "regression": "linear" if (outcome := adjusted.design.outcome) is None else outcome.kind,
            "methylation_as": "outcome" if outcome is None else "predictor",
            "samples": len(adjusted.design.samples),
            "cpgs": adjusted.n_tested,
            "hits": adjusted.n_hits,
            "bonferroni_hits": adjusted.n_bonferroni_hits,
            **({} if adjusted.n_strict_hits is None else {"strict_hits": adjusted.n_strict_hits}),
            **({} if self.regions is None else {"regions": len(significant(self.regions))}),
            "lambda": round(self.inflation, 4),
            "null_lambda": round(self.empirical_null.inflation, 4),
            "null_bias": round(self.empirical_null.bias, 4),
            "correction": self.correction,
            "build": build_of(self.results),
        }

    def _page(self) -> "Page":
        from cytowas.report.association.ewas import ewas_page

        return self._with_loci(ewas_page(self._analysis, self.fractions, self._within, self.table_one))


@verb("ewas", reads_later=True)
@keywords_of(EwasOptions)
def ewas(options: EwasOptions) -> EwasResult:
    """Test every CpG for association with an exposure, adjusted for cell composition.

    Parameters
    ----------
    betas
        CpGs × samples: a data frame, an AnnData, a file, a store, or the result of :func:`preprocess` or
        :func:`combat`. Each CpG is fitted on the samples that it has.
    samples
        The sample sheet, joined to ``betas`` by ID; by default the one that came with the values.
    model
        A formula in the sheet's columns, such as ``"~ case + age + C(plate)"``. Required. Methylation is the
        predictor in ``"case ~ methylation + age"``, which is logistic for two values and linear for a number, and in
        Cox's ``"Surv(time, event) ~ methylation + age"``.
    test
        What to test; by default the formula's first term. A term with several coefficients, or a list
        of terms, gets a joint F-test. A contrast reads ``"smoking[current] - smoking[ex]"``.
    baseline
        The baseline level of some columns, such as ``{"smoking": "ex"}``.
    subset
        A condition that selects samples, such as ``"age >= 50 and sex == 'f'"``; a boolean mask; or sample IDs.
    group
        The column that correlated samples share (person, family, chip), for a random intercept.
    robust
        Down-weight outliers by Huber's regression.
    winsorise
        Clip this share of each CpG's values on either side first.
    trim
        Treat as missing the values that lie this many interquartile ranges beyond their CpG's quartiles, such as 3.
    cpgs, exclude
        The CpGs to test, and those not to: their IDs, or a file of them. Corrections still learn from all.
    autosomes
        Test only the CpGs on chromosomes 1 to 22, which needs an annotation.
    drop_flagged
        Leave out the cross-reactive probes and those that Illumina flags, which ``probe_flags`` otherwise marks.
    cell_specific
        Also estimate the effect within each cell type, as CellDMC does.
    regions, region_method
        Also find differentially methylated regions: by a calibrated ``"scan"``, unless ``"dmrff"`` is named.
    figures
        Have ``save`` write each of the report's figures as PDF and PNG, at a journal's column width.
    correct
        ``"auto"`` adjusts for cell fractions when a panel fits, and for robust latent factors.
        ``"reference"`` uses the fractions only, ``"latent"`` the factors only, ``"none"`` neither.
        ``docs/default.md`` says which factors are adjusted for, and why. The published methods are
        ``"houseman"``, ``"minfi"``, ``"ruv"``, ``"sva"``, ``"sva-two-step"``, ``"smartsva"``,
        ``"refactor"``, ``"reffree-ewas"``, ``"reffree-cellmix"`` and ``"ewasher"``.
    panel, method
        How fractions are estimated: see :func:`deconvolve`. With a factor method such as ``"sva"``, naming
        either, or ``fractions``, puts the fractions in the model before the factors are found.
    fractions
        Measured cell fractions (samples × types) or the result of :func:`deconvolve`, in place of estimating them.
    sorted
        Purified samples, from which ``houseman``, ``minfi`` and ``ruv`` select their own markers: a
        folder with ``betas.*`` and ``samples.*``, or a matrix that carries its sheet.
    controls
        The control CpGs of ``ruv``: their IDs, or a file with them in its first column.
    missing
        Codes for missing values in the sample sheet, as ``[-9, 888]``, or for one column ``{"bmi": 888}``.
    annotation
        A manifest, a table of positions and genes, or an array's name.
    min_depth
        For sequencing, the fewest reads behind a value.
    factors
        The number of latent factors; by default chosen from the data.
    settings
        Options of single corrections, such as ``{"ruv": 4}``. ``docs/corrections.md`` lists them.
    values
        What ``betas`` holds: ``"beta"``, ``"m"`` or ``"percent"``.
    scale
        What is tested: ``"beta"``, on which cells mix linearly, or ``"m"``.
    p_values
        ``"auto"`` keeps its level under outliers and skewed or rare exposures; ``"limma"`` is the plain
        moderated t-test, ``"ols"`` the ordinary t-test or Wald's, and ``"sandwich"`` has HC0 errors.
    export
        What else ``save`` writes: ``"metal"``, ``"catalog"`` (for the EWAS Catalog), ``"betas"`` (adjusted),
        ``"neighbours"`` (for :func:`meta` to pool regions).
    min_group
        Exports, but for ``"betas"``, hold back what describes fewer people than this: see ``docs/sharing.md``.
    seed
        For the random steps; equal seeds give equal results.
    threads, memory
        The most that the process may use, such as 8 and ``"4G"``; by default all available.
    scheduler
        A Dask scheduler's address or a client, whose workers share this machine's files.

    Raises
    ------
    InputError
        If the input cannot be used or the model cannot be fitted.
    """
    current_run().refuse_unused("min_group", set(options.exports) - {"betas"}, "--export, for a file to share")
    request = Request.parse(options, [options.correct])
    return analysed(request.study(Inputs.read(options)), options)


def analysed(study: Study, options: AnalysisOptions, for_report: bool = True) -> EwasResult:
    """Run one analysis, inside a verb. Only ``for_report`` is the model also fitted without the correction."""
    check_regions(study, options)
    study = checked(study, can_group="group" in declared(options.correct).options)
    analysis, within = analyse(study, options.correct, for_report), None
    if options.cell_specific:
        within = cell_specific_effects(study, analysis, with_factors="factors" in declared(options.correct).options)
        adjustment = replace(analysis.adjustment, composition=within.composition)
        analysis = replace(analysis, adjustment=adjustment, methods=(*analysis.methods, *within.methods))
    regions = None
    if method := options.regions_by:
        tests = analysis.adjusted
        regions = find_regions(study.of_tested_cpgs().outcome, tests.design, tests.table, method, study.seed)
        analysis = replace(analysis, methods=(*analysis.methods, *regions.methods))
    strongest = strongest_values(study, analysis) if for_report else {}
    allowed = exports.allowed(options.exports, study, analysis.adjusted.design, options.min_group)
    # A fresh copy of the study lets go of the matrices that it cached.
    return EwasResult(
        current_run(), replace(study), analysis, regions, strongest, within, allowed, options.figures, options.min_group
    )
