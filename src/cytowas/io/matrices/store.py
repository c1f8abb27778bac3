"""The store, ``betas.zarr``: a matrix with its sample sheet and annotation, laid out as AnnData in Zarr format 2.

Version 1: ``X`` is samples × CpGs, little-endian float32, in uncompressed Fortran-order tiles that each hold
every sample. A tile is therefore a block of CpGs × samples as it stands, and is mapped rather than decoded.
"""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from cytowas.errors import InputError
from cytowas.io import as_path
from cytowas.io.annotation.genome import as_chromosomes
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats, Integers

STORE = "betas.zarr"
FORMAT_VERSION = 1
_TILE_VALUES = 2**19
_FEWEST_TILE_ROWS = 256
_TILES_PER_READ = 8
_DEPTH = "layers/depth"
_VALUE = np.dtype("<f4")


def is_store(source: object) -> TypeGuard[str | os.PathLike[str]]:
    """Whether this is the path of a store that :func:`write_store` made, and not just any Zarr folder."""
    if not isinstance(source, str | os.PathLike):
        return False
    attributes = as_path(source) / ".zattrs"
    return attributes.is_file() and b'"cytowas"' in attributes.read_bytes()


def write_store(matrix: BlockMatrix, path: Path) -> None:
    """Write a new store, a few tiles at a time."""
    import zarr

    annotation = pd.DataFrame(index=matrix.cpgs) if matrix.annotation is None else matrix.annotation
    sheet = pd.DataFrame(index=matrix.samples) if matrix.sheet is None else matrix.sheet
    root = zarr.open_group(path, mode="w-", zarr_format=2)
    _write_frame(root, "obs", sheet.reindex(matrix.samples).rename_axis("sample"))
    _write_frame(root, "var", annotation.reindex(matrix.cpgs).rename_axis("cpg"))
    _write_values(root, path, "X", matrix)
    if matrix.depth:
        root.create_group("layers", attributes=_encoding("dict", "0.1.0"))
        _write_values(root, path, _DEPTH, matrix.depth)
    about = {"format_version": FORMAT_VERSION, "scale": matrix.scale, "build": annotation.attrs.get("build")}
    root.attrs.update({**_encoding("anndata", "0.1.0"), "cytowas": about})


def read_store(source: str | os.PathLike[str]) -> BlockMatrix:
    """Open a store. Values are read when they are needed."""
    import zarr

    path = as_path(source)
    try:
        root = zarr.open_group(path, mode="r", zarr_format=2)
        about: Any = root.attrs["cytowas"]
        version = about["format_version"]
        if version == FORMAT_VERSION:
            sheet, annotation = _read_frame(root["obs"]), _read_frame(root["var"])
            matrix = _open_values(root, path, "X", annotation.index, sheet.index)
            depth = _open_values(root, path, _DEPTH, annotation.index, sheet.index) if _DEPTH in root else None
    except (KeyError, ValueError, TypeError, RuntimeError, OSError) as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Copy the whole folder again.") from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} is a store of format version {version}, and this cytowas reads version {FORMAT_VERSION}. "
            "Upgrade cytowas."
        )
    if "chr" in annotation:
        annotation["chr"] = as_chromosomes(annotation["chr"])
    annotation.attrs["build"] = about["build"]
    sheet_or_none, annotation_or_none = (frame if frame.shape[1] else None for frame in (sheet, annotation))
    return replace(matrix, scale=about["scale"], depth=depth, sheet=sheet_or_none, annotation=annotation_or_none)


@dataclass(frozen=True)
class _Tiles:
    folder: Path
    shape: tuple[int, int]
    tile_rows: int
    in_shared_files = True

    def __getitem__(self, rows: slice | Integers) -> Floats:
        positions = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        tiles, local = np.divmod(positions, self.tile_rows)
        numbers, starts = np.unique(tiles, return_index=True)
        values = np.empty((len(positions), self.shape[1]))
        for tile, start, stop in zip(numbers, starts, [*starts[1:], len(positions)], strict=False):
            mapped = np.memmap(self.folder / f"0.{tile}", _VALUE, "r", shape=(self.tile_rows, self.shape[1]))
            values[start:stop] = mapped if stop - start == self.tile_rows else mapped[local[start:stop]]
        return values


