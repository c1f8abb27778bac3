"""The one linear model: a fit of every CpG, and the test of the design's last columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytowas.design.model_matrix import Design
from cytowas.errors import InputError
from cytowas.inference.estimates import Tests, f_tests, t_tests
from cytowas.inference.moderation import VariancePrior, fit_prior, moderate
from cytowas.inference.projection import projected_fits
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats, Integers
from cytowas.numerics.least_squares import RowFits, fit_rows

Fitter = Callable[[Floats, Floats], RowFits]
"""Fits a block on an orthonormal basis: least squares, the robust fit or the mixed model."""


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


def fit_linear(
    matrix: BlockMatrix,
    design: Design,
    label: str = "Fitting",
    fitter: Fitter = fit_rows,
    slope_covariance: Floats | None = None,
    describe: Callable[[Floats], Floats] | None = None,
) -> LinearFit:
    """Fit the design to every CpG, each on the samples that it has.

    ``slope_covariance`` is that of :class:`~cytowas.design.model_matrix.Covariates`, for the last covariates.
    ``describe`` is also applied to each block, which saves it a pass of its own.
    """
    basis, tested = design.basis, slice(-design.n_tested, None)
    error = None if slope_covariance is None else _covariance_of_shift(design, slope_covariance)
    to_coefficients = np.linalg.inv(design.triangle[tested, tested]).T
    patterns = np.unique(design.columns.to_numpy(float)[:, tested], axis=0)

    def estimates(fits: RowFits) -> tuple[Any, ...]:
        effects = fits.effects[:, tested]
        # A term that missing values have made inestimable has an effect of exactly 0.
        lost = (fits.last_pivot == 0) | ((effects[:, :-1] == 0).any(axis=1) & (fits.n < len(basis)))
        nan_if_lost = np.where(lost, np.nan, 1.0)
        added = np.zeros(len(lost)) if error is None else np.vecdot(fits.coordinates @ error, fits.coordinates)
        unscaled_se = to_coefficients[-1, -1] / (fits.last_pivot * nan_if_lost)
        variance = fits.rss / np.where(fits.df > 0, fits.df, np.nan)
        coefficients = fits.coordinates[:, tested] @ to_coefficients * nan_if_lost[:, None]
        return (
            coefficients[:, 0] if design.n_tested == 1 else _fitted_range(coefficients, patterns),
            coefficients,
            np.vecdot(effects, effects) / design.n_tested * nan_if_lost,
            unscaled_se,
            variance,
            fits.df,
            fits.n,
            added,
        )

    def fit(block: Floats) -> tuple[Any, ...]:
        return *estimates(fitter(block, basis)), *([] if describe is None else [describe(block)])

    matrix = matrix.select_samples(design.samples)
    projected = projected_fits(matrix, basis, estimates) if fitter is fit_rows and describe is None else None
    return LinearFit(*(projected or matrix.stack(fit, label=label)))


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
