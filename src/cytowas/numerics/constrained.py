"""The one constrained least-squares solver: many small problems, each given by its normal equations.

Each problem minimises ½ wᵀGw − bᵀw over w ≥ 0, where G = XᵀX and b = Xᵀy, by a primal active-set
method. The answer is exact up to rounding.
"""

from functools import cache
from typing import Any, Literal

import numpy as np

from cytowas.numerics import Floats, Integers
from cytowas.numerics.cholesky import factorise, jitable, kernel, solve_lower, solve_upper

Total = Literal["free", "at_most_one", "one"]
_ROUNDING = 1e-13
# The same code runs as plain Python until it has taken about as long as Numba takes to load, counted in entries of
# the Gram matrices. So a small job never waits for Numba, and a large one loses a fraction of a second.
_INTERPRETED_ENTRIES = 80_000
_entries_solved = 0


def solve_nonnegative(grams: Floats, moments: Floats, total: Total = "free", start: Floats | None = None) -> Floats:
    """Solve a batch of non-negative least-squares problems.

    Parameters
    ----------
    grams : (problems, k, k), or (1, k, k) when all share one
    moments : (problems, k)
    total : the constraint on the sum of each problem's weights
    start : (problems, k) or (k,), optional
        Non-negative weights near the solution. They save steps and do not change the answer.

    Returns
    -------
    weights : (problems, k)
    """
    weights = np.empty(moments.shape)
    weights[:] = 1.0 if start is None else start
    global _entries_solved
    _entries_solved += moments.size * moments.shape[1]
    solve = _solve_batch if _entries_solved <= _INTERPRETED_ENTRIES else _compiled()
    grams, moments = (np.require(array, np.float64, ["C", "W"]) for array in (grams, moments))
    with np.errstate(all="ignore"):
        solve(grams, moments, weights, total != "one", total != "free")
    return weights


@cache
def _compiled() -> Any:
    return kernel(_solve_batch)


def _solve_batch(grams: Floats, moments: Floats, weights: Floats, below: bool, capped: bool) -> None:
    k = moments.shape[1]
    work, free = np.empty((k + 2, k)), np.empty(k, np.int64)
    for i in range(len(moments)):
        solve_one(grams[i if len(grams) > 1 else 0], moments[i], weights[i], below, capped, work, free)


@jitable
def solve_one(gram: Floats, moment: Floats, w: Floats, below: bool, capped: bool, work: Floats, free: Integers) -> None:
    """One problem, for other kernels: move ``w`` to the minimum. Its sum may be ``below`` 1, or ``capped`` at 1."""
    # The problem is convex, so a cap that the uncapped solution breaks must hold with equality.
    for on_simplex in (False, True):
        if (capped and (not below or _total(w) > 1.0)) if on_simplex else below:
            _descend(gram, moment, w, on_simplex, work, free)


@jitable
def _total(weights: Floats) -> float:
    total = 0.0
    for weight in weights:
        total += weight
    return total


@jitable
def _descend(gram: Floats, moment: Floats, w: Floats, on_simplex: bool, work: Floats, free: Integers) -> None:
    """Move ``w`` to the minimum. ``work`` (k + 2, k) and ``free`` (k,) are scratch space."""
    k = len(w)
    target, direction = work[k], work[k + 1]
    magnitude, total, size = 0.0, _total(w), 0
    for j in range(k):
        magnitude = max(magnitude, gram[j, j])
        if on_simplex:
            w[j] = w[j] / total if total > 0 else 1.0 / k
        if w[j] > 0:
            free[size] = j
            size += 1
    # Adding a multiple of (Σw − 1)² changes nothing on the simplex, and keeps G invertible along it.
    lift = (magnitude if magnitude > 0 else 1.0) if on_simplex else 0.0

    for _ in range(20 * k + 20):
        for a in range(size):
            target[a], direction[a] = moment[free[a]] + lift, 1.0
            for b in range(a + 1):
                work[a, b] = gram[free[a], free[b]] + lift
        factorise(work, size, _ROUNDING * magnitude)
        solve_lower(work, size, target)
        solve_upper(work, size, target)
        multiplier = 0.0
        if on_simplex:
            solve_lower(work, size, direction)
            solve_upper(work, size, direction)
            multiplier = (_total(target[:size]) - 1.0) / _total(direction[:size])

        step, blocking = 1.0, -1
        for a in range(size):
            target[a] -= multiplier * direction[a]
            if target[a] < 0 and w[free[a]] < step * (w[free[a]] - target[a]):
                step, blocking = w[free[a]] / (w[free[a]] - target[a]), a
        for a in range(size):
            w[free[a]] = max(w[free[a]] + step * (target[a] - w[free[a]]), 0.0)
        if blocking >= 0:
            w[free[blocking]] = 0.0
            size -= 1
            free[blocking] = free[size]
            continue

        kept = 0
        for a in range(size):
            if w[free[a]] > 0:
                free[kept] = free[a]
                kept += 1
        steepest, entering = _ROUNDING * magnitude, -1
        for j in range(k):
            if w[j] == 0:
                slope = moment[j] - multiplier
                for a in range(kept):
                    slope -= gram[j, free[a]] * w[free[a]]
                if slope > steepest:
                    steepest, entering = slope, j
        if entering < 0:
            return
        free[kept] = entering
        size = kept + 1
