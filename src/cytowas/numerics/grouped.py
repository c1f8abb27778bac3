"""The linear model with a random intercept: every row gets its own variance ratio and its own samples."""

from functools import partial

import numpy as np

from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.absorbed import AbsorbedCovariates
from cytowas.numerics.least_squares import RowFits, fit_rows
from cytowas.numerics.reml import RemlFit, Strata, best_ratio, small_sample_terms
from cytowas.numerics.weighted import observed_grams, split_missing

_VALUES_AT_ONCE = 2**19
# At −1 the largest group's mean would have no variance.
_MOST_NEGATIVE = -0.7
# In covariates, as timed with 30 and 60 of them.
_COST_OF_INDICATOR = 4


class Groups:
    """Samples in groups, given by ``codes`` (samples,) that run from 0 without gaps."""

    def __init__(self, codes: Integers) -> None:
        self.codes = codes
        self.sizes = np.bincount(codes)
        # Compiled loops need not check an unsigned index for a minus sign.
        self._unsigned = codes.astype(np.uint32)
        self._last: tuple[Floats, AbsorbedCovariates] | None = None

    def absorbing(self, covariates: Floats) -> AbsorbedCovariates:
        """The decomposition for this orthonormal basis (samples, terms), which is kept for the blocks that follow."""
        if (last := self._last) is None or not np.array_equal(last[0], covariates):
            absorbed = AbsorbedCovariates(covariates.copy(), self.between(covariates.T), self.codes, self.sizes)
            last = self._last = covariates, absorbed
        return last[1]

    def sums(self, rows: Floats | Flags) -> Floats:
        """Each group's total along the last axis."""
        from cytowas.numerics.group_sums import add_up

        flat = np.require(rows, float, ["C", "W"]).reshape(-1, len(self.codes))
        add_up(flat, self._unsigned, totals := np.zeros((len(flat), len(self.sizes))))
        return totals.reshape(*rows.shape[:-1], len(self.sizes))

    def between(self, rows: Floats) -> Floats:
        """The coordinates (rows, groups) on the eigenvectors of the groups' means."""
        return self.sums(rows) / np.sqrt(self.sizes)

    def within(self, rows: Floats) -> Floats:
        """Deviations from the groups' means."""
        return self._with_means_times(rows, np.zeros(self.sizes.max()))

    def power(self, rows: Floats, ratio: float, exponent: float) -> Floats:
        """Multiply by (I + ratio × K) to a power: −½ removes the correlation. Missing values stay."""
        return self._with_means_times(rows, (1 + ratio * np.arange(1, self.sizes.max() + 1)) ** exponent)

    def _with_means_times(self, rows: Floats, factors: Floats) -> Floats:
        """The rows with each group's mean multiplied by the factor for its number of values, from 1 up."""
        from cytowas.numerics.group_sums import add_shares_of_totals

        result, shares = np.array(rows, float, order="C"), np.append(0.0, (factors - 1) / (np.arange(len(factors)) + 1))
        flat, room = result.reshape(-1, len(self.codes)), (np.empty(len(self.sizes)), np.empty_like(self.sizes))
        add_shares_of_totals(flat, self._unsigned, shares, *room)
        return result


