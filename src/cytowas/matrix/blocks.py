"""The block matrix. An algorithm is a function of one block plus a way to combine the results."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Floats, Integers
from cytowas.options import Values

R = TypeVar("R")

# 4 MiB of float64, so that a block stays in cache between the steps that work on it.
_BLOCK_VALUES = 2**19
_FEWEST_ROWS = 256


class Rows(Protocol):
    """Where the numbers are: anything that hands out rows, by a slice or by increasing positions."""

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

    def read(self, rows: slice | Integers = slice(None)) -> Floats:
        """Some rows (by default all) in memory. Positions must increase."""
        block: Floats = np.asarray(self.source[rows], dtype=np.float64)
        for step in self.steps:
            block = step(block)
        return block

    def to_frame(self) -> pd.DataFrame:
        """The whole matrix in memory."""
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
        return replace(self, samples=samples, steps=(*self.steps, lambda block: block[:, positions]), depth=depth)

    def select_rows(self, positions: Integers) -> Self:
        """The rows at these increasing positions."""
        if len(positions) == len(self.cpgs):
            return self
        depth = self.depth and self.depth.select_rows(positions)
        return replace(self, cpgs=self.cpgs[positions], source=_Selection(self.source, positions), depth=depth)

    def thinned(self, most: int) -> Self:
        """At most this many rows, evenly spaced."""
        kept = min(most, len(self.cpgs))
        return self.select_rows(np.arange(kept) * len(self.cpgs) // max(kept, 1))

    def map(self, function: Callable[..., R], *per_cpg: Any, label: str = "") -> Iterable[R]:
        """``function(block, *slices)`` for each block in order; ``per_cpg`` arrays are cut alongside."""
        size = self.block_rows or max(_BLOCK_VALUES // max(len(self.samples), 1), _FEWEST_ROWS)

        def run(start: int) -> R:
            rows = slice(start, min(start + size, len(self.cpgs)))
            return function(self.read(rows), *(array[rows] for array in per_cpg))

        return map_in_order(run, range(0, max(len(self.cpgs), 1), size), label)

    def sum(self, function: Callable[..., R], *per_cpg: Any, label: str = "") -> R:
        """Add up the blocks' results: arrays or numbers, or tuples of them."""
        parts = self.map(function, *per_cpg, label=label)
        return reduce(lambda total, part: _combine([total, part], sum), parts)

    def stack(self, function: Callable[..., R], *per_cpg: Any, label: str = "") -> R:
        """Join the blocks' results along their first axis: arrays, or tuples of them."""
        return _combine(list(self.map(function, *per_cpg, label=label)), np.concatenate)


@dataclass(frozen=True)
class _Selection:
    source: Rows
    positions: Integers

    def __getitem__(self, rows: slice | Integers) -> Floats:
        return self.source[self.positions[rows]]


def _combine(parts: list[Any], join: Callable[[Any], Any]) -> Any:
    if not isinstance(parts[0], tuple):
        return join(parts)
    fields = [join(field) for field in zip(*parts, strict=True)]
    return getattr(parts[0], "_make", tuple)(fields)
