"""The logistic likelihood and Cox's partial likelihood, as functions of the linear predictor η.

Each gives its logarithm, each sample's residual (the derivative by its η), and the information on the
coefficients. ``columns`` is (terms, samples) throughout, so that every loop runs along the samples.
"""

import math
from typing import NamedTuple

import numpy as np

from cytowas.inference.outcomes.products import four, routine, weighted_gram
from cytowas.numerics import Floats, Integers

# Beyond this a risk is as good as 0 or infinite, and sums and products of risks still cannot overflow.
_FARTHEST = 300.0
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


class Response(NamedTuple):
    """The outcome. For Cox, samples are ordered by stratum and falling time, with events last among ties.

    The risk set of an event is then the start of its stratum's samples. For logistic regression the arrays
    over events are empty.
    """

    observed: Floats
    """(samples,): 1 for a case or an event, else 0."""
    continues: Floats
    """(samples,): 0 for the first sample of a stratum, else 1."""
    events: Integers
    """(events,): their positions."""
    through: Integers
    """(events,): the position after the last event that is tied with it."""
    before: Integers
    """(events,): the position of the first event that is tied with it, or 0 if that starts the stratum."""
    goes_on: Floats
    """(2, events): 1 if the next event is in the same stratum, and 1 if it is also at the same time; else 0."""
    latest: Integers
    """(samples,): twice the number of the latest event at which a sample is at risk, plus 1 if it is one of the ties.

    For a sample that is in no risk set, that number is one past the last event's.
    """


class State(NamedTuple):
    """Working arrays, which describe the fit at the η last given to :func:`evaluate`."""

    present: Floats
    """(samples,): 1 where the CpG has a value, else 0."""
    eta: Floats
    residuals: Floats
    """(samples,): observed less expected."""
    null_residuals: Floats
    """(samples,): the same under the covariates alone."""
    weights: Floats
    """(samples,): the binomial variance, or for Cox the expected number of events."""
    risks: Floats
    """(samples,): exp(η), or for logistic regression the odds of the less likely outcome."""
    direction: Floats
    """(1, samples): a combination of the columns."""
    running: Floats
    """(4, samples + 1): running sums."""
    table: Floats
    """(2 × events + 2,): the sums that ``Response.latest`` points to. The last two stay 0."""
    removed: Floats
    """(events,): the share of the tied events that Efron's rule takes out of the risk set."""
    counted: Floats
    """(events,): 1 where the CpG has a value, else 0."""
    hazards: Floats
    """(events,): one over the total risk in the risk set; 0 for an event whose CpG value is missing."""
    ones: Floats
    """(events,)."""
    means: Floats
    """(terms, events): each column's mean in each risk set, weighted by risk."""


def new_state(response: Response, terms: int) -> State:
    """Working arrays for a model with this many columns."""
    n, events = len(response.observed), len(response.events)
    shapes = [(n,)] * 6 + [(1, n), (4, n + 1), (2 * events + 2,)] + [(events,)] * 4 + [(terms, events)]
    state = State._make(np.zeros(shape) for shape in shapes)
    state.ones[:] = 1.0
    return state


@routine
def _exp(x: float) -> float:
    """exp(x) within ±700, to 1e-13. Unlike the C library's it vectorises, which halves the time of a fit."""
    twos = np.floor(x * (1 / math.log(2)) + 0.5)
    rest, series = x - twos * math.log(2), 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * np.int64((np.int32(twos) + 1023) << 52).view(np.float64)


@routine
def count_ties(response: Response, state: State) -> None:
    """Set Efron's shares, 0, 1/d, … (d − 1)/d for d tied events, among the samples that are present."""
    first, tied = 0, 0.0
    for k in range(len(response.events)):
        state.removed[k], state.counted[k] = tied, state.present[response.events[k]]
        tied += state.counted[k]
        if not response.goes_on[1, k]:
            for other in range(first, k + 1):
                state.removed[other] /= max(tied, 1.0)
            first, tied = k + 1, 0.0


@routine
def evaluate(response: Response, state: State) -> float:
    """The log likelihood at ``state.eta``; also sets the residuals and weights."""
    return _cox(response, state) if len(response.events) else _logistic(response.observed, state)


@routine
def _logistic(observed: Floats, state: State) -> float:
    eta, present, residuals, weights, odds = state.eta, state.present, state.residuals, state.weights, state.risks
    for i in range(len(eta)):
        odds[i] = _exp(-min(abs(eta[i]), _FARTHEST)) * present[i]
    total = 0.0
    for i in range(len(eta)):
        likelier = 1 / (1 + odds[i])
        residuals[i] = (observed[i] - (likelier if eta[i] > 0 else odds[i] * likelier)) * present[i]
        weights[i] = odds[i] * likelier * likelier
        total += (observed[i] * eta[i] - max(eta[i], 0.0)) * present[i]
    # Each factor is at most 2, so a thousand of them can share one logarithm.
    for start in range(0, len(eta), 1000):
        some, product = odds[start : start + 1000], 1.0
        for i in range(len(some)):
            product *= 1 + some[i]
        total -= math.log(product)
    return total


