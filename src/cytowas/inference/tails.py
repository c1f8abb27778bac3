"""Protection for small p-values, whose t tail is far too thin when an outlier falls on a sample of high leverage.

Two tests withstand outliers, and each is too cautious somewhere. The permutation test is as powerful as the t-test for
moderate effects, but a strong effect makes its own residuals bimodal, and its p-value cannot fall below one over the
number of arrangements. The jackknife test has no such floor, but loses power with a rare or skewed exposure.

With p the t-test's p-value, the protected one is p + 2 × (min(permutation p, jackknife p) − p), and never under p. The
2 pays for having the choice (Bonferroni's inequality). For normal residuals the rise is about nothing.
Effects and standard errors never change.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from cytowas.design.model_matrix import Design
from cytowas.design.name_order import name_order
from cytowas.inference.estimates import Tests
from cytowas.inference.jackknife import POOLED_CPGS, JackknifeTest, PooledNull, pool
from cytowas.inference.linear import LinearFit, moderated_tests, ordinary_tests, variance_prior
from cytowas.inference.moderation import VariancePrior
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.sampling import sample_cpgs
from cytowas.numerics import Floats, Integers
from cytowas.numerics.least_squares import filled_residuals
from cytowas.numerics.significance import two_sided_p

_SMALL_P = 0.05
_SMALLEST = 1e-300
_NO_PRIOR = VariancePrior(0.0, 0.0)


def protected_tests(matrix: BlockMatrix, design: Design, fit: LinearFit, seed: int) -> Tests:
    """The moderated tests, or the mixed model's, with p-values under 0.05 raised where outliers could explain them."""
    prior = variance_prior(fit) if design.groups is None else _NO_PRIOR
    tests = moderated_tests(fit, prior) if design.groups is None else ordinary_tests(fit)
    rows, matrix = np.flatnonzero(tests.p < _SMALL_P), matrix.select_samples(design.samples)
    if not len(rows):
        return tests
    varying = matrix.select_rows(np.flatnonzero(fit.variance > 0))
    if design.n_tested == 1 and design.groups is None:
        comparison = _Comparison(_exchangeable(design.exposure, design.null_basis), design.null_basis, prior)
        residuals = partial(filled_residuals, basis=design.null_basis)
        comparison.calibrate(varying, residuals, name_order(design.samples)[0], seed)
        excess = _single_excess(matrix.select_rows(rows), comparison, residuals, fit, tests, rows)
    else:
        excess = _general_excess(matrix.select_rows(rows), varying, design, tests.p[rows], seed)
    return tests.with_p_at_least(rows, tests.p[rows] + excess)


