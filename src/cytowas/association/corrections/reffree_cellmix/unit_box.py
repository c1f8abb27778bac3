"""Least squares within [0, 1], by the one constrained solver."""

import numpy as np

from cytowas.numerics import Floats
from cytowas.numerics.constrained import solve_nonnegative

_PULL = 1e-10


def solve_in_unit_box(gram: Floats, moments: Floats, previous: Floats) -> Floats:
    """Minimise ½ wᵀGw − bᵀw over 0 ≤ w ≤ 1 for each row b of ``moments`` (problems, k).

    Weights that ``gram`` (k, k) does not determine keep their ``previous`` values. Where the free
    solution leaves the box, the multipliers of the 2k bounds solve a non-negative problem.
    """
    pull = _PULL * np.trace(gram) / len(gram)
    inverse = np.linalg.inv(gram + pull * np.eye(len(gram)))
    weights = (moments + pull * previous) @ inverse
    outside = np.unique(np.flatnonzero(np.abs(weights - 0.5) > 0.5) // len(gram))
    if len(outside):
        free, push = weights[outside], np.vstack([inverse, -inverse])
        dual = np.hstack([push, -push])[None]
        multipliers = solve_nonnegative(dual, np.hstack([-free, free - 1]), start=np.zeros(len(push)))
        weights[outside] = np.clip(free + multipliers @ push, 0.0, 1.0)
    return weights
