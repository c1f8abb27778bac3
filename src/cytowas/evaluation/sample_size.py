"""The size of a two-sample t-test with a given power."""

import numpy as np
from scipy import special, stats

from cytowas.numerics import Floats

_FEWEST, _HALVINGS = 2.0, 36


def t_test_power(per_group: Floats, standardised: Floats, level: float) -> Floats:
    """The chance that a two-sided test at ``level`` finds a difference of this many SDs, in its true direction."""
    df = 2 * (per_group - 1)
    return stats.nct.sf(-special.stdtrit(df, level / 2), df, standardised * np.sqrt(per_group / 2))


def samples_per_group(standardised: Floats, power: float, level: float) -> Floats:
    """The size of each of two groups, not rounded, as R's ``power.t.test`` gives it; but never below 2."""
    guess = 2 * ((special.ndtri(power) - special.ndtri(level / 2)) / standardised) ** 2
    # The t-test needs more samples than the normal one, but by less than this margin.
    low, high = np.maximum(guess / 2, _FEWEST), 2 * guess + 10 - 2 * np.log(level)
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high)
        enough = t_test_power(middle, standardised, level) >= power
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return low
