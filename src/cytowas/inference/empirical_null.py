"""The distribution of the null test statistics, estimated apart from the real associations."""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats
from cytowas.numerics.significance import z_scores

_FEWEST = 200
# The null, then two components of associations on each side: where they start, in units of the null's SD.
_STARTS = np.array([0, 3, -3, 7, -7])
_NEAREST = 2.5


class EmpiricalNull(NamedTuple):
    """The null z-scores' mean, and their variance: an inflation factor on the scale of the usual λ."""

    bias: float
    inflation: float


def fit_empirical_null(p: Floats, signs: Floats | None) -> EmpiricalNull:
    """Fit a normal null plus associations on either side, by maximum likelihood. NaN for few tests.

    Tests without ``signs`` have no bias.
    """
    if signs is None:
        return null_of_scores(np.r_[z_scores(p, 1.0), z_scores(p, -1.0)])._replace(bias=np.nan)
    return null_of_scores(z_scores(p, signs))


def null_of_scores(z: Floats) -> EmpiricalNull:
    """The same fit, to signed z-scores."""
    z = z[np.isfinite(z)]
    if len(z) < _FEWEST:
        return EmpiricalNull(np.nan, np.nan)
    mean = float(np.median(z))
    # Starting too narrow leads to the central peak; starting wide could take the associations for null.
    sd = max(float(np.median(np.abs(z - mean))), 1e-3)
    tally, edges = np.histogram(np.clip(z, mean - 20 * sd, mean + 20 * sd), 1000)
    tally, points = tally[tally > 0] / len(z), ((edges[1:] + edges[:-1]) / 2)[tally > 0]

    shares, means, sds = np.array([0.9, 0.04, 0.04, 0.01, 0.01]), mean + sd * _STARTS, sd * np.array([1, 1, 1, 3, 3])
    sides = np.sign(_STARTS)
    for _ in range(300):
        # Components × points: NumPy is slow along a short last axis.
        membership = (shares / sds)[:, None] * np.exp(-(((points - means[:, None]) / sds[:, None]) ** 2) / 2) + 1e-300
        membership *= tally / membership.sum(axis=0)
        shares = membership.sum(axis=1)
        means = membership @ points / shares
        sds = np.sqrt(np.vecdot((points - means[:, None]) ** 2, membership) / shares) + 1e-9
        # An association lies clear of the null, and is at least as noisy.
        means, sds = (
            means[0] + sides * np.maximum(sides * (means - means[0]), _NEAREST * sds[0]),
            np.maximum(sds, sds[0]),
        )
    return EmpiricalNull(float(means[0]), float(sds[0] ** 2))
