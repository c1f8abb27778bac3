"""The distribution of the null test statistics, estimated apart from the real associations."""

from typing import NamedTuple

import numpy as np
from scipy import special

from cytowas.numerics import Floats

_FEWEST = 200
# Associations are a mixture of these shifts and spreads, in units of the null's SD.
_SHIFTS = np.array([0, 3, -3, 5, -5, 9, -9, 0])
_SPREADS = np.array([1, 1.1, 1.1, 1.5, 1.5, 3, 3, 20])


class EmpiricalNull(NamedTuple):
    """The null z-scores' mean, and their variance: an inflation factor on the scale of the usual λ."""

    bias: float
    inflation: float


def fit_empirical_null(p: Floats, signs: Floats) -> EmpiricalNull:
    """Fit a normal null plus associations on either side, by maximum likelihood. NaN for few tests."""
    z = (np.sign(signs) * -special.ndtri(np.maximum(p, 1e-300) / 2))[np.isfinite(p + signs)]
    if len(z) < _FEWEST:
        return EmpiricalNull(np.nan, np.nan)
    mean = float(np.median(z))
    sd = max(float(np.median(np.abs(z - mean))) / 0.6745, 1e-3)
    tally, edges = np.histogram(np.clip(z, mean - 15 * sd, mean + 15 * sd), 1000)
    tally, points = tally[tally > 0] / len(z), ((edges[1:] + edges[:-1]) / 2)[tally > 0]

    shares = np.r_[0.93, np.full(len(_SHIFTS) - 1, 0.07 / (len(_SHIFTS) - 1))]
    for _ in range(300):
        membership = (
            shares / _SPREADS * np.exp(-((((points[:, None] - mean) / sd - _SHIFTS) / _SPREADS) ** 2) / 2) + 1e-300
        )
        membership *= (tally / membership.sum(axis=1))[:, None]
        shares, null = membership.sum(axis=0), membership[:, 0]
        mean = null @ points / shares[0]
        sd = max(np.sqrt(null @ (points - mean) ** 2 / shares[0]), 1e-3)
    return EmpiricalNull(float(mean), float(sd**2))
