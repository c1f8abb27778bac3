"""Keeps parsed rows for later passes, so that text is parsed once."""

import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path

import numpy as np

from cytowas.matrix.resources import spare_memory
from cytowas.numerics import Floats, Integers


class Spool:
    """Rows appended in chunks: in memory while they fit within ``in_memory`` bytes, then in temporary files.

    By default that is a third of the run's spare memory.
    """

    def __init__(self, width: int, in_memory: float | None = None) -> None:
        self._width = width
        self._room = spare_memory() / 3 if in_memory is None else in_memory
        self._chunks: list[Floats | Path] = []
        self._starts = [0]

    def append(self, chunk: Floats) -> None:
        self._room -= chunk.nbytes
        self._starts.append(self._starts[-1] + len(chunk))
        self._chunks.append(chunk)
        # Once the whole cannot stay, keeping a part would save little, and the analysis needs the room.
        for index in reversed(range(len(self._chunks) if self._room < 0 else 0)):
            if isinstance(values := self._chunks[index], Path):
                break
            path = self._chunks[index] = self._folder / f"{index}.npy"
            np.save(path, values)

    def __getitem__(self, rows: slice | Integers) -> Floats:
        positions = np.arange(*rows.indices(self._starts[-1])) if isinstance(rows, slice) else rows
        edges = np.searchsorted(positions, self._starts)
        pieces = []
        for index in np.flatnonzero(np.diff(edges)):
            chunk = self._chunks[index]
            values = np.load(chunk, mmap_mode="r") if isinstance(chunk, Path) else chunk
            local = positions[edges[index] : edges[index + 1]] - self._starts[index]
            unbroken = local[-1] - local[0] + 1 == len(local)
            pieces.append(values[local[0] : local[-1] + 1] if unbroken else values[local])
        return pieces[0] if len(pieces) == 1 else np.concatenate([np.empty((0, self._width)), *pieces])

    @cached_property
    def _folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="cytowas-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder
