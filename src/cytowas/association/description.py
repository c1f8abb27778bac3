"""The methods paragraph of an association study."""

from cytowas import __version__
from cytowas.association.protocol.statements import describe_prediction, describe_sandwich
from cytowas.association.study import Adjustment, Study
from cytowas.design.model_matrix import Design
from cytowas.errors import counted
from cytowas.methods import Citation, Statement

_HUBER = Citation("Huber 1981", "Huber PJ. Robust Statistics. New York: Wiley, 1981.")
_SATTERTHWAITE = Citation(
    "Satterthwaite 1946",
    "Satterthwaite FE. An approximate distribution of estimates of variance components. Biometrics Bulletin "
    "1946;2:110–4.",
)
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
_MACKINNON = Citation(
    "MacKinnon and White 1985",
    "MacKinnon JG, White H. Some heteroskedasticity-consistent covariance matrix estimators with improved finite "
    "sample properties. Journal of Econometrics 1985;29:305–25.",
)
_BENJAMINI = Citation(
    "Benjamini and Hochberg 1995",
    "Benjamini Y, Hochberg Y. Controlling the false discovery rate: a practical and powerful approach to "
    "multiple testing. Journal of the Royal Statistical Society B 1995;57:289–300.",
)


def describe_model(study: Study, adjustment: Adjustment, design: Design, n_cpgs: int) -> list[Statement]:
    """What was fitted and how it was tested."""
    outcome = "Beta values" if study.scale == "beta" else "M-values"
    linear = adjustment.tests is None
    by = " by least squares" if linear and not study.robust and design.groups is None else ""
    test = design.tested_in_words + f" by an F-test of {design.n_tested} coefficients" * (design.n_tested > 1)
    if design.outcome is not None:
        by, test = "", "methylation"
    statements = [
        Statement(
            f"{outcome} at {n_cpgs:,} CpGs in {len(design.samples):,} samples were analysed with cytowas "
            f"{__version__}{by}, using the model {study.design.formula} and testing {test}"
        )
    ]
    statements += study.selection.statements
    if dropped := len(study.design.samples) - len(design.samples):
        statements.append(
            Statement(f"For lack of cell fractions, the model also left out {counted(dropped, 'sample')}")
        )
    if study.trim:
        text = f"At each CpG, values more than {study.trim:g} interquartile ranges beyond the quartiles were removed"
        statements.append(Statement(text))
    if study.winsorise:
        statements.append(
            Statement(f"Each CpG was winsorised at its {100 * study.winsorise:g}% most extreme values on either side")
        )
    statements += adjustment.methods
    if study.robust:
        statements.append(Statement("Outliers were down-weighted by robust regression", (_HUBER,)))
    if design.outcome is not None:
        statements += describe_prediction(design.outcome, design, study.p_values, _SKOVGAARD)
    elif linear and study.p_values == "sandwich":
        statements.append(describe_sandwich(design))
    elif design.groups is not None:
        text = (
            f"Each CpG had a random intercept for {design.groups.name} "
            f"({design.groups[design.samples].nunique():,} groups), "
            "fitted by restricted maximum likelihood with approximate degrees of freedom"
        )
        statements.append(Statement(text, (_SATTERTHWAITE,)))
    elif linear and study.p_values != "ols":
        statements.append(Statement("Residual variances were moderated by empirical Bayes", (_SMYTH,)))
    if study.p_values == "auto":
        if adjustment.covariates.slope_covariance is not None:
            statements.append(Statement("Standard errors include the uncertainty of the latent factors"))
        text = (
            "To protect against outliers, p-values below 0.05 were raised where both a permutation test, by a "
            "saddlepoint approximation, and a test with jackknife standard errors gave larger ones"
        )
        if design.outcome is None or design.outcome.kind == "linear":
            statements.append(Statement(text, (_SKOVGAARD, _MACKINNON)))
    return statements


def describe_findings(fdr: float, n_hits: int, n_bonferroni: int, inflation: float) -> Statement:
    """What was found."""
    text = (
        f"At a false discovery rate of {fdr}, {counted(n_hits, 'CpG')} reached significance ({n_bonferroni:,} at a "
        f"Bonferroni level of {fdr}), with genomic inflation λ = {inflation:.2f}"
    )
    return Statement(text, (_BENJAMINI,))
