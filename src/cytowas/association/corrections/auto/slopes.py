"""Each latent factor's slope on the exposure, estimated across CpGs.

With everything in units of a CpG's noise, its exposure coefficient is

    coefficient = loadings · slopes + true effect + noise,

and the loadings are themselves measured with unit noise. RUV-4 finds the slopes from control CpGs.
Here the true effects get a mixture distribution instead, with a spike at zero and components on
either side, so that unaffected CpGs decide the slopes even when many effects share one sign. The fit alternates
EM steps for the mixture's weights with Newton steps for the slopes, corrected for the noise in the loadings
(Wang et al. 2017; McKennan and Nicolae 2019).
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Floats
from cytowas.numerics.weighted import bisquare_weights, huber_weights, robust_scale

# The mixture for standardised residuals: the null, a wider null, effects of either sign, wild values.
_MEANS = np.array([0, 0, 2.5, -2.5, 4, -4, 7, -7, 14, -14, 0])
_SDS = np.array([1, 1.4, 1.3, 1.3, 1.6, 1.6, 2.5, 2.5, 5, 5, 40])
# Prior weight for the null, which otherwise cannot be told from very small effects.
_NULL_BONUS = 0.05
_GRID = np.sinh(np.linspace(-6, 6, 1201))
# The correction for noisy loadings may remove at most this much of a factor's information.
_MOST_NOISE = 0.85
# Tukey's bisquare at 95% efficiency.
_CUTOFF = 4.685
_VALUES_AT_ONCE = 2**18


class Slopes(NamedTuple):
    """The slopes (factors,), and the covariances (factors, factors) that describe its error."""

    estimate: Floats
    sampling: Floats
    """If CpGs are independent."""
    own_noise: Floats
    """loadings · own_noise · loadings is the share of a CpG's noise that the factors absorbed."""


def estimate_slopes(coefficients: Floats, loadings: Floats) -> Slopes:
    """Estimate the slopes from ``coefficients`` (cpgs,) and ``loadings`` (cpgs, factors)."""
    slopes = _robust_start(coefficients, loadings)
    shares = np.r_[0.8, 0.1, np.full(len(_MEANS) - 2, 0.1 / (len(_MEANS) - 2))]
    standard = (_GRID[:, None] - _MEANS) / _SDS
    densities, pulls = np.exp(-(standard**2) / 2) / _SDS + 1e-100, standard / _SDS

    for _ in range(60):
        scale = np.sqrt(1 + slopes @ slopes)
        residuals = (coefficients - loadings @ slopes) / scale
        cells = np.rint(np.clip(np.arcsinh(residuals), -6, 6) * 100 + 600).astype(int)
        tally = np.bincount(cells, minlength=len(_GRID))
        for _ in range(5):
            membership = shares * densities / (densities @ shares)[:, None]
            shares = tally @ membership / len(cells) + _NULL_BONUS * (np.arange(len(shares)) == 0)
        precision, score = membership @ _SDS**-2.0, np.vecdot(membership, pulls)
        information = max(tally @ (precision - np.vecdot(membership, pulls**2) + score**2), 0.05 * len(cells))
        # A score that was flat within each cell would let rounding errors grow from step to step.
        gradient = np.gradient(score, _GRID)[cells]
        weights, scores = precision[cells], (score[cells] + gradient * (residuals - _GRID[cells])) * scale
        gram = _gram(loadings, weights)
        previous, slopes = slopes, _denoised_inverse(gram, information) @ (gram @ slopes + loadings.T @ scores)
        if (slopes - previous) @ gram @ (slopes - previous) < 1e-4:
            break

    bread = _denoised_inverse(gram * information / weights.sum(), information)
    own_noise = _denoised_inverse(loadings.T @ loadings, len(loadings)) * (1 + slopes @ slopes)
    return Slopes(slopes, bread @ _gram(loadings, scores**2) @ bread, own_noise)


def _robust_start(coefficients: Floats, loadings: Floats) -> Floats:
    """Huber's regression and then Tukey's: near enough that the mixture's spike lands on the null CpGs."""
    weights: Floats = np.ones(len(coefficients))
    information = float(len(coefficients))
    everywhere = np.ones((1, len(coefficients)), bool)
    for step in range(12):
        slopes = _denoised_inverse(_gram(loadings, weights), information) @ ((weights * coefficients) @ loadings)
        residuals = coefficients - loadings @ slopes
        residuals /= robust_scale(residuals[None], everywhere)[0]
        if step < 4:
            weights = huber_weights(residuals)
            information = float((weights == 1).sum())
        else:
            weights = bisquare_weights(residuals, _CUTOFF)
            information = float((5 * weights - 4 * np.sqrt(weights)).sum())
    return slopes


def _gram(loadings: Floats, weights: Floats) -> Floats:
    """Lᵀ diag(weights) L, in pieces that stay in cache."""
    size = _VALUES_AT_ONCE // loadings.shape[1] + 1

    def piece(start: int) -> Floats:
        scaled = loadings[start : start + size] * np.sqrt(weights[start : start + size, None])
        return scaled.T @ scaled

    return reduce(np.add, map_in_order(piece, range(0, len(loadings), size)))


def _denoised_inverse(gram: Floats, noise: float) -> Floats:
    """The inverse of the loadings' Gram matrix once their own noise is taken off its diagonal.

    By Stein's lemma that noise is the summed derivative of the loss's score.
    """
    values, vectors = np.linalg.eigh(gram)
    return (vectors / np.maximum(values - noise, (1 - _MOST_NOISE) * np.maximum(values, noise))) @ vectors.T
