"""Inverse-variance pooling, with fixed or random effects.

Arrays are cohorts × CpGs, with NaN in ``effect`` and ``se`` where a cohort lacks a CpG. With weights
w = 1/(se² + τ²), the pooled effect is Σw·effect/Σw and its variance 1/Σw. Fixed effects have τ² = 0.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from cytowas.numerics import Floats

# Relative to τ² plus the smallest variance. An absolute tolerance, as metafor's, is far too coarse for beta values.
_TOLERANCE = 1e-7
_MOST_ROUNDS = 100

RandomEffects = Literal["dl", "reml"]


class Estimate(NamedTuple):
    """An effect and its standard error at each CpG."""

    effect: Floats
    se: Floats

    @property
    def z(self) -> Floats:
        return self.effect / self.se

    @property
    def p(self) -> Floats:
        """Two-sided, from the normal distribution."""
        return special.erfc(np.abs(self.z) / np.sqrt(2))

    def transformed(self, factor: Any, bias: Any = 0.0, inflation: Any = 1.0) -> "Estimate":
        """Multiplied by a factor, after a ``bias`` and an ``inflation`` of the z-scores' variance are taken out."""
        return Estimate((self.effect - bias * self.se) * factor, self.se * (np.sqrt(inflation) * np.abs(factor)))

    def of(self, cohorts: Any = slice(None), cpgs: Any = slice(None)) -> "Estimate":
        """Some rows and columns of cohorts × CpGs."""
        return Estimate(*(values[:, cpgs][cohorts] for values in self))


class Heterogeneity(NamedTuple):
    """Cochran's Q on ``df`` degrees of freedom."""

    q: Floats
    df: Floats
    typical_variance: Floats
    """Higgins and Thompson's typical squared standard error, df / (Σw − Σw²/Σw)."""

    @property
    def p(self) -> Floats:
        return special.chdtrc(self.df, self.q)

    @property
    def tau2(self) -> Floats:
        """DerSimonian and Laird's estimate of the variance between cohorts."""
        return np.maximum(self.q / self.df - 1, 0) * self.typical_variance

    def i2(self, tau2: Floats) -> Floats:
        """The percentage of variance that lies between cohorts. With :attr:`tau2` it is 100 (1 − df/Q)."""
        return 100 * tau2 / (tau2 + self.typical_variance)


def pool(cohorts: Estimate, tau2: Floats | float = 0.0) -> Estimate:
    """The inverse-variance weighted mean; NaN at a CpG that no cohort has."""
    effect, variance = _filled(cohorts)
    weights = 1 / (variance + tau2)
    total = _or_nan(weights.sum(axis=0))
    return Estimate((weights * effect).sum(axis=0) / total, 1 / np.sqrt(total))


def leave_one_out(cohorts: Estimate) -> Estimate:
    """Cohorts × CpGs: the fixed-effect estimate from all the other cohorts."""
    rows = np.arange(len(cohorts.effect))
    return Estimate(*map(np.array, zip(*(pool(cohorts.of(rows != row)) for row in rows), strict=True)))


def heterogeneity(cohorts: Estimate) -> Heterogeneity:
    """NaN at a CpG that fewer than two cohorts have."""
    effect, variance = _filled(cohorts)
    weights, df = 1 / variance, _or_nan(np.isfinite(variance).sum(axis=0) - 1.0)
    total = _or_nan(weights.sum(axis=0)) + 0 * df
    q = (weights * (effect - (weights * effect).sum(axis=0) / total) ** 2).sum(axis=0)
    return Heterogeneity(q, df, df / _trace(weights, total))


def between_variance(cohorts: Estimate, spread: Heterogeneity, method: RandomEffects) -> Floats:
    """τ² at each CpG, by restricted maximum likelihood or DerSimonian and Laird's moments; 0 for a lone cohort."""
    tau2 = np.nan_to_num(spread.tau2)
    if method == "reml":
        several = np.flatnonzero(spread.df > 0)
        tau2[several] = _reml(*_filled(cohorts.of(cpgs=several)), tau2[several])
    return tau2


