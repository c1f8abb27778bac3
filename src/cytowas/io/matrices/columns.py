"""Decides what each column of a methylation table is, whatever format it came in."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import PROBE, look_like_cpgs
from cytowas.io.text.delimited import MISSING
from cytowas.numerics import Flags, Integers

ROW_NUMBERS = r"(?i)|unnamed: \d+|column 1|index|level_0|x|\.\.\.1"
"""What pandas, R and :func:`cytowas.io.sheets.tables.read_table` call a column that had no name."""
P_LABEL = r"(?i)dete?c?tion|(?:^|[^a-z])(?:det[ ._-]?p|poobah|d?p[ ._-]?val(?:ue)?s?)(?:$|[^a-z])|detp|pvalue"
"""What marks a name as that of a column of p-values."""
BETA_LABEL = r"(?i)[ ._:-]+(?:avg[ ._])?beta(?:[ ._]?values?)?$|^(?:avg[ ._])?beta(?:[ ._]?values?)?[ ._:-]+(?!value)"
"""What marks a sample's column of beta values, where it has others."""
_NOT_VALUES = r"(?i)unnamed: \d+|chr|chrom|chromosome|pos|position|start|end|mapinfo|"
# GenomeStudio's and TCGA's labels. A plain "beta" may also be a cell type.
_SURELY_BETAS = r"(?i)(?:^|[ ._:-])(?:avg[ ._]beta|beta[ ._]?values?)$"
_ONE_SAMPLE = r"(?i)(?:avg[ ._])?betas?(?:[ ._]?values?)?|value"
_MEASURES = r"(?i)(?:\w+_)?(?:un)?meth(?:ylated)?(?:[ ._]signal)?|signal[ ._]?[ab]|intensity|m(?:[ ._]?value)?|u"
_SAMPLE_ID = r"(?i)sample(?:[ ._]?(?:id|name))?|id|basename|geo_accession"
_ROUNDED_ID = r"(?i)\d[.,]\d+E\+\d+(_.*)?"


class Columns(NamedTuple):
    """The column of row names, the columns of values with their names, and the table's orientation."""

    ids: int
    values: Integers
    names: pd.Index
    samples_in_rows: bool


def arrange(names: pd.Index, text: Mapping[int, Sequence[str]], source: str) -> Columns:
    """Assign the columns. ``text`` has the first cells of each column that holds no numbers.

    Columns of p-values stay among the values, for :func:`cytowas.io.matrices.companions.samples_only` to apply.
    """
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

    used = names.str.fullmatch(PROBE) if samples_in_rows else ~names.str.fullmatch(_NOT_VALUES)
    # Numbers just before the IDs are row numbers.
    used[[ids, *text, *range(ids if ids <= 2 else 0)]] = False
    if not samples_in_rows:
        betas = names.str.contains(_SURELY_BETAS) | (np.arange(len(names)) == only_beta_column(names))
        if (betas & used).any():
            used &= betas | names.str.contains(P_LABEL)
    note_left_out(names.delete(ids), np.delete(used, ids), source)
    return Columns(ids, np.flatnonzero(used), names[used], samples_in_rows)


def only_beta_column(names: pd.Index) -> int | None:
    """In a table of one sample, whose columns are named for measures, the position of its beta values."""
    betas = names.str.fullmatch(_ONE_SAMPLE)
    if betas.sum() != 1:
        return None
    others = names[1:][~betas[1:]]
    known = others.str.fullmatch(_MEASURES) | others.str.fullmatch(_NOT_VALUES) | others.str.contains(P_LABEL)
    return int(betas.argmax()) if known.all() or names[betas].str.contains(_SURELY_BETAS).all() else None


def note_left_out(names: pd.Index, used: Flags, source: str) -> None:
    """List the columns that are not ``used``, and refuse a table that has no others."""
    if not used.any():
        raise InputError(f"{source} has no column of methylation values. Its columns: {listing(filter(None, names))}.")
    if ignored := list(filter(None, names[~used])):
        journal.note(
            f"Left out {counted(len(ignored), 'column')} of {source} with no methylation values: {listing(ignored)}."
        )


def check_cpg_names(cpgs: pd.Index, n_columns: int, source: str, may_be_numbered: bool) -> None:
    """Refuse rows that are named by their first values or their row numbers, or that repeat as in a long table."""
    first = pd.to_numeric(cpgs[:200].str.replace(",", ".").difference(MISSING, sort=False), errors="coerce")
    values = first.notna().all() and (first % 1 != 0).any() and (np.abs(first) <= 100).all()
    counts = len(cpgs) > 2 and cpgs[:3].tolist() in (["0", "1", "2"], ["1", "2", "3"])
    if values or (counts and not may_be_numbered):
        raise InputError(
            f"{source} has no column of CpG IDs: its rows start with {listing(cpgs[:3])}. Save it again with its row "
            "names, which index=False in pandas and write_csv in R leave out."
        )
    if n_columns <= 3 and len(cpgs) >= 2 * cpgs.nunique() > 2:
        raise InputError(
            f"{source} lists its CpGs several times each, as a long table does. Give each sample a column of its own."
        )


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
