"""The one way in for a matrix of methylation values: a study, purified samples or a panel."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from cytowas.errors import InputError
from cytowas.io import Source, describe
from cytowas.io.columns import Columns, check_sample_names
from cytowas.io.cpgs import base_names
from cytowas.io.matrix_frame import read_frame, read_parquet
from cytowas.io.matrix_text import Chunk, RowFilter, read_text
from cytowas.io.tables import existing_file
from cytowas.io.text import open_table
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.scales import with_scale_check
from cytowas.matrix.spool import Spool
from cytowas.numerics import Flags
from cytowas.options import Values, check_choice

_EXAMPLE_ROWS = 5


def read_betas(
    source: Source, *, values: Values | None = "beta", only: pd.Index | None = None, role: str = "the beta matrix"
) -> BlockMatrix:
    """Open a matrix as CpGs × samples, whichever way round it was saved.

    Parameters
    ----------
    source : a data frame, or the path of delimited text (compressed too) or Parquet
    values : the scale that the user stated; ``None`` for an input that must hold beta values
    only : base names of the CpGs that are needed. Other rows may be skipped.
    role : what to call a data frame in messages
    """
    check_choice("values", values or "beta", Values)
    name = describe(source, role)
    keep = None if only is None else _row_filter(only)
    if isinstance(source, pd.DataFrame):
        matrix = _assemble(*read_frame(source, name), name, values, in_memory=True)
    elif (path := existing_file(source, role)).suffix.lower() in (".parquet", ".pq"):
        columns, chunks = read_parquet(path)
        matrix = _assemble(columns, chunks if columns.samples_in_rows else _filter(chunks, keep), name, values)
    else:
        matrix = _read_text_file(path, keep, values)
    check_sample_names(matrix.samples, name)
    return with_scale_check(matrix, name, has_option=values is not None)


def _read_text_file(path: Path, keep: RowFilter | None, values: Values | None) -> BlockMatrix:
    with open_table(path) as table:
        return _assemble(*read_text(table, keep), str(path), values)


def _row_filter(only: pd.Index) -> RowFilter:
    """Keeps the wanted rows, and the file's first few so that a message can show what its IDs look like."""
    examples = [_EXAMPLE_ROWS]

    def keep(cpgs: pd.Index) -> Flags:
        wanted = base_names(cpgs).isin(only)
        wanted[: examples.pop() if examples else 0] = True
        return wanted

    return keep


def _filter(chunks: Iterable[Chunk], keep: RowFilter | None) -> Iterable[Chunk]:
    for ids, numbers in chunks:
        wanted = keep(ids) if keep else slice(None)
        yield ids[wanted], numbers[wanted]


def _assemble(
    columns: Columns, chunks: Iterable[Chunk], name: str, values: Values | None, in_memory: bool = False
) -> BlockMatrix:
    spool = Spool(len(columns.values), np.iinfo(np.int64).max) if in_memory else Spool(len(columns.values))
    parts = []
    for ids, numbers in chunks:
        parts.append(ids)
        spool.append(numbers)
    row_names, column_names = parts[0].append(parts[1:]), columns.names
    if (unnamed := np.flatnonzero(row_names == "")).size:
        after = f"the one after {row_names[unnamed[0] - 1]}" if unnamed[0] else "the first"
        raise InputError(f"{name} has a row with values but no ID: {after}. Name it or delete it.")
    if columns.samples_in_rows:
        return BlockMatrix(column_names.rename("cpg"), row_names.rename("sample"), spool[:].T, values or "beta")
    return BlockMatrix(row_names.rename("cpg"), column_names.rename("sample"), spool, values or "beta")
