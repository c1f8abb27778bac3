"""The one linear model: a fit of every CpG, and the test of the design's last columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cytowas.design.model_matrix import Design
from cytowas.errors import InputError
from cytowas.inference.estimates import Tests, f_tests, t_tests
from cytowas.inference.moderation import VariancePrior, fit_prior, moderate
from cytowas.inference.projection import projected_fits
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats, Integers
from cytowas.numerics.least_squares import RowFits, directions_added, fit_rows, fit_within

Fitter = Callable[[Floats, Floats], RowFits]
"""Fits a block on an orthonormal basis: least squares, the robust fit or the mixed model."""
Describer = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class LinearFit:
    """Per-CpG estimates for the tested columns. NaN where a CpG's samples do not determine them."""

    effect: Floats
    """The coefficient; of several, the range of the fitted term over the samples."""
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
    covariate_variance: Floats
    """What the uncertainty of estimated covariates adds to the variance of the last coefficient."""
    described: Floats | None = None
    """(cpgs, any): what ``describe`` returned, if it was given."""


class Model(NamedTuple):
    """A design, and the ``slope_covariance`` of :class:`~cytowas.design.model_matrix.Covariates` for its last ones."""

    design: Design
    slope_covariance: Floats | None = None


def fit_linear(
    matrix: BlockMatrix,
    design: Design,
    label: str = "Fitting",
    fitter: Fitter = fit_rows,
    slope_covariance: Floats | None = None,
    describe: Describer | None = None,
) -> LinearFit:
    """Fit the design to every CpG, each on the samples that it has.

    ``describe`` is also applied to each block, which saves it a pass of its own.
    """
    basis, estimates = design.basis, _estimator(design, slope_covariance)

    def fit(block: Floats) -> tuple[Any, ...]:
        return *estimates(fitter(block, basis)), *([] if describe is None else [describe(block)])

    matrix = matrix.select_samples(design.samples)
    projected = projected_fits(matrix, basis, estimates) if fitter is fit_rows and describe is None else None
    return LinearFit(*(projected or matrix.stack(fit, label=label)))


def fit_together(matrix: BlockMatrix, models: Sequence[Model], describe: Describer | None) -> list[LinearFit]:
    """Least squares for several models of the matrix's samples, in one pass. Only the first fit is described."""
    bases, estimators = [model.design.basis for model in models], [_estimator(*model) for model in models]
    span = max(bases, key=lambda basis: basis.shape[1])
    for basis in bases:
        span = np.hstack([span, added]) if (added := directions_added(basis, span)).size else span

    def fit(block: Floats) -> tuple[tuple[Any, ...], ...]:
        first, *others = (each(fits) for each, fits in zip(estimators, fit_within(block, span, bases), strict=True))
        return first if describe is None else (*first, describe(block)), *others

    return [LinearFit(*fields) for fields in matrix.stack(fit, label="Fitting")]


def _estimator(design: Design, slope_covariance: Floats | None) -> Callable[[RowFits], tuple[Any, ...]]:
    """A function from a block's fits to its part of each field of :class:`LinearFit`."""
    n_samples, n_tested, tested = len(design.samples), design.n_tested, slice(-design.n_tested, None)
    error = None if slope_covariance is None else _covariance_of_shift(design, slope_covariance)
    to_coefficients = np.linalg.inv(design.triangle[tested, tested]).T
    patterns = np.unique(design.columns.to_numpy(float)[:, tested], axis=0)

    def estimates(fits: RowFits) -> tuple[Any, ...]:
        effects = fits.effects[:, tested]
        # A term that missing values have made inestimable has an effect of exactly 0.
        lost = (fits.last_pivot == 0) | ((effects[:, :-1] == 0).any(axis=1) & (fits.n < n_samples))
        nan_if_lost = np.where(lost, np.nan, 1.0)
        added = np.zeros(len(lost)) if error is None else np.vecdot(fits.coordinates @ error, fits.coordinates)
        unscaled_se = to_coefficients[-1, -1] / (fits.last_pivot * nan_if_lost)
        variance = fits.rss / np.where(fits.df > 0, fits.df, np.nan)
        coefficients = fits.coordinates[:, tested] @ to_coefficients * nan_if_lost[:, None]
        return (
            coefficients[:, 0] if n_tested == 1 else _fitted_range(coefficients, patterns),
            coefficients,
            np.vecdot(effects, effects) / n_tested * nan_if_lost,
            unscaled_se,
            variance,
            fits.df,
            fits.n,
            added,
        )

    return estimates


def variance_prior(fit: LinearFit) -> VariancePrior:
    """limma's prior for the residual variances.

    Unlike limma, this sets aside CpGs with no residual variance, which would distort the prior and
    could only be tested against other CpGs' noise.
    """
    varies = _testable(fit)
    return fit_prior(fit.variance[varies], fit.df[varies])


def moderated_tests(fit: LinearFit, prior: VariancePrior | None = None) -> Tests:
    """limma's moderated t-test, or its F-test of several columns."""
    varies = _testable(fit)
    variance, df = np.full((2, len(varies)), np.nan)
    variance[varies], df[varies] = moderate(fit.variance[varies], fit.df[varies], prior or variance_prior(fit))
    return _tests(fit, variance, df)


def ordinary_tests(fit: LinearFit) -> Tests:
    """The same tests with each CpG's own variance."""
    return _tests(fit, np.where(_testable(fit), fit.variance, np.nan), fit.df * 1.0)


def _testable(fit: LinearFit) -> np.ndarray:
    varies = fit.variance > 0
    if not (varies & np.isfinite(fit.effect)).any():
        raise InputError("No CpG can be tested: each is constant, or has too few values for this model.")
    return varies


def _tests(fit: LinearFit, variance: Floats, df: Floats) -> Tests:
    variance, n_tested = variance + fit.covariate_variance / fit.unscaled_se**2, fit.coefficients.shape[1]
    if n_tested == 1:
        return t_tests(fit.effect, fit.unscaled_se * np.sqrt(variance), df, fit.n)
    return f_tests(fit.effect, fit.mean_square / variance, n_tested, df, fit.n)


def _covariance_of_shift(design: Design, slope_covariance: Floats) -> Floats:
    """An error in a covariate's slope on the exposure moves a CpG's effect by that error times its coefficient.

    For a CpG with coordinates c in the design's basis, that shift has the variance c · result · c.
    """
    to_coefficients = np.linalg.inv(design.triangle)[: -design.n_tested][-len(slope_covariance) :]
    return to_coefficients.T @ slope_covariance @ to_coefficients


def _fitted_range(coefficients: Floats, patterns: Floats) -> Floats:
    """The distance between the highest and lowest value that the coefficients give any sample."""
    return np.ptp(coefficients @ patterns.T, axis=1)
