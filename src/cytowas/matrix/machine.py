"""What this process may use: the machine's size, less any limits of its container or batch job."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def available_threads() -> int:
    """The processors in this process's affinity mask, or fewer under a CPU quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([allowed, *(math.ceil(quota / period) for quota, period in quotas)])


def available_memory() -> int:
    """The machine's memory in bytes, or less under a memory limit."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def resident_memory() -> int:
    """The bytes that this process holds now."""
    return psutil.Process().memory_info().rss


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control group and each one above it that sets a limit.

    Version 2 of control groups has no ``controller``.
    """
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in controllers.split(",") else ():
            paths = [_CGROUPS / controller / folder / name for name in files]
            words = [word for path in paths if os.access(path, os.R_OK) for word in path.read_text().split()]
            if words and all(word.isdigit() for word in words):
                yield [int(word) for word in words]
