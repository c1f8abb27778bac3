"""Least-squares fits of many designs to one matrix, from a few passes over it.

A complete row y enters a fit on the orthonormal basis Q only through yᵀy and yᵀQ. If Q lies in the span of an
orthonormal S, then yᵀQ = (yᵀS)(SᵀQ). The designs of a plan's exposures, with their cell fractions and latent factors,
all lie in the span of the covariates, the shared factors and the exposures. So yᵀS is kept, and each fit is a small
product with it. Rows with missing values are read and fitted anew.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import spare_memory
from cytowas.matrix.reuse import commons, is_shared, reused
from cytowas.numerics import Floats
from cytowas.numerics.least_squares import RowFits, directions_added, fit_rows, fits_from, row_squares

R = TypeVar("R")


class Projection:
    """A matrix's coordinates in a subspace of its samples, which grows to hold each basis that is fitted."""

    def __init__(self, matrix: BlockMatrix) -> None:
        self._matrix, self._lock = matrix, threading.Lock()
        self._exposures: pd.DataFrame | None = None
        self._span: Floats = np.empty((matrix.shape[1], 0))
        self._coordinates: Floats = np.empty((matrix.shape[0], 0))
        self._squares: Floats = np.empty(0)

    def fit(self, basis: Floats, exposures: pd.DataFrame, then: Callable[[RowFits], R]) -> R | None:
        """``then`` of each block's fits, stacked; ``None`` if the subspace would be too large to save anything."""
        with self._lock:
            if not self._include(basis, exposures):
                return None
            turn, coordinates, squares = self._span.T @ basis, self._coordinates, self._squares
        matrix = self._matrix

        def fit(block: Floats, squares: Floats, rows: range) -> R:
            return then(fits_from(block @ turn, squares, basis, lambda some: matrix.read(some + rows.start)))

        projected = BlockMatrix(matrix.cpgs, matrix.samples, coordinates, block_rows=4 * matrix.rows_per_block)
        return projected.stack(fit, squares, range(len(squares)))

    def _include(self, basis: Floats, exposures: pd.DataFrame) -> bool:
        """Extend the subspace by one pass if need be. New ``exposures`` start it afresh, and all enter it at once."""
        n_cpgs, n_samples = self._matrix.shape
        if exposures is not self._exposures:
            self._exposures, self._span, self._coordinates = exposures, np.empty((n_samples, 0)), np.empty((n_cpgs, 0))
        if not directions_added(basis, self._span).shape[1]:
            return True
        coming = exposures.loc[self._matrix.samples].to_numpy(float)
        new = directions_added(np.hstack([basis, coming]), self._span)
        width = self._span.shape[1] + new.shape[1]
        if 2 * width > n_samples or 8 * n_cpgs * width > spare_memory() / 3:
            return False
        coordinates, squares = np.empty((n_cpgs, width)), np.empty(n_cpgs)
        coordinates[:, : -new.shape[1]] = self._coordinates
        parts = self._matrix.map(lambda block, rows: (rows, block @ new, row_squares(block)), range(n_cpgs))
        for rows, *products in parts:
            coordinates[rows.start : rows.stop, -new.shape[1] :], squares[rows.start : rows.stop] = products
        self._span, self._coordinates, self._squares = np.hstack([self._span, new]), coordinates, squares
        return True


def projected_fits(matrix: BlockMatrix, basis: Floats, then: Callable[[RowFits], R]) -> R | None:
    """``then`` of each block's least-squares fits, stacked, if analyses share this matrix's projection."""
    shared = commons.get()
    if shared is None or not is_shared(matrix):
        return None
    return reused(Projection, matrix).fit(basis, shared.exposures, then)


def fit_matrix(matrix: BlockMatrix, basis: Floats) -> RowFits:
    """Regress every row on an orthonormal basis."""
    fits: Any = projected_fits(matrix, basis, lambda fits: fits)
    return matrix.stack(partial(fit_rows, basis=basis)) if fits is None else fits