def _reml(effect: Floats, variance: Floats, moments: Floats) -> Floats:
    """With unequal errors the likelihood can have two peaks: where the precise cohorts put τ², and where all do.

    So it is climbed from the weighted moment estimate and from the effects' plain variance, and compared with 0.
    """
    present = np.isfinite(variance)
    k = present.sum(axis=0)
    plain = ((effect - effect.sum(axis=0) / k) ** 2 * present).sum(axis=0) / (k - 1)
    peaks = np.array([_climb(effect, variance, moments), _climb(effect, variance, plain), np.zeros(len(k))])
    return np.choose(np.argmin([_deviance(effect, variance, peak) for peak in peaks], axis=0), peaks)


def _climb(effect: Floats, variance: Floats, start: Floats) -> Floats:
    """A local maximum of the restricted likelihood.

    With P = W − ww'/Σw, its score is y'PPy − tr P. Newton's method is applied to tr P / y'PPy − 1, which is
    linear in τ² when the errors are equal. A step that leaves the interval known to hold the root halves it instead.
    """
    found, active, tau2 = start.copy(), np.arange(len(start)), start
    low, high, floor = np.full(len(start), -1.0), np.full(len(start), np.inf), variance.min(axis=0)
    for _ in range(_MOST_ROUNDS):
        weights = 1 / (variance + tau2)
        total, squares = weights.sum(axis=0), weights * weights
        py = weights * (effect - (weights * effect).sum(axis=0) / total)
        wpy, trace, sum_squares = weights * py, _trace(weights, total), squares.sum(axis=0)
        yppy, ypppy = (py * py).sum(axis=0), (wpy * py).sum(axis=0) - wpy.sum(axis=0) ** 2 / total
        trace_pp = sum_squares - 2 * (squares * weights).sum(axis=0) / total + (sum_squares / total) ** 2
        rising = yppy > trace
        low, high = np.where(rising, tau2, low), np.where(rising, high, tau2)
        newton = np.maximum(tau2 + (yppy - trace) * yppy / _or_nan(2 * trace * ypppy - trace_pp * yppy), 0)
        halved = np.where(np.isinf(high), 2 * tau2 + floor, (np.maximum(low, 0) + high) / 2)
        found[active] = following = np.where((low <= newton) & (newton <= high), newton, halved)
        moving = np.flatnonzero(np.abs(following - tau2) > _TOLERANCE * (following + floor))
        if not len(moving):
            break
        active, tau2, low, high, floor = active[moving], following[moving], low[moving], high[moving], floor[moving]
        effect, variance = effect.take(moving, axis=1), variance.take(moving, axis=1)
    return found


def _deviance(effect: Floats, variance: Floats, tau2: Floats) -> Floats:
    """Minus twice the restricted log-likelihood, up to a constant."""
    weights = 1 / (variance + tau2)
    total = weights.sum(axis=0)
    squares = weights * (effect - (weights * effect).sum(axis=0) / total) ** 2
    return (squares - np.log(np.where(weights > 0, weights, 1.0))).sum(axis=0) + np.log(total)


def _trace(weights: Floats, total: Floats) -> Floats:
    """Σw − Σw²/Σw, as a sum over pairs of cohorts, which keeps its digits when one weight dominates."""
    before, pairs = np.zeros(weights.shape[1]), np.zeros(weights.shape[1])
    for row in weights:
        pairs += row * before
        before += row
    return 2 * pairs / total


def _filled(cohorts: Estimate) -> tuple[Floats, Floats]:
    """Effects and variances in which a missing cohort has no weight."""
    missing = np.isnan(cohorts.se)
    return np.where(missing, 0.0, cohorts.effect), np.where(missing, np.inf, cohorts.se**2)


def _or_nan(values: Floats) -> Floats:
    return np.where(values > 0, values, np.nan)
