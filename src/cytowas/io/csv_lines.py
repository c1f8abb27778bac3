"""Turns rows of a table into delimited text that keeps every digit, and is safe in a spreadsheet."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

FORMULA = r"^([=+\-@\t\r])"
"""The start of a cell that a spreadsheet would run."""
# A negative number, or a meta-analysis's directions of effect.
_HARMLESS = r"^(-[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?|[-+][-+?0]+)$"
_NEEDS_QUOTES = r'[",\t\r\n]'
_PLAIN_BYTES = bytes(set(range(256)).difference(b'=+-@",\t\r\n'))


def csv_lines(frame: pd.DataFrame, delimiter: str) -> pa.Buffer:
    """The frame's rows, without its index."""
    *parts, last = _parts(frame, delimiter)
    lines = _joined([*parts, _joined([last, ""], "\n")], delimiter)
    _, offsets, text = lines.buffers()
    return text[: np.frombuffer(offsets, np.int32)[len(lines)]]


def _parts(frame: pd.DataFrame, delimiter: str) -> Iterator[pa.Array]:
    """Each row's text for one column, or for a run of columns of floats."""
    is_float = np.array([kind == np.float64 for kind in frame.dtypes])
    values, fractional = frame.iloc[:, is_float].to_numpy(float), is_float.copy()
    # JSON has no infinity, and would add .0 to a column of counts.
    fractional[is_float] = (values > np.floor(values)).any(axis=0) & ~np.isinf(values).any(axis=0)
    for is_fractional, run in groupby(range(len(fractional)), fractional.__getitem__):
        columns = list(run)
        if is_fractional:
            yield _floats(values[:, is_float[: columns[0]].sum() :][:, : len(columns)], delimiter)
        else:
            yield from (cells_of(frame.iloc[:, column]) for column in columns)


def _floats(values: np.ndarray, delimiter: str) -> pa.Array:
    """A JSON array of rows is nearly CSV, and orjson finds the shortest exact digits several times as fast as Arrow."""
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    if np.isnan(values).any():
        text = text.translate(None, b"nul")
    if delimiter != ",":
        text = text.replace(b",", delimiter.encode())
    # Cut before each row's bracket, and drop that and the two characters that end the row.
    starts = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("["))[1:]
    offsets = pa.py_buffer(np.append(starts, len(text)).astype(np.int32))
    rows = pa.Array.from_buffers(pa.binary(), len(values), [None, offsets, pa.py_buffer(text)])
    return pc.binary_slice(rows, 1, -2).view(pa.string())


def cells_of(column: pd.Series) -> pa.Array:
    """A column as text, null where it is missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        return cells_of(pd.Series(column.cat.categories.astype(str))).take(pa.array(codes, mask=codes < 0))
    is_numeric = pd.api.types.is_numeric_dtype(column)
    cells = pa.array(column if is_numeric else column.astype(str), from_pandas=True).cast(pa.string())
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    # Most text has no character that could call for an apostrophe or quotes.
    if is_numeric or not letters_of(cells)[1].translate(None, _PLAIN_BYTES):
        return cells
    if not pc.all(harmless := pc.match_substring_regex(cells, _HARMLESS)).as_py():
        cells = pc.if_else(harmless, cells, pc.replace_substring_regex(cells, FORMULA, r"'\1"))
    quoted = _joined(['"', pc.replace_substring(cells, '"', '""'), '"'], "")
    return pc.if_else(pc.match_substring_regex(cells, _NEEDS_QUOTES), quoted, cells)


def letters_of(cells: pa.Array) -> tuple[np.ndarray, bytes]:
    """Where each cell starts and the last one ends, and the cells' text end to end."""
    _, offsets, letters = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32)[cells.offset :][: len(cells) + 1]
    return bounds - bounds[0], letters[bounds[0] : bounds[-1]].to_pybytes()


def _joined(parts: list[pa.Array | str], between: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, between, null_handling="replace")
