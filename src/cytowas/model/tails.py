"""P-values that stay honest when outliers meet a skewed or rare exposure.

Student's t has far too thin a tail when a CpG's outlier falls on a sample of high leverage. Each
small p-value therefore gains the amount by which the CpG's permutation tail exceeds its t tail.
For normal residuals that is about nothing, and limma's p-value stands.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from cytowas.matrix.blocks import BlockMatrix
from cytowas.model.design import Design
from cytowas.model.linear import LinearFit, Tests, moderated_tests
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.least_squares import residualise
from cytowas.numerics.moderation import VariancePrior, moderate
from cytowas.numerics.significance import two_sided_p

_SMALL_P = 0.05
# Tails are taken as normal when skewness and kurtosis would change them by less than this share.
_NEGLIGIBLE = 0.05
_FEW_ARRANGEMENTS = 1e7
_POOLED_CPGS, _POOLED_SHUFFLES = 20_000, 500
_LIKE_THE_EXPOSURE = 0.75


def honest_tests(matrix: BlockMatrix, design: Design, fit: LinearFit, seed: int) -> Tests:
    """Moderated tests that allow for estimated covariates and for non-normal tails."""
    from cytowas.numerics.permutation import PermutationTest

    tests = moderated_tests(fit, with_link_error=True)
    rows = np.flatnonzero(tests.p < _SMALL_P)
    matrix = matrix.select_samples(design.samples)
    exposure, null_basis = _exchangeable_exposure(design), np.ascontiguousarray(design.basis[:, :-1])
    permutation = PermutationTest(exposure)

    def excess_of(block: Floats, statistic: Floats, plain_t: Floats, df: Integers) -> Floats:
        residuals = _null_residuals(block, null_basis)
        excess = np.zeros(len(block))
        if (odd := _may_be_non_normal(exposure, residuals, statistic)).any():
            plain_p = two_sided_p(plain_t[odd], df[odd])
            excess[odd] = permutation.p_values(residuals[odd], statistic[odd], plain_p) - plain_p
        return excess

    # The link's error discounts the permutation statistic as much as it does t.
    effect = fit.effect[rows] * np.sqrt(1 - fit.link_variance[rows] / tests.se[rows] ** 2)
    unscaled = fit.unscaled_se[rows]
    per_cpg = effect / unscaled**2, effect / (unscaled * np.sqrt(fit.variance[rows])), fit.df[rows]
    excess = matrix.select_rows(rows).stack(excess_of, *per_cpg, label="Checking the tails")

    # With few arrangements of the exposure, one CpG cannot show a small permutation p-value at all.
    # The tail pooled over CpGs can; taking the smaller of the two costs a factor of 2.
    if _log_arrangements(design.exposure) < np.log(_FEW_ARRANGEMENTS) and tests.prior is not None:
        pooled = _pooled_p(matrix, design, fit, tests.prior, np.abs(tests.t[rows]), seed)
        excess = 2 * np.minimum(excess, np.maximum(pooled - tests.p[rows], 0.0))
    p = tests.p.copy()
    p[rows] = np.minimum(p[rows] + excess, 1.0)
    return replace(tests, p=p)


def _exchangeable_exposure(design: Design) -> Floats:
    """The exposure with its dependence on the covariates reduced to the size that chance would give.

    An unconfounded exposure stays as it is, which makes the permutation test exact. The sum of
    products with null residuals is unchanged, as those are orthogonal to the covariates.
    """
    parts = design.triangle[1:, -1].copy()
    explained, by_chance = (parts[:-1] @ parts[:-1], parts[-1] ** 2 * (len(parts) - 1) / (design.residual_df + 1))
    if explained > by_chance:
        parts[:-1] *= np.sqrt(by_chance / explained)
    return design.basis[:, 1:] @ parts


def _null_residuals(block: Floats, null_basis: Floats) -> Floats:
    residuals = residualise(block, null_basis)
    residuals[np.isnan(residuals)] = 0.0
    return residuals


def _may_be_non_normal(exposure: Floats, residuals: Floats, statistic: Floats) -> Flags:
    """Whether the leading terms of the permutation distribution's Edgeworth series matter."""

    def shape(vectors: Floats) -> tuple[Floats, Floats, Floats]:
        squares = vectors * vectors
        variance = squares.mean(axis=-1)
        skewness = np.vecdot(squares, vectors) / (n * variance**1.5)
        # The added constant stands for the higher moments, which matter when the fourth happens to vanish.
        return variance, skewness, np.abs(np.vecdot(squares, squares) / (n * variance**2) - 3) + 0.3

    n = len(exposure)
    variance, skewness, kurtosis = (
        ours * theirs for ours, theirs in zip(shape(exposure), shape(residuals), strict=True)
    )
    z_squared = statistic**2 / (n * variance)
    return (kurtosis * z_squared**2 / 24 + skewness**2 * z_squared**3 / 72) / n > _NEGLIGIBLE


def _log_arrangements(exposure: Floats) -> float:
    counts = np.unique(exposure, return_counts=True)[1]
    return special.gammaln(len(exposure) + 1) - special.gammaln(counts + 1).sum()


def _pooled_p(
    matrix: BlockMatrix, design: Design, fit: LinearFit, prior: VariancePrior, t: Floats, seed: int
) -> Floats:
    """How often any CpG reaches each ``t`` under shuffled exposures that do not resemble the real one."""
    null_basis = np.ascontiguousarray(design.basis[:, :-1])
    # Shuffling in the order of the sample names keeps the result independent of the columns' order.
    by_name = design.samples.argsort()
    shuffles = np.random.default_rng(seed).permuted(np.tile(design.exposure[by_name], (_POOLED_SHUFFLES, 1)), axis=1)
    shuffles = np.unique(shuffles, axis=0)[:, by_name.argsort()]
    shuffles -= shuffles @ null_basis @ null_basis.T
    lengths = np.linalg.norm(shuffles, axis=1)
    kept = (lengths > 1e-6 * lengths.max()) & (np.abs(shuffles @ design.basis[:, -1]) < _LIKE_THE_EXPOSURE * lengths)
    directions = (shuffles[kept] / lengths[kept, None]).T
    order = np.argsort(t)

    def reached(block: Floats, df: Integers) -> Integers:
        residuals = _null_residuals(block, null_basis)
        explained = (residuals @ directions) ** 2
        variances = np.maximum(np.vecdot(residuals, residuals)[:, None] - explained, 0.0) / df[:, None]
        shuffled = np.sqrt(explained / np.maximum(moderate(variances, df[:, None], prior)[0], 1e-300)).ravel()
        return len(shuffled) - np.searchsorted(np.sort(shuffled), t[order])

    rows = np.flatnonzero(fit.variance > 0)
    rows = rows[:: len(rows) // _POOLED_CPGS + 1]
    counts = matrix.select_rows(rows).sum(reached, fit.df[rows])
    return ((counts + 1) / (len(rows) * directions.shape[1] + 1))[order.argsort()]
