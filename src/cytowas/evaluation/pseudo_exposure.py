"""Rearrangements of an exposure that keep its link to given variables, and nothing else about it."""

import numpy as np

from cytowas.numerics import Floats

_STEPS = 200


def draw_pseudo_exposure(exposure: Floats, basis: Floats, rng: np.random.Generator) -> Floats:
    """The exposure's own values, in a random order with nearly the same coordinates in an orthonormal ``basis``.

    The values go to the samples in the order of a score: fresh noise, plus a combination of the basis
    that is tuned until the coordinates agree. Matching them, and not only their expectation, keeps a
    second chance link from adding to the one that the study has. A binary, rare or skewed exposure stays so.
    """
    values, score = np.sort(exposure), rng.standard_normal(len(exposure))
    drawn, best, least = np.empty(len(exposure)), exposure, np.inf
    for step in range(_STEPS):
        drawn[np.argsort(score)] = values
        shortfall = (exposure - drawn) @ basis / exposure.std()
        if shortfall @ shortfall < least:
            best, least = drawn.copy(), shortfall @ shortfall
        score += basis @ shortfall * score.std() * 0.7 / (1 + step / 20)
    return best
