"""The careful path of least squares: rows with missing values, and rows that barely vary.

On a row's own samples, the Gram matrix of an orthonormal basis is I − LᵀL, where L has the basis's rows for the missing
samples. So the cost of its solution follows the number of missing values, and not the number of samples.
"""

import numpy as np

from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.cholesky import factorise, jitable, solve_lower, solve_upper, summing_kernel
from cytowas.numerics.least_squares import CANCELLATION, RowFits

_ALIASED = 1e-10
_EXACT_FIT = 1e-24


def refit_rows(rows: Floats, basis: Floats) -> RowFits:
    """Least squares of the centred rows, with explicit residuals where a subtraction would lose too many digits."""
    centred = np.array(rows, order="C")
    np.copyto(centred, 0.0, where=(missing := np.isnan(centred)))
    n, squares = rows.shape[1] - missing.sum(axis=1, dtype=np.int32).astype(np.int64), np.vecdot(centred, centred)
    has_intercept = np.ptp(basis[:, 0]) < 1e-12
    means = has_intercept * (centred @ np.ones(len(basis))) / np.maximum(n, 1)
    centred -= means[:, None]
    np.copyto(centred, 0.0, where=missing)

    effects, spread = centred @ basis, np.vecdot(centred, centred)
    coordinates, pivots = np.empty((2, *effects.shape))
    _solve_without_missing(np.ascontiguousarray(basis), missing, effects, coordinates, pivots)
    rss = spread - np.vecdot(effects, effects)
    close = np.flatnonzero(rss <= CANCELLATION * spread)
    residuals = np.where(missing[close], 0.0, centred[close] - coordinates[close] @ basis.T)
    rss[close] = np.vecdot(residuals, residuals)
    rss[rss <= _EXACT_FIT * squares] = 0.0
    coordinates[:, 0] += means * np.sqrt(len(basis))
    effects[:, 0] += means * np.sqrt(n)
    return RowFits(coordinates, effects, pivots[:, -1].copy(), rss, n, n - np.count_nonzero(pivots, axis=1))


@jitable
def _by_terms(
    basis: Floats, lost: Integers, effects: Floats, coordinates: Floats, pivots: Floats, gram: Floats
) -> None:
    """Form the Gram matrix and factorise it."""
    terms = len(effects)
    for a in range(terms):
        for b in range(a + 1):
            gram[a, b] = 1.0 if a == b else 0.0
    for sample in lost:
        for a in range(terms):
            weight = basis[sample, a]
            for b in range(a + 1):
                gram[a, b] -= weight * basis[sample, b]
    factorise(gram, terms, _ALIASED)
    solve_lower(gram, terms, effects)
    for a in range(terms):
        coordinates[a], pivots[a] = effects[a], gram[a, a]
    solve_upper(gram, terms, coordinates)


@jitable
def _by_samples(
    basis: Floats, lost: Integers, effects: Floats, coordinates: Floats, pivots: Floats, work: Floats
) -> None:
    """The same Cholesky factor, for few missing samples, without forming it.

    With lⱼ the columns of L, what is left once j terms are eliminated is I − LᵀPL, for a matrix P of the missing
    samples alone. The factor's entry (i, j) is then −lᵢ · gⱼ, where gⱼ is Plⱼ over the pivot, and P grows by gⱼgⱼᵀ.
    """
    terms, count = len(effects), len(lost)
    middle, generators, column, running = work[0], work[1], work[2, 0], work[2, 1]
    for a in range(count):
        running[a] = 0.0
        for b in range(count):
            middle[a, b] = 1.0 if a == b else 0.0
    for j in range(terms):
        square, value = 1.0, effects[j]
        for a in range(count):
            column[a] = basis[lost[a], j]
        for a in range(count):
            product = 0.0
            for b in range(count):
                product += middle[a, b] * column[b]
            generators[j, a] = product
            square -= product * column[a]
            value += running[a] * column[a]
        pivots[j] = np.sqrt(square) if square > _ALIASED else 0.0
        inverse = 1.0 / pivots[j] if pivots[j] else 0.0
        effects[j] = value = value * inverse
        for a in range(count):
            generators[j, a] = column[a] = generators[j, a] * inverse
            running[a] += column[a] * value
        for a in range(count):
            weight = column[a]
            for b in range(count):
                middle[a, b] += weight * column[b]
    for a in range(count):
        running[a] = 0.0
    for j in range(terms - 1, -1, -1):
        value = effects[j]
        for a in range(count):
            value += generators[j, a] * running[a]
        coordinates[j] = value = value / pivots[j] if pivots[j] else 0.0
        for a in range(count):
            running[a] += basis[lost[a], j] * value


@summing_kernel
def _solve_without_missing(basis: Floats, missing: Flags, effects: Floats, coordinates: Floats, pivots: Floats) -> None:
    """Solve each row's normal equations; ``effects`` holds their right-hand sides on entry."""
    n_samples, terms = basis.shape
    work, lost = np.empty((3, terms + 1, terms)), np.empty(n_samples + 1, np.uint32)
    for row in range(len(missing)):
        count = 0
        for sample in range(n_samples):
            lost[count] = sample
            count += missing[row, sample]
        # The operations are about 2 × terms × count², against terms² × (count + terms / 3) / 2.
        if 2 * count < terms:
            _by_samples(basis, lost[:count], effects[row], coordinates[row], pivots[row], work)
        else:
            _by_terms(basis, lost[:count], effects[row], coordinates[row], pivots[row], work[0])
