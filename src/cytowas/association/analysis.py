"""Runs an association study: a correction, then the test of every CpG."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cytowas import __version__, journal
from cytowas.association.corrections import apply_correction
from cytowas.association.study import Adjustment, Study
from cytowas.errors import counted
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.scales import without_m_value
from cytowas.methods import Citation, Statement
from cytowas.model.design import Design
from cytowas.model.linear import LinearFit, Tests, fit_linear, moderated_tests
from cytowas.model.tails import honest_tests
from cytowas.numerics import Floats
from cytowas.numerics.significance import benjamini_hochberg, inflation, two_sided_p
from cytowas.options import Correct

FDR = 0.05
"""The false discovery rate at which CpGs are called hits in summaries."""

_SMYTH = Citation(
    "Smyth 2004",
    "Smyth GK. Linear models and empirical Bayes methods for assessing differential expression in microarray "
    "experiments. Statistical Applications in Genetics and Molecular Biology 2004;3:3.",
)
_SKOVGAARD = Citation(
    "Skovgaard 1987",
    "Skovgaard IM. Saddlepoint expansions for conditional distributions. Journal of Applied Probability "
    "1987;24:875–87.",
)
_BENJAMINI = Citation(
    "Benjamini and Hochberg 1995",
    "Benjamini Y, Hochberg Y. Controlling the false discovery rate: a practical and powerful approach to "
    "multiple testing. Journal of the Royal Statistical Society B 1995;57:289–300.",
)


@dataclass(frozen=True, eq=False)
class Association:
    """The tests of one model."""

    table: pd.DataFrame
    """Per CpG, in the input's order: ``effect``, ``se``, ``t``, ``p``, ``fdr``, ``n``, ``delta_beta``."""
    design: Design

    @cached_property
    def inflation(self) -> float:
        return inflation(self.table["p"].to_numpy())

    @property
    def n_tested(self) -> int:
        return int(self.table["p"].count())

    @property
    def n_hits(self) -> int:
        return int((self.table["fdr"] < FDR).sum())


@dataclass(frozen=True, eq=False)
class Analysis:
    """A corrected study, beside the same study without the correction."""

    adjusted: Association
    unadjusted: Association
    adjustment: Adjustment
    fraction_links: pd.DataFrame | None
    """Per cell type: the exposure's ``effect`` on its fraction under the user's model, ``se`` and ``p``."""
    methods: tuple[Statement, ...]


def analyse(study: Study, correct: Correct) -> Analysis:
    """Apply a correction and test every CpG, with and without it."""
    adjustment = apply_correction(correct, study)
    journal.note(adjustment.summary)
    adjusted = associate_adjusted(study, adjustment)
    unchanged = adjusted.design is study.design and adjustment.tests is None
    unadjusted = adjusted if unchanged else associate(study, study.design)
    composition = adjustment.composition
    links = None if composition is None else _fraction_links(composition.fractions, study.design)
    return Analysis(adjusted, unadjusted, adjustment, links, _methods(study, adjustment, adjusted))


def associate_adjusted(study: Study, adjustment: Adjustment) -> Association:
    """Test every CpG beside the adjustment's covariates, or take its own tests."""
    design = study.design.adjusted_for(adjustment.covariates)
    fit = fit_linear(study.outcome, design)
    _record(study, design, fit)
    if (tests := adjustment.tests) is None:
        return associate(study, design, fit)
    slope = 1.0 if study.scale == "beta" else study.betas.stack(_beta_per_m)
    return _tabulate(study, design, tests, tests.effect * slope)


def associate(study: Study, design: Design, fit: LinearFit | None = None) -> Association:
    """Test the design's last column at every CpG. ``fit`` saves refitting the study's outcome."""
    fit = fit or fit_linear(study.outcome, design)
    tests = honest_tests(study.outcome, design, fit, study.seed) if study.p_values == "auto" else moderated_tests(fit)
    delta_beta = tests.effect if study.scale == "beta" else fit_linear(study.betas, design).effect
    return _tabulate(study, design, tests, delta_beta)


def _beta_per_m(betas: Floats) -> Floats:
    """Each CpG's mean slope of the beta value on the M-value."""
    return np.log(2) * np.nansum(betas * (1 - betas), axis=1) / np.maximum(np.isfinite(betas).sum(axis=1), 1)


def _tabulate(study: Study, design: Design, tests: Tests, delta_beta: Floats) -> Association:
    columns = {
        "effect": tests.effect,
        "se": tests.se,
        "t": tests.t,
        "p": tests.p,
        "fdr": benjamini_hochberg(tests.p),
        "n": tests.n,
        "delta_beta": delta_beta,
    }
    return Association(pd.DataFrame(columns, study.matrix.cpgs), design)


def _fraction_links(fractions: pd.DataFrame, design: Design) -> pd.DataFrame:
    fit = fit_linear(BlockMatrix(fractions.columns, fractions.index, fractions.to_numpy().T), design, label="")
    se = fit.unscaled_se * np.sqrt(np.where(fit.variance > 0, fit.variance, np.nan))
    links = {
        "mean": fractions.mean().to_numpy(),
        "effect": fit.effect,
        "se": se,
        "p": two_sided_p(fit.effect / se, fit.df),
    }
    return pd.DataFrame(links, fractions.columns.rename("cell_type"))


def _record(study: Study, design: Design, fit: LinearFit) -> None:
    constant = fit.variance == 0
    sparse = np.isnan(fit.effect + fit.variance) & ~constant
    journal.count("values_missing", (len(design.samples) - fit.n).sum())
    journal.count("cpgs_constant", constant.sum())
    journal.count("cpgs_with_too_few_values", sparse.sum())
    if constant.any() or sparse.any():
        journal.note(f"Not tested: {counted(constant.sum(), 'constant CpG')} and {sparse.sum():,} with too few values.")
    if study.scale == "m" and study.matrix.scale != "m":
        clipped = study.betas.sum(lambda block: int(without_m_value(block).sum()))
        journal.count("values_clipped", clipped)
        if clipped:
            journal.note(f"Clipped {counted(clipped, 'beta value')} at 0 or 1 to give them M-values.")


def _methods(study: Study, adjustment: Adjustment, result: Association) -> tuple[Statement, ...]:
    outcome = "Beta values" if study.scale == "beta" else "M-values"
    by = " by least squares" if adjustment.tests is None else ""
    model = Statement(
        f"{outcome} at {result.n_tested:,} CpGs in {len(result.design.samples):,} samples were analysed with cytowas "
        f"{__version__}{by}, using the model {study.design.formula} and testing {study.design.tested}"
    )
    tests = (
        [Statement("Residual variances were moderated by empirical Bayes", (_SMYTH,))]
        if adjustment.tests is None
        else []
    )
    if study.p_values == "auto":
        if result.design.link_error is not None:
            tests.append(Statement("Standard errors include the uncertainty of the latent factors"))
        text = (
            "P-values below 0.05 were raised where the permutation tail, by a saddlepoint approximation, "
            "exceeded Student's"
        )
        tests.append(Statement(text, (_SKOVGAARD,)))
    found = (
        f"At a false discovery rate of {FDR}, {counted(result.n_hits, 'CpG')} reached significance, with genomic "
        f"inflation λ = {result.inflation:.2f}"
    )
    return (model, *adjustment.methods, *tests, Statement(found, (_BENJAMINI,)))
