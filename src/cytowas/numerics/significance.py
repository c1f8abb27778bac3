"""P-values and summaries of many of them. Missing p-values stay missing and are not counted."""

from functools import lru_cache

import numpy as np
from scipy import special

from cytowas.numerics import Floats, Integers

_WORTH_A_TABLE, _TABLE_STEP, _TABLE_END = 10_000, 2**-8, 12


def two_sided_p(t: Floats, df: Floats | Integers | float) -> Floats:
    """Both tails of Student's t."""
    sizes = np.abs(t)
    if sizes.size < _WORTH_A_TABLE or np.ndim(df) == 0:
        return 2 * special.stdtr(df, -sizes)
    # Complete CpGs share their degrees of freedom, and a table is ten times as quick as the function.
    df = np.asarray(df, float)
    usual = np.fmax.reduce(df)
    tabled, p = (df == usual) & (sizes < _TABLE_END), np.empty(len(sizes))
    position = sizes[tabled] / _TABLE_STEP
    knot = position.astype(int)
    past, (a, b, c, d) = (position - knot) * _TABLE_STEP, _log_p_table(usual)[:, knot]
    p[tabled] = np.exp(((a * past + b) * past + c) * past + d)
    p[~tabled] = 2 * special.stdtr(df[~tabled], -sizes[~tabled])
    return p


@lru_cache(maxsize=8)
def _log_p_table(df: float) -> Floats:
    """The coefficients (4, intervals) of the cubics through four points of each, which give log p to about 1e-12."""
    starts, within = np.arange(0, _TABLE_END, _TABLE_STEP), np.linspace(0, _TABLE_STEP, 4)
    log_p = np.log(2 * special.stdtr(df if df > 0 else 1.0, -(starts + within[:, None])))
    return np.linalg.solve(np.vander(within), log_p)


def z_scores(p: Floats, signs: Floats | float) -> Floats:
    """The normal deviates that have these two-sided p-values."""
    return -special.ndtri(np.maximum(p, 1e-300) / 2) * np.sign(signs)


def benjamini_hochberg(p: Floats) -> Floats:
    """The smallest false discovery rate at which each test is a discovery."""
    tested = np.flatnonzero(~np.isnan(p))
    descending = tested[np.argsort(-p[tested])]
    fdr = np.full(len(p), np.nan)
    fdr[descending] = np.minimum.accumulate(p[descending] * len(tested) / np.arange(len(tested), 0, -1))
    return fdr


def genomic_control(p: Floats, factor: float, df: int) -> Floats:
    """The p-values once their chi-squared statistics, on ``df`` degrees of freedom, are divided by ``factor``."""
    if factor == 1:
        return p
    if df == 1:
        return 2 * special.ndtr(-z_scores(p, 1.0) / np.sqrt(factor))
    return special.chdtrc(df, special.chdtri(df, np.maximum(p, 1e-300)) / factor)


def inflation(p: Floats) -> float:
    """Genomic inflation λ: the median chi-squared statistic over its null value."""
    tested = p[~np.isnan(p)]
    return float(special.chdtri(1, np.median(tested)) / special.chdtri(1, 0.5)) if len(tested) else np.nan