def _write_values(root: Any, path: Path, name: str, matrix: BlockMatrix) -> None:
    n_cpgs, n_samples = matrix.shape
    rows = min(max(_TILE_VALUES // n_samples, _FEWEST_TILE_ROWS), n_cpgs)
    root.create_array(
        name,
        shape=(n_samples, n_cpgs),
        chunks=(n_samples, rows),
        dtype=_VALUE,
        order="F",
        compressors=None,
        fill_value=np.nan,
        attributes=_encoding("array"),
    )

    folder = path.absolute() / name

    def write(block: Floats, positions: range) -> None:
        for start in range(0, len(block), rows):
            tile = np.full((rows, n_samples), np.nan, _VALUE)
            tile[: len(block) - start] = block[start : start + rows]
            (folder / f"0.{positions[start] // rows}").write_bytes(tile.data)

    list(replace(matrix, block_rows=rows * _TILES_PER_READ).map(write, range(n_cpgs), label="Storing"))


def _open_values(root: Any, path: Path, name: str, cpgs: pd.Index, samples: pd.Index) -> BlockMatrix:
    array = root[name]
    width, rows = array.chunks
    if (array.shape, width, array.dtype, array.order) != ((len(samples), len(cpgs)), len(samples), _VALUE, "F"):
        raise ValueError(f"{name} is not laid out as it was written")
    for tile in range(-(-len(cpgs) // rows)):
        if (path / name / f"0.{tile}").stat().st_size != rows * width * _VALUE.itemsize:
            raise ValueError(f"{name}/0.{tile} is cut short")
    return BlockMatrix(cpgs, samples, _Tiles(path.absolute() / name, (len(cpgs), width), rows), block_rows=rows)


def _encoding(kind: str, version: str = "0.2.0") -> dict[str, Any]:
    return {"encoding-type": kind, "encoding-version": version}


def _write_frame(root: Any, name: str, frame: pd.DataFrame) -> None:
    # A column is a folder, so its name must be safe as one. The names as given are kept beside them.
    labels, keys = [str(label) for label in frame.columns], [frame.index.name]
    for label in labels:
        key = re.sub(r'^\.|[. ]$|[\x00-\x1f/\\:*?"<>|]', "_", label[:60]) or "_"
        while key.casefold() in map(str.casefold, keys):
            key += "_"
        keys.append(key)
    layout = {"_index": keys[0], "column-order": keys[1:], "cytowas-columns": labels}
    group = root.create_group(name, attributes=_encoding("dataframe") | layout)
    _write_array(group, keys[0], frame.index.to_numpy(object))
    for key, (_, column) in zip(keys[1:], frame.items(), strict=True):
        if isinstance(column.dtype, pd.Int64Dtype):
            parts = group.create_group(key, attributes=_encoding("nullable-integer", "0.1.0"))
            _write_array(parts, "values", column.fillna(0).to_numpy(np.int64))
            _write_array(parts, "mask", column.isna().to_numpy())
        elif pd.api.types.is_numeric_dtype(column):
            _write_array(group, key, column.to_numpy(column.dtype if isinstance(column.dtype, np.dtype) else float))
        else:
            is_text = not isinstance(column.dtype, pd.CategoricalDtype)
            levels = pd.Categorical(column.astype(str) if is_text else column)
            about = {"ordered": bool(levels.ordered), "cytowas-text": is_text}
            parts = group.create_group(key, attributes=_encoding("categorical") | about)
            _write_array(parts, "codes", levels.codes)
            _write_array(parts, "categories", levels.categories.astype(str).to_numpy(object))


def _write_array(group: Any, key: str, values: np.ndarray) -> None:
    is_text = values.dtype == object
    array = group.create_array(
        key,
        shape=values.shape,
        chunks=(max(len(values), 1),),
        dtype=str if is_text else values.dtype,
        attributes=_encoding("string-array" if is_text else "array"),
        config={"write_empty_chunks": True},
    )
    array[:] = values


def _read_frame(group: Any) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for key, label in zip(group.attrs["column-order"], group.attrs["cytowas-columns"], strict=True):
        node = group[key]
        if node.attrs["encoding-type"] == "nullable-integer":
            columns[label] = pd.arrays.IntegerArray(_read_array(node["values"]), _read_array(node["mask"]))
        elif node.attrs["encoding-type"] == "categorical":
            levels, codes = pd.Index(_read_array(node["categories"]), dtype=str), _read_array(node["codes"])
            columns[label] = (
                levels.array.take(codes, allow_fill=True)
                if node.attrs["cytowas-text"]
                else pd.Categorical.from_codes(codes, levels, node.attrs["ordered"])
            )
        else:
            columns[label] = _read_array(node)
    key = group.attrs["_index"]
    return pd.DataFrame(columns, pd.Index(_read_array(group[key]), dtype=str, name=key))


def _read_array(array: Any) -> np.ndarray:
    # Zarr reads a lost chunk as its fill value.
    if array.nchunks_initialized < array.nchunks:
        raise ValueError(f"{array.path} has no data")
    values = array[:]
    return values.astype(object) if values.dtype.kind == "T" else values
