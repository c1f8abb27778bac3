"""A confounder too faint to stand out from the residuals' noise, which the exposure's coefficients still betray.

Its loadings enter each CpG's coefficient multiplied by its link to the exposure. If that link is strong
the coefficients are too widely spread, and residuals summed with them as weights point along the factor.
True effects spread the coefficients too, but give the residuals no direction.
"""

from typing import NamedTuple

import numpy as np

from cytowas.inference.empirical_null import null_of_scores
from cytowas.numerics import Floats
from cytowas.numerics.least_squares import filled_residuals
from cytowas.numerics.weighted import bisquare_weights, robust_scale

OUTLIER = 4.0
"""In units of a CpG's noise: where residuals are clipped before factors are learnt from them."""
# In the same units: the spread that unconfounded coefficients stay under, and a coefficient that gets no weight.
_SPREAD, _STRONG_EFFECT = 1.05, 6.0
# In standard deviations of the sum's squared length under noise alone.
_HINT, _EVIDENCE = 1.0, 4.0
# The exposure explains 94% of a factor with this link.
_STRONGEST_LINK = 4.0


class Faint(NamedTuple):
    """What the residuals say of a faint confounder."""

    direction: Floats | None = None
    """A unit vector (samples,), if it is clear enough to adjust for."""
    excess_variance: float = 0.0
    """Otherwise, what it may add to a coefficient's variance, as a share of the noise."""


def suspicion(unexplained: Floats) -> Floats | None:
    """Weights from the standardised coefficients that the factors leave; ``None`` if these look unconfounded."""
    if robust_scale(unexplained[None], np.ones((1, len(unexplained)), bool))[0] <= _SPREAD:
        return None
    return unexplained * bisquare_weights(unexplained, _STRONG_EFFECT)


def weighted_residuals(block: Floats, per_noise: Floats, weights: Floats, basis: Floats) -> Floats:
    """One block's part (samples,) of the weighted sum of noise-scaled residuals."""
    return weights @ np.clip(filled_residuals(block, basis) * per_noise[:, None], -OUTLIER, OUTLIER)


def judge(summed: Floats, unexplained: Floats, weights: Floats, basis: Floats, redundancy: float) -> Faint:
    """Compare the sum's length outside ``basis`` with that of noise.

    A sum that is only somewhat long is mostly noise, and adjusting for it would cost most of the power. The
    errors are then widened to the null coefficients' spread, if a confounder of that length can explain all of it.
    """
    direction, df = summed - basis @ (summed @ basis), len(basis) - basis.shape[1]
    noise = redundancy * (weights @ weights)
    excess = direction @ direction - noise * df
    evidence = excess / (noise * np.sqrt(2 * df)) if df >= 3 else 0.0
    if evidence > _EVIDENCE:
        return Faint(direction / np.linalg.norm(direction))
    if evidence <= _HINT:
        return Faint()
    variance = null_of_scores(unexplained).inflation
    explicable = _STRONGEST_LINK * np.sqrt(excess) / (weights @ unexplained)
    return Faint(None, variance - 1) if variance > _SPREAD**2 and 1 - 1 / variance <= explicable else Faint()
