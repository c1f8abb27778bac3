"""The careful path of least squares: rows with missing values, and rows that barely vary."""

import numpy as np

from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.cholesky import factorise, kernel, solve_lower, solve_upper

_ALIASED = 1e-10
_EXACT_FIT = 1e-24


def refit_rows(rows: Floats, basis: Floats) -> tuple[Floats, Floats, Floats, Floats, Integers, Integers]:
    """The fields of ``RowFits``, from centred rows and explicit residuals."""
    missing = np.ascontiguousarray(np.isnan(rows))
    n = rows.shape[1] - missing.sum(axis=1)
    centred = np.where(missing, 0.0, rows)
    squares = np.vecdot(centred, centred)
    has_intercept = np.ptp(basis[:, 0]) < 1e-12
    means = has_intercept * centred.sum(axis=1) / np.maximum(n, 1)
    centred -= means[:, None]
    centred[missing] = 0.0

    effects = centred @ basis
    coordinates, last_pivot, rank = np.empty_like(effects), np.empty(len(rows)), np.zeros(len(rows), np.int64)
    _solve_without_missing(basis, missing, effects, coordinates, last_pivot, rank)
    centred -= coordinates @ basis.T
    centred[missing] = 0.0
    rss = np.vecdot(centred, centred)
    rss[rss <= _EXACT_FIT * squares] = 0.0
    coordinates[:, 0] += means * np.sqrt(len(basis))
    effects[:, 0] += means * np.sqrt(n)
    return coordinates, effects, last_pivot, rss, n, n - rank


@kernel
def _solve_without_missing(
    basis: Floats, missing: Flags, effects: Floats, coordinates: Floats, last_pivot: Floats, rank: Integers
) -> None:
    """Solve each row's normal equations; ``effects`` holds their right-hand sides on entry.

    The Gram matrix of an orthonormal basis is the identity less a term for each missing sample, so
    the cost follows the number of missing values and not the number of samples.
    """
    n_samples, terms = basis.shape
    gram = np.empty((terms, terms))
    for row in range(len(missing)):
        for a in range(terms):
            for b in range(a + 1):
                gram[a, b] = 1.0 if a == b else 0.0
        for sample in range(n_samples):
            if missing[row, sample]:
                lost = basis[sample]
                for a in range(terms):
                    weight, line = lost[a], gram[a]
                    for b in range(a + 1):
                        line[b] -= weight * lost[b]
        factorise(gram, terms, _ALIASED)
        solve_lower(gram, terms, effects[row])
        for a in range(terms):
            coordinates[row, a] = effects[row, a]
            rank[row] += gram[a, a] > 0
        solve_upper(gram, terms, coordinates[row])
        last_pivot[row] = gram[terms - 1, terms - 1]
