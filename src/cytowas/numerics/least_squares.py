"""Least squares of every row of a block on one design, each row on the samples it has."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cytowas.numerics import Floats, Integers

CANCELLATION = 1e-5
"""Below this share of a row's sum of squares, a residual found by subtraction has lost too many digits."""


class RowFits(NamedTuple):
    """Per-row results in the coordinates of an orthonormal basis.

    With the design X = QR, row j's coefficients are R⁻¹ ``coordinates[j]``.
    """

    coordinates: Floats
    """(rows, terms): the fitted values are ``coordinates @ basis.T``."""
    effects: Floats
    """(rows, terms): the square of each is what its term explains beyond the terms before it."""
    last_pivot: Floats
    """(rows,): the length of the last basis vector on the row's samples, beyond the other vectors.

    It is 1 for a complete row, and 0 where missing values leave the last term inestimable.
    """
    rss: Floats
    """(rows,): the residual sum of squares; exactly 0 for a constant row."""
    n: Integers
    """(rows,): samples observed."""
    df: Any
    """(rows,): residual degrees of freedom."""


def orthonormalise(design: Floats) -> tuple[Floats, Floats]:
    """The QR factors of a full-rank design, with a positive diagonal in R."""
    basis, triangle = np.linalg.qr(design)
    signs = np.where(np.diag(triangle) < 0, -1.0, 1.0)
    return np.ascontiguousarray(basis * signs), triangle * signs[:, None]


def independent_columns(design: Floats) -> list[int]:
    """The columns that are not combinations of the columns before them."""
    kept: list[int] = []
    basis = np.empty((len(design), 0))
    for position, column in enumerate(design.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        if np.linalg.norm(rest) > 1e-7 * np.linalg.norm(column):
            kept.append(position)
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return kept


def directions_outside(columns: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """An orthonormal basis of what ``columns`` add to an orthonormal ``basis``, and the columns' weights in each."""
    directions, lengths, turn = np.linalg.svd(columns - basis @ (basis.T @ columns), full_matrices=False)
    kept = lengths > 1e-7 * np.linalg.norm(columns, axis=0).max(initial=0.0)
    return directions[:, kept], turn[kept].T / lengths[kept]


def directions_added(columns: Floats, basis: Floats) -> Floats:
    """The same directions, after a second round that removes their rounding errors."""
    new = directions_outside(columns, basis)[0]
    return directions_outside(new, basis)[0] if new.shape[1] else new


def fit_rows(block: Floats, basis: Floats) -> RowFits:
    """Regress each row of ``block`` (rows, samples) on ``basis`` (samples, terms).

    The basis is as from :func:`orthonormalise`, with any intercept first. Complete rows cost one matrix
    product; rows with missing values or almost no residual are then refitted one by one.
    """
    return fit_within(block, basis, [basis])[0]


def fit_within(block: Floats, span: Floats, bases: Sequence[Floats]) -> list[RowFits]:
    """The same for several bases, from one product with an orthonormal ``span`` that holds them all."""
    squares = row_squares(block)
    if 2 * np.isnan(squares).sum() > len(block):
        return [_refit(block, basis) for basis in bases]
    products = block @ span
    return [
        fits_from(products.copy() if basis is span else products @ (span.T @ basis), squares, basis, block.__getitem__)
        for basis in bases
    ]


def row_squares(block: Floats) -> Floats:
    """Each row's sum of squares."""
    return np.vecdot(block, block) if block.flags.c_contiguous else np.einsum("ij,ij->i", block, block)


def fits_from(coordinates: Floats, squares: Floats, basis: Floats, read: Callable[[Integers], Floats]) -> RowFits:
    """The same from each row's products with the basis and with itself. ``read`` gives the rows to be refitted."""
    n_rows, (n_samples, terms) = len(coordinates), basis.shape
    rss = squares - np.vecdot(coordinates, coordinates)
    fits = RowFits(
        coordinates,
        coordinates.copy(),
        np.ones(n_rows),
        rss,
        np.full(n_rows, n_samples),
        np.full(n_rows, n_samples - terms),
    )
    delicate = np.flatnonzero(~(rss > CANCELLATION * squares))
    if len(delicate):
        for whole, part in zip(fits, _refit(read(delicate), basis), strict=True):
            whole[delicate] = part
    return fits


def _refit(rows: Floats, basis: Floats) -> RowFits:
    from cytowas.numerics.incomplete import refit_rows

    return refit_rows(rows, basis)


def residualise(block: Floats, basis: Floats) -> Floats:
    """The residuals of :func:`fit_rows`, missing where the block is."""
    fitted = fit_rows(block, basis).coordinates @ basis.T
    return np.subtract(block, fitted, out=fitted)


def filled_residuals(block: Floats, basis: Floats) -> Floats:
    """The residuals with zeros for missing values, so that sums of products skip them."""
    residuals = residualise(block, basis)
    np.copyto(residuals, 0.0, where=np.isnan(residuals))
    return residuals
