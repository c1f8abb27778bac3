"""Joins a sample sheet to a matrix by sample ID, never by position.

Any column may hold the IDs. Text that matches the samples' names is no coincidence, but numbers often are: a row
counter, a run order or an age can match numbered samples better than their own column does. So the column that
matches most samples is used only if no other could be the ID and pairs them differently.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, describe
from cytowas.io.matrices.columns import ROW_NUMBERS, check_sample_names
from cytowas.io.sheets.column_names import id_rank, words
from cytowas.io.sheets.id_spellings import Pairing, pair_contained, pair_respelt
from cytowas.io.sheets.tables import read_table
from cytowas.numerics import Integers

_CHIP = re.compile(r"(sentrix|slide|(bead ?)?chip) ?(id|barcode|number|no)?( a)?")
_POSITION = re.compile(r"(sentrix|chip|array)? ?pos(ition)?( a)?|array( ?id)?")
_NUMBER = r"\d+(\.0+)?|"


@dataclass(frozen=True)
class _Candidate:
    """A column, taken as the IDs."""

    name: str
    ids: pd.Index
    rank: int
    """How plainly its name says so: see :func:`cytowas.io.sheets.column_names.id_rank`."""
    pairing: Pairing
    in_part: bool = False

    @property
    def in_words(self) -> str:
        """R's row names and a data frame's index have no name of their own."""
        return "its row names" if self.name in ("index", "column 1") else f"its column {self.name}"

    @cached_property
    def found(self) -> int:
        return len(set(self.pairing.positions) - {-1})

    @property
    def distinct(self) -> bool:
        return self.ids[self.ids != ""].is_unique

    @property
    def numeric(self) -> bool:
        return bool(self.ids[self.pairing.positions >= 0].str.fullmatch(_NUMBER).all())

    @property
    def in_row_order(self) -> bool:
        """Whether it counts up from the top, but for a few rows that were deleted or hold units or totals."""
        numbers = pd.to_numeric(self.ids, errors="coerce").dropna().to_numpy()
        steps = np.diff(numbers)
        return bool(len(steps) and numbers[0] <= 2 and (steps > 0).all() and np.mean(steps == 1) >= 0.8)

    @property
    def counts_rows(self) -> bool:
        """Whether it is the row numbers that R, pandas or a person added."""
        unnamed = re.fullmatch(ROW_NUMBERS, self.name) and self.ids.str.fullmatch(_NUMBER).all()
        return not self.rank and bool(unnamed or self.in_row_order)


def read_samples(source: Source, samples: pd.Index, role: str = "the sample sheet") -> pd.DataFrame:
    """The sheet's rows for the matrix's ``samples``, in the matrix's order and indexed by its names.

    Cells are as read: see :func:`cytowas.io.sheets.tables.typed`.
    """
    sheet = read_table(source, role)
    positions = match_rows(sheet, samples, describe(source, role))
    rows = np.flatnonzero(positions >= 0)
    rows = rows[np.argsort(positions[rows])]
    return sheet.iloc[rows].set_axis(samples[positions[rows]])


def match_rows(sheet: pd.DataFrame, samples: pd.Index, name: str, whose: str = "the matrix's") -> Integers:
    """Each row's position among the ``samples``, or -1. Samples and rows with no match are listed and counted."""
    if sheet.empty:
        raise InputError(f"{name} has no rows.")
    candidates = _candidates(sheet, samples)
    best = _choose(candidates, min(len(sheet), len(samples)), name)
    if best is None:
        for candidate in candidates:
            if candidate.rank or _CHIP.fullmatch(words(candidate.name)):
                check_sample_names(candidate.ids.unique(), name)
        shown = sorted(candidates, key=lambda candidate: -candidate.rank)
        raise InputError(
            f"No column of {name} holds {whose} sample IDs ({listing(samples, 3)}). The sheet starts "
            f"{listing((f'{candidate.name} = {candidate.ids[0]}' for candidate in shown), 4)}."
        )
    positions, matched = best.pairing.positions, best.pairing.positions >= 0
    _check_one_row_each(best, candidates, samples, name)
    check_sample_names(best.ids[~matched].unique(), name)

    first = np.flatnonzero(matched)[0]
    how = f", taking {best.ids[first]} as {samples[positions[first]]}" if best.in_part else ""
    journal.note(f"Matched {counted(best.found, 'sample')} to {name} by {best.in_words}{how}.")
    extra, absent = best.ids[~matched], samples.delete(positions[matched])
    journal.count("sheet_rows_without_data", len(extra))
    journal.count("samples_not_in_sheet", len(absent))
    if len(extra):
        journal.warn(f"Left out {counted(len(extra), 'row')} of {name} with no methylation data: {listing(extra)}.")
    if len(absent):
        journal.warn(f"Left out {counted(len(absent), 'sample')} with no row in {name}: {listing(absent)}.")
    return positions


