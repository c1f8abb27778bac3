"""Non-negative generalised least squares, where the noise has a diagonal and a low-rank part.

Each row is y = Xw + Lu + e, with independent normal u and e. Eliminating u leaves a problem
in w alone, so no matrix as large as the covariance is ever formed.
"""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats
from cytowas.numerics.constrained import solve_nonnegative
from cytowas.numerics.weighted import weighted_grams


class GeneralisedFit(NamedTuple):
    """The fits of many rows."""

    weights: Floats
    """(rows, terms)"""
    residuals: Floats
    """(rows, observations): the estimate of e."""


class Generalised:
    """The normal equations, which are the costly part and serve any values.

    Parameters
    ----------
    design : (observations, terms)
    precision : (rows or 1, observations), the inverse variance of e; 0 leaves a value out
    factors : (observations, factors), the columns of L that all rows share
    own_factors : (rows, factors, observations), further columns of each row's own
    score_sds : (rows of ``precision`` or 1, factors), the SDs of u for the shared factors; for a row's own they are 1
    """

    def __init__(
        self,
        design: Floats,
        precision: Floats,
        factors: Floats,
        own_factors: Floats | None = None,
        score_sds: Floats | float = 1.0,
    ) -> None:
        terms, shared = design.shape[1], np.hstack([design, factors])
        # One product for all rows needs every pair of columns multiplied first, which pays only with few columns.
        if shared.shape[1] < min(len(precision), 24):
            grams = weighted_grams(shared, precision)
        else:
            columns = np.ascontiguousarray(shared.T)
            grams = np.array([(whitened := columns * root) @ whitened.T for root in np.sqrt(precision)])
        if own_factors is not None:
            weighted = own_factors * precision[:, None]
            cross = (weighted.reshape(-1, len(shared)) @ shared).reshape(len(weighted), -1, shared.shape[1])
            grams = np.broadcast_to(grams, (len(weighted), *grams.shape[1:]))
            grams = np.hstack([np.dstack([grams, cross.mT]), np.dstack([cross, weighted @ own_factors.mT])])
        prior, scores = np.ones((len(grams), grams.shape[1] - terms)), np.arange(terms, grams.shape[1])
        prior[:, : factors.shape[1]] = np.maximum(score_sds, 1e-6) ** -2
        grams[:, scores, scores] += prior
        self._terms, self._shared, self._own, self._precision = terms, shared, own_factors, precision
        self._grams = grams

    def fit(self, values: Floats, start: Floats | None = None) -> GeneralisedFit:
        """Fit each row of ``values`` (rows, observations), which has no missing values.

        ``start`` (rows, terms) holds weights near the solution, which only save time.
        """
        terms, grams, weighted = self._terms, self._grams, values * self._precision
        moments = weighted @ self._shared
        if self._own is not None:
            moments = np.hstack([moments, np.vecdot(self._own, weighted[:, None])])

        # The scores are u = free − slopes @ w. Rows that share one Gram matrix share one solve.
        right = moments[:, terms:].reshape(len(grams), len(values) // len(grams), -1).mT
        solved = np.linalg.solve(grams[:, terms:, terms:], np.dstack([grams[:, terms:, :terms], right]))
        slopes, free = solved[..., :terms], solved[..., terms:].mT.reshape(len(values), -1)
        reduced = grams[:, :terms, :terms] - grams[:, :terms, terms:] @ slopes
        targets = moments[:, :terms] - (moments[:, None, terms:] @ slopes)[:, 0]
        weights = solve_nonnegative(reduced, targets, start=start)

        coefficients, n_shared = np.hstack([weights, free - np.vecdot(slopes, weights[:, None])]), self._shared.shape[1]
        fitted = coefficients[:, :n_shared] @ self._shared.T
        if self._own is not None:
            fitted += (coefficients[:, None, n_shared:] @ self._own)[:, 0]
        return GeneralisedFit(weights, np.subtract(values, fitted, out=fitted))
