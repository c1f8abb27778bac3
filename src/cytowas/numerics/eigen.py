"""Singular vectors and ranks of a tall matrix, from its small Gram matrix."""

import numpy as np
from scipy import linalg

from cytowas.numerics import Floats

_LANCZOS_SIZE = 400


def leading_vectors(gram: Floats, count: int) -> Floats:
    """The eigenvectors (size, count) of the largest eigenvalues, in descending order.

    Each is signed to have positive skew, so that the result follows a reordering of the samples.
    """
    size = len(gram)
    if count == 0:
        return np.empty((size, 0))
    if size >= max(_LANCZOS_SIZE, 20 * count):
        from scipy.sparse.linalg import eigsh

        vectors = eigsh(gram, count, which="LA", v0=np.cos(np.arange(size) ** 2.0), tol=1e-12)[1]
    else:
        vectors = linalg.eigh(gram, subset_by_index=(size - count, size - 1), check_finite=False)[1]
    return (vectors * np.where((vectors**3).sum(axis=0) < 0, -1.0, 1.0))[:, ::-1].copy()


def project_out(gram: Floats, basis: Floats) -> Floats:
    """The Gram matrix of the rows' residuals from an orthonormal ``basis`` (samples, terms)."""
    half = gram - (gram @ basis) @ basis.T
    return half - basis @ (basis.T @ half)


def count_above_noise(gram: Floats, sums: Floats, n_rows: int) -> int:
    """The random-matrix rule of Teschendorff et al. (2011), from a matrix's Gram matrix and column ``sums``.

    It counts the eigenvalues of the columns' correlation matrix above the Marchenko–Pastur edge. Centring the
    columns hides a factor that loads equally on all rows, so their means count as one more if they pass twice the
    edge. A weaker one does little harm, and the count stays the original's.
    """
    size, scatter = len(gram), gram - np.outer(sums, sums) / n_rows
    lengths = np.sqrt(np.maximum(np.diag(scatter), 1e-300))
    eigenvalues, vectors = np.linalg.eigh(scatter / np.outer(lengths, lengths) * (n_rows - 1) / n_rows)
    edge = size * (n_rows - 1) / (n_rows * size - 1) * (1 + np.sqrt(size / n_rows)) ** 2
    uncounted_means = (sums / lengths) @ vectors[:, eigenvalues <= edge]
    return int((eigenvalues > edge).sum() + (uncounted_means @ uncounted_means / n_rows > 2 * edge))
