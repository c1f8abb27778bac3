"""Adjusts for confounded batches and for latent factors, without a reference."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from cytowas.association.corrections.auto.batch_means import MUNDLAK, batch_covariates
from cytowas.association.corrections.auto.constants import NEGLIGIBLE
from cytowas.association.corrections.auto.decision import (
    ADJUSTED,
    OWN,
    WEAK,
    Decision,
    has_own_axis,
    without_own_axis,
    worth_adjusting,
)
from cytowas.association.corrections.auto.evidence import CELLS, Evidence, gather_evidence, kinds_of_cpg
from cytowas.association.corrections.auto.factor_fit import FactorFit
from cytowas.association.corrections.auto.factors import Factors, find_factors
from cytowas.association.corrections.auto.response import response_axis
from cytowas.association.study import Adjustment, Strict, Study
from cytowas.association.study_checks import recorded
from cytowas.design.model_matrix import Covariates, Design
from cytowas.errors import counted, listing
from cytowas.methods import Citation, Statement

GAGNON_BARTSCH = Citation(
    "Gagnon-Bartsch et al. 2013",
    "Gagnon-Bartsch JA, Jacob L, Speed TP. Removing unwanted variation from high dimensional data with "
    "negative controls. Technical Report 820, Department of Statistics, UC Berkeley, 2013.",
)


def correct(study: Study, fractions: pd.DataFrame | None = None) -> Adjustment:
    """Add the batches and factors to the model. Any cell ``fractions`` serve as evidence of what a factor is."""
    added, left_out = batch_covariates(study)
    design = study.design.adjusted_for(Covariates(added))
    factors = find_factors(study.outcome, design, study.factors)
    covariates, table = choose_factors(study, factors, fractions)

    summary, methods = (
        _summary(table, design, study.factors is not None),
        _methods(table, factors, study.factors is not None),
    )
    if added.shape[1]:
        summary = f"Adjusted for confounding by batch, with the {listing(added.columns)}. {summary}"
        methods.insert(0, Statement(f"Confounding by batch was adjusted for by {listing(added.columns)}", (MUNDLAK,)))
    null_variance = 1.0 if factors.fit is None else factors.fit.null_variance
    if more := [*left_out.columns, *["every factor"] * int((table["role"] != ADJUSTED).any())]:
        summary += f" The column p_strict also adjusts for {' and '.join(more)}."
    if null_variance > 1 + NEGLIGIBLE:
        summary += f" The column p_strict is corrected for λ = {null_variance:.2f} among the tests that are not hits."
    every = factors.covariates
    strict = Strict(Covariates(left_out.join(every.values), every.slope_covariance), null_variance, table)
    covariates = Covariates(added.join(covariates.values), covariates.slope_covariance)
    return Adjustment(covariates, summary, tuple(methods), strict=strict)


def choose_factors(study: Study, factors: Factors, fractions: pd.DataFrame | None) -> tuple[Covariates, pd.DataFrame]:
    """The factors to adjust for, and a row on every factor. A number that the user gave is adjusted for in full."""
    if (fit := factors.fit) is None or not len(factors):
        return factors.covariates, pd.DataFrame(columns=["source", "role"]).rename_axis("factor")
    sheet = study.sheet.reindex(factors.design.samples)
    cells = recorded.cell_counts(sheet) if fractions is None else fractions
    variables = {CELLS: cells, "control probes": recorded.technical_components(sheet)}
    variables = {name: columns for name, columns in variables.items() if columns.shape[1]}
    variables |= recorded.batches(sheet) | recorded.sexes(sheet)
    examine = partial(gather_evidence, variables=variables, kinds=kinds_of_cpg(factors, study))

    if study.factors is None:
        factors, evidence, decision = _decide(factors, fit, examine)
        fit = factors.fit or fit
    else:
        evidence, decision = examine(factors), Decision([ADJUSTED] * len(factors), fit)
    odds = np.square(fit.slopes).sum(axis=0)
    columns = {"role": decision.roles, "strength": fit.strength, "r2:exposure": odds / (1 + odds)}
    table = evidence.sources.to_frame("source").assign(**columns).join(evidence.shares.add_prefix("r2:"))
    return factors.as_covariates(table["role"].eq(ADJUSTED).to_numpy(), decision.fit), table.rename_axis("factor")


def _decide(
    factors: Factors, fit: FactorFit, examine: Callable[[Factors], Evidence]
) -> tuple[Factors, Evidence, Decision]:
    """The factors on the axes that set apart the exposure's own, if it has any; their sources; and their roles."""
    if (response := response_axis(factors, fit)) is not None:
        turned = factors.turned(fit.unaffected_axes(response))
        evidence, full = examine(turned), turned.fit or fit
        if not evidence.confounding(full.slopes)[-1]:
            return turned, evidence, without_own_axis(full, evidence.confounding, last_is_own=True)
    if not has_own_axis(fit, (evidence := examine(factors)).confounding):
        return factors, evidence, worth_adjusting(fit, evidence.confounding)
    turned = factors.turned(fit.unaffected_axes())
    return turned, (evidence := examine(turned)), without_own_axis(turned.fit or fit, evidence.confounding)


def _summary(table: pd.DataFrame, design: Design, requested: bool) -> str:
    if table.empty:
        return "No latent factor was used." if requested else "No latent factor stood out from noise."
    counts = table["role"].value_counts()
    if (adjusted := counts.get(ADJUSTED, 0)) == len(table):
        return f"Adjusted for {counted(adjusted, 'latent factor')}."
    why = {OWN: f"as part of the effect of {design.tested}", WEAK: "as too weak to help"}
    reasons = [f"{counts[role]} {reason}" for role, reason in why.items() if role in counts]
    found = counted(len(table), "latent factor")
    return f"Found {found} and adjusted for {adjusted or 'none'}, leaving out {' and '.join(reasons)}."


def _methods(table: pd.DataFrame, factors: Factors, requested: bool) -> list[Statement]:
    if table.empty:
        return [Statement("No latent factor was used" if requested else "No latent factor stood out from noise")]
    rule = "as requested" if requested else "the number above a fitted Marchenko–Pastur edge"
    text = (
        f"The noise-scaled residuals of {len(factors.training.cpgs):,} CpGs gave "
        f"{counted(len(table), 'latent factor')} ({rule}), whose association with the exposure was estimated as in "
        "RUV-4, with a robust regression across CpGs in place of control CpGs"
    )
    counts = table["role"].value_counts()
    choice = f"The model was adjusted for {counts.get(ADJUSTED, 0)} of them"
    if own := counts.get(OWN, 0):
        choice += (
            f"; {own} that followed the exposure, and no recorded source of unwanted variation, counted as its effect"
        )
    return [Statement(text, (GAGNON_BARTSCH,)), Statement(choice)]
