"""Far tails of a permutation test, without permuting.

The statistic is S = Σ xᵢ eᵢ with the exposure x shuffled against a CpG's residuals e. Give each
residual one of the exposure's levels independently, and condition on every level being used as
often as it occurs: that is the permutation distribution, and Skovgaard's (1987) double saddlepoint
approximates its tail with a bounded relative error.

Both vectors are first summarised as a few atoms. Extreme values, which shape the tail, keep atoms of
their own. The variance that pooling the others loses returns as a normal term.
"""

import math

import numpy as np

from cytowas.numerics import Flags, Floats
from cytowas.numerics.cholesky import factorise, kernel, solve_lower, solve_upper, summing_kernel

_EXPOSURE_LEVELS = 10
# Tails are taken as normal when skewness and kurtosis would change them by less than this share,
# or change the statistic by less than that one.
_NEGLIGIBLE, _NEGLIGIBLE_IN_Z = 0.05, 0.005
# A little normal noise keeps the saddlepoint finite at the edge of the support.
_LEAST_SMOOTHING = 0.002
# The variance of a count whose normal density at its mean is 1: no count is more certain than that.
_LATTICE = 1 / (2 * math.pi)


class PermutationTest:
    """The permutation test of one centred exposure (samples,) against many CpGs."""

    def __init__(self, exposure: Floats) -> None:
        n = len(exposure)
        self._spread = np.linalg.norm(exposure) / np.sqrt(n - 1)
        self._levels, self._level_counts = _exposure_atoms(exposure / self._spread)
        self._shape, self._starts = _shape(exposure), _rank_bins(n)
        self._counts = np.diff(self._starts, append=n).astype(float)

    def p_values(self, residuals: Floats, statistics: Floats, plain: Floats) -> Floats:
        """P(|S| ≥ |statistic|) for each centred row of ``residuals`` (rows, samples).

        ``plain`` (rows,) is each row's p-value by the t distribution. It is a floor on the result, and
        is the result where the row and the exposure are close enough to normal.
        """
        p, odd = plain.copy(), self._may_be_non_normal(residuals, statistics)
        if odd.any():
            p[odd] = self.saddlepoint(residuals[odd], statistics[odd], plain[odd])
        return p

    def _may_be_non_normal(self, residuals: Floats, statistics: Floats) -> Flags:
        """Whether the leading terms of the permutation distribution's Edgeworth series matter."""
        n = residuals.shape[1]
        variance, skewness, kurtosis = (a * b for a, b in zip(self._shape, _shape(residuals), strict=True))
        z_squared = statistics**2 / (n * variance)
        return (kurtosis * z_squared**2 / 24 + skewness**2 * z_squared**3 / 72) / n > np.maximum(
            _NEGLIGIBLE, _NEGLIGIBLE_IN_Z * z_squared
        )

    def saddlepoint(self, residuals: Floats, statistics: Floats, smallest: Floats) -> Floats:
        """The same probability for every row, floored at ``smallest``, below which no work is spent."""
        levels, level_counts, counts = self._levels, self._level_counts, self._counts
        lengths = np.sqrt(np.vecdot(residuals, residuals))
        atoms = np.add.reduceat(np.sort(residuals, axis=1), self._starts, axis=1) / (counts * lengths[:, None])
        # On this scale S has variance 1.
        z = np.abs(statistics) / (lengths * self._spread)
        kept = (atoms**2 @ counts) * (levels**2 @ level_counts) / (counts.sum() - 1)
        smoothing = np.maximum(1 - kept, _LEAST_SMOOTHING)
        p = np.empty(len(z))
        _both_tails(levels, level_counts, np.ascontiguousarray(atoms), counts, z, smoothing, smallest + 1e-300, p)
        return np.clip(p, smallest, 1.0)


