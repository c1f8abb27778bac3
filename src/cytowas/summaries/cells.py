"""Reads the chosen columns of a long table: numbers as floats, and the rest as text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from cytowas.errors import InputError
from cytowas.io.text.delimited import MISSING, TextTable, open_table
from cytowas.io.text.lines import unpacked_pieces
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.resources import require_memory
from cytowas.summaries.columns import NUMERIC

Chooser = Callable[[Sequence[str], Sequence[Sequence[str]]], dict[str, int]]
"""From a header and the first rows, the position of each column to read."""

_PIECE_BYTES, _PIECE_ROWS, _HEAD_ROWS = 2**20, 2**16, 60
_REPEATED = ("chr", "study", "trait", "pmid", "p_raised")
_WHOLE = ("n", "pos", "start", "end")
_NUMBER = r"(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|nan)"


def frame_cells(frame: pd.DataFrame, choose: Chooser, source: str) -> pd.DataFrame:
    """The columns of a data frame."""
    head = frame.head(_HEAD_ROWS).astype(str).fillna("").to_numpy().tolist()
    chosen = choose(list(frame.columns), head)
    return pd.DataFrame({ours: _typed(frame.iloc[:, position], ours, source) for ours, position in chosen.items()})


def text_cells(path: Path, choose: Chooser) -> pd.DataFrame:
    """The columns of a text file, which is streamed. Tidy files, as programs write them, are parsed by Arrow."""
    with open_table(path, streamed=True) as table:
        chosen, first = choose(table.names, table.head), next(table.lines)
        with suppress(pa.ArrowInvalid, UnicodeError):
            pieces = unpacked_pieces(path, _PIECE_BYTES)
            opening = b"\n" + next(pieces)
            if (start := opening.find(b"\n" + first.rstrip("\n").encode())) >= 0:
                body = chain([opening[start:]], pieces)
                parts = map_in_order(lambda piece: _parse(piece, table, chosen), body)
                return _joined(parts, path)
        return _joined(_by_line(table, chain([first], table.lines), chosen), path)


def _joined(parts: Iterable[pa.Table], path: Path) -> pd.DataFrame:
    held, size, checked = [], 0, 0
    for part in parts:
        held.append(part)
        # Asking the system how much memory is in use takes a third as long as parsing a piece.
        if (size := size + part.nbytes) > 1.1 * checked + 4 * _PIECE_BYTES:
            require_memory(checked := size, f"Reading {path}")
    return pa.concat_tables(held, promote_options="default").to_pandas(split_blocks=True, use_threads=False)


def _parse(piece: bytes, table: TextTable, chosen: dict[str, int]) -> pa.Table:
    def read(numbers: pa.DataType) -> pa.Table:
        types = {str(position): numbers if ours in NUMERIC else pa.string() for ours, position in chosen.items()}
        names = [str(position) for position in range(len(table.names))]
        return csv.read_csv(
            pa.py_buffer(piece),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(piece) + 1),
            csv.ParseOptions(delimiter=table.delimiter),
            csv.ConvertOptions(
                include_columns=list(types),
                column_types=types,
                null_values=MISSING,
                strings_can_be_null=True,
                decimal_point=table.decimal,
            ),
        ).rename_columns(list(chosen))

    try:
        cells = read(pa.float64())
    except pa.ArrowInvalid:
        return _from_text(read(pa.string()).to_pandas(), table, chosen)
    return pa.table({ours: cells[ours] if ours in NUMERIC else _text(cells[ours], ours) for ours in chosen})


def _by_line(table: TextTable, lines: Iterator[str], chosen: dict[str, int]) -> Iterator[pa.Table]:
    """For untidy rows and other encodings, and to name the row that is at fault."""
    while rows := [table.cells(line) for line in islice(lines, _PIECE_ROWS)]:
        cells = pd.DataFrame({ours: [row[position] for row in rows] for ours, position in chosen.items()}, dtype=str)
        yield _from_text(cells, table, chosen)


def _from_text(cells: pd.DataFrame, table: TextTable, chosen: dict[str, int]) -> pa.Table:
    return pa.table(
        {
            ours: _numbers(cells[ours].rename(table.names[position]), ours, str(table.path))
            if ours in NUMERIC
            else _text(pa.array(cells[ours], pa.string()), ours)
            for ours, position in chosen.items()
        }
    )


def _typed(cells: pd.Series, ours: str, source: str) -> pd.Series:
    if ours not in NUMERIC:
        text = cells.convert_dtypes().astype(str)
        return _text(pa.array(text, pa.string()), ours).to_pandas().set_axis(cells.index)
    return cells.astype(float) if pd.api.types.is_numeric_dtype(cells) else _numbers(cells.astype(str), ours, source)


def _text(cells: pa.Array | pa.ChunkedArray, ours: str) -> pa.Array | pa.ChunkedArray:
    cells = pc.ascii_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)
    return cells.dictionary_encode() if ours in _REPEATED else cells


def _numbers(cells: pd.Series, ours: str, source: str) -> pd.Series:
    """Numbers as spreadsheets and papers write them. A bound, such as ``<2e-16``, counts as its value."""
    text = (
        cells.str.normalize("NFKC").str.replace(r"^\s*[<>≤]=?|\s", "", regex=True).str.replace("[−–]", "-", regex=True)
    )
    text = text.mask(text.isin(MISSING) | text.str.match(r"#|-$"))
    if ours in _WHOLE:
        text = text.str.replace(r"[,.']([0-9]{3})\b", r"\1", regex=True)
    text = text.str.replace(",", ".").str.replace(r"[x×*]10\^?", "e", regex=True)
    if len(unread := cells[text.notna() & ~text.str.fullmatch(_NUMBER)]):
        raise InputError(
            f"{source}: {unread.iloc[0][:40]!r} in column {cells.name} is not a number. Write plain numbers, and leave "
            "missing values blank or write NA."
        )
    return text.astype("float64[pyarrow]").astype(float)