def fit_grouped_rows(block: Floats, basis: Floats, groups: Groups, n_tested: int, as_lme4: bool) -> RowFits:
    """As :func:`~cytowas.numerics.least_squares.fit_rows`, by REML.

    ``df`` is Satterthwaite's for the last ``n_tested`` terms, and ``rss / df`` the residual variance. Only
    those terms' ``effects`` are the mixed model's.
    lme4 stops the ratio at 0, which makes tests between groups too cautious when there is little
    correlation, and takes it as known. Otherwise the ratio may be negative, and the variance includes its error.
    """
    plain = fit_rows(block, basis)
    fits = plain._replace(df=plain.df.astype(float))
    usable, (n_samples, terms) = (plain.rss > 0) & (plain.df > 0) & (plain.last_pivot > 0), basis.shape
    lowest = 0.0 if as_lme4 else _MOST_NEGATIVE / groups.sizes.max()
    # A row that lacks few samples is quicker to fit with an indicator for each, in place of all the covariates.
    lacking = n_samples - plain.n
    lacking[(_COST_OF_INDICATOR * (lacking + n_tested) > terms) | (plain.df > plain.n - terms)] = -1
    for count in np.unique(lacking[usable]):
        if count < 0:
            fit_part, size, n_strata = _fit_directly, terms + 1, groups.sizes.max() + 1
        else:
            fit_part, size = partial(_fit_absorbed, n_tested=n_tested), count + n_tested + 1
            n_strata = groups.absorbing(basis[:, :-n_tested]).n_strata
        rows, per_row = np.flatnonzero(usable & (lacking == count)), size * (len(groups.sizes) + size * n_strata)
        for part in np.array_split(rows, min(len(rows) * per_row // _VALUES_AT_ONCE + 1, len(rows))):
            # Fitting the unit residuals of least squares keeps the cross-products well conditioned.
            length = np.sqrt(plain.rss[part])[:, None]
            residuals = (block[part] - plain.coordinates[part] @ basis.T) / length
            strata, fit, coordinates = fit_part(residuals, basis, groups, fits.df[part], lowest)
            fits.coordinates[part] += coordinates * length
            tested = fit.factor[:, -n_tested - 1 : -1, -n_tested - 1 : -1]
            effects = np.vecdot(tested.mT, fits.coordinates[part, None, -n_tested:])
            fits.effects[part, -n_tested:] = effects * (plain.effects[part, -n_tested:] != 0)
            fits.last_pivot[part] = tested[:, -1, -1]
            df, widening = small_sample_terms(strata, fit, n_tested)
            fits.rss[part] *= fit.factor[:, -1, -1] ** 2 * df / strata.df * (1.0 if as_lme4 else widening)
            fits.df[part] = df
    return fits


def _fit_directly(
    residuals: Floats, basis: Floats, groups: Groups, df: Floats, lowest: float
) -> tuple[Strata, RemlFit, Floats]:
    """The fit of each row of least-squares ``residuals``, and its coefficients on the basis."""
    strata = _strata(residuals, basis, groups, df)
    fit = best_ratio(strata, lowest=lowest)
    return strata, fit, _coefficients(fit)


def _fit_absorbed(
    residuals: Floats, basis: Floats, groups: Groups, df: Floats, lowest: float, n_tested: int
) -> tuple[Strata, RemlFit, Floats]:
    """The same for rows that all lack equally many samples. Its vectors are: indicators, tested columns, response."""
    values, observed = split_missing(residuals)
    absorbed, tested = groups.absorbing(basis[:, :-n_tested]), basis[:, -n_tested:]
    missing = np.nonzero(~observed)[1].reshape(len(values), -1)
    n_rows, count = missing.shape
    between = np.empty((n_rows, count + n_tested + 1, len(groups.sizes)))
    totals = np.tile(np.eye(count + n_tested + 1), (n_rows, 1, 1))
    between[:, :count], totals[:, :count, :count] = absorbed.indicators(missing)
    between[:, count:-1], between[:, -1] = groups.between(tested.T), groups.between(values)
    totals[:, :count, count:-1], totals[:, count:-1, :count] = tested[missing], tested[missing].mT
    strata, vectors = absorbed.strata(between, totals, df)
    fit = best_ratio(strata, lowest=lowest)
    own = _coefficients(fit)
    left = vectors[:, -1] - (own[:, None] @ vectors[:, :-1])[:, 0]
    return strata, fit, np.hstack([absorbed.coefficients(left, fit.ratio, missing, own[:, :count]), own[:, count:]])


def _coefficients(fit: RemlFit) -> Floats:
    return np.linalg.solve(fit.factor[:, :-1, :-1].mT, fit.factor[:, -1, :-1, None])[..., 0]


def _strata(residuals: Floats, basis: Floats, groups: Groups, df: Floats) -> Strata:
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

    # A covariate that missing values leave inestimable gets one imaginary sample, which only fixes its coefficient.
    for row in np.flatnonzero(lost := (df + terms - counts.sum(axis=1)).astype(int)):
        directions = np.linalg.eigh(products[row, :, :-1, :-1].sum(axis=0)).eigenvectors[:, : lost[row]]
        products[row, 0, :-1, :-1] += directions @ directions.T
        dimensions[row, 0] += lost[row]
    return Strata(eigenvalues, dimensions, products, df)
