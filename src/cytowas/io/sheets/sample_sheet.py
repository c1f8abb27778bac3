"""The sample sheet for a matrix: the user's, or the one that came with the values."""

import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.io import Source, describe
from cytowas.io.sheets.missing_values import without_codes
from cytowas.io.sheets.sample_matching import read_samples
from cytowas.matrix.blocks import BlockMatrix
from cytowas.options import Missing


def sheet_for(
    matrix: BlockMatrix, samples: Source | None, role: str = "the sample sheet", missing: Missing = None
) -> pd.DataFrame:
    """One row for each sample that has one, indexed as the matrix is.

    Columns that came with the values, such as ``chip``, stay available beside the user's own. Cells that hold
    one of the ``missing`` codes become missing.
    """
    return without_codes(_joined(matrix, samples, role), missing)


def _joined(matrix: BlockMatrix, samples: Source | None, role: str) -> pd.DataFrame:
    stored = matrix.sheet
    if samples is None:
        if stored is None:
            raise InputError("The values came with no sample sheet. Pass one with --samples.")
        journal.note(f"Used the sample sheet that came with the values: {listing(stored.columns, 12)}.")
        return stored.loc[matrix.samples.intersection(stored.index, sort=False)]
    sheet = read_samples(samples, matrix.samples, describe(samples, role))
    if stored is None:
        return sheet
    return sheet.join(stored.loc[:, ~stored.columns.str.casefold().isin(sheet.columns.str.casefold())])
