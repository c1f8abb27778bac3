"""Subsamples that keep neighbours together."""

import numpy as np

from cytowas.numerics import Integers


def spread_runs(n_items: int, n_runs: int, length: int) -> Integers:
    """The increasing positions in evenly spaced runs; all of them, if the runs would cover the items."""
    starts = np.linspace(0, max(n_items - length, 0), n_runs).round().astype(int)
    return np.unique(np.add.outer(starts, np.arange(min(length, n_items))))
