"""SWAN: within one array, gives the two probe types one distribution on probes of like CpG content."""

import numpy as np

from cytowas.errors import InputError
from cytowas.numerics import Flags, Floats
from cytowas.numerics.quantile import average_ranks
from cytowas.preprocessing.layout import Layout
from cytowas.preprocessing.signals import SECOND_TYPE, Signals

_BODY_CPGS = (1, 2, 3)


def draw_subset(layout: Layout, seed: int) -> Flags:
    """Equally many probes of each type with one, two and three CpGs in their body."""
    name, second_type = layout.name, layout.kinds == SECOND_TYPE
    if not second_type.any():
        raise InputError(f"SWAN aligns two probe types, but {name} has only type I. Choose another --normalise.")
    if "n_cpg" not in layout.probes:
        raise InputError(f"SWAN needs probe sequences or a column n_cpg, and {name} has neither.")
    body = layout.probes["n_cpg"].fillna(0).to_numpy(int)
    groups = [np.flatnonzero((second_type == second) & (body == n)) for second in (False, True) for n in _BODY_CPGS]
    size, rng = min(map(len, groups)), np.random.default_rng(seed)
    if not size:
        raise InputError(f"SWAN needs probes of both types with 1, 2 and 3 CpGs in their body, and {name} lacks some.")
    subset = np.zeros(len(body), bool)
    subset[np.concatenate([rng.choice(group, size, replace=False) for group in groups])] = True
    return subset


def swan(pair: tuple[Floats, Floats], raw: Signals, subset: Flags) -> tuple[Floats, Floats]:
    """Normalise the methylated and unmethylated signals. Results at or below 0 become the raw background."""
    second_type = raw.layout.kinds == SECOND_TYPE
    types = np.flatnonzero(~second_type), np.flatnonzero(second_type)
    background = np.mean([np.median(negatives) for negatives in raw.negatives])

    def normalise(signal: Floats) -> Floats:
        target = np.mean([np.sort(signal[rows][subset[rows]]) for rows in types], axis=0)
        result = np.empty(len(signal))
        for rows in types:
            result[rows] = _through_subset(signal[rows], subset[rows], target)
        return np.where(result > 0, result, background)

    return normalise(pair[0]), normalise(pair[1])


def _through_subset(values: Floats, subset: Flags, target: Floats) -> Floats:
    """Map the subset onto the target, and the other probes between its members by rank."""
    ranks = average_ranks(values)
    knots, low, high = np.sort(ranks[subset]), values[subset].min(), values[subset].max()
    # Ranks are whole or half numbers, so the curve is worked out at those, in order, and looked up.
    grid = np.arange(2 * len(values)) / 2
    mapped = np.interp(grid, knots, target)[(2 * ranks).astype(np.intp)]
    return mapped + (values - np.clip(values, low, high))
