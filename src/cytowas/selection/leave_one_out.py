"""Constrained least squares with each observation left out in turn, and the accuracy of every refit.

While the same constraints bind, leaving an observation out is a rank-one update of the full fit. The
optimality conditions say whether they do; the few problems where they do not go to the solver.
Observations are the last axis everywhere, so that the inner loops are vectorised.
"""

import numpy as np

from cytowas.numerics import Floats, Integers
from cytowas.numerics.cholesky import factorise, kernel, solve_lower, solve_upper
from cytowas.numerics.constrained import solve_one

_ILL_CONDITIONED = 1e-6
_CONSTANT = 1e-24


@kernel
def leave_one_out(design: Floats, rows: Floats, chosen: Integers, capped: bool) -> Floats:
    """Exact fits with w ≥ 0, and Σw ≤ 1 if ``capped``, on the ``chosen`` observations.

    ``design`` is (terms, observations) and ``rows`` (rows, observations), with nothing missing. The
    result is (rows, terms, chosen + 1): each one left out, and last the fit with none left out.
    """
    k, n = len(design), len(chosen) + 1
    # The last observation is all zeros, so leaving it out changes nothing.
    x, y, fits = np.zeros((k, n)), np.zeros(n), np.empty((len(rows), k, n))
    for a in range(k):
        for j in range(n - 1):
            x[a, j] = design[a, chosen[j]]
    gram, work, free = x @ x.T, np.empty((k + 2, k)), np.empty(k, np.int64)
    smaller, moment, w = np.empty((k, k)), np.empty(k), np.empty(k)
    for i in range(len(rows)):
        for j in range(n - 1):
            y[j] = rows[i, chosen[j]]
        whole_moment, whole = x @ y, np.ones(k)
        solve_one(gram, whole_moment, whole, True, capped, work, free)
        slack = _update(x, y, gram, whole_moment, whole, capped, fits[i])
        for j in range(n):
            if not slack[j] >= 0:
                for a in range(k):
                    moment[a], w[a] = whole_moment[a] - x[a, j] * y[j], whole[a]
                    for b in range(k):
                        smaller[a, b] = gram[a, b] - x[a, j] * x[b, j]
                solve_one(smaller, moment, w, True, capped, work, free)
                for a in range(k):
                    fits[i, a, j] = w[a]
    return fits


@kernel
def _update(x: Floats, y: Floats, gram: Floats, moment: Floats, w: Floats, capped: bool, fits: Floats) -> Floats:
    """Fill ``fits`` as if the constraints that bind ``w`` still did. Returns a slack that is negative if not."""
    k, n = x.shape
    at_cap = capped and w.sum() > 1 - 1e-12
    inverse, usable = _inverse_on_face(gram, w, at_cap)
    if not usable:
        return np.full(n, -1.0)
    np.dot(inverse, x, fits)
    step, slack = y - w @ x, np.full(n, 1.0 - _ILL_CONDITIONED)
    for a in range(k):
        for j in range(n):
            slack[j] -= x[a, j] * fits[a, j]
    for j in range(n):
        step[j] /= max(slack[j], 0.0) + _ILL_CONDITIONED

    # The slope of the objective is the cap's multiplier at a free weight, and may not pass it at a zero weight.
    slope, turn = moment - gram @ w, gram @ inverse - np.eye(k)
    multiplier = np.zeros(n)
    if at_cap:
        multiplier = slope[w.argmax()] + (turn[w.argmax()] @ x) * step
    room = multiplier.copy() if at_cap else np.full(n, 1.0 if capped else np.inf)
    for a in range(k):
        for j in range(n):
            fits[a, j] = w[a] - fits[a, j] * step[j]
            slack[j] = min(slack[j], fits[a, j])
        if not at_cap:
            for j in range(n):
                room[j] -= fits[a, j]
        if w[a] == 0:
            change = turn[a] @ x
            for j in range(n):
                slack[j] = min(slack[j], multiplier[j] - slope[a] - change[j] * step[j])
    return np.minimum(slack, room)


@kernel
def _inverse_on_face(gram: Floats, w: Floats, at_cap: bool) -> tuple[Floats, bool]:
    """The inverse of the Gram matrix over the moves that keep binding constraints, and whether it is sound."""
    free = np.flatnonzero(w)
    size, inverse, factor, column = len(free), np.zeros_like(gram), np.empty_like(gram), np.empty(len(w))
    for a in range(size):
        for b in range(size):
            factor[a, b] = gram[free[a], free[b]]
    factorise(factor, size, _ILL_CONDITIONED * gram.max())
    for a in range(size):
        if factor[a, a] == 0:
            return inverse, False
        for b in range(size):
            column[b] = a == b
        solve_lower(factor, size, column)
        solve_upper(factor, size, column)
        for b in range(size):
            inverse[free[a], free[b]] = column[b]
    if at_cap:
        sums = inverse @ np.ones(len(w))
        total = sums.sum()
        for a in range(len(w)):
            for b in range(len(w)):
                inverse[a, b] -= sums[a] * sums[b] / total
    return inverse, True


@kernel
def mean_scores(fits: Floats, parts: Floats, truth: Floats) -> tuple[Floats, Floats]:
    """Each refit's RMSE and squared correlation with ``truth`` (rows, measures), averaged over the measures.

    ``parts`` (terms, measures) is 1 where a term counts towards a measure. A constant has no correlation.
    """
    n_rows, k, n = fits.shape
    rmse, r2, value, first, sums = np.zeros(n), np.zeros(n), np.empty(n), np.empty(n), np.empty((4, n))
    for measure in range(truth.shape[1]):
        true = truth[:, measure]
        centred = true - true.mean()
        sums.fill(0.0)
        for i in range(n_rows):
            value.fill(0.0)
            for a in range(k):
                if parts[a, measure]:
                    for j in range(n):
                        value[j] += fits[i, a, j]
            if i == 0:
                for j in range(n):
                    first[j] = value[j]
            target, deviation = true[i], centred[i]
            for j in range(n):
                shifted = value[j] - first[j]
                sums[0, j] += (value[j] - target) ** 2
                sums[1, j] += shifted
                sums[2, j] += shifted * shifted
                sums[3, j] += shifted * deviation
        spread = centred @ centred
        for j in range(n):
            product = spread * (sums[2, j] - sums[1, j] ** 2 / n_rows)
            rmse[j] += np.sqrt(sums[0, j] / n_rows)
            r2[j] += sums[3, j] ** 2 / product if product > _CONSTANT else 0.0
    return rmse / truth.shape[1], r2 / truth.shape[1]
