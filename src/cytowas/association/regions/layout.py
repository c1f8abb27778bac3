"""CpGs in the order of the genome, and reading a matrix in that order within the run's memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from cytowas.io.annotation.genome import loci
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.resources import spare_memory
from cytowas.numerics import Flags, Integers
from cytowas.progress import track

R = TypeVar("R")

MAX_GAP = 500
"""Neighbours in a region are at most this many bases apart, as in dmrff."""

_CHUNK_VALUES, _CHUNK_ROWS = 2**19, (128, 1024)
# An array's probes are not stored in genome order, so each batch visits the whole file: few large ones are quickest.
_BATCH_BYTES = 2**31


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
    function: Callable[[int, Any], R],
    matrix: BlockMatrix,
    layout: Layout,
    chunks: Sequence[range],
    dtype: type[np.floating],
    label: str,
) -> Iterable[R]:
    """``function(number, values)`` for each chunk in turn, with its rows in genome order. It must not change them."""

    def results() -> Iterator[R]:
        row_bytes = matrix.shape[1] * np.dtype(dtype).itemsize
        at_once = max(int(min(spare_memory() / 2, _BATCH_BYTES) / row_bytes / max(map(len, chunks))), 1)
        for first in range(0, len(chunks), at_once):
            yield from batch(range(first, min(first + at_once, len(chunks))))

    def batch(numbers: range) -> Iterable[R]:
        start = chunks[numbers[0]].start
        rows = layout.rows[start : max(chunks[number].stop for number in numbers)]
        values, order = np.empty((len(rows), matrix.shape[1]), dtype), np.argsort(rows)
        for places, block in matrix.select_rows(rows[order]).map(lambda block, places: (places, block), order):
            values[places] = block
        return map_in_order(lambda i: function(i, values[chunks[i].start - start : chunks[i].stop - start]), numbers)

    return track(results(), label, len(chunks)) if chunks else ()
