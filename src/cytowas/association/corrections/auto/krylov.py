"""The factors of a Gram matrix that is too large to form, from a few products with it."""

from collections.abc import Callable

import numpy as np

from cytowas.association.corrections.auto.factor_count import Spikes, edge
from cytowas.numerics import Floats

_DEPTH = 4


def leading_spikes(
    multiply: Callable[[Floats], Floats], start: Floats, rank: int, n_rows: int
) -> tuple[Floats, Spikes]:
    """The leading eigenvectors (size, width) by a block Krylov method, and how many stand out from noise.

    ``multiply`` applies the Gram matrix of ``n_rows`` rows, which spans at most ``rank`` dimensions, and
    ``start`` (size, width) is random within those. The noise's Marchenko–Pastur law comes from its
    first two moments, which the random vectors estimate once the factors are taken out of them.
    """
    width = start.shape[1]
    basis = probes = np.linalg.qr(start).Q
    products = multiply(basis)
    for _ in range(_DEPTH - 1):
        fresh = products[:, -width:]
        for _ in range(2):
            fresh = np.linalg.qr(fresh - basis @ (basis.T @ fresh)).Q
        basis, products = np.hstack([basis, fresh]), np.hstack([products, multiply(fresh)])
    values, rotation = np.linalg.eigh(basis.T @ products)
    values, rotation = values[::-1][:width], rotation[:, ::-1][:, :width]
    vectors, images = basis @ rotation, products @ rotation

    count = width
    while True:
        inside = vectors[:, :count].T @ probes
        rest, image = probes - vectors[:, :count] @ inside, products[:, :width] - images[:, :count] @ inside
        mean = np.vdot(rest, image) / np.vdot(rest, rest)
        independent = (rank - count) / max(n_rows - count, 1)
        ratio = max(np.vdot(image, image) / np.vdot(rest, rest) / mean**2 - 1, independent)
        above = int((values > mean * edge(ratio, independent, rank - count)).sum())
        if above >= count:
            return vectors, Spikes(count, ratio / independent)
        count = above
