"""Restricted maximum likelihood for one random effect, for many responses at once.

A response has covariance σ²(I + ratio × K). On K's eigenvectors that is diagonal, so a fit needs only
the cross-products of design and response within each eigenspace of K: its strata. A random intercept
has one stratum for the contrasts within groups, and one for each size of group.
"""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats

# The search runs over log(1 + largest eigenvalue × ratio), in which the likelihood is smooth through 0.
_GRID_STEP = 0.75
_LARGEST_RATIO = 1e4
_RIDGE = 1e-12


class Strata(NamedTuple):
    """Sufficient statistics of each response."""

    eigenvalues: Floats
    """(strata,)."""
    dimensions: Floats
    """(responses, strata), or (1, strata) if they share them."""
    products: Floats
    """(responses, strata, terms + 1, terms + 1), with the response last. The design is near unit scale."""
    df: Floats
    """(responses,): samples less the design's rank."""


class RemlFit(NamedTuple):
    """Each response's fit at its own ratio."""

    ratio: Floats
    log_likelihood: Floats
    """With σ² profiled out, and up to a constant of the design."""
    factor: Floats
    """(responses, terms + 1, terms + 1): the lower Cholesky factor of the weighted cross-products."""


def best_ratio(strata: Strata, refinements: int = 3, lowest: float = 0.0) -> RemlFit:
    """Maximise each response's restricted likelihood over the ratio, down to ``lowest``.

    A grid finds the highest peak, and each refinement is one Newton step.
    """
    largest = max(strata.eigenvalues.max(), 1e-300)
    bound = np.log1p(lowest * largest)
    grid = np.arange(bound - _GRID_STEP, np.log1p(_LARGEST_RATIO * largest) + 2 * _GRID_STEP, _GRID_STEP)

    def height(position: Floats) -> Floats:
        return _fit_at(strata, np.expm1(position) / largest).log_likelihood

    single = len(strata.df) == 1
    heights = height(grid)[:, None] if single else np.array([height(position) for position in grid])
    best = heights[1:-1].argmax(axis=0) + 1
    left, middle, right = np.take_along_axis(heights, best + np.array([[-1], [0], [1]]), axis=0)
    position = np.clip(grid[best] + _GRID_STEP * _vertex(left, middle, right, reach=1.0), bound, grid[-2])
    for step in 0.04 / 6.0 ** np.arange(refinements):
        move = step * _vertex(height(position - step), height(position), height(position + step), reach=10.0)
        position = np.clip(position + move, bound, grid[-2])
    return _fit_at(strata, np.expm1(position) / largest)


def small_sample_terms(strata: Strata, fit: RemlFit, n_tested: int) -> tuple[Floats, Floats]:
    """For testing the last terms: Satterthwaite's degrees of freedom, and Kenward and Roger's factor on the variance.

    Both use the expected information. Several terms are split into independent contrasts, and their
    degrees of freedom combined as by Fai and Cornelius.
    """
    weights = 1 / (1 + fit.ratio[:, None] * strata.eigenvalues)
    # How each stratum's log variance responds to the two variance components, and the products of those slopes.
    slopes = np.stack([weights, weights * strata.eigenvalues], axis=1)
    pairs = slopes[:, [0, 0, 1]] * slopes[:, [0, 1, 1]]
    # The strata's shares of the information on the whitened coefficients add up to the identity. These are their
    # sums when weighted by each slope, and by each product of slopes.
    n_rows, n_strata, size, _ = strata.products.shape
    sums = (np.hstack([slopes, pairs]) * weights[:, None]) @ strata.products.reshape(n_rows, n_strata, -1)
    whiten = np.linalg.inv(fit.factor[:, None, :-1, :-1])
    sums = whiten @ sums.reshape(n_rows, -1, size, size)[..., :-1, :-1] @ whiten.mT
    moved, diagonals = sums[:, :2], np.diagonal(sums, axis1=2, axis2=3)[:, [[2, 3], [3, 4]]]
    free = (slopes * strata.dimensions[:, None]) @ slopes.mT - 2 * diagonals.sum(axis=3)
    information = (free + np.einsum("raij,rbij->rab", moved, moved)) / 2
    gradients = np.diagonal(moved, axis1=2, axis2=3)[..., -n_tested:]
    covariance = np.linalg.pinv(information, 1e-10, hermitian=True)
    spread = (gradients * (covariance @ gradients)).sum(axis=1)
    tested = moved[:, :, -n_tested:].reshape(len(moved), 2, -1)
    wobble = (covariance * (diagonals[..., -n_tested:].sum(axis=3) - tested @ tested.mT)).sum(axis=(1, 2)) / n_tested
    each = np.clip(2 / np.maximum(spread, 1e-300), 1.0, strata.df[:, None])
    mean_f = (each / np.maximum(each - 2, 1e-9)).mean(axis=1)
    df = np.where(each.min(axis=1) > 2, 2 * mean_f / np.maximum(mean_f - 1, 1e-300), each.min(axis=1))
    # At a ratio of 0 the fit is least squares, and has its degrees of freedom, as in lmerTest.
    return np.where(fit.ratio != 0, df, strata.df), 1 + 2 * np.maximum(wobble, 0.0)


def _fit_at(strata: Strata, ratio: Floats) -> RemlFit:
    variances = 1 + np.reshape(ratio, (-1, 1)) * strata.eigenvalues
    n_rows, n_strata, size, _ = strata.products.shape
    products = ((1 / variances)[:, None] @ strata.products.reshape(n_rows, n_strata, -1)).reshape(-1, size, size)
    # The ridge stands in for a term that a response's missing values leave inestimable.
    products += _RIDGE * np.eye(size)
    factor = np.linalg.cholesky(products)
    logs = np.log(np.diagonal(factor, axis1=1, axis2=2))
    volume = np.vecdot(strata.dimensions, np.log(variances)) / 2 + logs[:, :-1].sum(axis=1)
    return RemlFit(ratio, -volume - strata.df * logs[:, -1], factor)


def _vertex(left: Floats, middle: Floats, right: Floats, reach: float) -> Floats:
    """The top of the parabola through three evenly spaced heights, in steps from the middle one."""
    return np.clip((right - left) / (2 * np.maximum(2 * middle - left - right, 1e-12)), -reach, reach)
