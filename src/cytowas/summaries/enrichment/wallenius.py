"""Upper tails of Wallenius' noncentral hypergeometric distribution, which at odds 1 is the hypergeometric."""

import numpy as np

from cytowas.numerics import Floats, Integers
from cytowas.numerics.cholesky import kernel

# The lowest state is the least likely to reach the tail, so dropping it changes the tail by less than this share.
_NEGLIGIBLE = 1e-18


@kernel
def upper_tails(least: Integers, marked: Integers, others: Integers, draws: int, odds: Floats) -> Floats:
    """The chance that ``draws`` from an urn, without replacement, take at ``least`` so many ``marked`` balls.

    A marked ball weighs ``odds`` times as much as one of the ``others``. The urn is followed draw by draw, and
    the chance of arriving at ``least`` is added up. Nothing is subtracted, so far tails keep their digits.
    """
    tails = np.ones(len(least))
    for case in range(len(least)):
        goal = least[case]
        if goal <= 0:
            continue
        chances, moving, lowest, arrived = np.zeros(goal), np.zeros(goal), 0, 0.0
        chances[0] = 1.0
        for draw in range(draws):
            top = min(draw + 1, goal)
            state, flow = chances[lowest:top], moving[lowest:top]
            weight, rest = odds[case], float(others[case] - draw + lowest)
            left = float(marked[case] - lowest)
            for i in range(len(state)):
                heavy, light = weight * max(left - i, 0.0), max(rest + i, 0.0)
                flow[i] = state[i] * heavy / (heavy + light + 1e-300)
                state[i] *= light / (heavy + light + 1e-300)
            for i in range(len(state) - 1):
                state[i + 1] += flow[i]
            if top == goal:
                arrived += moving[top - 1]
            else:
                chances[top] += moving[top - 1]
            while lowest < top and chances[lowest] < _NEGLIGIBLE:
                lowest += 1
            if lowest == goal:
                break
        tails[case] = min(arrived, 1.0)
    return tails
