"""Restricted maximum likelihood for one random effect, for many responses at once.

A response has covariance σ²(I + ratio × K). On K's eigenvectors that is diagonal, so a fit needs only
the cross-products of design and response within each eigenspace of K: its strata. A random intercept
has one stratum for the contrasts within groups, and one for each size of group.
"""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats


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
    factor: Floats
    """(responses, terms + 1, terms + 1): the lower Cholesky factor of the weighted cross-products."""


def best_ratio(strata: Strata, refinements: int = 3, lowest: float = 0.0) -> RemlFit:
    """Maximise each response's restricted likelihood over the ratio, down to ``lowest``."""
    from cytowas.numerics.reml_search import search

    n_rows, _, size, _ = strata.products.shape
    fit, largest = RemlFit(np.empty(n_rows), np.zeros((n_rows, size, size))), max(strata.eigenvalues.max(), 1e-300)
    arrays = strata.eigenvalues, strata.dimensions, strata.products.transpose(0, 2, 3, 1), strata.df
    search(*(np.require(each, float, ["C", "W"]) for each in arrays), float(largest), float(lowest), refinements, *fit)
    return fit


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
