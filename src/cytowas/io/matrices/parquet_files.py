"""Parquet files of methylation values, read and written in bounded memory.

Parquet stores columns apart, in row groups. Reading takes a page or two of every column at once, and the footer has
an entry for each column of each row group.
"""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cytowas.errors import InputError
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import MIB, current, require_memory, spare_memory
from cytowas.matrix.spool import SLAB_BYTES, Shelf

_FEWEST_ROWS = 256
# Measured: the footer once parsed, for each of its bytes or entries, and a column's reader with its buffers.
_PER_FOOTER_BYTE, _PER_FOOTER_ENTRY, _PER_OPEN_COLUMN = 14, 1500, 2**15
# Arrow's writers end a page at 1 MiB. A reader has one packed and unpacked, and a dictionary's too.
_ARROW_PAGES = 4 * MIB
# A batch as Arrow's columns, joined from groups of them, as a data frame and as an array.
_BATCH_COPIES = 4


def parquet_frames(path: Path) -> Iterator[pd.DataFrame]:
    """The file's rows, in batches."""
    from pyarrow import parquet

    require_memory(
        _PER_FOOTER_BYTE * _footer_bytes(path), f"The list of columns and row groups in {path}", briefly=True
    )
    try:
        with parquet.ParquetFile(path, buffer_size=2**14, pre_buffer=False) as file:
            width = max(file.metadata.num_columns, 1)
            rows = min(max(SLAB_BYTES // (8 * width), _FEWEST_ROWS), max(file.metadata.num_rows, 1))
            require_memory(_BATCH_COPIES * 8 * rows * width, f"Reading {path}", briefly=True)
            for batch in _batches(file, rows, path):
                yield batch.to_pandas(use_threads=False)
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error


def _footer_bytes(path: Path) -> int:
    """A file ends with its footer's length and ``PAR1``."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 8, 0))
        end = file.read()
    return int.from_bytes(end[:4], "little") if end[4:] == b"PAR1" else 0


def _batches(file: Any, rows: int, path: Path) -> Iterator[Any]:
    """The file's rows. If its columns cannot all be open in a third of the spare memory, a set is read at a time."""
    read, about = partial(file.iter_batches, rows, use_threads=current.get().threads > 1), file.metadata
    groups, schema = range(about.num_row_groups), file.schema_arrow
    # Other writers may put a whole column in one page, which is held packed and unpacked.
    pages = 2 * max((about.row_group(group).total_byte_size for group in groups), default=0) / max(len(schema), 1)
    pages = min(pages, _ARROW_PAGES) if about.created_by.startswith("parquet-cpp") else pages
    at_once, names = int(np.clip(spare_memory() / 3 / (pages + _PER_OPEN_COLUMN), 1, len(schema))), schema.names
    require_memory(pages, f"Reading a column of {path}", briefly=True)
    if at_once >= len(names):
        yield from read()
        return
    for group in groups:
        shelf, sets = Shelf(0), []
        for start in range(0, len(names), at_once):
            sets.append([shelf.put(_packed(batch)) for batch in read([group], names[start : start + at_once])])
        for numbers in zip(*sets, strict=True):
            parts = [pa.ipc.open_stream(pa.py_buffer(shelf.get(number))).read_all() for number in numbers]
            yield pa.Table.from_arrays([column for part in parts for column in part.columns], schema=schema)


def _packed(batch: pa.RecordBatch) -> np.ndarray:
    sink, batch = pa.BufferOutputStream(), batch.replace_schema_metadata()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def write_parquet(matrix: BlockMatrix, path: Path) -> None:
    """Write CpGs × samples as float64, with the CpGs as pandas' index."""
    from pyarrow import parquet

    # With r rows to a group, a column takes 24 r bytes while it is gathered and copied, and n / r footer entries.
    # Their sum is least where the two are equal.
    n_cpgs, n_samples = matrix.shape
    blocks = math.ceil(math.sqrt(n_cpgs * _PER_FOOTER_ENTRY / 24) / matrix.rows_per_block)
    rows = min(blocks * matrix.rows_per_block, n_cpgs)
    require_memory(n_samples * (24 * rows + _PER_FOOTER_ENTRY * n_cpgs / rows), "Writing this matrix as Parquet")
    schema = pa.Schema.from_pandas(pd.DataFrame(np.empty((0, n_samples)), matrix.cpgs[:0], matrix.samples))
    columns = iter(matrix.map(np.transpose, label="Writing"))
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for start in range(0, n_cpgs, rows):
            values = np.empty((n_samples, len(cpgs := matrix.cpgs[start : start + rows])))
            for first in range(0, len(cpgs), matrix.rows_per_block):
                values[:, first : first + matrix.rows_per_block] = next(columns)
            arrays = [pa.array(column, from_pandas=True) for column in (*values, cpgs)]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))
