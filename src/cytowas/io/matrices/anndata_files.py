"""AnnData objects, and the ``.h5ad`` and Zarr files that they are saved in. Files are streamed."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cytowas.errors import InputError
from cytowas.io.annotation.cpg_ids import look_like_cpgs
from cytowas.io.annotation.positions import COLUMNS, read_annotation
from cytowas.io.matrices.anndata_layout import CHUNK_ROWS, LABELS, Element, aligned, encoding, frame_elements
from cytowas.matrix.blocks import BlockMatrix, Rows
from cytowas.matrix.resources import require_memory
from cytowas.matrix.spool import SLAB_BYTES, Spool, Turned
from cytowas.options import Values
from cytowas.progress import track

_PLAIN_NUMBER = r"(?:-?(?:0|[1-9][0-9]{0,8})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|NA|)"
# A slash would nest a column, and a lone dot names its group.
_UNSAFE = r"[/\x00]|^\.$"
_DEPTH = "layers/depth"
# Measured: AnnData reads each name as a Python object, and an annotation is then checked as text.
_BYTES_PER_NAME, _BYTES_PER_CELL = 200, 100
# A slab as it is read, unpacked, gathered and turned.
_SLAB_COPIES = 4


def is_anndata(source: object) -> bool:
    """Whether this is an AnnData object, without importing the package."""
    return not isinstance(source, pd.DataFrame) and all(hasattr(source, name) for name in ("obs", "var", "X"))


def read_anndata(source: Any, name: str, scale: Values) -> BlockMatrix:
    """The matrix in ``X``, with the samples' table as its sheet and any positions and genes as its annotation."""
    if not isinstance(source, Path):
        return _as_matrix(source.obs, source.var, source.X, None, source.uns.get("build"), name, scale)
    with _needing_the_extra():
        import h5py
        import zarr
        from anndata.io import read_elem

    try:
        with nullcontext(zarr.open_group(source, mode="r")) if source.is_dir() else h5py.File(source) as root:
            obs, var = (_read_frame(root[axis], name) for axis in ("obs", "var"))
            values = root.get("X")
            values = values if values is None or hasattr(values, "shape") else _Sparse(values)
            # Another program's layer of that name may mean something else.
            depth = root.get(_DEPTH) if LABELS in root["obs"].attrs else None
            build = read_elem(root["uns/build"]) if "uns/build" in root else None
            return _as_matrix(obs, var, values, depth, build, name, scale)
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
        if getattr(error, "filename", None):
            raise
        raise InputError(f"{source} cannot be read as AnnData ({error}).") from error


class _Sparse:
    """A compressed sparse matrix in a file, sliced by its rows if CSR and by its columns if CSC."""

    def __init__(self, group: Any) -> None:
        self.format, self.shape = group.attrs["encoding-type"][:3], tuple(map(int, group.attrs["shape"]))
        self._data, self._indices, self._starts = group["data"], group["indices"], group["indptr"][:]
        self.dtype = self._data.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        from scipy.sparse import csr_array

        by_columns = self.format == "csc"
        lines = key[1] if by_columns else key
        starts = self._starts[lines.start : lines.stop + 1]
        stored, shape = slice(starts[0], starts[-1]), (len(starts) - 1, self.shape[not by_columns])
        slab = csr_array((self._data[stored], self._indices[stored], starts - starts[0]), shape)
        slab.check_format()
        return slab.toarray().T if by_columns else slab.toarray()


def _read_frame(group: Any, name: str) -> pd.DataFrame:
    from anndata.io import read_elem

    index = group[group.attrs["_index"]]
    n_rows, n_columns = getattr(index, "shape", None) or index["values"].shape, len(group.attrs["column-order"])
    require_memory(
        n_rows[0] * (_BYTES_PER_NAME + _BYTES_PER_CELL * n_columns), f"Reading the names in {name}", briefly=True
    )
    frame = read_elem(group)
    return frame.set_axis(list(group.attrs[LABELS]), axis=1) if LABELS in group.attrs else frame


def _as_matrix(
    obs: pd.DataFrame, var: pd.DataFrame, values: Any, depth: Any, build: str | None, name: str, scale: Values
) -> BlockMatrix:
    if values is None or 0 in values.shape:
        raise InputError(f"{name} has no values in X.")
    if values.shape != (len(obs), len(var)):
        raise InputError(f"{name} has {len(obs):,} × {len(var):,} names for values of shape {values.shape}.")
    cpg_axis = 0 if look_like_cpgs(obs.index) else 1
    probes, sheet = (var, obs) if cpg_axis else (obs, var)
    cpgs, samples = pd.Index(probes.index, dtype=str, name="cpg"), pd.Index(sheet.index, dtype=str, name="sample")
    annotation = None
    if {"chr", "pos"} <= set(probes.columns) or "gene" in probes:
        table = probes.filter(COLUMNS).set_axis(cpgs)
        table.attrs["build"] = build
        annotation = read_annotation(table)
    pa.default_memory_pool().release_unused()
    matrix = BlockMatrix(cpgs, samples, _rows(values, cpg_axis, name), scale, annotation=annotation)
    return replace(
        matrix,
        sheet=sheet.set_axis(samples) if sheet.shape[1] else None,
        depth=None if depth is None else BlockMatrix(cpgs, samples, _rows(depth, cpg_axis, name)),
    )


