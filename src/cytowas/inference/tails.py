"""P-values that stay honest when outliers meet a skewed or rare exposure.

Student's t has far too thin a tail when a CpG's outlier falls on a sample of high leverage. Each
small p-value therefore gains the amount by which the CpG's permutation tail exceeds its t tail.
For normal residuals that is about nothing, and limma's p-value stands.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from cytowas.design.model_matrix import Design
from cytowas.inference.linear import LinearFit, Tests, moderated_tests, ordinary_tests
from cytowas.inference.pooled_null import has_few_arrangements, pooled_p
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats, Integers
from cytowas.numerics.least_squares import filled_residuals
from cytowas.numerics.significance import two_sided_p

_SMALL_P = 0.05
_SMALLEST = 1e-300


def honest_tests(matrix: BlockMatrix, design: Design, fit: LinearFit, seed: int) -> Tests:
    """Tests that allow for estimated covariates and for non-normal tails.

    Where a p-value is raised the standard error is widened to match, so that intervals and
    meta-analyses inherit the protection.
    """
    tests = (moderated_tests if design.groups is None else ordinary_tests)(fit, with_link_error=True)
    rows, matrix = np.flatnonzero(tests.p < _SMALL_P), matrix.select_samples(design.samples)
    simple = design.n_tested == 1 and design.groups is None
    excess = (_single_excess if simple else _general_excess)(matrix.select_rows(rows), design, fit, tests, rows)

    # With few arrangements of the exposure, one CpG cannot show a small permutation p-value at all.
    # The tail pooled over CpGs can; taking the smaller of the two costs a factor of 2.
    if has_few_arrangements(design):
        pooled = pooled_p(matrix, design, fit, tests.prior, tests.p[rows], seed)
        excess = 2 * np.minimum(excess, np.maximum(pooled - tests.p[rows], 0.0))

    raised, p, t = rows[excess > 0], tests.p.copy(), tests.t.copy()
    p[raised] = np.minimum(p[raised] + excess[excess > 0], 0.99)
    if design.n_tested > 1 or tests.df is None:
        return replace(tests, p=p)
    t[raised] = np.copysign(special.stdtrit(tests.df[raised], p[raised] / 2), t[raised])
    se = tests.se.copy()
    se[raised] = tests.effect[raised] / t[raised]
    return replace(tests, se=se, t=t, p=p)


def _single_excess(small: BlockMatrix, design: Design, fit: LinearFit, tests: Tests, rows: Integers) -> Floats:
    """For one coefficient and independent samples, where the statistic itself can be permuted."""
    from cytowas.inference.saddlepoint import PermutationTest

    null_basis = design.null_basis
    permutation = PermutationTest(_exchangeable(design.exposure, null_basis))

    def excess(block: Floats, statistic: Floats, plain_p: Floats) -> Floats:
        return permutation.p_values(filled_residuals(block, null_basis), statistic, plain_p) - plain_p

    # The link's error discounts the permutation statistic as much as it does t.
    effect = fit.effect[rows] * np.sqrt(1 - fit.link_variance[rows] / tests.se[rows] ** 2)
    unscaled = fit.unscaled_se[rows]
    plain_p = two_sided_p(effect / (unscaled * np.sqrt(fit.variance[rows])), fit.df[rows])
    return small.stack(excess, effect / unscaled**2, plain_p, label="Checking the tails")


def _general_excess(small: BlockMatrix, design: Design, fit: LinearFit, tests: Tests, rows: Integers) -> Floats:
    """For a joint test or a mixed model, which is made of several simple comparisons.

    Those are each tested column, and with groups its parts between and within them. The test's
    chi-squared statistic loses what the t distribution overstates in the worst of them.
    """
    null_basis, columns = design.null_basis, design.columns.to_numpy(float)[:, -design.n_tested :].T
    exposures = [_exchangeable(x, null_basis) for x in (*columns, *[columns.sum(axis=0)] * (len(columns) > 1))]
    groups = design.grouping
    views: list[Callable[[Floats], Floats]] = [np.asarray] if groups is None else [groups.between, groups.within]
    comparisons = [
        (view, _overstatement(view(x)))
        for x in exposures
        for view in views
        if len(view(x)) > 3 and np.std(view(x)) > 1e-6 * np.std(x)
    ]

    def excess(block: Floats, p: Floats) -> Floats:
        residuals, loss = filled_residuals(block, null_basis), np.zeros(len(block))
        statistic = special.chdtri(design.n_tested, np.maximum(p, _SMALLEST))
        for view, overstatement in comparisons:
            claimed, earned = overstatement(view(residuals))
            loss = np.maximum(loss, (claimed - earned) * statistic / np.maximum(claimed, statistic))
        return np.where(loss > 0, special.chdtrc(design.n_tested, statistic - loss) - p, 0.0)

    return small.stack(excess, tests.p[rows], label="Checking the tails")


def _overstatement(exposure: Floats) -> Callable[[Floats], tuple[Floats, Floats]]:
    """For rows correlated with the exposure: their chi-squared statistics by the t and the permutation tail."""
    from cytowas.inference.saddlepoint import PermutationTest

    exposure = exposure - exposure.mean()
    permutation, df = PermutationTest(exposure), len(exposure) - 2

    def compare(rows: Floats) -> tuple[Floats, Floats]:
        rows = rows - rows.mean(axis=1, keepdims=True)
        statistic = rows @ exposure
        explained = statistic**2 / (exposure @ exposure)
        t = np.sqrt(df * explained / np.maximum(np.vecdot(rows, rows) - explained, 1e-30))
        plain = np.maximum(two_sided_p(t, df), _SMALLEST)
        permuted, small = plain.copy(), plain < _SMALL_P
        permuted[small] = permutation.p_values(rows[small], statistic[small], plain[small])
        return special.ndtri(plain / 2) ** 2, special.ndtri(permuted / 2) ** 2

    return compare


def _exchangeable(exposure: Floats, null_basis: Floats) -> Floats:
    """The exposure with its dependence on the covariates reduced to the size that chance would give.

    An unconfounded exposure stays as it is, which makes the permutation test exact. The sum of
    products with null residuals is unchanged, as those are orthogonal to the covariates.
    """
    n_samples, n_columns = null_basis.shape
    centred = exposure - exposure.mean()
    explained = null_basis @ (centred @ null_basis)
    rest = centred - explained
    by_chance = rest @ rest * (n_columns - 1) / (n_samples - n_columns)
    return rest + explained * np.sqrt(min(by_chance / max(explained @ explained, _SMALLEST), 1.0))
