"""One file's read counts, parsed once and then handed out a chromosome at a time."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from cytowas.errors import InputError, counted
from cytowas.io.annotation.genome import as_chromosomes
from cytowas.io.sequencing.files import NOT_DATA, CountFile
from cytowas.io.sequencing.layouts import BOTH, EITHER, FORWARD, REVERSE, Words
from cytowas.io.text.lines import DAMAGE, unpacked_pieces
from cytowas.matrix.spool import Shelf
from cytowas.numerics import Floats, Integers

BATCH_BYTES = 2**22
_FAULTS: tuple[type[Exception], ...] = (ValueError, KeyError, OSError, *DAMAGE)
"""What unpacking or parsing a bad file raises."""
# A position and its strand share 31 bits, which leaves room for twice the longest chromosome.
_STRAND_BITS, _FURTHEST = 2, 2**29


@dataclass(frozen=True)
class Parsed:
    """A file's rows on a shelf."""

    file: CountFile
    shelf: Shelf
    parts: dict[int, list[tuple[int, int]]]
    """For each chromosome's code, the numbers of each batch's keys and reads."""
    longest: int
    """The most rows of any chromosome."""

    def rows(self, chromosome: int) -> tuple[Integers, Floats]:
        """The keys, which are positions with the strand in their last bits, in order; and reads, (2, rows)."""
        parts = self.parts.get(chromosome, [])
        keys = np.concatenate([np.empty(0, np.int32), *(self.shelf.get(number) for number, _ in parts)])
        reads = np.concatenate([np.empty((2, 0), np.float32), *(self.shelf.get(number) for _, number in parts)], 1)
        if (keys[1:] >= keys[:-1]).all():
            return keys, reads
        order = np.argsort(keys, kind="stable")
        return keys[order], reads.take(order, axis=1)


@dataclass(frozen=True)
class Counts:
    """A file's reads at each position, and what its rows as a whole show about it."""

    parsed: Parsed
    paired: bool
    """Whether both strands are counted at the C. If not, the reverse strand's reads may be at the G."""
    reverse_at_g: bool
    has_neighbours: bool
    """Whether any two rows are one base apart, as a CpG's two strands are."""
    repeats: int
    """The rows whose position and strand an earlier row has too."""
    repeats_are_copies: bool
    shift: int = 0

    def on(self, chromosome: int) -> tuple[Integers, Floats]:
        """The positions that have reads, in order, and their methylated and total reads, (2, positions)."""
        keys, reads = self.parsed.rows(chromosome)
        if self.parsed.file.layout.duplex and len(keys):
            starts = _starts(keys)
            keys, reads = keys[starts], np.array([np.add.reduceat(reads[0], starts), reads[1, starts]])
            if (reads[0] > reads[1]).any():
                raise InputError(f"{self.parsed.file.path} is duplex bedMethyl that lists some patterns twice.")
        elif self.repeats and self.repeats_are_copies:
            keys, reads = keys[starts := _starts(keys)], reads[:, starts]
        positions = (keys >> _STRAND_BITS) + self.shift
        if self.reverse_at_g:
            positions -= _strands(keys) == REVERSE
            if (positions[1:] < positions[:-1]).any():
                positions, reads = positions[order := np.argsort(positions, kind="stable")], reads[:, order]
        if len(starts := _starts(positions)) == len(positions):
            return positions, reads
        return positions[starts], np.add.reduceat(reads, starts, axis=1)

    def as_merged(self) -> "Counts":
        """The other reading of a layout that ``may_be_merged``."""
        return replace(self, paired=True, shift=-1)


def parse(file: CountFile, shelf: Shelf) -> Parsed:
    """Put a file's rows of CpGs with reads on the shelf. Unplaced contigs are left out."""
    parts: dict[int, list[tuple[int, int]]] = defaultdict(list)
    lengths: dict[int, int] = defaultdict(int)
    for chromosomes, keys, reads in _batches(file):
        for code in np.flatnonzero(np.bincount(chromosomes + 1)[1:]).tolist():
            rows = np.flatnonzero(chromosomes == code)
            parts[code].append((shelf.put(keys[rows]), shelf.put(reads.take(rows, axis=1))))
            lengths[code] += len(rows)
    if not parts:
        raise InputError(f"{file.path} has no reads on chromosomes named like 1 or chr1, of 5mC in CpGs.")
    return Parsed(file, shelf, dict(parts), max(lengths.values()))


