"""Runs an association study: a correction, then the test of every CpG."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.corrections import apply_correction
from cytowas.association.description import describe_findings, describe_model
from cytowas.association.protocol.columns import bonferroni, count_trimmed, descriptive_columns
from cytowas.association.protocol.statements import record_failed_fits
from cytowas.association.study import Adjustment, Study
from cytowas.design.model_matrix import Design
from cytowas.errors import counted
from cytowas.inference.empirical_null import EmpiricalNull, fit_empirical_null
from cytowas.inference.estimates import Tests
from cytowas.inference.linear import LinearFit, Model, ordinary_tests
from cytowas.inference.outcomes import PredictedByCovariatesError
from cytowas.inference.robust import winsorised
from cytowas.inference.testing import fit_design, fit_models, pools_cpgs, run_tests
from cytowas.io.annotation.positions import annotate
from cytowas.io.annotation.sources import annotation_of
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.reuse import reused
from cytowas.matrix.scales import on_scale, record_clipping
from cytowas.methods import Statement
from cytowas.numerics import Floats
from cytowas.numerics.significance import benjamini_hochberg, genomic_control, inflation
from cytowas.numerics.weighted import row_means
from cytowas.options import Correct, Scale
from cytowas.preprocessing.marks.probes import mark_probes

FDR = 0.05
"""The false discovery rate at which CpGs are called hits in summaries."""


@dataclass(frozen=True, eq=False)
class Association:
    """The tests of one model."""

    table: pd.DataFrame
    """Per CpG, in the input's order: the columns of :meth:`Tests.table`, and ``delta_beta``.

    A joint test has no ``se`` or ``t``. Its ``effect`` is the range of the fitted term over the samples,
    and it adds ``f`` and each coefficient.
    """
    design: Design

    @cached_property
    def inflation(self) -> float:
        return inflation(self.table["p"].to_numpy())

    @cached_property
    def empirical_null(self) -> EmpiricalNull:
        return fit_empirical_null(
            self.table["p"].to_numpy(), self.table["t"].to_numpy() if self.design.n_tested == 1 else None
        )

    @property
    def n_tested(self) -> int:
        return int(self.table["p"].count())

    @property
    def n_hits(self) -> int:
        return int((self.table["fdr"] < FDR).sum())

    @property
    def n_bonferroni_hits(self) -> int:
        return int((self.table["bonferroni"] < FDR).sum())

    @property
    def n_strict_hits(self) -> int | None:
        return int((self.table["fdr_strict"] < FDR).sum()) if "fdr_strict" in self.table else None


@dataclass(frozen=True, eq=False)
class Analysis:
    """A corrected study, beside the same study without the correction."""

    adjusted: Association
    unadjusted: Association
    adjustment: Adjustment
    fraction_links: pd.DataFrame | None
    """Per cell type: the exposure's ``effect`` on its fraction under the user's model, ``se`` and ``p``."""
    methods: tuple[Statement, ...]
    trimmed: pd.DataFrame | None = None
    """With trimming, each sample's count of values that were ``missing`` and that were ``trimmed``."""


def analyse(study: Study, correct: Correct, compared: bool = True) -> Analysis:
    """Apply a correction and test every CpG, with it and, if it is to be ``compared``, without it."""
    adjustment = apply_correction(correct, study)
    journal.note(adjustment.summary)
    adjusted, unadjusted, strict_p = _associate_all(study, adjustment, compared)
    table, trimmed = adjusted.table.assign(**_strict_columns(adjustment, adjusted, strict_p)), None
    if study.trim:
        given = reused(on_scale, study.of_tested_cpgs().matrix, study.scale)
        analysed = given.samples.get_indexer(adjusted.design.samples)
        table["n_trimmed"], trimmed = reused(count_trimmed, given, study.trim, analysed)
    annotation, variables = annotation_of(study.matrix), study.design.columns.to_numpy(float)
    table = mark_probes(annotate(table, annotation), FDR, study.of_tested_cpgs().betas, variables, annotation)
    adjusted = replace(adjusted, table=table)
    fractions = study.fractions if adjustment.composition is None else adjustment.composition.fractions
    links = None if fractions is None else _fraction_links(fractions, study.design)
    methods = describe_model(study, adjustment, adjusted.design, adjusted.n_tested)
    methods += record_failed_fits(adjusted.table)
    findings = describe_findings(FDR, adjusted.n_hits, adjusted.n_bonferroni_hits, adjusted.inflation)
    return Analysis(adjusted, unadjusted or adjusted, adjustment, links, (*methods, findings), trimmed)


def associate_adjusted(study: Study, adjustment: Adjustment) -> Association:
    """Test every CpG beside the adjustment's covariates, or take its own tests."""
    return _associate_all(study, replace(adjustment, strict=None), compared=False)[0]


def associate(study: Study, design: Design) -> Association:
    """Test the design's last columns at every CpG that the filters leave."""
    return _associations(study, [Model(design)], None, record=False)[0][0]


