"""Small positive semi-definite systems, for use inside other Numba kernels."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from cytowas.numerics import Floats

F = TypeVar("F", bound=Callable[..., Any])
_unregistered: list[Callable[..., Any]] = []
_registering = Lock()


def jitable(function: F) -> F:
    """Leave a function as plain Python, which needs no Numba, and let kernels that are defined later call it."""
    _unregistered.append(function)
    return function


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, and keep the code for later runs if any of Numba's cache folders can be written."""
    from numba import njit
    from numba.extending import register_jitable

    with _registering:
        while _unregistered:
            register_jitable(error_model="numpy")(_unregistered.pop())
    compiled = njit(function, nogil=True, **{"error_model": "numpy", "no_cfunc_wrapper": True, **options})
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


summing_kernel = partial(kernel, fastmath={"reassoc", "contract"})
"""A kernel whose sums may be reordered, so that they use the processor's vector instructions."""


@jitable
def factorise(matrix: Floats, size: int, negligible: float) -> None:
    """Overwrite the lower triangle of ``matrix[:size, :size]`` with its Cholesky factor.

    A column whose squared pivot is at most ``negligible`` depends on those before it. It is set to
    zero, and the solves below give it a coefficient of zero.
    """
    for j in range(size):
        square = matrix[j, j]
        for k in range(j):
            square -= matrix[j, k] * matrix[j, k]
        pivot = np.sqrt(square) if square > negligible else 0.0
        inverse = 1.0 / pivot if pivot else 0.0
        matrix[j, j] = pivot
        for i in range(j + 1, size):
            value = matrix[i, j]
            for k in range(j):
                value -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = value * inverse


@jitable
def solve_lower(factor: Floats, size: int, vector: Floats) -> None:
    """Overwrite ``vector`` with the solution of L x = vector."""
    for i in range(size):
        value = vector[i]
        for k in range(i):
            value -= factor[i, k] * vector[k]
        vector[i] = value / factor[i, i] if factor[i, i] else 0.0


@jitable
def solve_upper(factor: Floats, size: int, vector: Floats) -> None:
    """Overwrite ``vector`` with the solution of Lᵀ x = vector."""
    for i in range(size - 1, -1, -1):
        value = vector[i]
        for k in range(i + 1, size):
            value -= factor[k, i] * vector[k]
        vector[i] = value / factor[i, i] if factor[i, i] else 0.0
