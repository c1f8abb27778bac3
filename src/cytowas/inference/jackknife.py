"""A t-test with jackknife standard errors, which a few outliers cannot make significant.

With q the unit exposure, r the residuals and h the leverages, the effect's jackknife variance is
Σ qᵢ² rᵢ² / (1 − hᵢ)² (HC3; MacKinnon and White 1985). An effect that rests on one sample then has t near 1. Each term
is multiplied by 1 − gᵢ, where g is the covariates' own leverage, so that covariates do not inflate it. An outlier
that pulls the effect towards zero, as a mislabelled sample does, cannot have caused it, and counts as an ordinary
residual.

The statistic is the smaller of that t and the usual one. It is nearly normal when many samples carry the exposure's
variance. When few do, they can all be outliers by chance, as carriers of one rare allele are; its null distribution
is then taken from shuffled exposures, pooled over CpGs.
"""

from typing import NamedTuple

import numpy as np

from cytowas.inference.moderation import VariancePrior, moderate
from cytowas.numerics import Floats
from cytowas.numerics.significance import two_sided_p

# The usual count from which a studentised sum is taken to be normal. The effective count is 1 / Σ qᵢ⁴.
_ENOUGH_SAMPLES = 30
POOLED_CPGS, _SHUFFLES = 20_000, 500
"""Ten million null statistics resolve p-values down to an epigenome-wide threshold."""
# A shuffle that correlates more than this with the exposure repeats its true effects, and is no null.
_LIKE_THE_EXPOSURE = 0.75
# In SDs: the largest residual that counts as ordinary.
_OUTLIER = 2.0
# Opposing outliers are looked for only past this t. Below it the permutation test decides anyway.
_STRONG_T = 4.0
_NEGLIGIBLE_FDR = 0.001


class JackknifeTest:
    """The test of one ``exposure`` (samples,), for rows that are residuals from the orthonormal ``null_basis``."""

    def __init__(self, exposure: Floats, null_basis: Floats, prior: VariancePrior) -> None:
        self._exposure, self._null_basis, self._prior = exposure, null_basis, prior
        self._direction = self._directions(exposure[:, None])
        self._df = len(exposure) - null_basis.shape[1] - 1

    @property
    def needs_pooled_null(self) -> bool:
        return bool(1 / (self._direction**4).sum() < _ENOUGH_SAMPLES)

    def statistics(self, residuals: Floats, directions: Floats | None = None) -> Floats:
        """|t| for each row and each unit exposure: (rows, directions). By default the exposure is the real one."""
        q = self._direction if directions is None else directions
        one_less_leverage = 1 - np.vecdot(self._null_basis, self._null_basis)[:, None]
        weights = q**2 * one_less_leverage / np.maximum(one_less_leverage - q**2, 1e-8) ** 2
        effects, squares = residuals @ q, residuals**2
        cross, exposure_part = residuals @ (weights * q), (weights * q**2).sum(axis=0)
        jackknife = squares @ weights - effects * (2 * cross - effects * exposure_part)
        own = np.maximum(squares.sum(axis=1, keepdims=True) - effects**2, 0.0) / self._df
        usual = np.maximum(moderate(own, np.full((len(own), 1), self._df), self._prior)[0], 1e-300)

        rows, columns = np.nonzero((jackknife > usual) & (effects**2 > _STRONG_T**2 * usual))
        fitted = effects[rows, columns, None] * q.T[columns]
        errors = residuals[rows] - fitted
        beyond = np.maximum(errors**2 - _OUTLIER**2 * usual[rows, columns, None], 0.0) * (errors * fitted < 0)
        jackknife[rows, columns] -= np.vecdot(beyond, weights.T[columns])
        return np.abs(effects) / np.sqrt(np.maximum(jackknife, usual))

    def shuffled(self, order: np.ndarray, seed: int) -> Floats:
        """Distinct shuffles (samples, shuffles) as unit exposures. ``order`` lists the samples by name."""
        orders = np.random.default_rng(seed).permuted(np.tile(order, (_SHUFFLES, 1)), axis=1)
        directions = self._directions(np.unique(self._exposure[orders], axis=0)[:, order.argsort()].T)
        return directions[:, np.abs(self._direction[:, 0] @ directions) < _LIKE_THE_EXPOSURE]

    def p_values(self, statistics: Floats, null: "PooledNull | None") -> Floats:
        """By Student's t, or by the pooled ``null`` where that is higher."""
        df = min(self._df + self._prior.df, 1e6)
        p = two_sided_p(statistics, df)
        if null is None or not len(null.largest):
            return p
        followed = np.minimum(statistics, null.end)
        pooled = (len(null.largest) - np.searchsorted(null.largest, followed)) / null.size
        return p * np.maximum(pooled / np.maximum(two_sided_p(followed, df), 1e-300), 1.0)

    def _directions(self, exposures: Floats) -> Floats:
        """Exposures (samples, count) less the covariates, at unit length. One that they determine is dropped."""
        rest = exposures - self._null_basis @ (self._null_basis.T @ exposures)
        lengths = np.linalg.norm(rest, axis=0)
        return rest[:, lengths > 1e-6 * lengths.max()] / lengths[lengths > 1e-6 * lengths.max()]


class PooledNull(NamedTuple):
    """The upper tail of the statistic under shuffled exposures, over many CpGs."""

    largest: Floats
    """In increasing order."""
    size: int
    """How many statistics they are the largest of."""
    end: float
    """Past this statistic the tail goes on in proportion to Student's, so that it sets no floor under p."""


def pool(largest: Floats, observed: Floats, n_shuffles: int) -> PooledNull:
    """The null from its ``largest`` statistics, and the same CpGs' ``observed`` ones.

    The pooled tail is used up to its largest statistic, or to where shuffles give under a thousandth as many CpGs as
    the real exposure does. Every CpG past that point is a discovery whichever tail is used.
    """
    largest, n_cpgs = np.sort(largest), len(observed)
    per_shuffle = np.arange(len(largest), 0, -1) / max(n_shuffles, 1)
    found = n_cpgs - np.searchsorted(np.sort(observed), largest)
    end = largest[per_shuffle < _NEGLIGIBLE_FDR * found].min(initial=largest.max(initial=0.0))
    return PooledNull(largest, n_cpgs * n_shuffles, float(end))
