"""Runs block functions on Dask workers, which read their own inputs from a shared file system."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any, TypeVar

from cytowas import __version__, journal
from cytowas.errors import InputError
from cytowas.options import Scheduler

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS, _FIRST_WORKER_SECONDS = 5, 600
_FAN_IN = 8
# mallopt's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, and the values up to which glibc raises them if left alone.
_ALLOCATOR_SETTINGS = {-1: 2**26, -3: 2**25}


@contextmanager
def connected(scheduler: Scheduler) -> Iterator[Any]:
    """A client with at least one worker: the user's own, or one for an address, which is closed afterwards."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('Running on a cluster needs Dask. Install cytowas with its extra "[cluster]".') from error
    if not isinstance(scheduler, str | Client):
        raise InputError(f"scheduler is a {type(scheduler).__name__}; give an address or a distributed.Client.")
    try:
        own = isinstance(scheduler, str)
        client: Any = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False) if own else scheduler
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Give the address that 'dask scheduler' printed, "
            "such as tcp://HOST:8786."
        ) from error
    try:
        _check_workers(client)
        yield client
    finally:
        if own:
            client.close()


def _check_workers(client: Any) -> None:
    if not client.nthreads():
        journal.note("Waiting for a worker to join the cluster.")
    try:
        client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
    except TimeoutError as error:
        raise InputError(f"No worker joined the cluster within {_FIRST_WORKER_SECONDS} s.") from error
    versions = client.run(lambda: __import__("cytowas").__version__, on_error="return")
    if others := [
        worker for worker, version in versions.items() if version != __version__ and not isinstance(version, OSError)
    ]:
        raise InputError(f"The worker {others[0]} does not have cytowas {__version__}. Install the same on every one.")


def submitter(client: Any, function: Callable[[T], R]) -> Callable[[T], Any]:
    """A way to start ``function(piece)`` on the cluster.

    The function travels once, as a task of its own, which the scheduler can run again if a worker dies.
    """
    import cloudpickle

    shared = client.submit(cloudpickle.loads, cloudpickle.dumps(function), pure=False)
    return lambda piece: client.submit(_call, shared, _Sealed(piece), pure=False)


def sum_as_tree(client: Any, function: Callable[[T], R], pieces: Iterable[T], add: Callable[[R, R], R]) -> R:
    """Add up ``function`` over the pieces on the workers, a few at a time, so that only the total comes back."""
    level = list(map(submitter(client, function), pieces))
    while len(level) > 1:
        level = [client.submit(reduce, add, level[i : i + _FAN_IN], pure=False) for i in range(0, len(level), _FAN_IN)]
    return level[0].result()


@cache
def reuse_freed_memory() -> None:
    """Dask has its workers return every freed array to the system at once, which halves the speed of work on blocks."""
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        for setting, value in _ALLOCATOR_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)


class _Sealed:
    """Keeps Dask from looking for tasks inside an argument."""

    def __init__(self, piece: Any) -> None:
        self.piece = piece


def _call(function: Callable[[Any], R], sealed: _Sealed) -> R:
    reuse_freed_memory()
    return function(sealed.piece)
