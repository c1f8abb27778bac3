"""A store's values: uncompressed tiles of CpGs × samples, one to a file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from io import FileIO
from itertools import pairwise
from pathlib import Path

import numpy as np
from xxhash import xxh3_64, xxh3_64_hexdigest

from cytowas.errors import InputError
from cytowas.io.matrices.anndata_layout import encoding
from cytowas.io.matrices.store.folder import FolderReader, FolderWriter
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import current, spare_memory
from cytowas.numerics import Floats, Integers

_VALUE = np.dtype("<f4")
_TILE_VALUES = 2**19
_FEWEST_TILE_ROWS = 256
# Sources with a file for each sample pay for each read, so several tiles are read at once if there is room.
_MOST_TILES_PER_READ = 8
# A block as it is read, its steps' temporary arrays, and the tile.
_BYTES_PER_VALUE_WRITTEN = 40
# A usual tile is read at once. A wider one is read in pieces that stay in cache while they are hashed and converted.
_PIECE_BYTES = _TILE_VALUES * _VALUE.itemsize
# Copying this many unwanted bytes takes about as long as another call to skip them.
_GAP_BYTES = 2**15


def damaged(store: Path, reason: object) -> InputError:
    """The error for a store that is not as it was written."""
    return InputError(f"{store} is damaged or incomplete ({reason}). Copy the whole folder again, or write it anew.")


def write_tiles(folder: FolderWriter, name: str, matrix: BlockMatrix) -> None:
    """Write the array ``name``, a few tiles at a time."""
    n_cpgs, n_samples = matrix.shape
    rows, root = min(max(_TILE_VALUES // n_samples, _FEWEST_TILE_ROWS), n_cpgs), folder.path.absolute()
    layout = {"shape": [n_samples, n_cpgs], "chunks": [n_samples, rows], "dtype": _VALUE.str, "order": "F"}
    folder.describe_array(name, encoding("array"), layout | {"fill_value": "NaN"})

    def write(block: Floats, positions: range) -> dict[str, str]:
        checksums = {}
        for start in range(0, len(block), rows):
            tile, file = np.full((rows, n_samples), np.nan, _VALUE), f"{name}/0.{positions[start] // rows}"
            tile[: len(block) - start] = block[start : start + rows]
            (root / file).write_bytes(tile.data)
            checksums[file] = xxh3_64_hexdigest(tile.data)
        return checksums

    room = spare_memory() / (current.get().threads * _BYTES_PER_VALUE_WRITTEN * rows * n_samples)
    block_rows = rows * int(np.clip(room, 1, _MOST_TILES_PER_READ))
    for checksums in replace(matrix, block_rows=block_rows).map(write, range(n_cpgs), label="Storing"):
        folder.checksums.update(checksums)


def open_tiles(folder: FolderReader, name: str, shape: tuple[int, int], limits: tuple[float, float]) -> "Tiles":
    """The array ``name``, once every tile is seen to be there and of full size."""
    layout = folder.metadata(f"{name}/.zarray")
    width, rows = layout["chunks"]
    found = layout["shape"][::-1], width, layout["dtype"], layout["order"], layout["compressor"]
    if found != (list(shape), shape[1], _VALUE.str, "F", None):
        raise ValueError(f"{name} is not laid out as it was written")
    modified = []
    for tile in range(-(-shape[0] // rows)):
        status = (folder.path / name / f"0.{tile}").stat()
        if status.st_size != rows * width * _VALUE.itemsize:
            raise ValueError(f"{name}/0.{tile} is not of the size that was written")
        modified.append(status.st_mtime_ns)
    checksums = folder.checksums and [folder.checksums[f"{name}/0.{tile}"] for tile in range(len(modified))]
    return Tiles(folder.path.absolute(), name, shape, rows, checksums or None, limits, modified)


@dataclass(frozen=True)
class Tiles:
    """Hands out rows. A tile is checked whole when it is first read, and again if its file has changed since.

    Files are read and not mapped, because the system kills a process whose mapped file is cut.
    """

    store: Path
    name: str
    shape: tuple[int, int]
    tile_rows: int
    checksums: list[str] | None
    """``None`` for format version 1, where the next two stand in."""
    limits: tuple[float, float]
    modified: list[int]
    """Each file's time of modification when the store was opened."""
    checked: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """The state of each file when it was checked."""
    in_shared_files = True

    def __getitem__(self, rows: slice | Integers) -> Floats:
        positions = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        edges = np.searchsorted(positions, self.tile_rows * np.arange(len(self.modified) + 1))
        values = np.empty((len(positions), self.shape[1]))
        for tile in np.flatnonzero(np.diff(edges)).tolist():
            part = slice(edges[tile], edges[tile + 1])
            try:
                with FileIO(self.store / self.name / f"0.{tile}") as file:
                    self._read_tile(file, tile, positions[part] - tile * self.tile_rows, values[part])
            except FileNotFoundError as error:
                raise self._changed(tile) from error
        return values

    def _read_tile(self, file: FileIO, tile: int, wanted: Integers, values: Floats) -> None:
        state = _state(file)
        whole, digest = self.checked.get(tile) != state, xxh3_64()
        if self.checksums is None and state[0] != self.modified[tile]:
            raise self._changed(tile)
        row_bytes = self.shape[1] * _VALUE.itemsize
        buffer = np.empty((max(_PIECE_BYTES // row_bytes, 1), self.shape[1]), _VALUE)
        for start, stop, part in self._pieces(wanted, len(buffer), whole):
            piece = buffer[: stop - start]
            file.seek(start * row_bytes)
            if file.readinto(piece.data) != piece.nbytes:
                raise self._changed(tile)
            if whole and self.checksums:
                digest.update(piece.data)
            elif whole and len(strays := piece[(piece < self.limits[0]) | (piece > self.limits[1])]):
                raise damaged(self.store, f"{self.name}/0.{tile} has the impossible value {strays[0]:.3g}")
            # A damaged value may be a signalling NaN, which is reported below.
            with np.errstate(invalid="ignore"):
                values[part] = piece if part.stop - part.start == len(piece) else piece[wanted[part] - start]
        if whole and self.checksums and digest.hexdigest() != self.checksums[tile]:
            if state[0] != self.modified[tile]:
                raise self._changed(tile)
            raise damaged(self.store, f"{self.name}/0.{tile} does not match its checksum")
        if not (whole and self.checksums) and _state(file)[0] != state[0]:
            raise self._changed(tile)
        self.checked[tile] = state

    def _pieces(self, wanted: Integers, most: int, whole: bool) -> Iterator[tuple[int, int, slice]]:
        """Runs of at most ``most`` rows to read, and the part of ``wanted`` that each holds."""
        if whole or len(wanted) == self.tile_rows:
            bounds = [*range(0, self.tile_rows, most), self.tile_rows]
            for (start, stop), cut in zip(pairwise(bounds), pairwise(wanted.searchsorted(bounds)), strict=True):
                yield start, stop, slice(*cut)
            return
        far = (np.diff(wanted) - 1) * self.shape[1] * _VALUE.itemsize > _GAP_BYTES
        for first, last in pairwise([0, *np.flatnonzero(far | (np.diff(wanted // most) > 0)) + 1, len(wanted)]):
            yield int(wanted[first]), int(wanted[last - 1]) + 1, slice(first, last)

    def _changed(self, tile: int) -> InputError:
        return InputError(
            f"{self.store} was changed, replaced or removed after it was opened ({self.name}/0.{tile} differs). "
            "Run again when nothing else is writing to it."
        )


def _state(file: FileIO) -> tuple[int, ...]:
    """The time of modification, which a program can set back, and then what it cannot."""
    status = os.fstat(file.fileno())
    return status.st_mtime_ns, status.st_ctime_ns, status.st_ino
