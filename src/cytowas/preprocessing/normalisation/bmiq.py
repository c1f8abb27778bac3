"""BMIQ: within one array, gives type II beta values the distribution of type I (Teschendorff et al. 2013).

Each type is fitted as a mixture of three beta distributions: unmethylated, hemimethylated and methylated. The original
fits 50,000 random values. Here evenly spaced order statistics stand for all the values, so there is no seed.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from cytowas.numerics import Floats
from cytowas.preprocessing.density import gaussian_density
from cytowas.preprocessing.layout import Layout
from cytowas.preprocessing.signals import SECOND_TYPE, UnusableSampleError

_FIRST_CUTS = (0.2, 0.75)
# The original stops the EM algorithm early, and its results depend on that.
_ROUNDS, _SETTLED = 5, 0.001
# Either many keeps beta within about 1e-4 of what every value would give.
_ORDER_STATISTICS, _KNOTS = 10_000, 400
_FEWEST_IN_STATE = 5


class _Mixture(NamedTuple):
    shapes: Floats
    """(a and b, states)."""
    cuts: tuple[float, float]
    """The largest values that are most likely unmethylated, and hemimethylated."""


def bmiq(betas: Floats, layout: Layout) -> Floats:
    """Beta values strictly between 0 and 1, as noob gives them, with those of type II adjusted."""
    rows = layout.by_kind[SECOND_TYPE]
    values = betas[rows].astype(float)
    first, second = np.sort(betas[layout.kinds != SECOND_TYPE]).astype(float), np.sort(betas[rows]).astype(float)
    target = _fit(first, _FIRST_CUTS)
    low, high = target.cuts
    starts = (
        low + _mode(second[second < 0.4]) - _mode(first[first < low]),
        high + _mode(second[second > 0.6]) - _mode(first[first > high]),
    )
    own = _fit(second, starts)
    a, b = own.shapes[:, 2]
    lower, upper = second[second < own.cuts[0]], second[second > max(own.cuts[1], a / (a + b))]
    middle = second[len(lower) : len(second) - len(upper)]
    _require(len(lower), len(middle), len(upper))
    # The map is smooth and increasing, so it is worked out at some values and interpolated between them.
    lower, upper = (np.linspace(part[0], part[-1], _KNOTS) for part in (lower, upper))
    new_lower = _matched(lower, own.shapes[:, 0], target.shapes[:, 0])
    new_upper = _matched(upper, own.shapes[:, 2], target.shapes[:, 2])
    # The rest is stretched linearly, keeping its gaps to the two mapped parts.
    ends = new_lower[-1] + middle[0] - lower[-1], new_upper[0] - upper[0] + middle[-1]
    if not ends[0] < ends[1]:
        raise UnusableSampleError("BMIQ finds no hemimethylated state between its other two")
    adjusted = betas.copy()
    adjusted[rows] = np.interp(values, [*lower, middle[0], middle[-1], *upper], [*new_lower, *ends, *new_upper])
    return adjusted


def _fit(ordered: Floats, cuts: tuple[float, float]) -> _Mixture:
    values = _thinned(ordered)
    logs = np.array([np.log(values), np.log1p(-values)])
    memberships = np.equal.outer(range(3), (values > cuts[0]).astype(int) + (values > cuts[1])).astype(float)
    means = np.full(3, np.inf)
    for _ in range(_ROUNDS):
        sizes = memberships.sum(axis=1)
        _require(*sizes)
        shapes = _likeliest_shapes(values, logs, memberships / sizes[:, None])
        log_odds = (shapes.T - 1) @ logs + (np.log(sizes) - special.betaln(*shapes))[:, None]
        memberships = special.softmax(log_odds, axis=0)
        previous, means = means, shapes[0] / shapes.sum(axis=0)
        if np.abs(means - previous).max() < _SETTLED:
            break
    # A wide middle state can be the likeliest again at the very ends, which must not move a cut there.
    states = [values[(memberships.argmax(axis=0) == state) & (values < means[state + 1])] for state in (0, 1)]
    _require(*map(len, states))
    return _Mixture(shapes, (states[0][-1], states[1][-1]))


def _likeliest_shapes(values: Floats, logs: Floats, weights: Floats) -> Floats:
    """Each state's weighted maximum-likelihood a and b, by Newton's method from the moment estimates."""
    mean = weights @ values
    variance = weights @ values**2 - mean**2
    if not (variance > 1e-12).all():
        raise UnusableSampleError("BMIQ needs beta values that vary")
    shapes, mean_logs = np.array([mean, 1 - mean]) * (mean * (1 - mean) / variance - 1), logs @ weights.T
    for _ in range(20):
        score = mean_logs - special.digamma(shapes) + special.digamma(shapes.sum(axis=0))
        information = special.polygamma(1, shapes).T[:, :, None] * np.eye(2)
        information -= special.polygamma(1, shapes.sum(axis=0))[:, None, None]
        step = np.linalg.solve(information, score.T[:, :, None])[:, :, 0].T
        shapes = np.maximum(shapes + step, shapes / 2)
        if (np.abs(step) < 1e-8 * shapes).all():
            break
    return shapes


def _matched(values: Floats, own: Floats, target: Floats) -> Floats:
    """The same quantiles of another beta distribution, through the nearer tail, which keeps its precision."""
    below, above = special.betainc(*own, values), special.betaincc(*own, values)
    return np.where(below < above, special.betaincinv(*target, below), special.betainccinv(*target, above))


def _mode(ordered: Floats) -> float:
    """Of R's ``density``, with its default bandwidth."""
    _require(len(ordered))
    quartiles = ordered[[len(ordered) // 4, 3 * len(ordered) // 4]]
    if not (spread := min(ordered.std(ddof=1), np.ptp(quartiles) / 1.34)):
        return quartiles[0]
    grid, heights = gaussian_density(ordered, 0.9 * spread * len(ordered) ** -0.2)
    return grid[heights.argmax()]


def _thinned(ordered: Floats) -> Floats:
    kept = min(_ORDER_STATISTICS, len(ordered))
    return ordered[((np.arange(kept) + 0.5) * len(ordered) / kept).astype(np.intp)]


def _require(*sizes: float) -> None:
    if min(sizes) < _FEWEST_IN_STATE:
        raise UnusableSampleError("BMIQ needs unmethylated, hemimethylated and methylated probes of both types")
