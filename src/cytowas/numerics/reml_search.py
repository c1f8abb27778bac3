"""The compiled search for each response's variance ratio. ``reml.py`` has the model.

It runs over log(1 + largest eigenvalue × ratio), in which the likelihood is smooth through 0. A grid finds the highest
peak, and each refinement is one Newton step.
"""

import math

import numpy as np

from cytowas.numerics import Floats
from cytowas.numerics.cholesky import factorise, jitable, summing_kernel

_GRID_STEP = 0.75
_LARGEST_RATIO = 1e4
# It stands in for a term that a response's missing values leave inestimable.
_RIDGE = 1e-12
# One logarithm serves the product of this many variances, which cannot overflow.
_PER_LOGARITHM = 16


@jitable
def _log_likelihood(
    ratio: float, eigenvalues: Floats, dimensions: Floats, products: Floats, df: float, weights: Floats, factor: Floats
) -> float:
    """With σ² profiled out, and up to a constant. It leaves the weighted products' Cholesky factor in ``factor``."""
    n_strata, size, total = len(eigenvalues), len(factor), 0.0
    for stratum in range(n_strata):
        weights[stratum] = 1 / (1 + ratio * eigenvalues[stratum])
    for start in range(0, n_strata, _PER_LOGARITHM):
        product = 1.0
        for stratum in range(start, min(start + _PER_LOGARITHM, n_strata)):
            if dimensions[stratum] == 1:
                product *= weights[stratum]
            elif dimensions[stratum] and eigenvalues[stratum]:
                total += dimensions[stratum] * math.log(weights[stratum]) / 2
        total += math.log(product) / 2
    for a in range(size):
        for b in range(a + 1):
            weighted = _RIDGE if a == b else 0.0
            for stratum in range(n_strata):
                weighted += weights[stratum] * products[a, b, stratum]
            factor[a, b] = weighted
    factorise(factor, size, 0.0)
    for a in range(size - 1):
        total -= math.log(factor[a, a])
    return total - df * math.log(factor[size - 1, size - 1])


@jitable
def _vertex(left: float, middle: float, right: float, reach: float) -> float:
    """The top of the parabola through three evenly spaced heights, in steps from the middle one."""
    return min(max((right - left) / (2 * max(2 * middle - left - right, 1e-12)), -reach), reach)


@summing_kernel
def search(
    eigenvalues: Floats,
    dimensions: Floats,
    products: Floats,
    df: Floats,
    largest: float,
    lowest: float,
    refinements: int,
    ratios: Floats,
    factors: Floats,
) -> None:
    """Fill in the ``ratios`` and ``factors``. Here ``products`` is (responses, terms + 1, terms + 1, strata)."""
    bound = math.log1p(lowest * largest)
    n_points = math.ceil((math.log1p(_LARGEST_RATIO * largest) - bound) / _GRID_STEP) + 3
    top, heights, weights = bound + (n_points - 3) * _GRID_STEP, np.empty(n_points), np.empty(len(eigenvalues))
    for row in range(len(df)):
        data = eigenvalues, dimensions[min(row, len(dimensions) - 1)], products[row], df[row], weights, factors[row]
        best = 1
        for point in range(n_points):
            heights[point] = _log_likelihood(math.expm1(bound + (point - 1) * _GRID_STEP) / largest, *data)
            if 1 < point < n_points - 1 and heights[point] > heights[best]:
                best = point
        move = _vertex(heights[best - 1], heights[best], heights[best + 1], 1.0)
        position, step = min(max(bound + (best - 1 + move) * _GRID_STEP, bound), top), 0.04
        for _ in range(refinements):
            for point in range(3):
                heights[point] = _log_likelihood(math.expm1(position + (point - 1) * step) / largest, *data)
            position = min(max(position + step * _vertex(heights[0], heights[1], heights[2], 10.0), bound), top)
            step /= 6
        ratios[row] = math.expm1(position) / largest
        _log_likelihood(ratios[row], *data)
