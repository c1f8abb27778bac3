"""The linear model with a random intercept: every row gets its own variance ratio and its own samples."""

import numpy as np

from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.least_squares import RowFits, fit_rows
from cytowas.numerics.reml import Strata, best_ratio, small_sample_terms
from cytowas.numerics.weighted import observed_grams, split_missing

_VALUES_AT_ONCE = 2**19
# At −1 the largest group's mean would have no variance.
_MOST_NEGATIVE = -0.7


class Groups:
    """Samples in groups, given by ``codes`` (samples,) that run from 0 without gaps."""

    def __init__(self, codes: Integers) -> None:
        self.codes = codes
        self.sizes = np.bincount(codes)
        self._order = np.argsort(codes, kind="stable")
        self._starts = np.cumsum(self.sizes) - self.sizes

    def sums(self, rows: Floats | Flags) -> Floats:
        """Each group's total along the last axis."""
        return np.add.reduceat(rows[..., self._order], self._starts, axis=-1, dtype=float)

    def between(self, rows: Floats) -> Floats:
        """The coordinates (rows, groups) on the eigenvectors of the groups' means."""
        return self.sums(rows) / np.sqrt(self.sizes)

    def within(self, rows: Floats) -> Floats:
        """Deviations from the groups' means."""
        return rows - (self.sums(rows) / self.sizes)[..., self.codes]

    def power(self, rows: Floats, ratio: float, exponent: float) -> Floats:
        """Multiply by (I + ratio × K) to a power: −½ removes the correlation. Missing values stay."""
        values, observed = split_missing(rows)
        counts = np.maximum(self.sums(observed), 1)
        return rows + (((1 + ratio * counts) ** exponent - 1) * self.sums(values) / counts)[..., self.codes]


def fit_grouped_rows(block: Floats, basis: Floats, groups: Groups, n_tested: int, as_lme4: bool) -> RowFits:
    """As :func:`~cytowas.numerics.least_squares.fit_rows`, by REML.

    ``df`` is Satterthwaite's for the last ``n_tested`` terms, and ``rss / df`` the residual variance.
    lme4 stops the ratio at 0, which makes tests between groups too cautious when there is little
    correlation, and takes it as known. Otherwise the ratio may be negative, and the variance includes its error.
    """
    plain = fit_rows(block, basis)
    fits = plain._replace(df=plain.df.astype(float))
    rows = np.flatnonzero((plain.rss > 0) & (plain.df > 0) & (plain.last_pivot > 0))
    size = basis.shape[1] + 1
    per_row = size * (len(groups.sizes) + size * (groups.sizes.max() + 1))
    for part in np.array_split(rows, len(rows) * per_row // _VALUES_AT_ONCE + 1):
        if not len(part):
            continue
        # Fitting the unit residuals of least squares keeps the cross-products well conditioned.
        length = np.sqrt(plain.rss[part])[:, None]
        strata = _strata((block[part] - plain.coordinates[part] @ basis.T) / length, basis, groups, plain.df[part])
        fit = best_ratio(strata, lowest=0.0 if as_lme4 else _MOST_NEGATIVE / groups.sizes.max())
        factor, effects = fit.factor[:, :-1, :-1], fit.factor[:, -1, :-1] * length
        fits.coordinates[part] += np.linalg.solve(factor.mT, effects[..., None])[..., 0]
        fits.effects[part] = np.vecdot(factor.mT, fits.coordinates[part, None, :]) * (plain.effects[part] != 0)
        fits.last_pivot[part] = factor[:, -1, -1]
        df, widening = small_sample_terms(strata, fit, n_tested)
        fits.rss[part] *= fit.factor[:, -1, -1] ** 2 * df / strata.df * (1.0 if as_lme4 else widening)
        fits.df[part] = df
    return fits


def _strata(residuals: Floats, basis: Floats, groups: Groups, df: Integers) -> Strata:
    """The spectral transform of a grouping, in closed form, for each row's observed samples."""
    values, observed = split_missing(residuals)
    n_rows, terms = len(values), basis.shape[1]
    counts = groups.sums(observed)
    sums = np.empty((n_rows, terms + 1, len(groups.sizes)))
    sums[:, :-1], sums[:, -1] = groups.sums(basis.T), groups.sums(values)
    rows, samples = np.nonzero(~observed)
    np.subtract.at(sums[:, :-1].transpose(0, 2, 1), (rows, groups.codes[samples]), basis[samples])

    eigenvalues = np.union1d(counts, 0.0)
    products = np.zeros((n_rows, len(eigenvalues), terms + 1, terms + 1))
    dimensions = np.zeros((n_rows, len(eigenvalues)))
    for stratum, size in enumerate(eigenvalues[1:], start=1):
        members = np.flatnonzero((counts == size).any(axis=0))
        inside = counts[:, members] == size
        means = sums[:, :, members] * (inside / np.sqrt(size))[:, None]
        products[:, stratum], dimensions[:, stratum] = means @ means.mT, inside.sum(axis=1)

    # The contrasts within groups are what the groups' means leave of the totals.
    within = -products.sum(axis=1)
    within[:, :-1, :-1] += observed_grams(basis, observed)
    within[:, -1, -1] += 1.0
    products[:, 0], dimensions[:, 0] = within, counts.sum(axis=1) - dimensions.sum(axis=1)
    return Strata(eigenvalues, dimensions, products, df.astype(float))
