"""The store, ``betas.zarr``: a matrix with its sample sheet and annotation, laid out as AnnData in Zarr format 2.

``X`` is samples × CpGs, little-endian float32, in uncompressed Fortran-order tiles that each hold every sample. A tile
is therefore a block of CpGs × samples as it stands. Format version 2 adds a checksum for every file.
"""

import json
import os
from pathlib import Path
from typing import Any, TypeGuard

import pandas as pd
from xxhash import xxh3_64_hexdigest

from cytowas.errors import InputError, counted
from cytowas.io import as_path
from cytowas.io.annotation.genome import as_chromosomes
from cytowas.io.matrices.anndata_layout import LABELS, Element, aligned, encoding, frame_elements
from cytowas.io.matrices.store.folder import FolderReader, FolderWriter, as_json
from cytowas.io.matrices.store.tiles import damaged, open_tiles, write_tiles
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import require_memory

STORE = "betas.zarr"
FORMAT_VERSION = 2
_DEPTH = "layers/depth"
_ROOT = ".zattrs"
# A column is a folder, so its name must be short, and safe as one on any system.
_UNSAFE = r'(?s)(?<=^.{60}).+|^\.|[. ]$|[\x00-\x1f/\\:*?"<>|]'
# What version 1 can hold. ComBat on the beta scale does not clip, so betas may lie well outside 0 to 1.
_LIMITS = {"beta": (-1.0, 2.0), "percent": (-100.0, 200.0), "m": (-100.0, 100.0), "depth": (0.0, 2.0**31)}
# Measured: a name, a position and their copies while they are decoded.
_BYTES_PER_CPG = 50


def is_store(source: object) -> TypeGuard[str | os.PathLike[str]]:
    """Whether this is the path of a store that :func:`write_store` made, and not just any Zarr folder.

    Either of two files marks it, so that damage to one cannot pass it off as another program's.
    """
    if not isinstance(source, str | os.PathLike):
        return False
    marks = (as_path(source) / name for name in (_ROOT, f"obs/{_ROOT}"))
    return any(path.is_file() and b'"cytowas' in path.read_bytes() for path in marks)


def write_store(matrix: BlockMatrix, path: Path) -> None:
    """Write a new store, a few tiles at a time."""
    path.mkdir(parents=True)
    folder, annotation = FolderWriter(path), aligned(matrix.annotation, matrix.cpgs)
    for name, frame, key in (("obs", aligned(matrix.sheet, matrix.samples), "sample"), ("var", annotation, "cpg")):
        for element in frame_elements(name, frame, key, _UNSAFE):
            folder.add(element)
    write_tiles(folder, "X", matrix)
    if matrix.depth:
        folder.add(Element("layers", encoding("dict", "0.1.0")))
        write_tiles(folder, _DEPTH, matrix.depth)
    (path / ".zgroup").write_bytes(group := as_json({"zarr_format": 2}))
    checksums = folder.checksums | {".zgroup": xxh3_64_hexdigest(group)}
    about = {"format_version": FORMAT_VERSION, "scale": matrix.scale, "build": annotation.attrs.get("build")}
    (path / _ROOT).write_bytes(_sealed(about | {"checksums": checksums}))


def read_store(source: str | os.PathLike[str]) -> BlockMatrix:
    """Open a store. Values are read, and checked, when they are needed."""
    path = as_path(source)
    try:
        opened = (path / _ROOT).stat().st_mtime_ns
        about = _read_root(path)
        matrix = _read_matrix(FolderReader(path, about.get("checksums")), about)
        if (path / _ROOT).stat().st_mtime_ns != opened:
            raise InputError(f"{path} was replaced while it was being opened. Run again when nothing is writing to it.")
    except (InputError, PermissionError):
        raise
    except (ArithmeticError, AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise damaged(path, error) from error
    return matrix


def _sealed(about: dict[str, Any]) -> bytes:
    """The root's attributes, which have every other file's checksum, with a checksum of their own."""
    rest = {key: value for key, value in about.items() if key != "seal"}
    return as_json(encoding("anndata", "0.1.0") | {"cytowas": rest | {"seal": xxh3_64_hexdigest(as_json(rest))}})


def _read_root(path: Path) -> dict[str, Any]:
    text = (path / _ROOT).read_bytes()
    about = json.loads(text)["cytowas"]
    if (version := about["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{path} is a store of format version {version}, and this cytowas reads up to version {FORMAT_VERSION}. "
            "Upgrade cytowas."
        )
    if (version != 1 or "checksums" in about) and text != _sealed(about):
        raise ValueError(f"{_ROOT} does not match its checksum")
    return about


def _read_matrix(folder: FolderReader, about: dict[str, Any]) -> BlockMatrix:
    # The files that only other programs need are checked too.
    for name in folder.checksums or ():
        if name.endswith((".zgroup", ".zattrs")):
            folder.read(name)
    _, n_cpgs = folder.metadata("X/.zarray")["shape"]
    require_memory(_BYTES_PER_CPG * n_cpgs, f"Opening the {counted(n_cpgs, 'CpG')} of {folder.path}")
    sheet, annotation = _read_frame(folder, "obs"), _read_frame(folder, "var")
    if "chr" in annotation:
        annotation["chr"] = as_chromosomes(annotation["chr"])
    annotation.attrs["build"] = about["build"]

    def values(name: str, holds: str, **extras: Any) -> BlockMatrix:
        tiles = open_tiles(folder, name, (len(annotation), len(sheet)), _LIMITS[holds])
        return BlockMatrix(annotation.index, sheet.index, tiles, block_rows=tiles.tile_rows, **extras)

    return values(
        "X",
        about["scale"],
        scale=about["scale"],
        depth=values(_DEPTH, "depth") if folder.has("layers") or folder.has("layers/.zgroup") else None,
        sheet=sheet if sheet.shape[1] else None,
        annotation=annotation if annotation.shape[1] else None,
    )


def _read_frame(folder: FolderReader, name: str) -> pd.DataFrame:
    layout = folder.metadata(f"{name}/.zattrs")
    keys = zip(layout[LABELS], layout["column-order"], strict=True)
    columns = {label: _read_column(folder, f"{name}/{key}") for label, key in keys}
    index = pd.Index(folder.array(f"{name}/{layout['_index']}"), name=layout["_index"])
    return pd.DataFrame(columns, index, copy=False)


def _read_column(folder: FolderReader, name: str) -> Any:
    about = folder.metadata(f"{name}/.zattrs")
    if about["encoding-type"] == "nullable-integer":
        return pd.arrays.IntegerArray(folder.array(f"{name}/values"), folder.array(f"{name}/mask"))
    if about["encoding-type"] != "categorical":
        return folder.array(name)
    levels, codes = pd.Index(folder.array(f"{name}/categories")), folder.array(f"{name}/codes")
    if about["cytowas-text"]:
        return levels.array.take(codes, allow_fill=True)
    return pd.Categorical.from_codes(codes, levels, about["ordered"])
