"""Decides what each column of a methylation table is, whatever format it came in."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import PROBE, look_like_cpgs
from cytowas.numerics import Integers

ROW_NUMBERS = r"(?i)|unnamed: \d+|column 1|index|level_0|x|\.\.\.1"
"""What pandas, R and :func:`cytowas.io.sheets.tables.read_table` call a column that had no name."""
_NOT_VALUES = (
    r"(?i)detection|(?:^|[^a-z])p[ ._-]?val(?:ue)?s?[.\d]*$"
    r"|^(?:unnamed: \d+|chr|chrom|chromosome|pos|position|start|end|mapinfo|)$"
)
_SAMPLE_ID = r"(?i)sample(?:[ ._]?(?:id|name))?|id|basename|geo_accession"
_BETA_SUFFIX = r"(?i)[ ._]avg[ ._]beta$"
_ROUNDED_ID = r"(?i)\d[.,]\d+E\+\d+(_.*)?"


class Columns(NamedTuple):
    """The column of row names, the columns of values with their names, and the table's orientation."""

    ids: int
    values: Integers
    names: pd.Index
    samples_in_rows: bool


def arrange(names: pd.Index, text: Mapping[int, Sequence[str]], source: str) -> Columns:
    """Assign the columns. ``text`` has the first cells of each column that holds no numbers."""
    ids = next((position for position, cells in text.items() if look_like_cpgs(cells)), None)
    if ids is not None and look_like_cpgs([names[ids]]):
        raise InputError(f"{source} has no header. Add a first row that names each column.")
    samples_in_rows = ids is None and look_like_cpgs(names)
    if samples_in_rows:
        ids = _sample_column(names, text)
    elif ids is None:
        ids = min((position for position in text if position <= 2), default=0)
    if look_like_cpgs([names[ids]]):
        raise InputError(f"{source} has samples in rows but no column of sample names. Add one, as the first.")

    used = names.str.fullmatch(PROBE) if samples_in_rows else ~names.str.contains(_NOT_VALUES)
    # Numbers just before the IDs are row numbers.
    used[[ids, *text, *range(ids if ids <= 2 else 0)]] = False
    if (suffixed := names.str.contains(_BETA_SUFFIX)).any():
        used, names = used & suffixed, names.str.replace(_BETA_SUFFIX, "", regex=True)
    if not used.any():
        raise InputError(f"{source} has no column of methylation values. Its columns: {listing(filter(None, names))}.")
    if ignored := [names[i] for i in np.flatnonzero(~used) if i != ids and names[i]]:
        journal.note(
            f"Left out {counted(len(ignored), 'column')} of {source} with no methylation values: {listing(ignored)}."
        )
    return Columns(ids, np.flatnonzero(used), names[used], samples_in_rows)


def _sample_column(names: pd.Index, text: Mapping[int, Sequence[str]]) -> int:
    """With samples in rows, the column that names them: phenotypes and row numbers may stand beside it."""
    others = np.flatnonzero(~names.str.fullmatch(PROBE))
    labelled = others[~names[others].str.fullmatch(ROW_NUMBERS)]
    distinct = [position for position, cells in text.items() if len(set(cells)) == len(cells)]
    called_id = others[names[others].str.fullmatch(_SAMPLE_ID)]
    first = [0] if 0 in distinct else []
    return int([*first, *called_id, *labelled[labelled == 0], *distinct, 0][0])


def check_sample_names(names: pd.Index, source: str) -> None:
    """Refuse sample names that cannot identify their samples."""
    if len(rounded := names[names.str.fullmatch(_ROUNDED_ID)]):
        raise InputError(
            f"{source} has IDs that a spreadsheet rounded to scientific notation ({listing(rounded, 3)}), so their "
            "last digits are lost. Export them again with the cells formatted as text."
        )
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique()
        raise InputError(f"{source} has more than one entry named {listing(repeated)}. Give each its own name.")
