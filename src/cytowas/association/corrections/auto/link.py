"""Each latent factor's link to the exposure, estimated across CpGs.

With everything in units of a CpG's noise, its exposure coefficient is

    coefficient = loadings · link + true effect + noise,

and the loadings are themselves measured with unit noise. RUV-4 finds the link from control CpGs.
Here the true effects get a mixture distribution instead, with a spike at zero and components on
either side, so that unaffected CpGs decide the link even when many effects share one sign.
"""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats
from cytowas.numerics.weighted import bisquare_weights, huber_weights, robust_scale

# The mixture for standardised residuals: the null, a wider null, effects of either sign, wild values.
_MEANS = np.array([0, 0, 2.5, -2.5, 4, -4, 7, -7, 14, -14, 0])
_SDS = np.array([1, 1.4, 1.3, 1.3, 1.6, 1.6, 2.5, 2.5, 5, 5, 40])
_NULL_BONUS = 0.05
_GRID = np.sinh(np.linspace(-6, 6, 1201))
# The correction for noisy loadings may remove at most this much of a factor's information.
_MOST_NOISE = 0.85
_CUTOFF = 4.685
# A factor is sparse when the first share of the CpGs holds more than the second share of its signal.
_FEW_CPGS, _MOST_SIGNAL = 0.01, 0.7
# The exposure explains a third of such a factor's variance.
_STRONG_LINK = 0.7


class Link(NamedTuple):
    """The link (factors,), and the covariances (factors, factors) that describe its error."""

    estimate: Floats
    sampling: Floats
    """If CpGs are independent."""
    own_noise: Floats
    """loadings · own_noise · loadings is the share of a CpG's noise that the factors absorbed."""


def estimate_link(coefficients: Floats, loadings: Floats) -> Link:
    """Estimate the link from ``coefficients`` (cpgs,) and ``loadings`` (cpgs, factors)."""
    link = _robust_start(coefficients, loadings)
    shares = np.r_[0.8, 0.1, np.full(len(_MEANS) - 2, 0.1 / (len(_MEANS) - 2))]
    standard = (_GRID[:, None] - _MEANS) / _SDS
    densities, pulls = np.exp(-(standard**2) / 2) / _SDS + 1e-100, standard / _SDS

    for _ in range(60):
        scale = np.sqrt(1 + link @ link)
        residuals = (coefficients - loadings @ link) / scale
        cells = np.rint(np.clip(np.arcsinh(residuals), -6, 6) * 100 + 600).astype(int)
        tally = np.bincount(cells, minlength=len(_GRID))
        for _ in range(5):
            membership = shares * densities / (densities @ shares)[:, None]
            shares = tally @ membership / len(cells) + _NULL_BONUS * (np.arange(len(shares)) == 0)
        precision, score = membership @ _SDS**-2.0, np.vecdot(membership, pulls)
        information = max(tally @ (precision - np.vecdot(membership, pulls**2) + score**2), 0.05 * len(cells))
        # A score that was flat within each cell would let rounding errors grow from step to step.
        slopes = np.gradient(score, _GRID)[cells]
        weights, scores = precision[cells], (score[cells] + slopes * (residuals - _GRID[cells])) * scale
        gram = (loadings.T * weights) @ loadings
        previous, link = link, _denoised_inverse(gram, information) @ (gram @ link + loadings.T @ scores)
        if (link - previous) @ gram @ (link - previous) < 1e-4:
            break

    bread = _denoised_inverse(gram * information / weights.sum(), information)
    own_noise = _denoised_inverse(loadings.T @ loadings, len(loadings)) * (1 + link @ link)
    return Link(link, bread @ ((loadings.T * scores**2) @ loadings) @ bread, own_noise)


def leverages(loadings: Floats) -> Floats:
    """Each CpG's share in determining the factors; they sum to the number of factors."""
    return np.vecdot(loadings @ np.linalg.pinv(loadings.T @ loadings, hermitian=True), loadings)


def without_signature(loadings: Floats, links: Floats) -> Floats:
    """Orthonormal combinations (factors, kept) of the factors, leaving out the exposure's own signature.

    ``links`` is (tested columns, factors).

    When exposed people differ in dose, the affected CpGs vary together and form a factor. Adjusting
    for it would remove the very effects sought. Such a factor is both sparse and strongly linked
    to the exposure, which sets it apart from cell composition and batch.
    """
    leverage = leverages(loadings)
    few = loadings[leverage > np.quantile(leverage, 1 - _FEW_CPGS)]
    whiten = np.linalg.cholesky(_denoised_inverse(loadings.T @ loadings, len(loadings)))
    shares, directions = np.linalg.eigh(whiten.T @ (few.T @ few - len(few) * np.eye(links.shape[1])) @ whiten)
    # Rotating the loadings by a matrix rotates the factors by its inverse transpose.
    scores = np.linalg.inv(whiten @ directions).T
    sparse = shares > _MOST_SIGNAL
    if np.linalg.norm(links @ np.linalg.qr(scores[:, sparse])[0]) <= _STRONG_LINK:
        return np.eye(links.shape[1])
    return np.linalg.qr(scores[:, ~sparse])[0]


def _robust_start(coefficients: Floats, loadings: Floats) -> Floats:
    """Huber's regression and then Tukey's: near enough that the mixture's spike lands on the null CpGs."""
    weights: Floats = np.ones(len(coefficients))
    information = float(len(coefficients))
    everywhere = np.ones((1, len(coefficients)), bool)
    for step in range(12):
        weighted = loadings.T * weights
        link = _denoised_inverse(weighted @ loadings, information) @ (weighted @ coefficients)
        residuals = coefficients - loadings @ link
        residuals /= robust_scale(residuals[None], everywhere)[0]
        if step < 4:
            weights = huber_weights(residuals)
            information = float((weights == 1).sum())
        else:
            weights = bisquare_weights(residuals, _CUTOFF)
            information = float((5 * weights - 4 * np.sqrt(weights)).sum())
    return link


def _denoised_inverse(gram: Floats, noise: float) -> Floats:
    """The inverse of the loadings' Gram matrix once their own noise is taken off its diagonal.

    By Stein's lemma that noise is the summed derivative of the loss's score.
    """
    values, vectors = np.linalg.eigh(gram)
    return (vectors / np.maximum(values - noise, (1 - _MOST_NOISE) * np.maximum(values, noise))) @ vectors.T
