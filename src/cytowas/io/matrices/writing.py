"""Writes a matrix in the format that a path's ending names."""

import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from cytowas.errors import InputError
from cytowas.io.matrices.anndata_files import write_h5ad
from cytowas.io.matrices.parquet_files import write_parquet
from cytowas.io.matrices.r_files import write_rds
from cytowas.io.matrices.store import write_store
from cytowas.io.output import check_folder, write_csv
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import require_memory
from cytowas.stopping import stop_if_asked

Writer = Callable[[BlockMatrix, Path], None]
KEEP_SHEET = (".zarr", ".h5ad")
"""The formats that hold the sample sheet, annotation and depths too."""
# Measured: R data is written whole, from a Python object for each name and copies of the values.
_RDS_PER_CPG, _RDS_PER_VALUE = 600, 24


def check_destination(path: Path) -> Writer:
    """The writer for a path, after refusing an unknown ending and a path that is taken."""
    writer = next((write for ending, write in _WRITERS.items() if path.name.lower().endswith(ending)), None)
    if writer is None:
        raise InputError(f"Cannot tell the format of {path} from its ending. Use one of {', '.join(_WRITERS)}.")
    if os.path.lexists(path):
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
        stop_if_asked()
        # Renaming would replace a file that has appeared meanwhile.
        check_destination(path)
        partial.rename(path)


def _frames(matrix: BlockMatrix) -> Iterable[pd.DataFrame]:
    return matrix.map(lambda block, cpgs: pd.DataFrame(block, cpgs, matrix.samples), matrix.cpgs, label="Writing")


def _write_text(matrix: BlockMatrix, path: Path) -> None:
    from xopen import xopen

    with xopen(path, "wb", threads=0) as stream:
        for number, frame in enumerate(_frames(matrix)):
            write_csv(frame, stream, header=number == 0)


def _write_rds(matrix: BlockMatrix, path: Path) -> None:
    require_memory(len(matrix.cpgs) * (_RDS_PER_CPG + _RDS_PER_VALUE * len(matrix.samples)), "Writing R data")
    write_rds(matrix.to_frame(), path)


_WRITERS: dict[str, Writer] = {
    ".zarr": write_store,
    ".csv": _write_text,
    ".csv.gz": _write_text,
    ".parquet": write_parquet,
    ".h5ad": write_h5ad,
    ".rds": _write_rds,
}
