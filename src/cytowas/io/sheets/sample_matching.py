"""Joins a sample sheet to a matrix by sample ID, never by position."""

import re

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, describe
from cytowas.io.matrices.columns import ROW_NUMBERS, check_sample_names
from cytowas.io.sheets.tables import read_table
from cytowas.numerics import Integers

_CHIP = re.compile(r"(sentrix|slide|chip)[ ._]?(id|barcode)?", re.IGNORECASE)
_POSITION = re.compile(r"(sentrix[ ._]?)?position|array([ ._]?id)?", re.IGNORECASE)


def read_samples(source: Source, samples: pd.Index, role: str = "the sample sheet") -> pd.DataFrame:
    """The sheet's rows for the matrix's ``samples``, in the matrix's order and indexed by its names.

    The ID column is the one that matches most samples. Samples on one side only are left out and
    listed. Cells are as read: see :func:`cytowas.io.sheets.tables.typed`.
    """
    name = describe(source, role)
    sheet = read_table(source, role)
    candidates = _id_candidates(sheet)
    matches = {column: samples.get_indexer(ids) for column, ids in candidates.items()}
    named = [column for column in candidates if not _counts_rows(column, candidates[column])]
    if not any(np.isin(np.arange(len(samples)), matches[column]).all() for column in named):
        matches = {column: _match_loosely(ids, samples, matches[column]) for column, ids in candidates.items()}
    found = {column: len(set(positions[positions >= 0])) for column, positions in matches.items()}
    # Where IDs are numbers, row numbers match them too, but by position.
    if any(2 * found[column] > max(found.values()) and candidates[column].is_unique for column in named):
        found = {column: found[column] for column in named}
    best = max(found, key=found.__getitem__, default=None)
    if best is None or not found[best]:
        for ids in candidates.values():
            check_sample_names(ids.unique(), name)
        raise InputError(
            f"No column of {name} holds the matrix's sample IDs ({listing(samples, 3)}). The sheet starts "
            f"{listing((f'{column} = {cell}' for column, cell in sheet.head(1).T.squeeze(axis=1).items()), 4)}."
            if len(sheet)
            else f"{name} has no rows."
        )
    positions, ids = matches[best], candidates[best]
    if rivals := [c for c in found if found[c] == found[best] and not np.array_equal(matches[c], positions)]:
        raise InputError(
            f"Columns {best} and {rivals[0]} of {name} both hold the matrix's sample IDs, but pair them with "
            "different rows. Remove the one that is not the ID."
        )
    matched = positions >= 0
    check_sample_names(samples[positions[matched]], name)
    check_sample_names(ids[~matched].unique(), name)

    if best not in named:
        journal.note(f"Took the unnamed column of numbers in {name} as the sample IDs: no other column matches.")
    extra, absent = ids[~matched], samples.delete(positions[matched])
    journal.count("sheet_rows_without_data", len(extra))
    journal.count("samples_not_in_sheet", len(absent))
    if len(extra):
        journal.warn(f"Left out {counted(len(extra), 'row')} of {name} with no methylation data: {listing(extra)}.")
    if len(absent):
        journal.warn(f"Left out {counted(len(absent), 'sample')} with no row in {name}: {listing(absent)}.")
    order = np.flatnonzero(matched)[np.argsort(positions[matched])]
    return sheet.iloc[order].set_axis(samples[positions[order]])


def _id_candidates(sheet: pd.DataFrame) -> dict[str, pd.Index]:
    """Every column as text, and the ``<chip>_<position>`` names of an Illumina sheet."""
    text = {
        column: pd.Index(cells.convert_dtypes().astype(str).fillna("").str.strip()) for column, cells in sheet.items()
    }
    chip, position = (next(filter(pattern.fullmatch, text), None) for pattern in (_CHIP, _POSITION))
    if chip and position:
        text[f"{chip}_{position}"] = text[chip] + "_" + text[position]
    return text


def _counts_rows(column: str, ids: pd.Index) -> bool:
    return bool(re.fullmatch(ROW_NUMBERS, column)) and ids.str.isdigit().all()


def _match_loosely(ids: pd.Index, samples: pd.Index, positions: Integers) -> Integers:
    """Complete the exact matches: each ID's position among the samples, or -1."""
    unmatched = np.setdiff1d(np.arange(len(samples)), positions)
    keys, wanted = _loose(samples[unmatched]), _loose(ids)
    if (clash := keys[keys.duplicated(keep=False)].intersection(wanted[positions < 0])).size:
        raise InputError(
            f"The ID {ids[wanted == clash[0]][0]} could mean any of {listing(samples[unmatched][keys == clash[0]])}. "
            "Write it as the matrix does."
        )
    lookup = dict(zip(keys, unmatched, strict=True))
    return np.where(positions >= 0, positions, [lookup.get(key, -1) for key in wanted]).astype(int)


def _loose(ids: pd.Index) -> pd.Index:
    """Undo changes of case; R's dots for punctuation and X before a digit; and what reading as numbers does."""
    dotted = ids.str.normalize("NFKC").str.casefold().str.replace(r"[-\s.+/():]", ".", regex=True)
    return dotted.str.replace(r"^x(\d)", r"\1", regex=True).str.replace(r"^0*(\d+)(?:\.0)?$", r"\1", regex=True)
