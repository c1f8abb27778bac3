"""Weighted and robust regressions of many rows on one design.

``rows`` is (responses, observations) and ``design`` is (observations, terms). No row's result
depends on another row.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cytowas.numerics import Flags, Floats

HUBER = 1.345
_NORMAL_MAD = 0.6745
# Beyond this many terms, conjugate gradients are quicker than forming and solving each system.
_MOST_SOLVED_DIRECTLY = 12


def split_missing(rows: Floats) -> tuple[Floats, Flags]:
    """The rows with missing values as zeros, and where they were observed."""
    observed = ~np.isnan(rows)
    return (rows if observed.all() else np.where(observed, rows, 0.0)), observed


def row_means(rows: Floats) -> Floats:
    """Each row's mean over the values that it has, or 0 if it has none: (responses, 1)."""
    values, observed = split_missing(rows)
    return values.sum(axis=1, keepdims=True) / np.maximum(observed.sum(axis=1, keepdims=True), 1)


def filled_deviations(rows: Floats) -> Floats:
    """Each row about its mean, which also stands in for its missing values."""
    return split_missing(rows - row_means(rows))[0]


def weighted_grams(design: Floats, weights: Floats | Flags) -> Floats:
    """XᵀWX for each row of ``weights``, as one matrix product: (responses, terms, terms)."""
    terms = design.shape[1]
    left, right = np.tril_indices(terms)
    position = np.empty((terms, terms), np.intp)
    position[left, right] = position[right, left] = np.arange(len(left))
    return (weights @ (design[:, left] * design[:, right]))[:, position]


def observed_grams(design: Floats, observed: Flags) -> Floats:
    """XᵀX over each row's observed entries; a single shared one when nothing is missing."""
    return (design.T @ design)[None] if observed.all() else weighted_grams(design, observed)


def solve_each(grams: Floats, moments: Floats) -> Floats:
    """Solve each (terms, terms) system; a trace of ridge keeps a singular one finite."""
    ridge = 1e-15 * np.trace(grams, axis1=1, axis2=2)[:, None, None] * np.eye(grams.shape[1])
    return np.linalg.solve(grams + ridge, moments[..., None])[..., 0]


def _solve_weighted(design: Floats, weights: Floats, moments: Floats) -> Floats:
    return solve_each(weighted_grams(design, weights), moments)


def robust_scale(residuals: Floats, observed: Flags) -> Floats:
    """Each row's median absolute residual as a normal SD: (responses, 1), never zero."""
    ordered = np.where(observed, np.abs(residuals), np.inf)
    ordered.sort(axis=1)
    n = observed.sum(axis=1, keepdims=True)
    middle = np.take_along_axis(ordered, np.hstack([(n - 1) // 2, n // 2]), axis=1)
    return np.maximum(middle.mean(axis=1, keepdims=True) / _NORMAL_MAD, 1e-12)


def huber_weights(standardised: Floats) -> Floats:
    """Weights that bound the pull of a large residual."""
    return HUBER / np.maximum(np.abs(standardised), HUBER)


def bisquare_weights(standardised: Floats, cutoff: float) -> Floats:
    """Tukey's weights, which ignore residuals beyond ``cutoff``."""
    return np.square(np.maximum(1.0 - np.square(standardised / cutoff), 0.0))


class HuberFit(NamedTuple):
    """Each row's estimate (responses, terms), with the scale and the weights (responses, observations) that gave it."""

    coefficients: Floats
    scale: Floats
    weights: Floats


def fit_huber(
    rows: Floats, design: Floats, rounds: int, widen: Floats | float = 1.0, coordinates: Floats | None = None
) -> HuberFit:
    """Huber's M-estimate as ``MASS::rlm`` computes it. Missing values are skipped.

    From least squares, reweight until the residuals change by under 1e-4 of their length. ``widen``
    multiplies the scale, for all rows or for each. For an orthonormal design, pass the least-squares ``coordinates``:
    many terms then cost little more than a few.
    """
    values, observed = split_missing(rows)
    n_rows, terms = len(rows), design.shape[1]
    start = solve_each(observed_grams(design, observed), values @ design) if coordinates is None else coordinates.copy()
    fit = HuberFit(start, np.empty(n_rows), np.empty(rows.shape))
    solve: Callable[[Floats, Floats], Floats] = partial(_solve_weighted, design)
    if coordinates is not None and terms > _MOST_SOLVED_DIRECTLY:
        from cytowas.numerics.conjugate import downweighted_solver

        solve = downweighted_solver(design)
    residuals = (values - start @ design.T) * observed
    moving = np.arange(n_rows)
    for _ in range(rounds):
        scale = robust_scale(residuals, observed) * np.broadcast_to(widen, n_rows)[moving, None]
        weights = huber_weights(residuals / scale) * observed
        step = solve(weights, (weights * residuals) @ design)
        fit.coefficients[moving] += step
        fit.scale[moving], fit.weights[moving] = scale[:, 0], weights
        change = step @ design.T * observed
        going = np.vecdot(change, change) > 1e-8 * np.maximum(np.vecdot(residuals, residuals), 1e-20)
        if not going.any():
            break
        residuals -= change
        if not going.all():
            moving, observed, residuals = moving[going], observed[going], residuals[going]
    return fit
