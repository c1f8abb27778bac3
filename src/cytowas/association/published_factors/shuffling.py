"""Shuffles every row of a block on its own, with the same result however the rows are cut into blocks."""

import numpy as np

from cytowas.numerics import Floats, Integers
from cytowas.numerics.cholesky import kernel

# A 64-bit linear congruential generator. Only its high bits, which are the random ones, are used.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_HIGH = np.uint64(32)


@kernel
def shuffle_rows(rows: Floats, seeds: Integers, out: Floats) -> None:
    """Write each row, shuffled by its own unsigned 64-bit seed, to ``out``.

    A missing value keeps its place and becomes 0.
    """
    n_samples = rows.shape[1]
    places = np.empty(n_samples, np.uint32)
    for i in range(len(rows)):
        row, shuffled, state, seen = rows[i], out[i], np.uint64(seeds[i]), np.uint64(0)
        for j in range(n_samples):
            if np.isnan(row[j]):
                shuffled[j] = 0.0
                continue
            places[seen] = j
            seen += np.uint64(1)
            state = state * _MULTIPLIER + _INCREMENT
            other = places[((state >> _HIGH) * seen) >> _HIGH]
            shuffled[j] = shuffled[other]
            shuffled[other] = row[j]
