"""The threads, memory and cluster of the running verb."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import pyarrow as pa
from threadpoolctl import ThreadpoolController

from cytowas.errors import InputError
from cytowas.matrix import machine
from cytowas.options import Memory, Scheduler, check_count

MIB = 2**20
# Measured: the process once Numba, Matplotlib and the other libraries are loaded, and one thread's blocks.
_WITH_LIBRARIES, _PER_THREAD = 370 * MIB, 32 * MIB
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([KMGT])(i?B)?\s*", re.IGNORECASE)
_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


@dataclass(frozen=True)
class Resources:
    """What a run may use."""

    threads: int = 1
    memory: float = math.inf
    """The most that the whole process may hold, in bytes."""
    client: Any = None
    """A Dask client, for work that its workers can read the inputs of."""


current: ContextVar[Resources] = ContextVar("resources", default=Resources())  # noqa: B039
movable: WeakValueDictionary[int, Any] = WeakValueDictionary()
"""Holders of values, by ``id``, which ``move_to_disk`` before any work is refused for want of memory."""


@contextmanager
def using(threads: int | None = None, memory: Memory = None, scheduler: Scheduler = None) -> Iterator[None]:
    """Run the block on these resources; by default all that the process may use.

    BLAS is held to one thread meanwhile: whole blocks in parallel also cover the work between
    matrix products, and results then do not depend on the thread count.
    """
    check_count("threads", threads, 1)
    limit = machine.available_memory() if memory is None else _in_bytes(memory)
    # Left to itself, a run starts no more threads than a fraction of its memory can feed.
    threads = threads or max(min(machine.available_threads(), limit // (12 * _PER_THREAD)), 1)
    with ExitStack() as stack:
        client = None
        if scheduler is not None:
            from cytowas.matrix.cluster import connected

            client = stack.enter_context(connected(scheduler))
        stack.callback(current.reset, current.set(Resources(threads, limit, client)))
        stack.enter_context(_blas_on_one_thread())
        stack.callback(pa.set_cpu_count, pa.cpu_count())
        pa.set_cpu_count(threads)
        yield


@contextmanager
def _blas_on_one_thread() -> Iterator[None]:
    """SciPy has a BLAS of its own, which may load inside the block and then takes its limit from the environment."""
    before, setting = _thread_pools(len(sys.modules)), os.environ.get(_BLAS_THREADS)
    usual = {pool["filepath"]: pool["num_threads"] for pool in before.select(user_api="blas").info()}
    os.environ[_BLAS_THREADS] = "1"
    try:
        with before.limit(limits=1):
            yield
    finally:
        os.environ.pop(_BLAS_THREADS, None)
        if setting is not None:
            os.environ[_BLAS_THREADS] = setting
        if usual and setting != "1":
            for pool in _thread_pools(len(sys.modules)).select(user_api="blas").lib_controllers:
                pool.set_num_threads(usual.get(pool.filepath, max(usual.values())))


@lru_cache(1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """The search of the loaded libraries is slow, so it is repeated only after an import."""
    return ThreadpoolController()


def spare_memory() -> float:
    """The bytes left for data, once the libraries and the threads' blocks are allowed for."""
    resources = current.get()
    return resources.memory - max(machine.resident_memory(), _WITH_LIBRARIES) - resources.threads * _PER_THREAD


def require_memory(needed: float, purpose: str, briefly: bool = False) -> None:
    """Refuse work that needs this many more bytes than the run has, saying what would do.

    Bytes that are needed ``briefly`` are free again before the libraries that a run loads late take their share.
    """

    def lacking() -> float:
        return needed - spare_memory() - briefly * max(_WITH_LIBRARIES - machine.resident_memory(), 0)

    if lacking() > 0:
        for reference in movable.valuerefs():
            if holder := reference():
                holder.move_to_disk()
        pa.default_memory_pool().release_unused()
    if (shortfall := lacking()) > 0:
        limit = current.get().memory
        enough = _in_words(1.05 * (limit + shortfall), math.ceil)
        fewer = ", or use fewer --threads" if current.get().threads > 2 else ""
        raise InputError(
            f"{purpose} needs about {enough} of memory, and this run may use {_in_words(limit, round)}. "
            f"Give it --memory {enough} on a machine that has that much{fewer}."
        )


def _in_bytes(memory: str | int) -> int:
    """Units are binary, as for SLURM. A bare number is ambiguous on the command line, and bytes in Python."""
    if isinstance(memory, int) and memory > 0:
        return memory
    if not (match := _SIZE.fullmatch(str(memory))):
        raise InputError(f"memory is {memory!r}; give a size with its unit, such as 4G or 800M.")
    return int(float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1))


def _in_words(size: float, rounding: Any) -> str:
    return f"{rounding(size / MIB)}M" if size < 1024 * MIB else f"{rounding(10 * size / 1024 / MIB) / 10:g}G"
