"""Runs a function over many pieces of work, in order, on the run's threads or its cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from cytowas.matrix import cluster
from cytowas.matrix.resources import Resources, current
from cytowas.progress import track
from cytowas.stopping import stop_if_asked

T = TypeVar("T")
R = TypeVar("R")


def map_in_order(
    function: Callable[[T], R], pieces: Iterable[T], label: str = "", portable: bool = False
) -> Iterable[R]:
    """``map`` in parallel, reading only a few pieces ahead so that memory stays bounded.

    A ``portable`` function finds its inputs in shared files, and so runs on the cluster if there is one.
    """
    stop_if_asked()
    total, resources = len(pieces) if isinstance(pieces, list | range) else None, current.get()
    results: Iterable[R]
    if portable and (client := resources.client) is not None:
        ahead = 4 * max(sum(client.nthreads().values()), 1)
        results = _in_order(cluster.submitter(client, function), pieces, ahead)
    elif resources.threads == 1 or total == 1:
        results = map(function, pieces)
    else:
        results = _threaded(function, pieces, resources)
    return track(results, label, total)


def _threaded(function: Callable[[T], R], pieces: Iterable[T], resources: Resources) -> Iterator[R]:
    # Work that a thread starts in turn runs serially.
    pool = ThreadPoolExecutor(resources.threads, initializer=current.set, initargs=(Resources(1, resources.memory),))
    try:
        yield from _in_order(lambda piece: pool.submit(function, piece), pieces, 2 * resources.threads)
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order(submit: Callable[[T], Any], pieces: Iterable[T], ahead: int) -> Iterator[Any]:
    pending: deque[Any] = deque()
    for piece in pieces:
        pending.append(submit(piece))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