@routine
def _cox(response: Response, state: State) -> float:
    eta, present, risks, hazards, observed = state.eta, state.present, state.risks, state.hazards, response.observed
    total, product = 0.0, 1.0
    for i in range(len(eta)):
        bounded = min(max(eta[i], -_FARTHEST), _FARTHEST)
        risks[i] = _exp(bounded) * present[i]
        total += bounded * observed[i] * present[i]
    running, continues, risk = state.running[0], response.continues, 0.0
    # A running sum waits for its last addition, so it takes two samples at a time.
    for pair in range(len(eta) // 2):
        i, j = 2 * pair, 2 * pair + 1
        running[j] = risk * continues[i] + risks[i]
        running[j + 1] = risk = risk * (continues[i] * continues[j]) + (risks[i] * continues[j] + risks[j])
    running[-1] = running[-2] * continues[-1] + risks[-1]
    _at_events(response, state, running, state.ones, hazards)
    counted = state.counted
    for k in range(len(hazards)):
        product *= hazards[k] if counted[k] else 1.0
        if not 1e-100 < product < 1e100:
            total, product = total - math.log(product), 1.0
    for k in range(len(hazards)):
        hazards[k] = 1 / hazards[k] if counted[k] else 0.0
    residuals, weights = state.residuals, state.weights
    _sum_while_at_risk(response, state, hazards, weights)
    for i in range(len(eta)):
        weights[i] *= risks[i]
        residuals[i] = observed[i] * present[i] - weights[i]
    return total - math.log(product)


@routine
def _at_events(response: Response, state: State, running: Floats, factors: Floats, sums: Floats) -> None:
    """From ``running`` sums over the samples of each stratum, the sum over each risk set, times its factor."""
    through, before, removed = response.through, response.before, state.removed
    for k in range(len(sums)):
        sums[k] = ((1 - removed[k]) * running[through[k]] + removed[k] * running[before[k]]) * factors[k]


@routine
def _sum_while_at_risk(response: Response, state: State, values: Floats, sums: Floats) -> None:
    """For each sample, the sum of ``values`` (events,) over the risk sets that it is in."""
    table, removed, goes_on, latest, total, lost = (
        state.table,
        state.removed,
        response.goes_on,
        response.latest,
        0.0,
        0.0,
    )
    for k in range(len(values) - 1, -1, -1):
        total, lost = total * goes_on[0, k] + values[k], lost * goes_on[1, k] + removed[k] * values[k]
        table[np.uint64(2 * k)], table[np.uint64(2 * k + 1)] = total, total - lost
    for i in range(len(sums)):
        sums[i] = table[latest[i]]


@routine
def _risk_set_means(response: Response, state: State, columns: Floats, size: int) -> None:
    running, risks, continues = state.running, state.risks, response.continues
    for start in range(0, size, 4):
        # A running sum waits for its last addition, so four take no longer than one.
        a, b, c, d = four(start, size)
        sa = sb = sc = sd = 0.0
        for i in range(len(risks)):
            risk, kept = risks[i], continues[i]
            running[0, i + 1] = sa = sa * kept + risk * columns[a, i]
            running[1, i + 1] = sb = sb * kept + risk * columns[b, i]
            running[2, i + 1] = sc = sc * kept + risk * columns[c, i]
            running[3, i + 1] = sd = sd * kept + risk * columns[d, i]
        for each in range(a, d + 1):
            _at_events(response, state, running[each - a], state.hazards, state.means[each])


@routine
def information(response: Response, state: State, columns: Floats, size: int, out: Floats, scratch: Floats) -> None:
    """Put the information on the first ``size`` coefficients in the lower triangle of ``out``."""
    weighted_gram(columns, state.weights, size, out)
    if len(response.events):
        _risk_set_means(response, state, columns, size)
        weighted_gram(state.means, state.ones, size, scratch)
        for a in range(size):
            for b in range(a + 1):
                out[a, b] -= scratch[a, b]


@routine
def score_residuals(response: Response, state: State, columns: Floats, scores: Floats) -> None:
    """Each sample's part in the score of the first column."""
    column, means, increments = columns[0], state.means[0], state.running[1]
    first, tied, total = 0, 0.0, 0.0
    _risk_set_means(response, state, columns, 1)
    for k in range(len(means)):
        increments[k + 1] = means[k] * state.hazards[k]
    _sum_while_at_risk(response, state, increments[1 : len(means) + 1], scores)
    for i in range(len(column)):
        scores[i] = scores[i] * state.risks[i] + column[i] * state.residuals[i]
    for k in range(len(means)):
        tied, total = tied + state.counted[k], total + means[k]
        if not response.goes_on[1, k]:
            for event in response.events[first : k + 1]:
                scores[event] -= state.present[event] * total / max(tied, 1.0)
            first, tied, total = k + 1, 0.0, 0.0
