"""Non-negative generalised least squares, where the noise has a diagonal and a low-rank part.

Each row is y = Xw + Lu + e, with u standard normal and e independent. Eliminating u leaves a problem
in w alone, so no matrix as large as the covariance is ever formed.
"""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats
from cytowas.numerics.constrained import solve_nonnegative
from cytowas.numerics.weighted import robust_scale, split_missing

_TAIL_DF = 4.0
_RIDGE = 1e-12


class GeneralisedFit(NamedTuple):
    """The fits of many rows."""

    weights: Floats
    """(rows, terms)"""
    grams: Floats
    """(rows or 1, terms, terms): the precision of the weights, if the noise is as stated."""
    dispersion: Floats
    """(rows,): the noise variance found, as a multiple of that stated."""

    def share_errors(self) -> Floats:
        """(rows, terms): standard errors of the weights as shares of their sum, by the delta method."""
        total = np.maximum(self.weights.sum(axis=1, keepdims=True), 1e-9)
        ridge = _RIDGE * np.trace(self.grams, axis1=1, axis2=2)[:, None, None] * np.eye(self.grams.shape[1])
        shares, covariance = self.weights / total, np.linalg.inv(self.grams + ridge)
        with_sum = covariance.sum(axis=2)
        variance = np.diagonal(covariance, axis1=1, axis2=2) + shares * (
            shares * with_sum.sum(axis=1, keepdims=True) - 2 * with_sum
        )
        return np.sqrt(np.maximum(variance, 0.0) * self.dispersion[:, None]) / total


def fit_generalised(
    rows: Floats, design: Floats, variance: Floats, factors: Floats, added: Floats | None = None, rounds: int = 0
) -> GeneralisedFit:
    """Fit each of ``rows`` (rows, observations), on the observations that it has.

    Parameters
    ----------
    design : (observations, terms)
    variance, factors : (observations,) and (observations, factors), the two parts of the noise
    added : (rows, observations), further variance of single values
    rounds : how often to pull outliers in, as if e had Student's t distribution
    """
    values, observed = split_missing(rows)
    terms, both = design.shape[1], np.hstack([design, factors])
    grams = (both.T @ (both / variance[:, None]) + np.diag(np.arange(both.shape[1]) >= terms))[None]
    precision: Floats = 1 / variance[None]
    if added is not None or not observed.all():
        precision = observed / (variance if added is None else variance + added)
        grams = grams - np.array([_gram(both, lost) for lost in 1 / variance - precision])
    inverse = np.linalg.inv(grams[:, terms:, terms:])
    slopes = inverse @ grams[:, terms:, :terms]
    reduced = grams[:, :terms, :terms] - grams[:, :terms, terms:] @ slopes

    for finished in range(rounds + 1):
        moments = (values * precision) @ both
        weights = solve_nonnegative(reduced, moments[:, :terms] - _times(moments[:, terms:], slopes))
        scores = _times(moments[:, terms:], inverse) - _times(weights, slopes.mT)
        fitted = np.hstack([weights, scores]) @ both.T
        residuals = (values - fitted) * np.sqrt(precision)
        if finished < rounds:
            # Moving the values, where reweighting would change every Gram matrix, has the same fixed point.
            original = np.where(observed, rows - fitted, 0.0)
            standardised = original * np.sqrt(precision)
            standardised /= robust_scale(standardised, observed)
            values = fitted + original / (1 + np.square(standardised) / _TAIL_DF)
    squares = np.vecdot(residuals, residuals) + np.vecdot(scores, scores)
    return GeneralisedFit(weights, reduced, squares / np.maximum(observed.sum(axis=1) - terms, 1))


def _gram(design: Floats, weights: Floats) -> Floats:
    """XᵀWX at a cost that follows the number of positive weights."""
    part = design[weights > 0] * np.sqrt(weights[weights > 0])[:, None]
    return part.T @ part


def _times(vectors: Floats, matrices: Floats) -> Floats:
    """Each vector times its own matrix, or times the only one."""
    return vectors @ matrices[0] if len(matrices) == 1 else (vectors[:, None] @ matrices)[:, 0]
