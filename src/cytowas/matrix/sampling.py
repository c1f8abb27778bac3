"""A sample of the CpGs that does not depend on their order."""

import weakref

import numpy as np
import pandas as pd

from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Integers

# By the identity of the names, for as long as they live. A study samples them several times.
_hashes: dict[int, Integers] = {}


def sample_cpgs(matrix: BlockMatrix, most: int) -> BlockMatrix:
    """At most this many CpGs, chosen as if at random by a hash of their names."""
    if len(matrix.cpgs) <= most:
        return matrix
    if (hashes := _hashes.get(key := id(matrix.cpgs))) is None:
        hashes = _hashes[key] = pd.util.hash_array(matrix.cpgs.to_numpy(), categorize=False)
        weakref.finalize(matrix.cpgs, _hashes.pop, key, None)
    return matrix.select_rows(np.sort(np.argpartition(hashes, most)[:most]))


def held_sample(matrix: BlockMatrix, most: int) -> BlockMatrix:
    """The same CpGs, in memory if there is room."""
    return sample_cpgs(matrix, most).held()
