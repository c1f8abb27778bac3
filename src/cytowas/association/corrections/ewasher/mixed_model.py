"""The mixed model with a kinship matrix.

A response has covariance σ²(hK + (1 − h)I), where K is a kinship matrix and h the random effect's
share. On K's eigenvectors that is diagonal for every h, so after one rotation each fit is weighted
least squares. Responses are rows, with no missing values.
"""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats
from cytowas.numerics.reml import Strata, best_ratio
from cytowas.numerics.weighted import weighted_grams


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


def fit_reml(rows: Floats, design: Floats, spectrum: Spectrum, refinements: int = 3) -> MixedFit:
    """:func:`fit_at` each row's own REML estimate of the share, which may be 0."""
    both = np.concatenate([np.broadcast_to(design, (len(rows), *design.shape)), rows[..., None]], axis=2)
    df = np.full(len(rows), design.shape[0] - design.shape[1], float)
    strata = Strata(spectrum.values, np.ones(rows.shape), both[..., None] * both[..., None, :], df)
    ratio = best_ratio(strata, refinements).ratio
    return fit_at(rows, design, spectrum, ratio / (1 + ratio))
