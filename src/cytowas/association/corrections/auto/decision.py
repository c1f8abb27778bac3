"""Which factors ``p`` is adjusted for. ``p_strict`` is adjusted for all of them.

Regressing the CpGs' effects on a factor's loadings gives its slope on the exposure only if the true effects are
unrelated to the loadings. Real effects are not: people differ in how strongly they show them, which makes a factor of
the effects themselves. A slope is therefore believed only where other evidence, or its size, speaks for confounding.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from cytowas.association.corrections.auto.constants import CLOSE_ODDS, LEVEL, MISFIT
from cytowas.association.corrections.auto.factor_fit import FactorFit
from cytowas.numerics import Flags, Floats

ADJUSTED, OWN, WEAK = "adjusted", "exposure's own", "weak"
Confounding = Callable[[Floats], Flags]
"""Says, of given slopes, which ones evidence puts down to cell composition, a batch or the like."""


class Decision(NamedTuple):
    """Each factor's role, and the fit with only the adjusted ones."""

    roles: list[str]
    fit: FactorFit


def has_own_axis(fit: FactorFit, confounding: Confounding) -> bool:
    """Whether factors that nothing marks as unwanted follow the exposure closely, or fail to act as confounders."""
    unwanted, strong = confounding(fit.slopes), fit.strong
    odds = _unexplained_odds(fit.slopes, unwanted, fit)
    # A weak factor's slope is poorly determined, so the lower end of its confidence interval must pass.
    least = np.sqrt(np.maximum(odds, 0.0)) + special.ndtri(LEVEL / 2) * np.sqrt(np.diag(fit.slope_covariance))
    closely = odds.sum() > CLOSE_ODDS or (least[~strong] > CLOSE_ODDS**-0.5).any()
    return bool(closely or _misfits(fit, strong & ~unwanted))


def without_own_axis(full: FactorFit, confounding: Confounding, last_is_own: bool = False) -> Decision:
    """Leave out the factors that make up the exposure's own axis, and then those that do not pay.

    Its effects are known to line up with factors here, so the rest may explain only a third of it. Their slopes are
    estimated afresh after each step, as the effects then count as outliers and no longer as loadings.
    """
    strong = full.strong
    own = np.append(np.zeros(len(strong) - 1, bool), last_is_own)
    kept, fit = ~own, full.with_only(~own)
    while kept.any():
        slopes = np.zeros((len(fit.slopes), len(kept)))
        slopes[:, kept] = fit.slopes
        associated, unwanted = _associated(slopes, full), confounding(slopes)
        odds, suspect = _unexplained_odds(slopes, unwanted, full) * kept, associated & ~unwanted
        leaving = odds > 1 / CLOSE_ODDS
        if not leaving.any() and (odds.sum() > 1 / CLOSE_ODDS or _misfits(fit, (strong & ~unwanted)[kept])):
            leaving = suspect | (kept & (odds == odds[kept].max()))
        if not leaving.any():
            leaving = suspect & ~strong
        own |= leaving
        if not leaving.any() and not (leaving := kept & ~associated & ~strong).any():
            break
        kept &= ~leaving
        fit = full.with_only(kept)
    return Decision(list(np.select([kept, own], [ADJUSTED, OWN], WEAK)), fit)


def worth_adjusting(full: FactorFit, confounding: Confounding) -> Decision:
    """Strong factors, which add precision; and weak ones that confound, if that outweighs what they take of effects.

    Where most CpGs keep a small effect of variance v, factors may line up with as much again by their nature alone.
    Adjusting then removes v of real effects, and pays only if the factors add more than 2v to the effects' variance.
    A shift as large as the noise itself is never tolerated.
    """
    odds, strong, associated = np.square(full.slopes).sum(axis=0), full.strong, _associated(full.slopes, full)
    confounded = full.follow_exposure(np.ones(len(strong), bool)) or full.follow_exposure(~strong)
    added = odds[~strong] @ full.peak_strength[~strong]
    small_effects = (full.null_variance - 1) * (1 + odds.sum() / len(full.slopes))
    kept = strong | (associated & confounding(full.slopes)) | (confounded and added > min(2 * small_effects, 1.0))
    return Decision(list(np.select([kept, associated & confounded], [ADJUSTED, OWN], WEAK)), full.with_only(kept))


def _misfits(fit: FactorFit, factors: Flags) -> bool:
    """Whether these factors follow the exposure, but do not account for its effects at their own CpGs."""
    if not (factors.any() and (fit.follow_exposure(factors) or _associated(fit.slopes[:, factors], fit).any())):
        return False
    ratio, error = fit.misfit(factors)
    return ratio > max(MISFIT, 1 - special.ndtri(LEVEL / 2) * error)


def _associated(slopes: Floats, fit: FactorFit) -> Flags:
    """The factors that follow the exposure beyond chance, by a chi-squared test with Bonferroni's correction."""
    return np.square(slopes).sum(axis=0) > fit.by_chance * special.chdtri(len(slopes), LEVEL / slopes.shape[1])


def _unexplained_odds(slopes: Floats, unwanted: Flags, fit: FactorFit) -> Floats:
    """A squared slope is the odds of a factor's R² with the exposure. This is its excess over chance, if unmarked."""
    return (np.square(slopes) - fit.by_chance).sum(axis=0) * ~unwanted
