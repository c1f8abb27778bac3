"""Compiled sums over groups of samples. NumPy's own spend ten times as long on the many small groups of a cohort."""

import numpy as np

from cytowas.numerics import Floats, Integers
from cytowas.numerics.cholesky import kernel


@kernel
def add_up(rows: Floats, codes: Integers, totals: Floats) -> None:
    """Add each row's values (rows, samples) to their groups' ``totals`` (rows, groups)."""
    for row in range(len(rows)):
        for sample in range(len(codes)):
            totals[row, codes[sample]] += rows[row, sample]


@kernel
def add_shares_of_totals(rows: Floats, codes: Integers, shares: Floats, totals: Floats, counts: Integers) -> None:
    """Add to each value its group's total, times the share for a group that has so many values in that row.

    ``totals`` and ``counts`` (groups,) are room to work in.
    """
    for row in range(len(rows)):
        for group in range(len(totals)):
            totals[group], counts[group] = 0.0, 0
        for sample in range(len(codes)):
            if not np.isnan(rows[row, sample]):
                totals[codes[sample]] += rows[row, sample]
                counts[codes[sample]] += 1
        for group in range(len(totals)):
            totals[group] *= shares[counts[group]]
        for sample in range(len(codes)):
            rows[row, sample] += totals[codes[sample]]
