"""Writes a matrix in the format that a path's ending names."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from cytowas.errors import InputError
from cytowas.io.matrices.anndata_files import write_h5ad
from cytowas.io.matrices.r_files import write_rds
from cytowas.io.matrices.store import write_store
from cytowas.io.output import check_folder, write_csv
from cytowas.matrix.blocks import BlockMatrix

Writer = Callable[[BlockMatrix, Path], None]
KEEP_SHEET = (".zarr", ".h5ad")
"""The formats that hold the sample sheet, annotation and depths too."""


def check_destination(path: Path) -> Writer:
    """The writer for a path, after refusing an unknown ending and a path that is taken."""
    writer = next((write for ending, write in _WRITERS.items() if path.name.lower().endswith(ending)), None)
    if writer is None:
        raise InputError(f"Cannot tell the format of {path} from its ending. Use one of {', '.join(_WRITERS)}.")
    if path.exists():
        raise InputError(f"{path} already exists. Remove it, or choose another name.")
    check_folder(path.parent)
    return writer


def write_matrix(matrix: BlockMatrix, path: Path) -> None:
    """Write a new file, which appears whole or not at all."""
    writer = check_destination(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".cytowas-", path.parent, ignore_cleanup_errors=True) as staging:
        # Writers know an ending only in lower case.
        partial = Path(staging, path.name.lower())
        writer(matrix, partial)
        partial.rename(path)


def _frames(matrix: BlockMatrix) -> Iterable[pd.DataFrame]:
    return matrix.map(lambda block, cpgs: pd.DataFrame(block, cpgs, matrix.samples), matrix.cpgs, label="Writing")


def _write_text(matrix: BlockMatrix, path: Path) -> None:
    from xopen import xopen

    with xopen(path, "wb", threads=0) as stream:
        for number, frame in enumerate(_frames(matrix)):
            write_csv(frame, stream, header=number == 0)


def _write_parquet(matrix: BlockMatrix, path: Path) -> None:
    from pyarrow import parquet

    tables = (pa.Table.from_pandas(frame) for frame in _frames(matrix))
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


_WRITERS: dict[str, Writer] = {
    ".zarr": write_store,
    ".csv": _write_text,
    ".csv.gz": _write_text,
    ".parquet": _write_parquet,
    ".h5ad": write_h5ad,
    ".rds": lambda matrix, path: write_rds(matrix.to_frame(), path),
}