def _shape(vectors: Floats) -> tuple[Floats, Floats, Floats]:
    """The variance, skewness and size of the excess kurtosis of centred vectors."""
    n = vectors.shape[-1]
    _sum_powers(np.require(vectors, float, ["C", "W"]).reshape(-1, n), sums := np.empty((3, vectors.size // n)))
    variance, third, fourth = sums / n
    # The added constant stands for the higher moments, which matter when the fourth happens to vanish.
    return variance, third / variance**1.5, np.abs(fourth / variance**2 - 3) + 0.2


@summing_kernel
def _sum_powers(rows: Floats, sums: Floats) -> None:
    """Each row's sums of second, third and fourth powers."""
    for row in range(len(rows)):
        second = third = fourth = 0.0
        for sample in range(rows.shape[1]):
            square = rows[row, sample] * rows[row, sample]
            second, third, fourth = second + square, third + square * rows[row, sample], fourth + square * square
        sums[0, row], sums[1, row], sums[2, row] = second, third, fourth


def _exposure_atoms(exposure: Floats) -> tuple[Floats, Floats]:
    """Merge neighbouring values, cheapest first by Ward's criterion, into a few levels with counts."""
    starts = np.arange(len(exposure)) if len(exposure) <= 200 else _rank_bins(len(exposure), growth=1.1)
    ordered = np.sort(exposure)
    steps = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > 1e-9)
    starts = steps if len(steps) <= len(starts) else starts
    counts = np.diff(starts, append=len(ordered)).astype(float)
    levels = np.add.reduceat(ordered, starts) / counts
    while len(levels) > _EXPOSURE_LEVELS:
        pooled = counts[1:] + counts[:-1]
        at = np.argmin(np.diff(levels) ** 2 * counts[1:] * counts[:-1] / pooled)
        levels[at], counts[at] = levels[at : at + 2] @ counts[at : at + 2] / pooled[at], pooled[at]
        levels, counts = np.delete(levels, at + 1), np.delete(counts, at + 1)
    return levels, counts


def _rank_bins(n: int, growth: float = 1.5) -> np.ndarray:
    """Where each bin of ranks starts: single ranks at both ends, and wider bins towards the middle."""
    edges = [0]
    while edges[-1] < n // 2:
        edges.append(min(max(edges[-1] + 1, int(edges[-1] * growth)), n // 2))
    return np.unique([*edges, *(n - edge for edge in edges[1:])])


@kernel
def _both_tails(
    levels: Floats,
    level_counts: Floats,
    atoms: Floats,
    counts: Floats,
    z: Floats,
    smoothing: Floats,
    smallest: Floats,
    p: Floats,
) -> None:
    size = len(levels) + 1
    hessian, work = np.empty((size, size)), np.zeros((5, size))
    _cumulants(levels, level_counts, atoms[0], counts, 1.0, 1.0, 0.0, work[0], work[1], hessian, work[4])
    null_root = _root_determinant(hessian, size - 1)
    for row in range(len(z)):
        p[row] = 0.0
        for sign in (1.0, -1.0):
            negligible = max(smallest[row], p[row])
            p[row] += _tail(
                levels,
                level_counts,
                atoms[row],
                counts,
                sign,
                smoothing[row],
                z[row],
                null_root,
                negligible,
                hessian,
                work,
            )


@kernel
def _tail(
    levels: Floats,
    level_counts: Floats,
    atoms: Floats,
    counts: Floats,
    sign: float,
    smoothing: float,
    z: float,
    null_root: float,
    negligible: float,
    hessian: Floats,
    work: Floats,
) -> float:
    """P(sign × S ≥ z), by damped Newton steps to the saddlepoint; 0 if it is far below ``negligible``."""
    size = len(levels) + 1
    point, step, base, direction, scratch = work[0], work[1], work[2], work[3], work[4]
    for a in range(size):
        base[a], direction[a] = 0.0, 0.0
    direction[-1] = z
    best, length = 0.0, 1.0
    for _ in range(200):
        for a in range(size):
            point[a] = base[a] + length * direction[a]
        value = _cumulants(levels, level_counts, atoms, counts, sign, smoothing, z, point, step, hessian, scratch)
        if not value >= best:
            length *= 0.4
            continue
        if value > 6 + 2 * size - math.log(negligible):
            return 0.0
        best, length, gain = value, 1.0, 0.0
        for a in range(size):
            base[a] = point[a]
            for b in range(a):
                hessian[b, a] = hessian[a, b]
            scratch[a] = hessian[a, a]
            hessian[a, a] += 1e-6
        factorise(hessian, size, 0.0)
        solve_lower(hessian, size, step)
        for a in range(size):
            gain += step[a] * step[a]
        if gain < 1e-4:
            best += gain / 2
            break
        solve_upper(hessian, size, step)
        longest = 1.0
        for a in range(size - 1):
            longest = max(longest, abs(step[a]) / 8)
        for a in range(size):
            direction[a] = step[a] / longest
    # The factor overwrote the lower triangle; the upper one and the saved diagonal restore it.
    for a in range(size):
        hessian[a, a] = scratch[a]
        for b in range(a):
            hessian[a, b] = hessian[b, a]
    w = math.sqrt(2 * best)
    u = base[-1] * _root_determinant(hessian, size) / null_root
    return 0.5 * math.erfc((w + math.log(u / w) / w) / math.sqrt(2)) if w > 1e-3 and u > 0 else 0.5


@kernel
def _root_determinant(hessian: Floats, size: int) -> float:
    for a in range(len(hessian) - 1):
        hessian[a, a] += _LATTICE
    factorise(hessian, size, 0.0)
    product = 1.0
    for a in range(size):
        product *= hessian[a, a]
    return product


@kernel
def _cumulants(
    levels: Floats,
    level_counts: Floats,
    atoms: Floats,
    counts: Floats,
    sign: float,
    smoothing: float,
    z: float,
    point: Floats,
    gradient: Floats,
    hessian: Floats,
    chances: Floats,
) -> float:
    """point·(level counts, z) − K(point), its gradient, and the lower triangle of K's Hessian.

    K is the joint cumulant generating function of the level counts and of S, whose tilt comes last.
    """
    last, tilt, n = len(levels), point[-1], 0.0
    value = tilt * z - smoothing * tilt * tilt / 2
    for a in range(last + 1):
        for b in range(a + 1):
            hessian[a, b] = 0.0
    for a in range(last):
        n += level_counts[a]
        value += point[a] * level_counts[a]
        gradient[a] = level_counts[a]
    gradient[last], hessian[last, last] = z - smoothing * tilt, smoothing

    for h in range(len(atoms)):
        residual, count, top, total, mean = sign * atoms[h], counts[h], -math.inf, 0.0, 0.0
        for a in range(last):
            chances[a] = point[a] + tilt * residual * levels[a]
            top = max(top, chances[a])
        for a in range(last):
            chances[a] = level_counts[a] * math.exp(chances[a] - top)
            total += chances[a]
        for a in range(last):
            chances[a] /= total
            mean += chances[a] * levels[a]
        value -= count * (top + math.log(total / n))
        gradient[last] -= count * residual * mean
        for a in range(last):
            expected, deviation = count * chances[a], residual * (levels[a] - mean)
            gradient[a] -= expected
            hessian[a, a] += expected
            for b in range(a + 1):
                hessian[a, b] -= expected * chances[b]
            hessian[last, a] += expected * deviation
            hessian[last, last] += expected * deviation * deviation
    return value
