"""Lets analyses of the same values share their common steps. Outside :func:`reusing`, each step simply runs."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar, TypeVarTuple

import numpy as np
import pandas as pd
from xxhash import xxh3_128_digest

from cytowas import journal
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Integers

R = TypeVar("R")
Arguments = TypeVarTuple("Arguments")

# A step whose arguments change with every analysis must not fill the memory.
_KEPT_PER_STEP = 4


@dataclass(eq=False)
class Commons:
    """What several analyses of the same samples have in common. Threads may share it."""

    matrix: BlockMatrix
    exposures: pd.DataFrame
    """By sample, the tested columns of the analyses that are about to run."""
    kept: dict[Any, dict[Hashable, Any]] = field(default_factory=lambda: defaultdict(dict))
    locks: dict[Any, Any] = field(default_factory=dict)


commons: ContextVar[Commons | None] = ContextVar("commons", default=None)


@contextmanager
def reusing(shared: Commons | None) -> Iterator[None]:
    """Inside the block, :func:`reused` keeps its results here."""
    token = commons.set(shared)
    try:
        yield
    finally:
        commons.reset(token)


def reused(step: Callable[[*Arguments], R], *arguments: *Arguments) -> R:
    """``step(*arguments)``, or what it gave an earlier analysis, with the same entries in the journal.

    The step must depend on its arguments alone, and its result must not be changed. Arrays, numbers and text are
    compared by value, and other objects by identity. Nothing is kept for a matrix that is not itself shared.
    """
    shared = commons.get()
    if shared is None or not all(is_shared(each) for each in arguments if isinstance(each, BlockMatrix)):
        return step(*arguments)
    key = tuple(map(_key, arguments))
    with shared.locks.setdefault(step, threading.RLock()):
        kept = shared.kept[step]
        if (found := kept.get(key)) is None:
            with journal.recording(logged=False) as entries:
                # Keeping the arguments keeps their identities from being given to other objects.
                found = step(*arguments), entries, arguments
        # The latest comes last. Other threads may be looking through the old dictionary.
        latest = [*(item for item in kept.items() if item[0] != key), (key, found)]
        shared.kept[step] = dict(latest[-_KEPT_PER_STEP:])
    result, entries, _ = found
    for write, texts in ((journal.warn, entries.warnings), (journal.note, entries.notes)):
        for text in texts:
            write(text)
    for name, n in entries.counts.items():
        journal.count(name, n)
    return result


def is_shared(matrix: BlockMatrix) -> bool:
    """Whether later analyses will meet this matrix again: it is their common one, or the result of a reused step."""
    if (shared := commons.get()) is None:
        return False
    results = (result for kept in list(shared.kept.values()) for result, *_ in kept.values())
    return matrix is shared.matrix or any(result is matrix for result in results)


def of_samples(matrix: BlockMatrix, samples: pd.Index) -> BlockMatrix:
    """``matrix.select_samples(samples)``, which stays shared."""
    return matrix if samples.equals(matrix.samples) else reused(_at, matrix, matrix.samples.get_indexer(samples))


def _at(matrix: BlockMatrix, positions: Integers) -> BlockMatrix:
    return matrix.select_samples(matrix.samples[positions])


def _key(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, xxh3_128_digest(np.ascontiguousarray(value).data)
    return value if isinstance(value, str | int | float | None) else ("object", id(value))
