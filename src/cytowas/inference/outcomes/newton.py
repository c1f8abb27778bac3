"""Maximises the likelihood at each CpG, starting from the fit of the covariates alone.

The columns are scaled so that the information at the start is near the identity. BFGS steps, which need only the
gradient, then reach the maximum in about four steps, and the information is computed once, there. A CpG that needs
more goes on by Newton's method.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from cytowas.inference.outcomes.likelihood import Response, State, count_ties, evaluate, information, score_residuals
from cytowas.inference.outcomes.products import add_combination, dot, products, routine
from cytowas.numerics import Floats, Integers
from cytowas.numerics.cholesky import factorise, solve_lower, solve_upper, summing_kernel

FITTED, UNDETERMINED, SEPARATED, NOT_CONVERGED = range(4)

# The squared distance to the maximum, in standard errors. One more Newton step is then added to the estimate.
_TOLERANCE = 1e-10
# The standard error is off by up to half the distance, which for logistic regression may be longer: R's own is off by
# 3e-4. That needs a settled fit, whose next step has a small squared length; separation never settles.
_LOGISTIC_TOLERANCE, _SETTLED = 2e-8, 1e-6
_BFGS_STEPS, _MOST_STEPS = 12, 150
# Information, where the start has 1 in every direction, that is rounding error.
_NO_INFORMATION = 1e-13
# Covariates that separate the outcome at one CpG leave directions whose information is arbitrarily near 0, with
# or without the CpG. This much is added to each, so that they cancel from the ratio of determinants.
_RIDGE = 1e-5
# Methylation values are of order 1, so that less variation than this is the rounding error of a constant.
_CONSTANT = 1e-11


class Start(NamedTuple):
    """The fit of the covariates alone, for the samples in the order of the ``Response``."""

    samples: Integers
    """Their positions in a block."""
    eta: Floats
    weights: Floats
    """Those under which the basis is orthonormal."""


class Search(NamedTuple):
    """Working arrays over the coefficients."""

    point: Floats
    gradient: Floats
    step: Floats
    """On return, the Newton step that remains."""
    change: Floats
    product: Floats
    inverse: Floats
    """BFGS's estimate of the inverse information."""
    information: Floats
    factor: Floats
    """On return, the Cholesky factor of the information."""
    coordinates: Floats
    """A CpG's on the rest of the basis."""


def new_search(terms: int, n_strata: int) -> Search:
    """Working arrays for a model with this many coefficients."""
    return Search._make(np.zeros(shape) for shape in [(terms,)] * 5 + [(terms, terms)] * 3 + [(n_strata + terms - 1,)])


class Maxima(NamedTuple):
    """Per CpG, for the last column."""

    status: Floats
    estimate: Floats
    se: Floats
    deviance: Floats
    """Twice the log of the likelihood ratio."""
    log_volume: Floats
    """Half the log determinant of the covariates' information: with the CpG, less without it."""


@routine
def _newton_step(response: Response, state: State, columns: Floats, size: int, search: Search) -> None:
    information(response, state, columns, size, search.information, search.factor)
    _factorise(search, size, 0.0)
    for a in range(size):
        search.step[a] = search.gradient[a]
    solve_lower(search.factor, size, search.step)
    solve_upper(search.factor, size, search.step)


@routine
def _factorise(search: Search, size: int, ridge: float) -> None:
    for a in range(size):
        for b in range(a + 1):
            search.factor[a, b] = search.information[a, b] + (ridge if a == b else 0.0)
    factorise(search.factor, size, _NO_INFORMATION)


@routine
def _log_volume(search: Search, size: int) -> float:
    _factorise(search, size, _RIDGE)
    total = 0.0
    for a in range(size):
        total += math.log(search.factor[a, a])
    return total


@routine
def _update_inverse(search: Search, size: int, length: float) -> None:
    """BFGS's update, after a move of ``length`` steps lowered the gradient by ``change``."""
    step, change, product, inverse = search.step[:size], search.change[:size], search.product[:size], search.inverse
    curvature = dot(step, change)
    if curvature > 0:
        for a in range(size):
            product[a] = dot(change, inverse[a]) / curvature
        stretch = (length + dot(change, product)) / curvature
        for a in range(size):
            for b in range(size):
                inverse[a, b] += (stretch * step[a] - product[a]) * step[b] - step[a] * product[b]


