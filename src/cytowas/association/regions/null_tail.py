"""How often permuted exposures reach a score, also beyond the scores that they did reach."""

import numpy as np
from scipy import special

from cytowas.numerics import Floats, Integers

_STEP, _BINS = 0.05, 4000
# The tail is continued from the 25th highest score, whose rate is known to a fifth, at the slope of the highest 250,
# which is known to a sixteenth.
_ANCHOR, _SLOPE = 25, 250


def tally(scores: Floats) -> Integers:
    """Count scores on a fixed fine grid, so that tallies add up and their size does not grow with the study."""
    return np.bincount(_bins(scores), minlength=_BINS)


def nominal_p(scores: Floats, n_tested: int) -> Floats:
    """The p-value of a score for normal residuals, which make it about chi-squared."""
    return np.maximum(special.chdtrc(n_tested, scores), 1e-300)


def null_rate(counts: Integers, n_windows: int, scores: Floats, n_tested: int) -> Floats:
    """How many tallied events reach each score, per window of the ``n_windows`` that were scored.

    In the far tail the count is taken to fall as a power of the nominal p-value. The power is fitted by maximum
    likelihood, as the reciprocal of the mean excess of −log p over a threshold, and is at most 1. With too few
    events for that, every window counts as a test of its own. Counts are raised by two Poisson standard errors, so
    that the luck of the permutations is not what makes a region significant.
    """
    reaching, nominal = np.cumsum(counts[::-1])[::-1], nominal_p(scores, n_tested)
    if reaching[0] < _ANCHOR:
        return nominal
    anchor, threshold = (np.flatnonzero(reaching >= min(count, reaching[0]))[-1] for count in (_ANCHOR, _SLOPE))
    edges = np.log(nominal_p(_STEP * np.arange(_BINS + 1), n_tested))
    excess = edges[threshold] - (edges[threshold:-1] + edges[threshold + 1 :]) / 2
    power = 1 / max(np.average(excess, weights=counts[threshold:]), 1.0)
    upper = reaching + 2 * np.sqrt(reaching)
    continued = upper[anchor] * np.exp(power * np.minimum(np.log(nominal) - edges[anchor], 0.0))
    seen = np.where(reaching >= _ANCHOR, upper, reaching)[_bins(scores)]
    return np.maximum(continued, seen) / n_windows


def _bins(scores: Floats) -> Integers:
    return np.minimum(scores / _STEP, _BINS - 1).astype(int)
