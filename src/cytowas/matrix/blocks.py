"""The block matrix. An algorithm is a function of one block plus a way to combine the results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from cytowas.matrix import cluster
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.resources import current, require_memory, spare_memory
from cytowas.numerics import Floats, Integers
from cytowas.options import Values

R = TypeVar("R")

# 4 MiB of float64, so that a block stays in cache between the steps that work on it.
_BLOCK_VALUES = 2**19
_FEWEST_ROWS = 256
_HELD_BYTES = 2**30
# A cluster spends milliseconds on each task.
_BLOCKS_PER_TASK, _FEWEST_TASKS = 16, 32


class Rows(Protocol):
    """Where the numbers are: anything that hands out rows, by a slice or by increasing positions.

    One that cluster workers can read for themselves has a true attribute ``in_shared_files``.
    """

    def __getitem__(self, rows: slice | Integers, /) -> Floats: ...


@dataclass(frozen=True, eq=False)
class BlockMatrix:
    """Methylation values, CpGs × samples. Blocks are float64, NaN where missing, and read-only.

    Selecting samples and transforming values are lazy: ``steps`` run on each block as it is read.
    """

    cpgs: pd.Index
    samples: pd.Index
    source: Rows
    scale: Values = "beta"
    steps: tuple[Callable[[Floats], Floats], ...] = ()
    block_rows: int | None = None
    depth: "BlockMatrix | None" = None
    """For sequencing, the reads behind each value."""
    sheet: pd.DataFrame | None = None
    """A sample sheet that came with the values, indexed by sample."""
    annotation: pd.DataFrame | None = None
    """Positions and genes that came with the values, indexed by CpG."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cpgs), len(self.samples)

    @property
    def rows_per_block(self) -> int:
        """The rows of each block but the last."""
        return self.block_rows or max(_BLOCK_VALUES // max(len(self.samples), 1), _FEWEST_ROWS)

    def read(self, rows: slice | Integers = slice(None)) -> Floats:
        """Some rows (by default all) in memory. Positions must increase."""
        block: Floats = np.asarray(self.source[rows], dtype=np.float64)
        for step in self.steps:
            block = step(block)
        return block

    def to_frame(self) -> pd.DataFrame:
        """The whole matrix in memory."""
        if (size := 8 * self.shape[0] * self.shape[1]) > _HELD_BYTES / 16:
            require_memory(2 * size, f"Holding {self.shape[0]:,} CpGs × {self.shape[1]:,} samples at once")
        return pd.DataFrame(self.read(), index=self.cpgs, columns=self.samples)

    def transform(self, step: Callable[[Floats], Floats]) -> Self:
        """The matrix with ``step`` applied. It must treat each row on its own, and keep the shape."""
        return replace(self, steps=(*self.steps, step))

    def select_samples(self, samples: pd.Index) -> Self:
        """The named samples, in that order."""
        if samples.equals(self.samples):
            return self
        positions = self.samples.get_indexer(samples)
        depth = self.depth and self.depth.select_samples(samples)
        return replace(
            self, samples=samples, steps=(*self.steps, partial(np.take, indices=positions, axis=1)), depth=depth
        )

    def select_rows(self, positions: Integers) -> Self:
        """The rows at these increasing positions."""
        if len(positions) == len(self.cpgs):
            return self
        depth = self.depth and self.depth.select_rows(positions)
        inner = self.source
        source = (
            _Selection(inner.source, inner.positions[positions])
            if isinstance(inner, _Selection)
            else _Selection(inner, positions)
        )
        return replace(self, cpgs=self.cpgs[positions], source=source, depth=depth)

    def thinned(self, most: int) -> Self:
        """At most this many rows, evenly spaced."""
        kept = min(most, len(self.cpgs))
        return self.select_rows(np.arange(kept) * len(self.cpgs) // max(kept, 1))

    def held(self, room: float | None = None) -> Self:
        """For many passes: the matrix in memory with its steps done, or as it is if it needs more bytes than ``room``.

        It is kept in single precision where that loses nothing, as for a store.
        """
        if not (self.steps or self.in_shared_files):
            return self
        if room is None:
            room = min(spare_memory() / 3, _HELD_BYTES if current.get().client is None else _HELD_BYTES / 4)
        first = self.read(slice(0, min(_FEWEST_ROWS, len(self.cpgs))))
        kind = np.float32 if _in_single_precision(first) is not None else np.float64
        if np.dtype(kind).itemsize * self.shape[0] * self.shape[1] > room:
            return self
        values, start = np.empty(self.shape, kind), 0
        for block in self.map(_in_single_precision if kind is np.float32 else np.asarray):
            if block is None:
                return self
            values[start : (start := start + len(block))] = block
        return replace(self, source=values, steps=())

    def map(self, function: Callable[..., R], *per_cpg: Any, label: str = "") -> Iterable[R]:
        """``function(block, *slices)`` for each block in order; ``per_cpg`` arrays are cut alongside.

        On a cluster the function runs in another process, so it must return all that it does.
        """
        work, tasks = self._work(function, per_cpg)
        return chain.from_iterable(map_in_order(lambda task: list(work(task)), tasks, label, self._portable))

    def sum(self, function: Callable[..., R], *per_cpg: Any, label: str = "") -> R:
        """Add up the blocks' results: arrays or numbers, or tuples of them."""
        if not self._portable:
            return reduce(_add, self.map(function, *per_cpg, label=label))
        work, tasks = self._work(function, per_cpg)
        return cluster.sum_as_tree(current.get().client, lambda task: reduce(_add, work(task)), tasks, _add)

    def stack(self, function: Callable[..., R], *per_cpg: Any, label: str = "") -> R:
        """Join the blocks' results along their first axis: arrays, or tuples of them."""
        return _combine(list(self.map(function, *per_cpg, label=label)), np.concatenate)

    @property
    def in_shared_files(self) -> bool:
        """Whether another machine can read the values for itself."""
        return getattr(self.source, "in_shared_files", False)

    @property
    def _portable(self) -> bool:
        return self.in_shared_files and current.get().client is not None

    def _work(
        self, function: Callable[..., R], per_cpg: Sequence[Any]
    ) -> tuple[Callable[[Any], Iterator[R]], list[Any]]:
        """A function from a task to its blocks' results, and the tasks. Neither carries more than it needs."""
        size = self.rows_per_block
        selected = self.source if isinstance(self.source, _Selection) else None
        reader = BlockMatrix(
            pd.RangeIndex(0), pd.RangeIndex(0), selected.source if selected else self.source, steps=self.steps
        )

        def block(start: int) -> tuple[Any, ...]:
            rows = slice(start, min(start + size, len(self.cpgs)))
            return selected.positions[rows] if selected else rows, *(array[rows] for array in per_cpg)

        def work(task: list[tuple[Any, ...]]) -> Iterator[R]:
            return (function(reader.read(rows), *slices) for rows, *slices in task)

        blocks = [block(start) for start in range(0, max(len(self.cpgs), 1), size)]
        each = min(_BLOCKS_PER_TASK, len(blocks) // _FEWEST_TASKS + 1) if self._portable else 1
        return work, [blocks[start : start + each] for start in range(0, len(blocks), each)]


@dataclass(frozen=True)
class _Selection:
    source: Rows
    positions: Integers

    @property
    def in_shared_files(self) -> bool:
        return getattr(self.source, "in_shared_files", False)

    def __getitem__(self, rows: slice | Integers) -> Floats:
        return self.source[self.positions[rows]]


def _in_single_precision(block: Floats) -> Floats | None:
    """``None`` if that would change a value."""
    single = block.astype(np.float32)
    return None if ((single != block) & (single == single)).any() else single


def _add(total: Any, part: Any) -> Any:
    return _combine([total, part], lambda pair: pair[0] + pair[1])


def _combine(parts: list[Any], join: Callable[[Any], Any]) -> Any:
    if not isinstance(parts[0], tuple):
        return join(parts)
    fields = [_combine(list(field), join) for field in zip(*parts, strict=True)]
    return getattr(parts[0], "_make", tuple)(fields)