def surveyed(parsed: Parsed) -> Counts:
    """Judge a file by all its rows."""
    strands, repeats, differing, has_neighbours, strands_coincide = set(), 0, False, False, False
    for chromosome in parsed.parts:
        keys, reads = parsed.rows(chromosome)
        strands.update(np.flatnonzero(np.bincount(_strands(keys))).tolist())
        repeated, gaps = np.flatnonzero(keys[1:] == keys[:-1]), np.diff(keys >> _STRAND_BITS)
        repeats += len(repeated)
        differing |= bool((reads[:, repeated] != reads[:, repeated + 1]).any())
        has_neighbours |= bool((gaps == 1).any())
        # One base cannot be a C on both strands, so such a file has moved the reverse strand's reads already.
        strands_coincide |= int(np.count_nonzero(gaps == 0)) > len(repeated)
    if len(strands) > 1 and strands & {EITHER, BOTH}:
        raise InputError(
            f"{parsed.file.path} is {parsed.file.layout.name} with rows for single strands and rows for both, so "
            "reads may be counted twice. Keep one kind."
        )
    reverse_at_g = REVERSE in strands and not strands_coincide
    paired, repeats = bool(strands & {FORWARD, REVERSE, BOTH}), 0 if parsed.file.layout.duplex else repeats
    return Counts(parsed, paired, reverse_at_g, has_neighbours, repeats, not differing)


def repeats_in_words(counts: Counts) -> str:
    """What was done about a site that is listed more than once."""
    done = "the same reads, and were counted once" if counts.repeats_are_copies else "other reads, and were added up"
    return f"In {counts.parsed.file.path}, {counted(counts.repeats, 'row')} listed a site again with {done}."


def _strands(keys: Integers) -> Integers:
    return keys & (2**_STRAND_BITS - 1)


def _starts(ordered: Integers) -> Integers:
    """Where each run of equal values starts."""
    return np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)])


def _batches(file: CountFile) -> Iterator[tuple[Integers, Integers, Floats]]:
    """Chromosomes' codes, which are -1 for a row to leave out; keys; and reads."""
    try:
        for number, data in enumerate(unpacked_pieces(file.path, BATCH_BYTES)):
            if cells := _cells(file, data, has_header=number == 0):
                yield _checked(file, cells)
    except InputError:
        raise
    except _FAULTS as error:
        reason = re.sub(r"CSV column #(\d+)", lambda found: f"column {int(found[1]) + 1}", str(error))
        raise InputError(f"{file.path} is cut short, or is not {file.layout.name}: {reason:.200}") from error


def _checked(file: CountFile, cells: dict[int, Any]) -> tuple[Integers, Integers, Floats]:
    for column in file.layout.whole:
        if (np.rint(cells[column]) != cells[column]).any():
            raise ValueError(f"column {column + 1} does not hold whole numbers")
    positions, strands, methylated, depth, is_cpg = file.layout.rows(cells)
    if not ((methylated >= 0) & (methylated <= depth) & (depth < 2**31)).all():
        raise InputError(f"{file.path} has rows whose methylated reads are missing, negative or more than all reads.")
    names = cells[file.layout.chromosome]
    chromosomes = as_chromosomes(pd.Series(names.levels, dtype=str)).cat.codes.to_numpy()[names.codes]
    chromosomes[~((depth > 0) & (positions > 0) & is_cpg)] = -1
    if (positions[chromosomes >= 0] >= _FURTHEST).any():
        raise ValueError("it has positions far past the end of any human chromosome")
    keys = (positions.clip(0, _FURTHEST - 1).astype(np.int32) << _STRAND_BITS) + np.asarray(strands, np.int32)
    return chromosomes, keys, np.array([methylated, depth], np.float32)


def _cells(file: CountFile, data: bytes, has_header: bool) -> dict[int, Any]:
    """The layout's columns. Tidying the text is slow, so after the first batch it waits for a failure."""
    layout = file.layout
    words = [layout.chromosome, *layout.words]
    types = {f"f{i}": pa.float64() for i in (*layout.whole, *layout.numbers)}
    types |= {f"f{i}": pa.dictionary(pa.int32(), pa.string()) for i in words}
    if has_header and not (data := NOT_DATA.sub(b"", data)).strip():
        return {}
    # Some versions of modkit separate the last columns with spaces.
    if b" " in data:
        data = re.sub(rb"[ \t]+", b"\t", data) if b"  " in data else data.replace(b" ", b"\t")
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(autogenerate_column_names=True, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=file.delimiter),
            csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
    except (pa.ArrowInvalid, KeyError):
        if has_header:
            raise
        return _cells(file, data, has_header=True)
    columns = {int(name[1:]): table[name].combine_chunks() for name in types}
    return {
        i: Words(column.indices.to_numpy(), column.dictionary.to_pylist())
        if i in words
        else column.to_numpy(zero_copy_only=False)
        for i, column in columns.items()
    }
