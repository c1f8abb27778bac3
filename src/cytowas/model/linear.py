"""The one linear model: least squares for every CpG, and limma's moderated test of the last column."""

from dataclasses import dataclass

import numpy as np

from cytowas.errors import InputError
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.model.design import Design
from cytowas.numerics import Floats, Integers
from cytowas.numerics.least_squares import fit_rows
from cytowas.numerics.moderation import VariancePrior, fit_prior, moderate
from cytowas.numerics.significance import two_sided_p

_P_VALUES_PER_PIECE = 2**14


@dataclass(frozen=True, eq=False)
class LinearFit:
    """Per-CpG estimates for the tested column. NaN where a CpG's samples do not determine them."""

    effect: Floats
    unscaled_se: Floats
    """The standard error per unit of residual SD."""
    variance: Floats
    """The residual variance; 0 for a constant CpG."""
    df: Integers
    n: Integers
    link_variance: Floats
    """What the design's ``link_error`` adds to the variance of the effect."""


@dataclass(frozen=True, eq=False)
class Tests:
    """One test per CpG. ``se``, ``t`` and ``p`` are NaN for a CpG that could not be tested."""

    effect: Floats
    se: Floats
    t: Floats
    p: Floats
    n: Integers
    prior: VariancePrior | None = None


def fit_linear(matrix: BlockMatrix, design: Design, label: str = "Fitting") -> LinearFit:
    """Fit the design to every CpG, each on the samples that it has."""
    basis, length, error = design.basis, design.triangle[-1, -1], _link_error_of_coordinates(design)

    def fit(block: Floats) -> tuple[Floats, Floats, Floats, Integers, Integers, Floats]:
        fits = fit_rows(block, basis)
        added = np.zeros(len(block)) if error is None else np.vecdot(fits.coordinates @ error, fits.coordinates)
        return fits.coordinates[:, -1].copy(), fits.last_pivot, fits.rss, fits.df, fits.n, added

    coordinate, pivot, rss, df, n, added = matrix.select_samples(design.samples).stack(fit, label=label)
    pivot = np.where(pivot > 0, pivot, np.nan)
    effect = np.where(pivot > 0, coordinate / length, np.nan)
    return LinearFit(effect, 1 / (pivot * length), rss / np.where(df > 0, df, np.nan), df, n, added)


def moderated_tests(fit: LinearFit, with_link_error: bool = False) -> Tests:
    """limma's moderated t-test.

    Unlike limma, this sets aside CpGs with no residual variance, which would distort the prior and
    could only be tested against other CpGs' noise.
    """
    varies = fit.variance > 0
    if not (varies & np.isfinite(fit.effect)).any():
        raise InputError("No CpG can be tested: each is constant, or has too few values for this model.")
    prior = fit_prior(fit.variance[varies], fit.df[varies])
    variance, df = np.full((2, len(varies)), np.nan)
    variance[varies], df[varies] = moderate(fit.variance[varies], fit.df[varies], prior)
    se = np.sqrt(fit.unscaled_se**2 * variance + with_link_error * fit.link_variance)
    t = fit.effect / se
    pieces = [slice(start, start + _P_VALUES_PER_PIECE) for start in range(0, len(t), _P_VALUES_PER_PIECE)]
    p = np.concatenate(list(map_in_order(lambda rows: two_sided_p(t[rows], df[rows]), pieces)))
    return Tests(fit.effect, se, t, p, fit.n, prior)


def _link_error_of_coordinates(design: Design) -> Floats | None:
    """An error in a covariate's slope moves a CpG's effect by that error times its coefficient."""
    if design.link_error is None:
        return None
    to_coefficients = np.linalg.inv(design.triangle)[design.columns.columns.get_indexer(design.link_error.index)]
    return to_coefficients.T @ design.link_error.to_numpy() @ to_coefficients
