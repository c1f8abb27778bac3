"""CpGs in the order of the genome, and reading a matrix in that order within the run's memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from cytowas.io.annotation.genome import loci
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.resources import spare_memory
from cytowas.numerics import Flags, Floats, Integers
from cytowas.progress import track

R = TypeVar("R")

MAX_GAP = 500
"""Neighbours in a region are at most this many bases apart, as in dmrff."""

_CHUNK_VALUES, _CHUNK_ROWS = 2**19, (128, 1024)
# An array's probes are not stored in genome order, so each batch visits the whole file: few large ones are quickest.
_BATCH_BYTES = 2**28


@dataclass(frozen=True, eq=False)
class Layout:
    """Some of a table's CpGs, sorted by position. A CpG's *place* is its rank in that order."""

    rows: Integers
    """Each place's row in the table."""
    sites: Integers
    """Each place's locus, as from :func:`~cytowas.io.annotation.genome.loci`."""

    @classmethod
    def of(cls, table: pd.DataFrame, usable: Flags | bool = True) -> Self:
        """The ``usable`` rows of a table with ``chr`` and ``pos`` that have a position."""
        sites = loci(table["chr"], table["pos"])
        rows = np.flatnonzero((sites >= 0) & usable)
        rows = rows[np.argsort(sites[rows], kind="stable")]
        return cls(rows, sites[rows])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Integers | Flags | slice) -> Self:
        return type(self)(self.rows[places], self.sites[places])

    @cached_property
    def following(self) -> Integers:
        """How many CpGs follow each one in its cluster, which ends at a gap of more than ``MAX_GAP``."""
        last = np.flatnonzero(np.append(np.diff(self.sites) > MAX_GAP, True)[: len(self)])
        return np.repeat(last, np.diff(last, prepend=-1)) - np.arange(len(self))

    @property
    def has_neighbour(self) -> Flags:
        followed = self.following > 0
        return followed | np.roll(followed, 1)

    def chunks(self, n_samples: int, overlap: int) -> list[range]:
        """Runs of places that fit in cache. Each reaches ``overlap`` places into the next, or to its cluster's end.

        They depend on neither the memory nor the threads of the run, and so no result does.
        """
        size = int(np.clip(_CHUNK_VALUES // n_samples, *_CHUNK_ROWS))
        stops = np.minimum(np.arange(size, len(self) + size, size), len(self))
        stops += np.minimum(self.following[stops - 1], overlap)
        return [range(number * size, stop) for number, stop in enumerate(stops)]


def map_chunks(
    function: Callable[..., R],
    matrix: BlockMatrix,
    layout: Layout,
    chunks: Sequence[range],
    prepare: Callable[[Floats], tuple[Any, ...]],
    label: str = "",
) -> Iterator[R]:
    """``function(number, *arrays)`` for each chunk, with the arrays that ``prepare`` makes of its rows in genome order.

    ``prepare`` must treat each row on its own.
    """

    def results() -> Iterator[R]:
        blank = prepare(matrix.read(layout.rows[:1]))
        room = np.clip(spare_memory() / 3, 1, _BATCH_BYTES) / sum(array.nbytes for array in blank)
        at_once = max(int(room / max(map(len, chunks))), 1)
        for first in range(0, len(chunks), at_once):
            yield from batch(range(first, min(first + at_once, len(chunks))), blank)

    def batch(numbers: range, blank: tuple[Any, ...]) -> Iterator[R]:
        start = chunks[numbers[0]].start
        rows = layout.rows[start : max(chunks[number].stop for number in numbers)]
        arrays, order = [np.empty((len(rows), *like.shape[1:]), like.dtype) for like in blank], np.argsort(rows)
        for places, parts in matrix.select_rows(rows[order]).map(lambda block, at: (at, prepare(block)), order):
            for array, part in zip(arrays, parts, strict=True):
                array[places] = part

        def work(number: int) -> R:
            return function(number, *(a[chunks[number].start - start : chunks[number].stop - start] for a in arrays))

        yield from map_in_order(work, numbers)

    return iter(track(results(), label, len(chunks)) if chunks else ())
