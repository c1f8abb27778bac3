"""The default: cell fractions when a panel fits, plus robust latent factors."""

from dataclasses import replace

from cytowas.association.corrections import reference
from cytowas.association.corrections.auto import adjustment
from cytowas.association.corrections.auto.factors import MOST_CPGS
from cytowas.association.corrections.auto.residual_space import LARGEST_GRAM, MOST_FACTORS
from cytowas.association.declaration import FRACTION_OPTIONS, LINEAR_MODEL_OPTIONS, Correction, Size
from cytowas.association.study import Adjustment, Study
from cytowas.deconvolution.composition import Composition
from cytowas.deconvolution.markers import TooFewMarkersError
from cytowas.errors import counted
from cytowas.options import is_auto

MOST_POOR = 0.2
"""The share of samples that may fit poorly before their fractions are set aside."""


def _memory(size: Size) -> float:
    """Bytes for the loadings, and for the samples' Gram matrices or, with too many samples, a Krylov basis."""
    loadings = 8 * 5 * min(size.cpgs, MOST_CPGS) * (size.columns + min(size.samples // 3, MOST_FACTORS))
    grams = 8 * size.samples**2 * (3 * size.threads + 6)
    return loadings + (grams if size.samples <= LARGEST_GRAM else 8 * 20 * size.samples * MOST_FACTORS)


DECLARATION = Correction(
    options=("factors", *FRACTION_OPTIONS, *LINEAR_MODEL_OPTIONS), joint_tests=True, memory=_memory
)


def correct(study: Study) -> Adjustment:
    """Use the fractions unless there is a reason not to, then add factors for what they leave."""
    if study.fractions is not None:
        return _with_factors(study, reference.correct(study))
    try:
        composition = reference.estimate(study)
    except TooFewMarkersError:
        if not is_auto(study.panel):
            raise
        return _factors_alone(study, "the data have too few markers of the embedded blood panels", None)
    if reason := _reason_to_distrust(composition, study):
        return _factors_alone(study, reason, composition)
    fractions, poor = reference.adjust_for(composition, study.design), composition.diagnostics["poor_fit"]
    fit = f"The panel fits {(~poor).sum():,} of {len(poor):,} samples."
    return _with_factors(study, replace(fractions, summary=f"{fractions.summary} {fit}"))


def _with_factors(study: Study, fractions: Adjustment) -> Adjustment:
    factors = adjustment.correct(replace(study, design=study.design.adjusted_for(fractions.covariates)))
    clashes = {name: f"{name} fraction" for name in factors.covariates.values}
    values = fractions.covariates.values.rename(columns=clashes).join(factors.covariates.values)
    return Adjustment(
        replace(factors.covariates, values=values),
        f"{fractions.summary} {factors.summary}",
        fractions.methods + factors.methods,
        fractions.composition,
    )


def _reason_to_distrust(composition: Composition, study: Study) -> str | None:
    poor, panel = composition.diagnostics["poor_fit"], composition.panel
    if poor.mean() > MOST_POOR:
        return f"{panel.name} fits {poor.sum():,} of {counted(len(poor), 'sample')} poorly"
    if study.design.residual_df < 2 * (len(panel.cell_types) - 1):
        return f"{counted(len(poor), 'sample')} are too few to adjust for {len(panel.cell_types)} cell types"
    return None


def _factors_alone(study: Study, reason: str, composition: Composition | None) -> Adjustment:
    factors = adjustment.correct(study)
    summary = f"Looked for latent factors alone, without cell fractions, because {reason}. {factors.summary}"
    return replace(factors, summary=summary, composition=composition)
