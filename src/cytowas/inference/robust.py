"""Per-row defences against outliers: Huber's regression, winsorising and trimming."""

import numpy as np

from cytowas.numerics import Floats, Integers
from cytowas.numerics.least_squares import RowFits, fit_rows
from cytowas.numerics.weighted import HUBER, fit_huber, weighted_grams

_ROUNDS = 20
# Many passes are made over the rows, so they are taken few enough at a time to stay in cache.
_VALUES_AT_ONCE = 2**16


def fit_robust_rows(block: Floats, basis: Floats) -> RowFits:
    """As :func:`~cytowas.numerics.least_squares.fit_rows`, by limma's robust fit.

    The variance is the square of the residuals' robust scale, and the design's information is that
    of the last weighted fit.
    """
    fits = fit_rows(block, basis)
    for rows in _pieces(fits, block):
        huber = fit_huber(block[rows], basis, _ROUNDS, coordinates=fits.coordinates[rows])
        factor = np.linalg.cholesky(weighted_grams(basis, huber.weights) + 1e-14 * np.eye(basis.shape[1]))
        fits.coordinates[rows], fits.last_pivot[rows] = huber.coefficients, factor[:, -1, -1]
        fits.effects[rows] = np.vecdot(factor.mT, huber.coefficients[:, None, :]) * (fits.effects[rows] != 0)
        fits.rss[rows] = huber.scale**2 * fits.df[rows]
    return fits


def pseudo_observations(block: Floats, basis: Floats) -> Floats:
    """Values on which least squares gives Huber's estimate along with its proper standard error.

    They are the robust fit plus its clipped residuals, stretched to make up for the clipping
    (Huber 1981, section 7.10).
    """
    fits, pseudo = fit_rows(block, basis), block.copy()
    for rows in _pieces(fits, block):
        # A fit with few samples to spare draws its median residual in, and would then clip too much.
        huber = fit_huber(block[rows], basis, _ROUNDS, fits.n[rows] / fits.df[rows], fits.coordinates[rows])
        # Where many values are tied, as at 0 in sequencing, the fit meets them and its scale falls towards 0.
        scale = np.maximum(huber.scale, _step_from_ties(block[rows], fits.n[rows]))
        fitted, limit = huber.coefficients @ basis.T, HUBER * scale[:, None]
        residuals, n = block[rows] - fitted, fits.n[rows]
        unclipped = np.maximum((np.abs(residuals) <= limit).sum(axis=1), 1) / n
        stretch = (1 + basis.shape[1] / n * (1 - unclipped) / unclipped) / unclipped
        pseudo[rows] = fitted + np.clip(residuals, -limit, limit) * stretch[:, None]
    return pseudo


def winsorised(block: Floats, share: float) -> Floats:
    """Each row clipped to its own quantiles at ``share`` and 1 − ``share``."""
    return np.clip(block, *_quantiles(block, share))


def trimmed(block: Floats, ranges: float) -> Floats:
    """The block without the values that lie more than so many interquartile ``ranges`` beyond their row's quartiles."""
    low, high = _quantiles(block, 0.25)
    reach = ranges * (high - low)
    return np.where((block < low - reach) | (block > high + reach), np.nan, block)


def _quantiles(block: Floats, share: float) -> tuple[Floats, Floats]:
    """Each row's quantiles (rows, 1) at ``share`` and 1 − ``share``, by R's default rule."""
    ordered = np.sort(block, axis=1)
    ranks = np.maximum(np.isfinite(block).sum(axis=1, keepdims=True) - 1, 0) * np.array([share, 1 - share])
    below, above = (np.take_along_axis(ordered, rank.astype(int), axis=1) for rank in (np.floor(ranks), np.ceil(ranks)))
    limits = below + (above - below) * (ranks % 1)
    return limits[:, :1], limits[:, 1:]


def _step_from_ties(rows: Floats, n: Integers) -> Floats:
    """How far the nearest other value is from one that a quarter of a row's ``n`` values share; else 0."""
    # So long a run of sorted values covers one of these ranks.
    candidates = np.take_along_axis(np.sort(rows, axis=1), n[:, None] * np.array([1, 3, 5, 7]) // 8, axis=1)
    distances = np.abs(rows[:, None] - candidates[..., None])
    shared = (distances == 0).sum(axis=2) >= np.maximum(n / 4, 2)[:, None]
    return (shared * distances.min(axis=2, where=distances > 0, initial=np.inf)).max(axis=1)


def _pieces(fits: RowFits, block: Floats) -> list[np.ndarray]:
    rows = np.flatnonzero((fits.rss > 0) & (fits.df > 0) & (fits.last_pivot > 0))
    size = _VALUES_AT_ONCE // block.shape[1] + 1
    return [rows[start : start + size] for start in range(0, len(rows), size)]