class _Comparison:
    """Both tests of one centred exposure, for rows that are residuals from ``null_basis``."""

    def __init__(self, exposure: Floats, null_basis: Floats, prior: VariancePrior) -> None:
        from cytowas.inference.saddlepoint import PermutationTest

        self.exposure = exposure
        self._permutation, self._jackknife = PermutationTest(exposure), JackknifeTest(exposure, null_basis, prior)
        self._null: PooledNull | None = None

    def calibrate(self, cpgs: BlockMatrix, residuals: Callable[[Floats], Floats], order: Integers, seed: int) -> None:
        """Find the jackknife test's null distribution from these CpGs, if the exposure needs it."""
        if not self._jackknife.needs_pooled_null:
            return
        directions = self._jackknife.shuffled(order, seed)

        def null_and_observed(block: Floats) -> tuple[Floats, Floats]:
            rows = residuals(block)
            # A few rows at a time keep their statistics in cache.
            null = (
                self._jackknife.statistics(piece, directions) for piece in np.array_split(rows, len(rows) // 128 + 1)
            )
            largest = np.concatenate([each[each > -special.ndtri(_SMALL_P / 2)] for each in null])
            return largest, self._jackknife.statistics(rows)[:, 0]

        self._null = pool(*sample_cpgs(cpgs, POOLED_CPGS).stack(null_and_observed), directions.shape[1])

    def excess(
        self, residuals: Floats, statistic: Floats, plain_p: Floats, p: Floats, discount: Floats | float
    ) -> Floats:
        """What each ``p`` gains. ``plain_p`` is the unmoderated t-test of the sum of products, ``statistic``."""
        permutation = self._permutation.p_values(residuals, statistic, plain_p) - plain_p
        rows, excess = permutation > 0, np.zeros(len(p))
        if rows.any():
            t = self._jackknife.statistics(residuals[rows])[:, 0] * np.broadcast_to(discount, p.shape)[rows]
            jackknife = self._jackknife.p_values(t, self._null) - p[rows]
            excess[rows] = 2 * np.maximum(np.minimum(permutation[rows], jackknife), 0.0)
        return excess


def _single_excess(
    small: BlockMatrix,
    comparison: _Comparison,
    residuals: Callable[[Floats], Floats],
    fit: LinearFit,
    tests: Tests,
    rows: Integers,
) -> Floats:
    """For one coefficient and independent samples, where the statistic itself can be permuted."""
    # The uncertainty of estimated covariates discounts both statistics as much as it does t.
    discount, unscaled = np.sqrt(1 - fit.covariate_variance[rows] / tests.se[rows] ** 2), fit.unscaled_se[rows]
    effect = fit.effect[rows] * discount
    plain_p = two_sided_p(effect / (unscaled * np.sqrt(fit.variance[rows])), fit.df[rows])
    return small.stack(
        lambda block, *per_cpg: comparison.excess(residuals(block), *per_cpg),
        *(effect / unscaled**2, plain_p, tests.p[rows], discount),
        label="Checking the tails",
    )


def _general_excess(small: BlockMatrix, varying: BlockMatrix, design: Design, p: Floats, seed: int) -> Floats:
    """For a joint test or a mixed model, which is made of several simple comparisons.

    Those are each level against the rest, and with groups its parts between and within them. The test's
    chi-squared statistic loses what the t distribution overstates in the worst of them.
    """
    null_basis, groups, by_name = design.null_basis, design.grouping, name_order(design.samples)[0]
    views: list[tuple[Callable[[Floats], Floats], Integers]] = [(np.asarray, by_name)]
    if groups is not None:
        first_member = np.unique(groups.codes[by_name], return_index=True)[1]
        views = [(groups.between, first_member.argsort()), (groups.within, by_name)]

    def seen(block: Floats, view: Callable[[Floats], Floats]) -> Floats:
        return _centred(view(filled_residuals(block, null_basis)))

    comparisons: list[list[_Comparison]] = [[] for _ in views]
    for x in (_exchangeable(x, null_basis) for x in _simple_exposures(design)):
        for (view, order), found in zip(views, comparisons, strict=True):
            if len(order) > 3 and np.std(view(x)) > 1e-6 * np.std(x):
                found.append(_Comparison(_centred(view(x)), np.full((len(order), 1), len(order) ** -0.5), _NO_PRIOR))
                found[-1].calibrate(varying, partial(seen, view=view), order, seed)

    def excess(block: Floats, p: Floats) -> Floats:
        statistic, loss = special.chdtri(design.n_tested, np.maximum(p, _SMALLEST)), np.zeros(len(block))
        residuals = filled_residuals(block, null_basis)
        for (view, _), found in zip(views, comparisons, strict=True):
            rows = _centred(view(residuals))
            for by_t, protected in (_chi_squares(comparison, rows) for comparison in found):
                loss = np.maximum(loss, (by_t - protected) * statistic / np.maximum(by_t, statistic))
        return np.where(loss > 0, special.chdtrc(design.n_tested, statistic - loss) - p, 0.0)

    return small.stack(excess, p, label="Checking the tails")


def _simple_exposures(design: Design) -> Floats:
    """The tested column; of several, each level against the rest, whichever is the baseline: (count, samples).

    A term with many distinct values, such as a spline, takes those of highest leverage for its levels.
    """
    columns = design.columns.to_numpy(float)[:, -design.n_tested :]
    if design.n_tested == 1:
        return columns.T
    basis, by_name = np.linalg.qr(columns - columns.mean(axis=0)).Q, name_order(design.samples)[0]
    distinct = by_name[np.sort(np.unique(columns[by_name].round(9), axis=0, return_index=True)[1])]
    by_leverage = distinct[np.argsort(-np.vecdot(basis, basis)[distinct].round(9), kind="stable")]
    return basis[by_leverage[: design.n_tested + 1]] @ basis.T


def _chi_squares(comparison: _Comparison, rows: Floats) -> tuple[Floats, Floats]:
    """The chi-squared statistics of each row's correlation with the exposure: by the t tail, and once protected."""
    exposure, df = comparison.exposure, rows.shape[1] - 2
    statistic = rows @ exposure
    explained = statistic**2 / (exposure @ exposure)
    t = np.sqrt(df * explained / np.maximum(np.vecdot(rows, rows) - explained, 1e-30))
    plain = np.maximum(two_sided_p(t, df), _SMALLEST)
    protected, small = plain.copy(), plain < _SMALL_P
    if small.any():
        protected[small] += comparison.excess(rows[small], statistic[small], plain[small], plain[small], 1.0)
    return special.ndtri(plain / 2) ** 2, special.ndtri(np.minimum(protected, 1.0) / 2) ** 2


def _centred(rows: Floats) -> Floats:
    return rows - rows.mean(axis=-1, keepdims=True)


def _exchangeable(exposure: Floats, null_basis: Floats) -> Floats:
    """The exposure with its dependence on the covariates reduced to the size that chance would give.

    An unconfounded exposure stays as it is, which makes the permutation test exact. The sum of
    products with null residuals is unchanged, as those are orthogonal to the covariates.
    """
    n_samples, n_columns = null_basis.shape
    centred = _centred(exposure)
    explained = null_basis @ (centred @ null_basis)
    rest = centred - explained
    by_chance = rest @ rest * (n_columns - 1) / (n_samples - n_columns)
    return rest + explained * np.sqrt(min(by_chance / max(explained @ explained, _SMALLEST), 1.0))