def _candidates(sheet: pd.DataFrame, samples: pd.Index) -> list[_Candidate]:
    """Every column as text, and the ``<chip>_<position>`` names of an Illumina sheet."""
    text = {
        column: pd.Index(cells.convert_dtypes().astype(str).fillna("").str.strip()) for column, cells in sheet.items()
    }
    ranks = {column: id_rank(column) for column in text}
    chips, wells = ([column for column in text if kind.fullmatch(words(column))] for kind in (_CHIP, _POSITION))
    for chip, well in ((chip, well) for chip in chips for well in wells):
        text[joined := f"{chip} with {well}"] = text[chip].str.replace(r"\.0+$", "", regex=True) + "_" + text[well]
        ranks[joined] = 2
    found = [_Candidate(name, ids, ranks[name], Pairing(samples.get_indexer(ids))) for name, ids in text.items()]
    if any(candidate.found == len(samples) and not candidate.numeric for candidate in found):
        return found
    found = [replace(candidate, pairing=pair_respelt(candidate.ids, samples)) for candidate in found]
    most = min(len(sheet), len(samples))
    if any(2 * candidate.found > most for candidate in found):
        return found
    return [_with_affixes(candidate, samples, most) for candidate in found]


def _with_affixes(candidate: _Candidate, samples: pd.Index, most: int) -> _Candidate:
    """The column with IDs found inside longer names, if that pairs most samples and is unlikely to be chance."""
    ids = candidate.ids
    # Every chip has the same positions, and R numbers unnamed columns V1, V2 and so on.
    if 2 * ids.nunique() < most or ids.str.fullmatch(r"R\d\dC\d\d").any() or samples.str.fullmatch(r"V\d+").all():
        return candidate
    for names in (ids, samples):
        # A short number or a letter is part of many names, so the column's own name must say that it is the ID.
        for rank, short in ((2, r"[\d.]{1,2}"), (1, r"\d{1,4}|\d*\.\d+|[A-Za-z]{1,2}")):
            if candidate.rank < rank and names.str.fullmatch(short).any():
                return candidate
    wider = replace(candidate, pairing=pair_contained(ids, samples, candidate.pairing.positions), in_part=True)
    enough = 2 * wider.found > most or (wider.pairing.doubt and candidate.rank)
    return wider if enough and wider.found > candidate.found and not candidate.pairing.doubt else candidate


def _choose(candidates: list[_Candidate], most: int, name: str) -> _Candidate | None:
    """The ID column, if there is one. ``most`` is the number of samples that a column could match."""
    matching = [candidate for candidate in candidates if candidate.found]
    by_named_id = max((candidate.found for candidate in matching if candidate.rank), default=0)
    matching = [c for c in matching if not (c.counts_rows and 2 * by_named_id > c.found)]
    best = max(matching, key=lambda c: (c.found, not c.pairing.doubt, c.rank, c.distinct), default=None)
    if best is None:
        return None
    if rival := next((other for other in matching if _is_rival(other, best)), None):
        first, second = (c.name for c in candidates if c is best or c is rival)
        row = np.flatnonzero((best.pairing.positions >= 0) & (best.pairing.positions != rival.pairing.positions))[0]
        raise InputError(
            f"Columns {first} and {second} of {name} both hold sample IDs, but pair them with different rows: one row "
            f"has {best.name} = {best.ids[row]} and {rival.name} = {rival.ids[row]}. Remove the one that is not the ID."
        )
    if best.numeric and not best.rank:
        if 2 * best.found <= most and (best.ids.str.len() < 5).all():
            return None
        if best.counts_rows and (unmatched := [c for c in candidates if c.rank and c.distinct and not c.found]):
            raise InputError(
                f"Only the row numbers of {name} ({best.name}) match the samples' names; its {unmatched[0].name} has "
                f"{listing(unmatched[0].ids, 3)}. If those numbers are the IDs, name their column sample."
            )
    return best


def _is_rival(other: _Candidate, best: _Candidate) -> bool:
    """Whether another column could be the ID, and would give some sample another row."""
    ours, theirs = best.pairing.positions, other.pairing.positions
    differ = (ours >= 0) & (ours != theirs)
    if not best.numeric:
        # Text that only fails to match, as with a typing error, contradicts nothing.
        differ &= (theirs >= 0) | np.isin(ours, theirs)
    if not differ.any() or (other.in_part and other.pairing.doubt):
        return False
    if best.numeric and (other.rank >= best.rank or (other.rank and other.distinct)):
        # However few it matches, unless it is plainly a variable with a few levels.
        return other.rank > best.rank or other.distinct or other.ids.nunique() > max(len(other.ids) / 3, 2)
    if best.rank > other.rank and (ours >= 0).all() and (best.rank == 2 or not best.in_row_order):
        return other.found == best.found
    return 2 * other.found > best.found and (other.distinct or other.rank > best.rank)


def _check_one_row_each(best: _Candidate, candidates: list[_Candidate], samples: pd.Index, name: str) -> None:
    positions = pd.Index(best.pairing.positions)
    repeated = positions[positions.duplicated() & (positions >= 0)]
    rows = np.flatnonzero(positions == repeated[0]) if len(repeated) else np.array([], int)
    if best.pairing.doubt and best.ids[rows].is_unique:
        raise InputError(f"Cannot match {name} by {best.in_words}. {best.pairing.doubt}")
    if not len(rows):
        return
    labels = next((c.ids[rows] for c in candidates if c.rank and c.distinct and c is not best), None)
    if labels is None:
        raise InputError(
            f"{name} has more than one entry named {listing(samples[repeated.unique()])}, first in rows "
            f"{listing(rows + 1)} under the header. Keep one row for each sample."
        )
    raise InputError(
        f"In {name}, rows {listing(labels[:-1])} and {labels[-1]} {'both' if len(rows) == 2 else 'all'} point to "
        f"{samples[repeated[0]]}. Correct their {best.name}, or keep one row for each sample."
    )
