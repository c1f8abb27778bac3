"""The one place where an estimate and its standard error become t, p and a confidence interval."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.significance import benjamini_hochberg, two_sided_p

CONFIDENCE = 0.95
# A p-value that would rise by less than this share is left alone: the rise is within the approximations' own error.
_NEGLIGIBLE_RISE = 0.05
_P_VALUES_PER_PIECE = 2**14


@dataclass(frozen=True, eq=False)
class Tests:
    """One test per CpG, NaN where a CpG could not be tested.

    ``se`` estimates the sampling error of ``effect``, and ``t`` and the interval follow from those two alone.
    ``p`` is the tail of ``t``, or of ``f`` in a joint test, except where it is marked as ``raised``.
    Logistic and Cox models by default have a more accurate ``p`` throughout, and mark it where it is small but higher.
    """

    effect: Floats
    se: Floats
    df: Floats
    """Of ``se``; infinite for a test that uses the normal distribution."""
    n: Integers
    p: Floats
    raised: Flags
    f: Floats | None = None
    status: pd.Categorical | None = None
    """For the model of an outcome, what became of each fit."""

    @property
    def t(self) -> Floats:
        return self.effect / self.se

    def with_p_at_least(self, rows: Integers, p: Floats) -> Self:
        """The same estimates, with the p-values at ``rows`` raised to ``p`` where that is larger, and marked."""
        higher = p > self.p[rows] * (1 + _NEGLIGIBLE_RISE)
        result = replace(self, p=self.p.copy(), raised=self.raised.copy())
        result.p[rows[higher]], result.raised[rows[higher]] = np.minimum(p[higher], 1.0), True
        return result

    def table(self, cpgs: pd.Index, **others: Any) -> pd.DataFrame:
        """The columns that every results table has, with ``others`` after ``n``."""
        margin = self.se * _t_quantile(self.df, (1 + CONFIDENCE) / 2)
        first = {"effect": self.effect, "se": self.se, "t": self.t, "p": self.p, "fdr": benjamini_hochberg(self.p)}
        last: dict[str, Any] = {
            "ci_low": self.effect - margin,
            "ci_high": self.effect + margin,
            "df": self.df,
            "p_raised": self.raised,
        }
        last |= {} if self.status is None else {"status": self.status}
        return pd.DataFrame({**first, "n": self.n, **others, **last}, cpgs, copy=False)


def t_tests(effect: Floats, se: Floats, df: Floats | Integers | float, n: Integers) -> Tests:
    """Two-sided tests that each effect is zero."""
    t, each_df = effect / se, np.where(np.isnan(se), np.nan, df)
    pieces = [slice(start, start + _P_VALUES_PER_PIECE) for start in range(0, max(len(t), 1), _P_VALUES_PER_PIECE)]
    p = np.concatenate(list(map_in_order(lambda rows: two_sided_p(t[rows], each_df[rows]), pieces)))
    return Tests(effect, se, each_df, n, p, np.zeros(len(t), bool))


def f_tests(size: Floats, f: Floats, n_coefficients: int, df: Floats, n: Integers) -> Tests:
    """Joint tests of several coefficients. Their ``size`` stands for the effect, and has no standard error."""
    p = special.fdtrc(n_coefficients, df, f)
    return Tests(size, np.full(len(f), np.nan), df, n, p, np.zeros(len(f), bool), f)


def meta_analysis_se(table: pd.DataFrame) -> pd.Series:
    """The standard errors to give a meta-analysis, which sees only effects and errors and would undo ``p_raised``.

    At a CpG whose p-value was raised, this is the error at which its effect would have that p-value.
    """
    raised, se = np.flatnonzero(table["p_raised"].to_numpy(bool)), table["se"].to_numpy(float, copy=True)
    effect, df, p = (table[name].to_numpy(float)[raised] for name in ("effect", "df", "p"))
    # An error must stay finite, even at p = 1.
    se[raised] = np.maximum(se[raised], np.abs(effect) / -special.stdtrit(df, np.minimum(p, 0.99) / 2))
    return pd.Series(se, table.index, name="se", copy=False)


def _t_quantile(df: Floats, probability: float) -> Floats:
    """Most CpGs share their degrees of freedom, and the quantile function is slow."""
    codes, distinct = pd.factorize(df, use_na_sentinel=False)
    return special.stdtrit(distinct, probability)[codes]