def _associate_all(
    study: Study, adjustment: Adjustment, compared: bool
) -> tuple[Association, Association | None, Floats | None]:
    """With the adjustment; without it, if ``compared``; and the p-values with every factor. ``None`` for the same."""
    covariates, strict = adjustment.covariates, adjustment.strict
    design = study.design.adjusted_for(covariates)
    if adjustment.tests is not None:
        own = _from_tests(study, design, adjustment.tests)
        return own, associate(study, study.design) if compared else None, None
    compared = compared and design is not study.design
    models = [Model(design, covariates.slope_covariance), *[Model(study.design)] * compared]
    every, stricter = covariates if strict is None else strict.in_place_of_factors(covariates), None
    if every.values.shape[1] > covariates.values.shape[1]:
        stricter = Model(study.design.adjusted_for(every), every.slope_covariance)
    results, strict_p = _associations(study, models, stricter, record=True)
    return results[0], results[1] if compared else None, strict_p


def _associations(
    study: Study, models: Sequence[Model], strict: Model | None, record: bool
) -> tuple[list[Association], Floats | None]:
    """Each model's table, and the ``strict`` one's p-values.

    For the first model, ``record`` notes what was missing, clipped or untestable, and describes each CpG.
    """
    # Filters must change no p-value, so the CpGs that they leave out are still fitted if tests draw on them.
    study = study if pools_cpgs(study.design, study.p_values) else study.of_tested_cpgs()
    betas_tested, every_model = study.scale == "beta", [*models, *filter(None, [strict])]
    fits = fit_models(study.outcome, every_model, study.p_values, study.robust, record and betas_tested)
    beta_fits = fit_models(study.beta_outcome, models, study.p_values, study.robust, record)
    results: list[Association] = []
    for (design, _), (fitted, fit) in zip(models, fits, strict=False):
        if record and not results:
            _record(study, design, fit)
        tests = run_tests(fitted, design, fit, study.p_values, study.seed)
        on_betas = fit if betas_tested else next(beta_fits)[1]
        table = tests.table(study.matrix.cpgs, delta_beta=on_betas.effect)
        table = table.assign(**descriptive_columns(on_betas, design))
        if design.n_tested > 1:
            table["f"] = tests.f
            table[[f"effect:{name}" for name in design.columns.columns[-design.n_tested :]]] = fit.coefficients
        results.append(_filtered(study, table, design))
    return results, None if strict is None else _strict_p(study, strict.design, *next(fits))


def _strict_p(study: Study, design: Design, fitted: BlockMatrix, fit: LinearFit) -> Floats:
    try:
        p = run_tests(fitted, design, fit, study.p_values, study.seed).p
    except PredictedByCovariatesError:
        journal.warn("All the latent factors together predict the outcome perfectly, so p_strict is left empty.")
        p = np.full(len(fit.n), np.nan)
    return p if study.selection.rows is None else p[study.selection.rows]


def _from_tests(study: Study, design: Design, tests: Tests) -> Association:
    fit = fit_design(study.beta_outcome, design, describe=True)[1]
    _record(study, design, fit)
    slope = 1.0 if study.scale == "beta" else study.beta_outcome.stack(_beta_per_m)
    table = tests.table(study.matrix.cpgs, delta_beta=tests.effect * slope).assign(**descriptive_columns(fit, design))
    return _filtered(study, table, design)


def _filtered(study: Study, table: pd.DataFrame, design: Design) -> Association:
    table = study.selection.among_tested(table)
    return Association(table.assign(bonferroni=bonferroni(table["p"])), design)


def _strict_columns(adjustment: Adjustment, adjusted: Association, p: Floats | None) -> dict[str, Floats]:
    """The tests adjusted for every factor, and by genomic control for any that is too faint to be seen."""
    if (strict := adjustment.strict) is None:
        return {}
    p = adjusted.table["p"].to_numpy() if p is None else p
    p = genomic_control(p, strict.null_variance, adjusted.design.n_tested)
    return {"p_strict": p, "fdr_strict": benjamini_hochberg(p)}


def _beta_per_m(betas: Floats) -> Floats:
    """Each CpG's mean slope of the beta value on the M-value."""
    return np.log(2) * row_means(betas * (1 - betas))[:, 0]


def _fraction_links(fractions: pd.DataFrame, design: Design) -> pd.DataFrame | None:
    design = replace(design, outcome=None)
    fit = fit_design(BlockMatrix(fractions.columns, fractions.index, fractions.to_numpy().T), design, label="")[1]
    if not (np.isfinite(fit.effect) & (fit.variance > 0)).any():
        return None
    tests = ordinary_tests(fit)
    links = {"mean": fractions.mean().to_numpy(), "effect": tests.effect, "se": tests.se, "p": tests.p}
    return pd.DataFrame(links, fractions.columns.rename("cell_type"))


def _record(study: Study, design: Design, fit: LinearFit) -> None:
    constant = fit.variance == 0
    sparse = np.isnan(fit.effect + fit.variance) & ~constant
    journal.count("values_missing", (len(design.samples) - fit.n).sum())
    journal.count("cpgs_constant", constant.sum())
    journal.count("cpgs_with_too_few_values", sparse.sum())
    if constant.any() or sparse.any():
        journal.note(f"Not tested: {counted(constant.sum(), 'constant CpG')} and {sparse.sum():,} with too few values.")
    reused(_record_changed_values, study.matrix, study.scale, study.winsorise)


def _record_changed_values(matrix: BlockMatrix, scale: Scale, winsorise: float) -> None:
    record_clipping(matrix, scale)
    if winsorise:
        moved = on_scale(matrix, scale).sum(lambda block: int((np.abs(winsorised(block, winsorise) - block) > 0).sum()))
        journal.count("values_winsorised", moved)
