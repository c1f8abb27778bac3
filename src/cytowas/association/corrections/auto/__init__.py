"""The default: cell fractions when a panel fits, then confounded batches, then latent factors.

``docs/default.md`` gives the model, its assumptions and its sources, and ``constants.py`` the reason for each constant.
"""

from dataclasses import replace
from functools import partial

import pandas as pd

from cytowas import journal
from cytowas.association.corrections import reference
from cytowas.association.corrections.auto import adjustment
from cytowas.association.corrections.auto.constants import CLOSE_ODDS, MOST, MOST_CPGS, MOST_FACTORS, MOST_POOR
from cytowas.association.corrections.auto.residual_space import LARGEST_GRAM
from cytowas.association.declaration import FRACTION_OPTIONS, LINEAR_MODEL_OPTIONS, Correction, Size
from cytowas.association.study import Adjustment, Study
from cytowas.deconvolution.composition import Composition
from cytowas.deconvolution.markers import TooFewMarkersError
from cytowas.errors import counted
from cytowas.options import is_auto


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
        return _with_factors(study, reference.correct(study), study.fractions)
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
    return _with_factors(study, replace(fractions, summary=f"{fractions.summary} {fit}"), composition.fractions)


def _with_factors(study: Study, first: Adjustment, fractions: pd.DataFrame) -> Adjustment:
    design = study.design
    left = (design.adjusted_for(first.covariates).triangle[-1, -1] / design.triangle[-1, -1]) ** 2
    if 1 - left > CLOSE_ODDS * left:
        journal.warn(
            f"The cell fractions explain {1 - left:.0%} of {design.tested}, so little is left to test. To compare "
            "cell types or tissues themselves, use --correct latent."
        )
    return reference.followed_by(partial(adjustment.correct, fractions=fractions), study, first)


def _reason_to_distrust(composition: Composition, study: Study) -> str | None:
    poor, panel = composition.unreliable, composition.panel
    if poor.mean() > MOST_POOR:
        return f"{panel.name} fits {poor.sum():,} of {counted(len(poor), 'sample')} poorly"
    if len(panel.cell_types) - 1 > MOST * study.design.residual_df:
        return f"{counted(len(poor), 'sample')} are too few to adjust for {len(panel.cell_types)} cell types"
    return None


def _factors_alone(study: Study, reason: str, composition: Composition | None) -> Adjustment:
    # Fractions that fit poorly are no evidence of what a factor is: any strong signal moves them.
    fits = composition is not None and composition.unreliable.mean() <= MOST_POOR
    factors = adjustment.correct(study, composition.fractions if composition and fits else None)
    summary = f"Did not adjust for cell fractions, because {reason}. {factors.summary}"
    return replace(factors, summary=summary, composition=composition)
