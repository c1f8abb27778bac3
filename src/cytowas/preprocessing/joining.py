"""Joins kinds of array on the CpGs that they share."""

import hashlib
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import among
from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Floats
from cytowas.preprocessing.staging import VALUE, Record, Staging, finish


def shared_cpgs(kept: list[pd.Index]) -> pd.Index:
    """The CpGs that every kind has a probe for, without design suffixes and in the first kind's order."""
    return reduce(lambda shared, other: shared[among(shared, other)], [base_names(cpgs).unique() for cpgs in kept])


def restage(places: list[Path], reasons: pd.Series, shared: pd.Index, staging: Staging) -> list[Path]:
    """Rewrite each sample's values in the order of the shared CpGs, averaging replicate probes.

    ``reasons`` has a row for each staged probe, missing where it is kept. Kinds order their probes differently, so
    without this a block of CpGs would be scattered over the whole of every file.
    """
    targets = shared.get_indexer(base_names(reasons.index))
    rows = np.flatnonzero((targets >= 0) & reasons.isna())
    targets, n_shared = targets[rows], len(shared)
    order = hashlib.sha256(np.append(rows, targets).data).hexdigest()
    joined = [staging.place(place.name, order) for place in places]

    def averaged(place: Path) -> tuple[Floats, Record]:
        values = np.fromfile(place, VALUE)[rows]
        known = ~np.isnan(values)
        sums, sizes = (np.bincount(targets[known], weights, n_shared) for weights in (values[known], None))
        return (sums / np.where(sizes > 0, sizes, np.nan)).astype(VALUE), {}

    def process(sample: int) -> None:
        finish(joined[sample], n_shared, lambda: averaged(places[sample]))

    list(map_in_order(process, range(len(places)), "Joining", portable=True))
    return joined
