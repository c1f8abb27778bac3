"""P-values and summaries of many of them. Missing p-values stay missing and are not counted."""

import numpy as np
from scipy import special

from cytowas.numerics import Floats, Integers


def two_sided_p(t: Floats, df: Floats | Integers | float) -> Floats:
    """Both tails of Student's t."""
    return 2 * special.stdtr(df, -np.abs(t))


def benjamini_hochberg(p: Floats) -> Floats:
    """The smallest false discovery rate at which each test is a discovery."""
    tested = np.flatnonzero(~np.isnan(p))
    descending = tested[np.argsort(-p[tested])]
    fdr = np.full(len(p), np.nan)
    fdr[descending] = np.minimum.accumulate(p[descending] * len(tested) / np.arange(len(tested), 0, -1))
    return fdr


def inflation(p: Floats) -> float:
    """Genomic inflation λ: the median chi-squared statistic over its null value."""
    tested = p[~np.isnan(p)]
    return float(special.chdtri(1, np.median(tested)) / special.chdtri(1, 0.5)) if len(tested) else np.nan
