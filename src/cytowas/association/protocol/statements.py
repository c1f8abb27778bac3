"""The methods paragraph's sentences on outcome models and sandwich errors."""

import pandas as pd

from cytowas import journal
from cytowas.design.model_matrix import Design, Outcome
from cytowas.design.outcome import describe_outcome
from cytowas.errors import counted
from cytowas.methods import Citation, Statement
from cytowas.options import PValues


def describe_prediction(outcome: Outcome, design: Design, p_values: PValues, skovgaard: Citation) -> list[Statement]:
    """How methylation was tested as a predictor."""
    ratio = {"linear": "slopes", "Cox": "log hazard ratios"}.get(outcome.kind, "log odds ratios")
    ties = ", with Efron's method for ties" if outcome.kind == "Cox" else ""
    text = f"Each CpG was the predictor in a {describe_outcome(outcome, design.samples)}{ties}"
    statements = [Statement(f"{text}, and effects are {ratio} per unit of methylation")]
    if p_values == "sandwich":
        return [*statements, describe_sandwich(design)]
    if design.groups is not None:
        text = f"Standard errors and test statistics were scaled by each CpG's design effect for {_groups(design)}"
        statements.append(Statement(f"{text}, the ratio of its clustered and unclustered sandwich errors"))
    if outcome.kind == "linear":
        return statements
    if p_values != "auto":
        return [*statements, Statement("P-values are from Wald tests")]
    where = "where the likelihood had no maximum"
    if outcome.kind == "Cox":
        where += ", and below 0.05 where it gave the larger p-value, by up to a factor of 10"
    text = (
        "Intervals are Wald's, and p-values are from the modified signed likelihood root r*; a permutation score test "
        f"by a saddlepoint approximation was used {where}"
    )
    return [*statements, Statement(text, (skovgaard,))]


def record_failed_fits(results: pd.DataFrame) -> list[Statement]:
    """Count the CpGs whose likelihood had no maximum, and say so if there are any."""
    if "status" not in results:
        return []
    if (results["status"] == "discriminant").any():
        text = (
            "The covariates alone separated cases from controls, so no logistic likelihood had a maximum. Instead, "
            "p-values are those of the linear model of methylation, and log odds ratios are its differences divided by "
            "its residual variances, as in discriminant analysis"
        )
        journal.warn(f"{text}. For a logistic fit, adjust for less, as with --correct reference.")
        return [Statement(text)]
    separated, unfinished = (int((results["status"] == name).sum()) for name in ("separation", "not converged"))
    journal.count("cpgs_with_separation", separated)
    journal.count("cpgs_not_converged", unfinished)
    if not separated + unfinished:
        return []
    text = (
        f"No effect was estimated at {counted(separated, 'CpG')} with separation and {unfinished:,} without convergence"
    )
    journal.warn(f"{text}: see the column status.")
    return [Statement(text)]


def describe_sandwich(design: Design) -> Statement:
    clustered = "" if design.groups is None else f", clustered by {_groups(design)}"
    return Statement(f"Tests used heteroscedasticity-consistent (HC0) sandwich standard errors{clustered}")


def _groups(design: Design) -> str:
    return "" if design.groups is None else f"{design.groups.name} ({design.groups[design.samples].nunique():,} groups)"
