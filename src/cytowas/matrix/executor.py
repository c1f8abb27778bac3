"""Runs a function over many pieces of work, in order, on the run's threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from cytowas.progress import track

T = TypeVar("T")
R = TypeVar("R")

# Worker threads do not inherit the setting, so work that they start in turn runs serially.
_threads: ContextVar[int] = ContextVar("threads", default=1)
_blas = cache(ThreadpoolController)


def available_threads() -> int:
    """The processors that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Spread work over ``threads`` threads (default: all available) inside the block.

    BLAS is held to one thread meanwhile: whole blocks in parallel also cover the work between
    matrix products, and results then do not depend on the thread count.
    """
    token = _threads.set(threads or available_threads())
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _threads.reset(token)


def map_in_order(function: Callable[[T], R], pieces: Iterable[T], label: str = "") -> Iterable[R]:
    """``map`` on the run's threads, reading only a few pieces ahead so that memory stays bounded."""
    total = len(pieces) if isinstance(pieces, list | range) else None
    threads = _threads.get()
    serial = threads == 1 or total == 1
    return track(map(function, pieces) if serial else _threaded(function, pieces, threads), label, total)


def _threaded(function: Callable[[T], R], pieces: Iterable[T], threads: int) -> Iterator[R]:
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[R]] = deque()
        for piece in pieces:
            pending.append(pool.submit(function, piece))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
