"""The one linear model: a fit of every CpG, and the test of the design's last columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from cytowas.design.model_matrix import Design
from cytowas.errors import InputError
from cytowas.inference.moderation import VariancePrior, fit_prior, moderate
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Floats, Integers
from cytowas.numerics.least_squares import RowFits, fit_rows
from cytowas.numerics.significance import two_sided_p

Fitter = Callable[[Floats, Floats], RowFits]
"""Fits a block on an orthonormal basis: least squares, the robust fit or the mixed model."""

_P_VALUES_PER_PIECE = 2**14


@dataclass(frozen=True, eq=False)
class LinearFit:
    """Per-CpG estimates for the tested columns. NaN where a CpG's samples do not determine them."""

    effect: Floats
    """The last coefficient."""
    coefficients: Floats
    """(cpgs, tested columns)."""
    mean_square: Floats
    """The sum of squares that the tested columns explain, per column."""
    unscaled_se: Floats
    """The last coefficient's standard error per unit of residual SD."""
    variance: Floats
    """The residual variance; 0 for a constant CpG."""
    df: Any
    """Its degrees of freedom: whole numbers, except from the mixed model."""
    n: Integers
    link_variance: Floats
    """What the design's ``link_error`` and ``excess_variance`` add to the variance of the last coefficient."""


@dataclass(frozen=True, eq=False)
class Tests:
    """One test per CpG. ``se``, ``t`` and ``p`` are NaN for a CpG that could not be tested.

    ``effect``, ``se`` and ``t`` are the last column's. With several tested columns ``p`` comes from ``f``.
    """

    effect: Floats
    se: Floats
    t: Floats
    p: Floats
    n: Integers
    prior: VariancePrior | None = None
    df: Floats | None = None
    f: Floats | None = None


def fit_linear(matrix: BlockMatrix, design: Design, label: str = "Fitting", fitter: Fitter = fit_rows) -> LinearFit:
    """Fit the design to every CpG, each on the samples that it has."""
    basis, error, tested = design.basis, _link_error_of_coordinates(design), slice(-design.n_tested, None)
    to_coefficients = np.linalg.inv(design.triangle[tested, tested]).T

    def fit(block: Floats) -> tuple[Any, ...]:
        fits = fitter(block, basis)
        effects = fits.effects[:, tested]
        # A term that missing values have made inestimable has an effect of exactly 0.
        lost = (fits.last_pivot == 0) | ((effects[:, :-1] == 0).any(axis=1) & (fits.n < len(basis)))
        unless_lost = np.where(lost, np.nan, 1.0)
        added = np.zeros(len(block)) if error is None else np.vecdot(fits.coordinates @ error, fits.coordinates)
        unscaled_se = to_coefficients[-1, -1] / (fits.last_pivot * unless_lost)
        variance = fits.rss / np.where(fits.df > 0, fits.df, np.nan)
        return (
            fits.coordinates[:, tested] @ to_coefficients * unless_lost[:, None],
            np.vecdot(effects, effects) / design.n_tested * unless_lost,
            unscaled_se,
            variance,
            fits.df,
            fits.n,
            added + design.excess_variance * variance * unscaled_se**2,
        )

    coefficients, *rest = matrix.select_samples(design.samples).stack(fit, label=label)
    return LinearFit(coefficients[:, -1], coefficients, *rest)


def moderated_tests(fit: LinearFit, with_link_error: bool = False) -> Tests:
    """limma's moderated t-test, or its F-test of several columns.

    Unlike limma, this sets aside CpGs with no residual variance, which would distort the prior and
    could only be tested against other CpGs' noise.
    """
    varies = _testable(fit)
    prior = fit_prior(fit.variance[varies], fit.df[varies])
    variance, df = np.full((2, len(varies)), np.nan)
    variance[varies], df[varies] = moderate(fit.variance[varies], fit.df[varies], prior)
    return _tests(fit, variance, df, with_link_error, prior)


def ordinary_tests(fit: LinearFit, with_link_error: bool = False) -> Tests:
    """The same tests with each CpG's own variance."""
    return _tests(fit, np.where(_testable(fit), fit.variance, np.nan), fit.df * 1.0, with_link_error, None)


def _testable(fit: LinearFit) -> np.ndarray:
    varies = fit.variance > 0
    if not (varies & np.isfinite(fit.effect)).any():
        raise InputError("No CpG can be tested: each is constant, or has too few values for this model.")
    return varies


def _tests(fit: LinearFit, variance: Floats, df: Floats, with_link_error: bool, prior: VariancePrior | None) -> Tests:
    variance = variance + with_link_error * fit.link_variance / fit.unscaled_se**2
    se, n_tested = fit.unscaled_se * np.sqrt(variance), fit.coefficients.shape[1]
    t, f = fit.effect / se, fit.mean_square / variance

    def p_values(start: int) -> Floats:
        rows = slice(start, start + _P_VALUES_PER_PIECE)
        return two_sided_p(t[rows], df[rows]) if n_tested == 1 else special.fdtrc(n_tested, df[rows], f[rows])

    p = np.concatenate(list(map_in_order(p_values, range(0, len(t), _P_VALUES_PER_PIECE))))
    return Tests(fit.effect, se, t, p, fit.n, prior, df, f)


def _link_error_of_coordinates(design: Design) -> Floats | None:
    """An error in a covariate's slope moves a CpG's effect by that error times its coefficient."""
    if design.link_error is None:
        return None
    to_coefficients = np.linalg.inv(design.triangle)[design.columns.columns.get_indexer(design.link_error.index)]
    return to_coefficients.T @ design.link_error.to_numpy() @ to_coefficients
