"""Empirical Bayes moderation of variances (Smyth 2004), as limma's ``eBayes`` computes it."""

from typing import NamedTuple

import numpy as np
from scipy import special

from cytowas.numerics import Floats, Integers


class VariancePrior(NamedTuple):
    """The scaled inverse chi-squared distribution of the true variances."""

    df: float
    variance: float


def fit_prior(variances: Floats, df: Integers) -> VariancePrior:
    """Match the first two moments of the log variances. All ``df`` must be positive."""
    if len(variances) < 2:
        return VariancePrior(0.0, float(variances.sum()))
    floored = np.maximum(variances, 1e-5 * (np.median(variances) or 1.0))
    tally = np.bincount(df)
    halves, share = np.flatnonzero(tally) / 2, tally[tally > 0] / len(df)
    bias = np.zeros(len(tally))
    bias[tally > 0] = special.digamma(halves) - np.log(halves)
    logs = np.log(floored) - bias[df]
    excess = logs.var(ddof=1) - share @ special.polygamma(1, halves)
    if excess <= 0:
        return VariancePrior(np.inf, float(floored.mean()))
    half = _invert_trigamma(excess)
    return VariancePrior(2 * half, float(np.exp(logs.mean() + special.digamma(half) - np.log(half))))


def moderate(variances: Floats, df: Integers, prior: VariancePrior) -> tuple[Floats, Floats]:
    """The posterior variances and their degrees of freedom."""
    own = df / (df + prior.df)
    return own * variances + (1 - own) * prior.variance, np.minimum(df + prior.df, df.sum())


def _invert_trigamma(value: float) -> float:
    """Newton's method on the reciprocal of trigamma, which is nearly linear."""
    x = 0.5 + 1 / value
    for _ in range(100):
        trigamma = special.polygamma(1, x)
        step = trigamma * (1 - trigamma / value) / special.polygamma(2, x)
        x += step
        if abs(step) < 1e-12 * x:
            break
    return float(x)
