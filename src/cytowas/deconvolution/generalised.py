"""Non-negative generalised least squares, where the noise has a diagonal and a low-rank part.

Each row is y = Xw + Lu + e, with u standard normal and e independent. Eliminating u leaves a problem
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


def fit_generalised(
    values: Floats,
    design: Floats,
    precision: Floats,
    factors: Floats,
    own_factors: Floats | None = None,
    start: Floats | None = None,
) -> GeneralisedFit:
    """Fit each row of ``values`` (rows, observations), which has no missing values.

    Parameters
    ----------
    design : (observations, terms)
    precision : (rows or 1, observations), the inverse variance of e; 0 leaves a value out
    factors : (observations, factors), the columns of L that all rows share
    own_factors : (rows, factors, observations), further columns of each row's own
    start : (rows, terms), weights near the solution, which only save time
    """
    terms, shared = design.shape[1], np.hstack([design, factors])
    # One product for all rows needs every pair of columns multiplied first, which pays only with few columns.
    if shared.shape[1] < min(len(precision), 24):
        grams = weighted_grams(shared, precision)
    else:
        grams = np.array([(whitened := shared * root[:, None]).T @ whitened for root in np.sqrt(precision)])
    moments = (values * precision) @ shared
    if own_factors is not None:
        weighted = own_factors * precision[:, None]
        cross = (weighted.reshape(-1, len(shared)) @ shared).reshape(len(values), -1, shared.shape[1])
        grams = np.broadcast_to(grams, (len(values), *grams.shape[1:]))
        grams = np.block([[grams, cross.mT], [cross, weighted @ own_factors.mT]])
        moments = np.hstack([moments, np.vecdot(weighted, values[:, None])])

    # The scores are u = free − slopes @ w. Rows that share one Gram matrix share one solve.
    of_scores = grams[:, terms:, terms:] + np.eye(grams.shape[1] - terms)
    right = moments[:, terms:].reshape(len(grams), len(values) // len(grams), -1).mT
    solved = np.linalg.solve(of_scores, np.dstack([grams[:, terms:, :terms], right]))
    slopes, free = solved[..., :terms], solved[..., terms:].mT.reshape(len(values), -1)
    reduced = grams[:, :terms, :terms] - grams[:, :terms, terms:] @ slopes
    targets = moments[:, :terms] - (moments[:, None, terms:] @ slopes)[:, 0]
    weights = solve_nonnegative(reduced, targets, start=start)

    scores = free - np.vecdot(slopes, weights[:, None])
    fitted = np.hstack([weights, scores[:, : factors.shape[1]]]) @ shared.T
    if own_factors is not None:
        fitted += (scores[:, None, factors.shape[1] :] @ own_factors)[:, 0]
    return GeneralisedFit(weights, np.subtract(values, fitted, out=fitted))
