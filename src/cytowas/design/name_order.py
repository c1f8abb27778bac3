"""Random draws are made in the order of the samples' names, so that no result depends on the order of the columns."""

import pandas as pd

from cytowas.numerics import Integers


def name_order(samples: pd.Index) -> tuple[Integers, Integers]:
    """``by_name`` and ``as_given``: ``values[by_name]`` is sorted by sample name, and ``[as_given]`` undoes that."""
    by_name = samples.argsort()
    return by_name, by_name.argsort()