def _rows(values: Any, cpg_axis: int, name: str) -> Rows:
    """A dense or sparse array as rows of CpGs. It is read once, in slabs along the axis that its layout favours."""
    if isinstance(values, np.ndarray):
        return np.asarray(values).T if cpg_axis else np.asarray(values)
    shape, (rows, columns) = values.shape, getattr(values, "chunks", None) or (1, values.shape[1])
    axis = int(getattr(values, "format", None) == "csc" or columns * shape[0] < rows * shape[1])
    columns = columns if hasattr(values, "chunks") else 1
    thinnest, line_bytes = (rows, columns)[axis], shape[1 - axis] * values.dtype.itemsize
    step = thinnest * -(-SLAB_BYTES // (thinnest * line_bytes))
    require_memory(_SLAB_COPIES * min(step, shape[axis]) * line_bytes, f"Reading {name}", briefly=True)

    def slabs() -> Iterator[np.ndarray]:
        for start in track(starts := range(0, shape[axis], step), "Reading", len(starts)):
            slab = values[:, start : start + step] if axis else values[start : start + step]
            slab = slab.toarray() if hasattr(slab, "toarray") else np.asarray(slab)
            yield slab.T if axis else slab

    if axis != cpg_axis:
        return Turned(slabs())
    spool = Spool(shape[1 - axis])
    for slab in slabs():
        spool.append(slab)
    return spool


def write_h5ad(matrix: BlockMatrix, path: Path) -> None:
    """Write samples × CpGs as float32, a block at a time, with the sheet, annotation and depths."""
    with _needing_the_extra():
        import h5py

    probes = aligned(matrix.annotation, matrix.cpgs)
    # With its buffers on, HDF5 meets a full disk while it closes an array, and then crashes the process.
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 0, 0, 0)
    with _as_system_errors(path), h5py.File(h5py.h5f.create(os.fsencode(path), fapl=access)) as file:
        file.attrs.update(encoding("anndata", "0.1.0"))
        for name, frame in (("obs", _with_numbers(aligned(matrix.sheet, matrix.samples))), ("var", probes)):
            for element in frame_elements(name, frame, "_index", _UNSAFE):
                _write_element(file, element)
        for name in ("layers", "uns"):
            _write_element(file, Element(name, encoding("dict", "0.1.0")))
        if build := probes.attrs.get("build"):
            file.create_dataset("uns/build", data=build).attrs.update(encoding("string"))
        _write_values(file, "X", matrix)
        if matrix.depth:
            _write_values(file, _DEPTH, matrix.depth)


def _write_element(file: Any, element: Element) -> None:
    import h5py

    name, attributes, values = element
    if values is None:
        node = file.create_group(name)
    elif isinstance(values, pd.Index):
        node = file.create_dataset(name, (len(values),), h5py.string_dtype())
        for start in range(0, len(values), CHUNK_ROWS):
            node[start : start + CHUNK_ROWS] = values[start : start + CHUNK_ROWS].to_numpy(object)
    else:
        node = file.create_dataset(name, data=values)
    for key, value in attributes.items():
        node.attrs[key] = np.array(value, h5py.string_dtype()) if isinstance(value, list) else value


def _write_values(file: Any, name: str, matrix: BlockMatrix) -> None:
    rows = min(matrix.rows_per_block, len(matrix.cpgs))
    array = file.create_dataset(name, matrix.shape[::-1], np.float32, chunks=(len(matrix.samples), rows))
    array.attrs.update(encoding("array"))
    blocks = matrix.map(lambda block: np.ascontiguousarray(block.T, np.float32), label="Writing")
    for start, block in zip(range(0, len(matrix.cpgs), rows), blocks, strict=True):
        array[:, start : start + rows] = block


def _with_numbers(sheet: pd.DataFrame) -> pd.DataFrame:
    """Ages read from text must not come back as groups. Zero-padded and long IDs stay text."""

    def converted(column: pd.Series) -> pd.Series:
        is_text = pd.api.types.is_string_dtype(column.dtype)
        if is_text and column.dropna().astype(str).str.fullmatch(_PLAIN_NUMBER).all():
            return pd.to_numeric(column, errors="coerce")
        return column

    return pd.DataFrame({label: converted(column) for label, column in sheet.items()}, sheet.index)


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError("This format needs the anndata package: pip install 'cytowas[anndata]'.") from error


@contextmanager
def _as_system_errors(path: Path) -> Iterator[None]:
    """HDF5 reports a full disk as one of several exceptions, with the system's error number inside a long text."""
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:
        if not (number := re.search(r"errno = (\d+)", f"{error} {error.__context__}")):
            raise
        raise OSError(int(number[1]), os.strerror(int(number[1])), path.name) from error
