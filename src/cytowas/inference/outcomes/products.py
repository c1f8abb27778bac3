"""Products of a few long vectors, for use inside Numba kernels, where BLAS would spend its time on packing them.

Reading the vectors is what takes the time, so each loop serves four of them at once.
"""

from typing import Any

from numba.extending import register_jitable

from cytowas.numerics import Floats

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning. Nothing is allocated, so
# Numba's reference counting is left out.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}, "_nrt": False}
routine = register_jitable(**OPTIONS)
"""Compiles a function as part of the kernels that call it."""


@routine
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@routine
def four(start: int, size: int) -> tuple[int, int, int, int]:
    """Four positions in a row, in which the last one below ``size`` stands in for any that would be past it."""
    return start, min(start + 1, size - 1), min(start + 2, size - 1), min(start + 3, size - 1)


@routine
def add_combination(vectors: Floats, weights: Floats, total: Floats) -> None:
    """total += weights @ vectors[: len(weights)]."""
    size = len(weights)
    for start in range(0, size, 4):
        a, b, c, d = four(start, size)
        va, vb, vc, vd = vectors[a], vectors[b], vectors[c], vectors[d]
        wa, wb, wc, wd = weights[a], weights[b] * (b > a), weights[c] * (c > b), weights[d] * (d > c)
        for i in range(len(total)):
            total[i] += wa * va[i] + wb * vb[i] + wc * vc[i] + wd * vd[i]


@routine
def products(vectors: Floats, other: Floats, out: Floats) -> None:
    """out = vectors[: len(out)] @ other."""
    for start in range(0, len(out), 4):
        a, b, c, d = four(start, len(out))
        va, vb, vc, vd = vectors[a], vectors[b], vectors[c], vectors[d]
        sa = sb = sc = sd = 0.0
        for i in range(len(other)):
            sa, sb, sc, sd = sa + va[i] * other[i], sb + vb[i] * other[i], sc + vc[i] * other[i], sd + vd[i] * other[i]
        out[a], out[b], out[c], out[d] = sa, sb, sc, sd


@routine
def weighted_gram(vectors: Floats, weights: Floats, size: int, out: Floats) -> None:
    """Put the weighted products of the first ``size`` vectors in the lower triangle of ``out``, two rows at a time."""
    for first in range(0, size, 2):
        second = min(first + 1, size - 1)
        u, v = vectors[first], vectors[second]
        for start in range(0, second + 1, 4):
            a, b, c, d = four(start, size)
            va, vb, vc, vd = vectors[a], vectors[b], vectors[c], vectors[d]
            ua = ub = uc = ud = sa = sb = sc = sd = 0.0
            for i in range(len(weights)):
                x, y = u[i] * weights[i], v[i] * weights[i]
                ua, ub, uc, ud = ua + va[i] * x, ub + vb[i] * x, uc + vc[i] * x, ud + vd[i] * x
                sa, sb, sc, sd = sa + va[i] * y, sb + vb[i] * y, sc + vc[i] * y, sd + vd[i] * y
            out[first, a], out[first, b], out[first, c], out[first, d] = ua, ub, uc, ud
            out[second, a], out[second, b], out[second, c], out[second, d] = sa, sb, sc, sd
