"""Weighted least squares by conjugate gradients, for many terms and weights that are mostly 1."""

from collections.abc import Callable

import numpy as np

from cytowas.numerics import Floats
from cytowas.numerics.cholesky import summing_kernel

# The solves are the steps of an iteration that corrects their errors, and that ends with steps of 1e-4.
_TOLERANCE = 1e-5
# The compiled loops take this many single-precision terms at a time, and any remainder far more slowly.
_VECTOR = 32


def downweighted_solver(basis: Floats) -> Callable[[Floats, Floats], Floats]:
    """A function from weights (rows, samples) and moments (rows, terms) to the solutions of QᵀWQ x = moments.

    Q is the orthonormal ``basis`` (samples, terms), and the weights are from 0 to 1. The matrix is then the identity
    less a term for each down-weighted sample, so a few products with those samples suffice.
    """
    padding = (0, 0), (0, -basis.shape[1] % _VECTOR)
    padded = np.pad(basis.astype(np.float32, order="C"), padding)

    def solve(weights: Floats, moments: Floats) -> Floats:
        _solve_in_place(padded, np.ascontiguousarray(weights), solutions := np.pad(moments, padding))
        return solutions[:, : basis.shape[1]]

    return solve


@summing_kernel
def _solve_in_place(basis: Floats, weights: Floats, moments: Floats) -> None:
    n_samples, terms = basis.shape
    lowered = np.empty(n_samples + 1, np.uint32)
    rest, direction, product = np.empty(terms, basis.dtype), np.empty(terms, basis.dtype), np.empty(terms, basis.dtype)
    for row in range(len(moments)):
        count, size, solution = 0, 0.0, moments[row]
        for sample in range(n_samples):
            lowered[count] = sample
            count += weights[row, sample] < 1
        for a in range(terms):
            size += solution[a] * solution[a]
        size, left = np.sqrt(size) + 1e-300, 1.0
        for a in range(terms):
            rest[a] = direction[a] = solution[a] / size
            solution[a] = 0.0
        for _ in range(2 * terms):
            for a in range(terms):
                product[a] = direction[a]
            for k in range(count):
                sample, along = lowered[k], np.float32(0)
                for a in range(terms):
                    along += basis[sample, a] * direction[a]
                along *= np.float32(1 - weights[row, sample])
                for a in range(terms):
                    product[a] -= along * basis[sample, a]
            curvature, before, left = 0.0, left, 0.0
            for a in range(terms):
                curvature += direction[a] * product[a]
            if not curvature > _TOLERANCE * before:
                break
            for a in range(terms):
                solution[a] += size * before / curvature * direction[a]
                rest[a] -= before / curvature * product[a]
                left += rest[a] * rest[a]
            if left < _TOLERANCE**2:
                break
            for a in range(terms):
                direction[a] = rest[a] + left / before * direction[a]
