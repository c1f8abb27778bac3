"""Parses the body of a text table of methylation values, a chunk of lines at a time."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from cytowas.errors import InputError
from cytowas.io.annotation.cpg_ids import PROBE
from cytowas.io.matrices.columns import P_LABEL, Columns, arrange
from cytowas.io.text.delimited import MISSING, THOUSANDS, TextTable, is_number, plain
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.resources import current, spare_memory
from cytowas.numerics import Flags, Floats

Chunk = tuple[pd.Index, Floats]
"""Some rows' names and values."""
RowFilter = Callable[[pd.Index], Flags]

_CHUNK_CHARACTERS = 2**23
_CHARACTERS_PER_COLUMN = 2**12
_MOST_CHARACTERS = 2**26
# A thread has chunks waiting, and its own as lines, bytes, columns and numbers; the spool needs room too.
_COPIES = 30
_LEADING_COLUMNS = 10


def read_text(table: TextTable, keep: RowFilter | None) -> tuple[Columns, Iterable[Chunk]]:
    """The table's columns, and its rows in chunks. Rows that ``keep`` rejects are not parsed."""
    names = pd.Index(table.names, dtype=str)
    # A column that is named after a CpG holds values, unless it is the IDs of a table with no header.
    unknown = np.flatnonzero(~names.str.fullmatch(PROBE) | (np.arange(len(names)) < _LEADING_COLUMNS)).tolist()
    text = {i: cells for i in unknown if _is_text(cells := [row[i] for row in table.head])}
    columns = arrange(names, text, str(table.path))
    if columns.samples_in_rows:
        return columns, map_in_order(partial(_parse_wide, table, columns), table.lines, "Reading")
    batches = _batches(table)
    if keep:
        batches = (_wanted_lines(table, columns, lines, keep) for lines in batches)
    return columns, map_in_order(partial(_parse, table, columns), filter(None, batches), "Reading")


def _is_text(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell not in MISSING]
    return bool(present) and not any(is_number(cell.lstrip("< ")) for cell in present)


def _batches(table: TextTable) -> Iterator[list[str]]:
    # Arrow has a fixed cost for each column of each chunk, so wide tables take larger chunks.
    size = np.clip(_CHARACTERS_PER_COLUMN * len(table.names), _CHUNK_CHARACTERS, _MOST_CHARACTERS).item()
    size = min(size, max(spare_memory() / (_COPIES * current.get().threads), _CHUNK_CHARACTERS / 8))
    lines, characters = [], 0
    for line in table.lines:
        lines.append(line)
        characters += len(line)
        if characters >= size:
            yield lines
            lines, characters = [], 0
    yield lines


def _wanted_lines(table: TextTable, columns: Columns, lines: list[str], keep: RowFilter) -> list[str]:
    if columns.ids > 2 or not lines:
        return lines
    mark = re.escape(table.delimiter)
    id_cell = re.compile(rf'(?: *(?:"[^"]*")*[^{mark}]*{mark}){{{columns.ids}}} *"?([^{mark}"]*)')
    ids = pd.Index([match[1] if (match := id_cell.match(line)) else "" for line in lines], dtype=str).str.strip()
    return [lines[position] for position in np.flatnonzero(keep(ids))]


def _parse(table: TextTable, columns: Columns, lines: list[str]) -> Chunk:
    data = "".join(lines).encode()
    ids, values = str(columns.ids), [str(position) for position in columns.values]
    try:
        parsed = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(
                column_names=[str(i) for i in range(len(table.names))], block_size=len(data) + 1, use_threads=False
            ),
            csv.ParseOptions(delimiter=table.delimiter),
            csv.ConvertOptions(
                column_types={ids: pa.string()} | dict.fromkeys(values, pa.float64()),
                include_columns=[ids, *values],
                null_values=MISSING,
                decimal_point=table.decimal,
            ),
        ).combine_chunks()
    except pa.ArrowInvalid:
        return _parse_cells(table, columns, lines)
    numbers = parsed.drop_columns(ids).to_batches()[0].to_tensor(null_to_nan=True).to_numpy()
    return pd.Index(parsed[ids], dtype=str).str.strip(), numbers


def _parse_wide(table: TextTable, columns: Columns, line: str) -> Chunk:
    """One sample's row. Its cells are parsed as one column, since each column has a fixed cost."""
    cells = pc.split_pattern(pa.array([line.rstrip("\n")]), table.delimiter).flatten()
    # A delimiter inside quotes would make a cell too many.
    if len(cells) == len(table.names) and '"' not in (name := cells[columns.ids].as_py().strip().strip('"').strip()):
        values = cells.take(columns.values)
        if table.decimal == ",":
            values = pc.replace_substring(values, ",", ".")
        with suppress(pa.ArrowInvalid):
            numbers = pc.if_else(pc.is_in(values, pa.array(MISSING)), None, values).cast(pa.float64())
            return pd.Index([name], dtype=str), numbers.to_numpy(zero_copy_only=False)[None]
    return _parse_cells(table, columns, [line])


def _parse_cells(table: TextTable, columns: Columns, lines: list[str]) -> Chunk:
    """Parse line by line: for untidy rows, and to name the cell that is at fault."""
    ids, numbers = [], np.empty((len(lines), len(columns.values)))
    for row, line in zip(numbers, lines, strict=True):
        cells = table.cells(line)
        if "<" in line:
            # A p-value that is written as a bound, such as <0.01, has passed.
            cells = [
                "0" if re.match(r"< ?[\d.]", cell) and re.search(P_LABEL, name) else cell
                for name, cell in zip(table.names, cells, strict=True)
            ]
        ids.append(cells[columns.ids])
        cells = cells if line.isascii() else list(map(plain, cells))
        values = [_with_point(cells[position], table.decimal) for position in columns.values]
        try:
            row[:] = [np.nan if value in MISSING else float(value) for value in values]
        except ValueError:
            at = next(
                i for i, value in zip(columns.values, values, strict=True) if "," in value or not is_number(value)
            )
            raise InputError(
                f"{table.path}: {cells[at][:40]!r} in {f'row {ids[-1]}' if ids[-1] else 'a row with no ID'}, "
                f"column {table.names[at]}, is not a number. "
                "Write plain numbers, and leave missing values blank or write NA."
            ) from None
    return pd.Index(ids, dtype=str), numbers


def _with_point(cell: str, decimal: str) -> str:
    """A comma is a decimal mark if the first rows showed so, or if it cannot separate thousands."""
    return cell.replace(",", ".") if "," in cell and (decimal == "," or not THOUSANDS.fullmatch(cell)) else cell
