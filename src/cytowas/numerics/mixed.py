"""Linear mixed models with one random effect, for many responses at once.

A response has covariance σ²(hK + (1 − h)I), where K is a kinship matrix and h the random effect's
share. On K's eigenvectors that is diagonal for every h, so after one rotation each fit is weighted
least squares. Responses are rows, with no missing values.
"""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats, Integers
from cytowas.numerics.weighted import weighted_grams

# The search runs over log(1 + largest eigenvalue × h / (1 − h)), in which the likelihood is smooth through h = 0.
_GRID_STEP = 0.5
_LARGEST_RATIO = 1e4


class Spectrum(NamedTuple):
    """The eigenvalues (samples,) and eigenvectors (samples, samples) of a kinship matrix."""

    values: Floats
    vectors: Floats

    def rotate(self, rows: Floats) -> Floats:
        """Responses (rows, samples) on the eigenvectors. Rotate a design as ``rotate(design.T).T``."""
        return rows @ self.vectors

    def weights(self, share: float | Floats) -> Floats:
        """The precision of each rotated sample: (1, samples) for one share, else (shares, samples)."""
        return 1 / (1 + np.reshape(share, (-1, 1)) * (self.values - 1))


class MixedFit(NamedTuple):
    """Per-response results at given shares."""

    share: Floats
    log_likelihood: Floats
    """Restricted, with σ² profiled out. It does not depend on how the design is parametrised."""
    variance: Floats
    """σ², on samples − terms degrees of freedom."""
    coefficients: Floats
    """(responses, terms)."""
    unscaled_covariance: Floats
    """Of the coefficients, per unit of σ²: (responses, terms, terms), or (1, terms, terms) for one share."""


def decompose(kinship: Floats) -> Spectrum:
    """The spectrum of a positive semi-definite matrix (samples, samples)."""
    values, vectors = np.linalg.eigh(kinship)
    return Spectrum(np.maximum(values, 0.0), vectors)


def grouping(codes: Integers) -> Floats:
    """The kinship of a random intercept: 1 between samples of the same group."""
    return (codes[:, None] == codes).astype(float)


def fit_at(rows: Floats, design: Floats, spectrum: Spectrum, share: float | Floats) -> MixedFit:
    """Generalised least squares of rotated ``rows`` on a rotated, full-rank ``design`` (samples, terms).

    ``share`` is one number for all rows or one for each. A single row is fitted at every share given.
    """
    weights, df = spectrum.weights(share), design.shape[0] - design.shape[1]
    grams, weighted = weighted_grams(design, weights), weights * rows
    inverses, moments = np.linalg.inv(grams), weighted @ design
    coefficients = moments @ inverses[0] if len(grams) == 1 else np.vecdot(inverses, moments[:, None, :])
    variance = np.maximum(np.vecdot(weighted, rows) - np.vecdot(coefficients, moments), 1e-300) / df
    volume = np.linalg.slogdet(grams)[1] - np.linalg.slogdet(design.T @ design)[1] - np.log(weights).sum(axis=1)
    log_likelihood = -(volume + df * (np.log(2 * np.pi * variance) + 1)) / 2
    return MixedFit(np.broadcast_to(share, variance.shape), log_likelihood, variance, coefficients, inverses)


def fit_reml(rows: Floats, design: Floats, spectrum: Spectrum, refinements: int = 2) -> MixedFit:
    """:func:`fit_at` each row's own REML estimate of the share, which may be 0.

    A grid, on which all rows share each factorisation, finds the highest peak. Each refinement is
    one Newton step; two reach about 1e-5.
    """
    largest = max(spectrum.values.max(), 1e-300)
    grid = np.arange(-_GRID_STEP, np.log1p(_LARGEST_RATIO * largest) + 2 * _GRID_STEP, _GRID_STEP)

    def share_at(position: Floats) -> Floats:
        return np.expm1(position) / (np.expm1(position) + largest)

    def height(position: Floats) -> Floats:
        return fit_at(rows, design, spectrum, share_at(position)).log_likelihood

    heights = height(grid)[:, None] if len(rows) == 1 else np.array([height(position) for position in grid])
    best = heights[1:-1].argmax(axis=0) + 1
    left, middle, right = np.take_along_axis(heights, best + np.array([[-1], [0], [1]]), axis=0)
    position = np.clip(grid[best] + _GRID_STEP * _vertex(left, middle, right, reach=1.0), 0.0, grid[-2])
    for step in 0.02 / 5.0 ** np.arange(refinements):
        move = step * _vertex(height(position - step), height(position), height(position + step), reach=10.0)
        position = np.clip(position + move, 0.0, grid[-2])
    return fit_at(rows, design, spectrum, share_at(position))


def _vertex(left: Floats, middle: Floats, right: Floats, reach: float) -> Floats:
    """The top of the parabola through three evenly spaced heights, in steps from the middle one."""
    return np.clip((right - left) / (2 * np.maximum(2 * middle - left - right, 1e-12)), -reach, reach)
