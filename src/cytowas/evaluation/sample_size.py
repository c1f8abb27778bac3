"""The size of a two-sample t-test with a given power."""

import numpy as np
from scipy import special

from cytowas.numerics import Floats

_FEWEST = 2.0
# Halving leaves an interval on which the probit of the power is nearly straight, so each secant gains two digits.
_HALVINGS, _SECANTS = 6, 4


def t_test_power(per_group: Floats, standardised: Floats, level: float) -> Floats:
    """The chance that a two-sided test at ``level`` finds a difference of this many SDs, in its true direction."""
    df = 2 * (per_group - 1)
    return special.nctdtr(df, -standardised * np.sqrt(per_group / 2), special.stdtrit(df, level / 2))


def samples_per_group(standardised: Floats, power: float, level: float) -> Floats:
    """The size of each of two groups, not rounded, as R's ``power.t.test`` gives it; but never below 2."""

    def beyond(size: Floats) -> Floats:
        reached = np.clip(t_test_power(size, standardised, level), 1e-300, 1 - 1e-16)
        return special.ndtri(reached) - special.ndtri(power)

    guess = 2 * ((special.ndtri(power) - special.ndtri(level / 2)) / standardised) ** 2
    # The t-test needs more samples than the normal one, but by less than this margin.
    low, high = np.maximum(guess / 2, _FEWEST), 2 * guess + 10 - 2 * np.log(level)
    short, spare = beyond(low), beyond(high)
    for step in range(_HALVINGS + _SECANTS):
        share = 0.5 if step < _HALVINGS else np.maximum(-short, 0) / np.maximum(spare - short, 1e-300)
        size = low * (high / low) ** share
        enough = (excess := beyond(size)) >= 0
        low, short = np.where(enough, (low, short), (size, excess))
        high, spare = np.where(enough, (size, excess), (high, spare))
    return size
