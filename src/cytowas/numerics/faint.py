"""A confounder too faint to stand out from the residuals' noise, which the exposure's coefficients still betray.

Its loadings enter each CpG's coefficient multiplied by its link to the exposure. If that link is strong
the coefficients are too widely spread, and residuals summed with them as weights point along the factor.
True effects spread the coefficients too, but give the residuals no direction.
"""

import numpy as np

from cytowas.numerics import Floats
from cytowas.numerics.least_squares import filled_residuals
from cytowas.numerics.weighted import bisquare_weights, robust_scale

# In units of a CpG's noise: the spread that unconfounded coefficients stay under, and what counts as an outlier.
_SPREAD, _STRONG_EFFECT, _OUTLIER = 1.1, 6.0, 4.0
# In standard deviations of the sum's squared length under noise alone.
_EVIDENCE = 4.0


def suspicion(unexplained: Floats) -> Floats | None:
    """Weights from the standardised coefficients that the factors leave; ``None`` if these look unconfounded."""
    if robust_scale(unexplained[None], np.ones((1, len(unexplained)), bool))[0] <= _SPREAD:
        return None
    return unexplained * bisquare_weights(unexplained, _STRONG_EFFECT)


def weighted_residuals(block: Floats, per_noise: Floats, weights: Floats, basis: Floats) -> Floats:
    """One block's part (samples,) of the weighted sum of noise-scaled residuals."""
    return weights @ np.clip(filled_residuals(block, basis) * per_noise[:, None], -_OUTLIER, _OUTLIER)


def faint_direction(summed: Floats, weights: Floats, basis: Floats, redundancy: float) -> Floats | None:
    """The sum as a unit vector outside ``basis``, if it is too long to be noise."""
    direction, df = summed - basis @ (summed @ basis), len(basis) - basis.shape[1]
    if df < 3 or direction @ direction <= redundancy * (weights @ weights) * (df + _EVIDENCE * np.sqrt(2 * df)):
        return None
    return direction / np.linalg.norm(direction)
