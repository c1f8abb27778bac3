"""Heteroscedasticity-consistent (HC0) errors, as R's ``sandwich`` gives them for ``lm`` and ``MASS::rlm``.

The variance of the coefficients is A⁻¹ M A⁻¹. For least squares A = Σ xxᵀ and M = Σ e² xxᵀ. For Huber's fit the
residuals e are clipped, and A leaves out the samples that were. With groups, M is formed from their totals.
"""

import numpy as np

from cytowas.numerics import Flags, Floats
from cytowas.numerics.grouped import Groups
from cytowas.numerics.least_squares import RowFits, fit_rows
from cytowas.numerics.weighted import HUBER, fit_huber, observed_grams, split_missing

# Consortium plans allow rlm 100 to 200 rounds, where its own default is 20.
_ROUNDS = 200
# Many passes are made over the rows, so they are taken few enough at a time to stay in cache.
_VALUES_AT_ONCE = 2**16


def fit_sandwich_rows(block: Floats, basis: Floats, n_tested: int, robust: bool, groups: Groups | None) -> RowFits:
    """As :func:`~cytowas.numerics.least_squares.fit_rows`, so that the usual tests of the last terms use the sandwich.

    ``last_pivot`` and those terms' ``effects`` are set to that end. With groups, ``df`` is their number less one.
    """
    plain = fit_rows(block, basis)
    fits = plain._replace(df=plain.df.astype(float))
    usable = np.flatnonzero((plain.rss > 0) & (plain.df > 0) & (plain.last_pivot > 0))
    for rows in np.array_split(usable, len(usable) * len(basis) // _VALUES_AT_ONCE + 1):
        variance = fits.rss[rows] / fits.df[rows]
        fits.coordinates[rows], influence = _influence(block[rows], basis, fits.coordinates[rows], n_tested, robust)
        if groups is not None:
            influence, fits.df[rows] = group_totals(influence, ~np.isnan(block[rows]), groups)
        covariance = np.nan_to_num(influence @ influence.mT) / variance[:, None, None]
        sizes, axes = np.linalg.eigh(covariance)
        # Fewer groups than tested terms, for one, leave the covariance singular.
        sizes[sizes[:, 0] <= 1e-12 * sizes[:, -1]] = np.inf
        whitened = np.vecdot(axes.mT, fits.coordinates[rows, None, -n_tested:]) / np.sqrt(sizes)
        fits.effects[rows, -n_tested:] = whitened * (fits.effects[rows, -n_tested:] != 0)
        fits.last_pivot[rows] = np.where(np.isinf(sizes[:, 0]), np.inf, covariance[:, -1, -1]) ** -0.5
        fits.rss[rows] = variance * fits.df[rows]
    return fits


def _influence(rows: Floats, basis: Floats, coordinates: Floats, n_tested: int, robust: bool) -> tuple[Floats, Floats]:
    """The fit's coordinates, from those of least squares, and each sample's part in the last ones."""
    (values, observed), (n_samples, terms) = split_missing(rows), basis.shape
    limit: Floats | float = np.inf
    if robust:
        huber = fit_huber(rows, basis, _ROUNDS, coordinates=coordinates)
        coordinates, limit = huber.coefficients, HUBER * huber.scale[:, None]
    residuals = (values - coordinates @ basis.T) * observed
    # A trace of ridge stands in for a covariate, such as a small chip, whose samples are all missing or clipped.
    bread = observed_grams(basis, observed & (np.abs(residuals) <= limit)) + 1e-12 * np.eye(terms)
    directions = np.linalg.solve(bread, np.eye(terms)[:, -n_tested:]).mT.reshape(-1, terms) @ basis.T
    return coordinates, directions.reshape(-1, n_tested, n_samples) * np.clip(residuals, -limit, limit)[:, None]


def group_totals(influence: Floats, observed: Flags, groups: Groups) -> tuple[Floats, Floats]:
    """Sum ``influence`` (CpGs, terms, samples) within groups, and give each CpG's G − 1 degrees of freedom.

    The totals include the usual factor of G / (G − 1) on the variance, for the G groups that a CpG has values in.
    """
    df = np.count_nonzero(groups.sums(observed), axis=1) - 1.0
    df[df < 1] = np.nan
    return groups.sums(influence) * np.sqrt(1 + 1 / df)[:, None, None], df
