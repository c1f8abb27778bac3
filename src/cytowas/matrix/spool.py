"""Keeps values for later passes, so that an input is parsed once: in memory if they fit, or else on disk."""

import math
import mmap
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np

from cytowas.matrix.resources import movable, spare_memory
from cytowas.numerics import Floats, Integers

SLAB_BYTES = 2**24
"""Large enough that the cost of each call is lost, and small beside any run's memory."""


class Shelf:
    """Arrays in memory while they fit within ``in_memory`` bytes, and then all in one temporary file.

    By default that is a third of the run's spare memory. The file has no name, so not even SIGKILL leaves it behind.
    """

    def __init__(self, in_memory: float | None = None) -> None:
        self._room = spare_memory() / 3 if in_memory is None else in_memory
        self._arrays: list[np.ndarray | _OnDisk] = []
        self._n_on_disk = 0
        self._lock = threading.RLock()
        if in_memory != math.inf:
            movable[id(self)] = self

    def put(self, array: np.ndarray) -> int:
        """Keep an array, and return its number. Threads may share a shelf."""
        with self._lock:
            self._room -= array.nbytes
            self._arrays.append(array)
            # Once the whole cannot stay, keeping a part would save little, and the analysis needs the room.
            if self._room < 0:
                self.move_to_disk()
            return len(self._arrays) - 1

    def move_to_disk(self) -> None:
        """Free the memory of the arrays so far, and of those to come."""
        with self._lock:
            self._room = 0
            for number in range(self._n_on_disk, len(self._arrays)):
                if isinstance(held := self._arrays[number], np.ndarray) and held.size:
                    self._arrays[number] = self._write(held)
            self._n_on_disk = len(self._arrays)

    def get(self, number: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        """An array's rows from ``start`` to ``stop``, not to be written to."""
        array = self._arrays[number]
        if isinstance(array, np.ndarray):
            return array[start:stop]
        shape = ((array.shape[0] if stop is None else stop) - start, *array.shape[1:])
        row_bytes = math.prod(shape[1:]) * array.dtype.itemsize
        pages, lead = divmod(array.offset + start * row_bytes, mmap.ALLOCATIONGRANULARITY)
        length, offset = lead + shape[0] * row_bytes, pages * mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(self._file.fileno(), length, access=mmap.ACCESS_READ, offset=offset)
        return np.frombuffer(mapped, array.dtype, offset=lead).reshape(shape)

    def _write(self, array: np.ndarray) -> "_OnDisk":
        try:
            # NumPy is slow on numbers that do not start at a multiple of their size.
            offset = self._file.seek(-self._file.tell() % 8, 1)
            rest = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            while len(rest):
                rest = rest[self._file.write(rest.data) :]
        except OSError as error:
            reason = f"{error.strerror}. Values that do not fit in memory are kept there: set TMPDIR to a larger disk."
            raise OSError(error.errno, reason, tempfile.gettempdir()) from error
        return _OnDisk(offset, array.shape, array.dtype)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0, prefix="cytowas-")  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


@dataclass(frozen=True)
class _OnDisk:
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class Spool:
    """Rows appended in chunks, on a shelf of their own with room for ``in_memory`` bytes, or on a shared one."""

    def __init__(self, width: int, in_memory: float | Shelf | None = None) -> None:
        self.width = width
        self._shelf = in_memory if isinstance(in_memory, Shelf) else Shelf(in_memory)
        self._chunks: list[int] = []
        self._starts = [0]

    def append(self, chunk: Floats) -> None:
        # A chunk on disk counts as memory while it is mapped, even if few of its rows are wanted.
        for slab in slabs(chunk):
            self._starts.append(self._starts[-1] + len(slab))
            self._chunks.append(self._shelf.put(slab))

    def __getitem__(self, rows: slice | Integers) -> Floats:
        positions = np.arange(*rows.indices(self._starts[-1])) if isinstance(rows, slice) else rows
        edges = np.searchsorted(positions, self._starts)
        pieces = []
        for index in np.flatnonzero(np.diff(edges)):
            local = positions[edges[index] : edges[index + 1]] - self._starts[index]
            values = self._shelf.get(self._chunks[index], int(local[0]), int(local[-1]) + 1)
            pieces.append(values if len(values) == len(local) else values[local - local[0]])
        return pieces[0] if len(pieces) == 1 else np.concatenate([np.empty((0, self.width)), *pieces])

    def turned(self) -> "Turned":
        """The same values with rows and columns exchanged."""
        return Turned(map(self._shelf.get, self._chunks))


class Turned:
    """Hands out the columns of a table as rows, given its rows in chunks: CpGs, from a few samples at a time."""

    def __init__(self, chunks: Iterable[Floats], in_memory: float | None = None) -> None:
        shelf = Shelf(in_memory)
        self._spools: list[Spool] = []
        for chunk in _gathered(chunks):
            self._spools.append(spool := Spool(len(chunk), shelf))
            spool.append(np.ascontiguousarray(chunk.T))

    def __getitem__(self, rows: slice | Integers) -> Floats:
        block, end = np.empty((0, 0)), 0
        for spool in self._spools:
            part = spool[rows]
            block = block if end else np.empty((len(part), sum(each.width for each in self._spools)))
            block[:, end : end + spool.width] = part
            end += spool.width
        return block


def slabs(array: np.ndarray) -> Iterator[np.ndarray]:
    """An array's rows, about :data:`SLAB_BYTES` at a time."""
    step = max(SLAB_BYTES // max(array[:1].nbytes, 1), 1)
    return (array[start : start + step] for start in range(0, len(array), step))


def _gathered(chunks: Iterable[Floats]) -> Iterator[Floats]:
    waiting, size = [], 0
    for chunk in chunks:
        waiting.append(chunk)
        if (size := size + chunk.nbytes) >= SLAB_BYTES:
            yield chunk if len(waiting) == 1 else np.concatenate(waiting)
            waiting, size = [], 0
    if waiting:
        yield np.concatenate(waiting)