@routine
def _maximise(response: Response, state: State, columns: Floats, size: int, search: Search, height: float) -> float:
    """Move ``state.eta`` along the first ``size`` columns to the maximum; return its height, or NaN on failure.

    On entry ``search.gradient`` and the log likelihood ``height`` are those at ``state.eta``; or pass a height of NaN.
    """
    point, gradient, step = search.point[:size], search.gradient[:size], search.step[:size]
    # Without a step to take, nothing else would bring the state to this η.
    if np.isnan(height) or dot(gradient, gradient) < _LOGISTIC_TOLERANCE:
        height = evaluate(response, state)
        products(columns, state.residuals, gradient)
    for a in range(size):
        point[a] = 0.0
        for b in range(size):
            search.inverse[a, b] = 1.0 if a == b else 0.0
    exact, enough = False, _TOLERANCE if len(response.events) else _LOGISTIC_TOLERANCE
    for count in range(_MOST_STEPS):
        if not exact:
            for a in range(size):
                step[a] = dot(gradient, search.inverse[a])
            exact = count == _BFGS_STEPS or dot(step, gradient) < enough / 2
        if exact:
            _newton_step(response, state, columns, size, search)
            distance = dot(step, gradient)
            if distance < _TOLERANCE or (distance < enough and dot(step, step) < _SETTLED):
                return height + distance / 2

        length = 1.0
        add_combination(columns, step, state.eta)
        reached = evaluate(response, state)
        while not reached > height - 1e-11 * (1 - height):
            length /= 2
            if length < 1e-12:
                return np.nan
            for a in range(size):
                search.product[a] = -length * step[a]
            add_combination(columns, search.product[:size], state.eta)
            reached = evaluate(response, state)
        height = reached
        products(columns, state.residuals, search.change[:size])
        for a in range(size):
            point[a] += length * step[a]
            search.change[a], gradient[a] = gradient[a] - search.change[a], search.change[a]
        if not exact:
            _update_inverse(search, size, length)
    return np.nan


@routine
def _load(values: Floats, start: Start, state: State, basis: Floats, coordinates: Floats) -> tuple[float, bool]:
    """Make a CpG the last row of the ``basis``, orthonormal to the others like them; return its length before scaling.

    That leaves its coefficient as it is, up to the scale. Also says whether the CpG has a value for every sample.
    """
    cpg, present, weighted, total, count = basis[-1], state.present, state.direction[0], 0.0, 0.0
    for i in range(len(cpg)):
        cpg[i] = values[start.samples[i]]
    for i in range(len(cpg)):
        present[i] = 1.0 if cpg[i] == cpg[i] else 0.0
        total, count = total + (cpg[i] if cpg[i] == cpg[i] else 0.0), count + present[i]
    for i in range(len(cpg)):
        cpg[i] = cpg[i] - total / count if cpg[i] == cpg[i] else 0.0
        weighted[i] = -cpg[i] * start.weights[i]
    products(basis, weighted, coordinates)
    add_combination(basis, coordinates, cpg)
    total = 0.0
    for i in range(len(cpg)):
        total += cpg[i] * cpg[i] * start.weights[i]
    length = math.sqrt(total) if total > _CONSTANT**2 else np.inf
    factor, eta = 1 / length, state.eta
    for i in range(len(cpg)):
        cpg[i], eta[i] = cpg[i] * factor, start.eta[i]
    return length, count == len(cpg)


@partial(summing_kernel, _nrt=False)
def fit_each(
    block: Floats,
    start: Start,
    basis: Floats,
    response: Response,
    state: State,
    search: Search,
    maxima: Maxima,
    influence: Floats,
) -> None:
    """Fit each row of ``block`` (CpGs, all samples) in turn as the last row of the ``basis`` (terms, samples).

    ``influence`` (CpGs, samples), unless it is empty, gets each sample's first-order influence on the estimate.
    """
    size, last = len(search.point), len(search.point) - 1
    # For Cox, the first rows of the basis are the strata, which have no coefficients.
    columns, cpg, residuals, null_residuals = basis[-size:], basis[-1], state.residuals, state.null_residuals
    null_height, null_volume, complete_before = 0.0, 0.0, False
    for row in range(len(block)):
        length, complete = _load(block[row], start, state, basis, search.coordinates)
        if not (complete and complete_before):
            # The covariates are fitted again on the samples that this CpG has.
            count_ties(response, state)
            null_height = _maximise(response, state, columns, last, search, np.nan)
            null_volume = _log_volume(search, last)
            for i in range(len(cpg)):
                null_residuals[i] = residuals[i]
        complete_before = complete
        for a in range(last):
            search.gradient[a] = 0.0
        search.gradient[last] = dot(cpg, null_residuals)
        height = _maximise(response, state, columns, size, search, null_height)

        pivot, step = search.factor[last, last], search.step[last]
        maxima.deviance[row] = deviance = 2 * (height - null_height)
        if np.isnan(deviance):
            maxima.status[row] = NOT_CONVERGED
        elif pivot * pivot < 100 * _TOLERANCE or step * step * dot(cpg, cpg) > 0.01:
            # Where the likelihood levels off without a maximum, its curvature falls with the distance that is left,
            # and each Newton step still moves η by about 1.
            maxima.status[row] = SEPARATED if deviance > 1e-6 else UNDETERMINED
        else:
            maxima.status[row] = FITTED
            maxima.estimate[row], maxima.se[row] = (search.point[last] + step) / length, 1 / (pivot * length)
            if len(influence):
                _influence(response, state, columns, search, length, influence[row])
            maxima.log_volume[row] = _log_volume(search, last) - null_volume


@routine
def _influence(
    response: Response, state: State, columns: Floats, search: Search, length: float, influence: Floats
) -> None:
    size, weights, direction = len(columns), search.product, state.direction
    for i in range(len(influence)):
        direction[0, i] = 0.0
    for a in range(size):
        weights[a] = 1 / length if a == size - 1 else 0.0
    solve_lower(search.factor, size, weights)
    solve_upper(search.factor, size, weights)
    add_combination(columns, weights, direction[0])
    score_residuals(response, state, direction, influence)
