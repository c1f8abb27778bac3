"""Intervals and limits of detection for cell fractions.

A fraction has three errors. Noise at single markers averages out, and gives the usual standard error. But a sample's
cells also differ from the panel's along directions that many markers share. The part of that difference which
imitates other fractions leaves no residual, so its size is judged from the part that does: the misfit is treated as
if it had only a few independent values, however many markers there are. The cells that are present cause this
error, and it falls on the types whose estimates are correlated with theirs. Last, the panel's sorts were not pure,
nor equally so, and that leaves no residual at all.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cytowas.deconvolution.error_model import curves
from cytowas.numerics import Floats
from cytowas.numerics.weighted import solve_each, split_missing, weighted_grams

LEVEL = 0.9
"""The share of true fractions that intervals are meant to cover."""
_NORMAL_MULTIPLE = NormalDist().inv_cdf((1 + LEVEL) / 2)
# The independent values in a misfit. This gave 90% coverage over the development sets of docs/deconvolution.md.
_EFFECTIVE_MARKERS = 13.0
# The part of a misfit that is only the array's noise, as an SD.
_ARRAY_SD = 0.01
# The SD of a sort's purity, as recorded for the 37 sorted blood samples of Salas et al. (2018).
_PURITY_SD = 0.03
# A residual of this many times the mean size is a failed probe, and says nothing about the sample's cells.
_FAILED = 5.0


class Margins(NamedTuple):
    """Both are (samples, types)."""

    half_widths: Floats
    detection_limits: Floats
    """The half-width if the type were absent, and so the one-sided 95% limit of its estimate then."""


def from_misfit(betas: Floats, fractions: Floats, means: Floats, added: Floats, precision: Floats) -> Margins:
    """The margins that each sample's own misfit implies.

    ``added`` is each value's binomial variance and ``precision`` its weight; for arrays they are 0 and 1.
    """
    values, observed = split_missing(betas)
    design, weights = np.column_stack([means, np.ones(len(means))]), observed * precision
    grams, total = weighted_grams(design, weights), weights.sum(axis=1)
    residuals = np.abs(values - solve_each(grams, (weights * values) @ design) @ design.T) * np.sqrt(weights)
    n = observed.sum(axis=1)
    sound = observed & (residuals <= _FAILED * (residuals.sum(axis=1) / n)[:, None])
    # The variance of a normal distribution with this mean absolute value.
    dispersion = np.pi / 2 * np.mean(residuals, axis=1, where=sound) ** 2 * n / np.maximum(n - design.shape[1], 1)
    misfit = np.maximum(dispersion * n - (weights * (added + _ARRAY_SD**2)).sum(axis=1), 0.0) / total

    covariance = _covariance_on_simplex(grams[:, :-1, :-1])
    variance = np.diagonal(covariance, axis1=1, axis2=2)
    squared_correlation = np.square(covariance) / (variance[:, :, None] * variance[:, None, :])
    present = np.maximum(fractions, 1e-5)
    exposure, whole = np.vecdot(squared_correlation, present[:, None, :]), present.sum(axis=1, keepdims=True)

    squares = np.square(present / whole)
    # Each other type's impurity is shared out among the rest.
    from_others = (squares.sum(axis=1, keepdims=True) - squares) / (means.shape[1] - 1) ** 2

    def margin(share: Floats, impurity: Floats) -> Floats:
        shared = (misfit * total / _EFFECTIVE_MARKERS)[:, None] * np.clip(share, 0.0, 1.0)
        return _NORMAL_MULTIPLE * np.sqrt(variance * (dispersion[:, None] + shared) + _PURITY_SD**2 * impurity)

    # Without a type, the others make up the whole sample.
    rest = whole - present
    if_absent = margin((exposure - present) / rest, np.minimum(from_others * np.square(whole / rest), 1.0))
    return Margins(margin(exposure / whole, squares + from_others), if_absent)


def format_1_units(betas: Floats, fractions: Floats, means: Floats, noise: Floats | None) -> Margins:
    """What the calibration in a folder of format 1 multiplies: a standard error, times √(fraction + 0.1).

    With ``noise``, the error is that of generalised least squares, with an offset and a bow in each type.
    """
    root, factors = np.ones((len(means), 1)), means[:, :0]
    if noise is not None:
        root = np.sqrt(noise[:, :1])
        factors = np.hstack([noise[:, 1:], np.full(root.shape, 0.03), 0.03 * curves(means)[0]]) / root
    directions, sizes, _ = np.linalg.svd(factors, full_matrices=False)

    def whiten(columns: Floats) -> Floats:
        scaled = columns / root
        return scaled - (directions * (1 - 1 / np.hypot(1, sizes))) @ (directions.T @ scaled)

    residuals, observed = split_missing(betas - fractions @ means.T)
    design, residuals, n = whiten(means), whiten(residuals.T), observed.sum(axis=1)
    steps = np.linalg.lstsq(design, residuals)[0]
    residuals -= design @ steps
    dispersion = np.square(residuals).sum(axis=0) / np.maximum(n - means.shape[1], 1) * len(means) / n
    # The delta method, for the least-squares weights as shares of their sum.
    covariance, weights = np.linalg.pinv(design.T @ design), np.maximum(fractions + steps.T, 0.0)
    total = np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    shares = weights / total
    variance = np.diagonal(covariance) + shares * (shares * covariance.sum() - 2 * covariance.sum(axis=1))
    variance = np.maximum(variance, 0.0) * dispersion[:, None] / np.square(total)
    return Margins(np.sqrt(variance * (fractions + 0.1)), np.sqrt(variance * 0.1))


def _covariance_on_simplex(grams: Floats) -> Floats:
    """The covariance (cases, types, types) of least-squares weights that sum to 1, for unit noise."""
    # Adding a constant changes nothing on the simplex, and keeps the matrix invertible if the profiles have one too.
    size = np.trace(grams, axis1=1, axis2=2)[:, None, None]
    inverse = np.linalg.inv(grams + size * (1 + 1e-12 * np.eye(grams.shape[1])))
    with_sum = inverse.sum(axis=2, keepdims=True)
    return inverse - with_sum * with_sum.mT / with_sum.sum(axis=1, keepdims=True)
