"""The leading principal components of the covariates' residuals, with each CpG scaled by its own noise.

They are learnt without the exposure, so that studies of several exposures can share them.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cytowas.association.corrections.auto.constants import MOST_FACTORS, OUTLIER
from cytowas.association.corrections.auto.factor_count import Spikes, count_spikes
from cytowas.association.corrections.auto.krylov import leading_spikes
from cytowas.design.name_order import name_order
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Flags, Floats
from cytowas.numerics.eigen import project_out
from cytowas.numerics.least_squares import RowFits, fit_rows

LARGEST_GRAM = 2500
"""With more samples than this, a few products with the Gram matrix cost less than forming and decomposing it."""
# The usual ten observations for each parameter of a regression, which here runs across CpGs.
_CPGS_PER_FACTOR = 10
_MOST_ROUNDS = 3
# The Krylov method's basis and the noise beside it need this many dimensions for each vector sought.
_KRYLOV_ROOM = 5
# A Gram matrix of more multiplications than this, about a tenth of a second's, is formed in single precision. That
# halves the time, and each block's rounding error of 1e-7 is far under the sampling error of any component.
_MOST_IN_DOUBLE_PRECISION = 2**32


class ResidualSpace(NamedTuple):
    """The components that stand out from noise."""

    vectors: Floats
    """(samples, components), orthonormal."""
    redundancy: float
    """How many CpGs count as one independent CpG."""


def find_residual_space(training: BlockMatrix, known: Floats, wanted: int | None) -> ResidualSpace:
    """The ``wanted`` components outside the orthonormal basis ``known``; by default those that stand out from noise.

    Noise is what the components leave, so the two are estimated in turn, until their number repeats.
    """
    basis = known
    for _ in range(_MOST_ROUNDS):
        fits = training.stack(partial(fit_rows, basis=basis))
        used, per_noise = usable(fits, len(known)), np.zeros(len(fits.n))
        per_noise[used] = np.sqrt(fits.df[used] / fits.rss[used])
        room = min(len(known) - known.shape[1], int(used.sum()))
        most = min(room // 3, used.sum() // _CPGS_PER_FACTOR, MOST_FACTORS) if wanted is None else min(wanted, room)
        vectors, spikes = _spectrum(training, known, basis, fits.coordinates, per_noise, most)
        count = min(spikes.n_factors, most) if wanted is None else most
        previous, basis = basis, np.hstack([known, vectors[:, : min(count, spikes.n_factors)]])
        if previous.shape == basis.shape:
            break
    return ResidualSpace(vectors[:, :count], spikes.redundancy)


def usable(fits: RowFits, n_samples: int) -> Flags:
    """The CpGs to learn from: those that vary, and have half of their values and enough for every coefficient."""
    complete_rank = fits.n - fits.df == fits.coordinates.shape[1]
    return (fits.rss > 0) & (fits.df > 0) & complete_rank & (2 * fits.n >= n_samples)


def _spectrum(
    training: BlockMatrix, known: Floats, basis: Floats, coordinates: Floats, per_noise: Floats, wanted: int
) -> tuple[Floats, Spikes]:
    """At least ``wanted`` leading eigenvectors of the scaled residuals' Gram matrix."""
    n_cpgs, rank = int(np.count_nonzero(per_noise)), len(known) - known.shape[1]
    n_samples, label = len(known), "Finding latent factors"
    precision = np.float32 if n_cpgs * n_samples**2 > _MOST_IN_DOUBLE_PRECISION else np.float64
    product = partial(_gram_times, basis=basis, n_known=known.shape[1], precision=precision)
    width, most = max(wanted, MOST_FACTORS), min(min(rank, n_cpgs) // 3, n_cpgs // _CPGS_PER_FACTOR)

    if n_samples <= LARGEST_GRAM or _KRYLOV_ROOM * width > rank:
        # Each block's Gram matrix has to be added up, which costs more than it should for a short block.
        tall = replace(training, block_rows=max(n_samples, training.block_rows or 1024))
        gram = tall.sum(product, coordinates, per_noise, label=label)
        values, vectors = np.linalg.eigh(project_out(gram, known))
        return vectors[:, ::-1], count_spikes(values[::-1][:rank], n_cpgs, most)

    def outside(vectors: Floats) -> Floats:
        return vectors - known @ (known.T @ vectors)

    def multiply(vectors: Floats) -> Floats:
        return outside(training.sum(partial(product, vectors=outside(vectors)), coordinates, per_noise, label=label))

    def random_vectors(count: int) -> Floats:
        return outside(np.random.default_rng(0).standard_normal((n_samples, count))[name_order(training.samples)[1]])

    if _KRYLOV_ROOM * width <= n_cpgs:
        return leading_spikes(multiply, random_vectors(width), rank, n_cpgs)
    # So few CpGs span few dimensions, and as many random vectors with some to spare find them all.
    span = np.linalg.qr(multiply(random_vectors(min(n_cpgs + MOST_FACTORS, rank)))).Q
    values, vectors = np.linalg.eigh(span.T @ multiply(span))
    return span @ vectors[:, ::-1], count_spikes(np.pad(values[::-1], (0, rank - len(values))), n_cpgs, most)


def _gram_times(
    block: Floats,
    coordinates: Floats,
    per_noise: Floats,
    basis: Floats,
    n_known: int,
    precision: type[np.floating],
    vectors: Floats | None = None,
) -> Floats:
    """One block's Gram matrix of scaled residuals, or its product with ``vectors``.

    The residuals are from the first ``n_known`` basis vectors. Outliers are pulled in, and a missing
    value takes its fitted value and its expected noise.
    """
    residuals = coordinates[:, :n_known] @ basis[:, :n_known].T
    np.subtract(block, residuals, out=residuals)
    scaled = np.multiply(residuals, per_noise[:, None], out=np.empty(block.shape, precision))
    explained: Floats | float = 0.0
    if basis.shape[1] > n_known:
        loadings = coordinates[:, n_known:] * per_noise[:, None]
        scaled -= (explained := loadings.astype(precision) @ basis[:, n_known:].T.astype(precision))
    missing, gaps = np.isnan(scaled), np.zeros(len(basis))
    if missing.any():
        np.copyto(scaled, 0.0, where=missing)
        gaps += missing[per_noise > 0].sum(axis=0, dtype=np.int32)
    np.clip(scaled, -OUTLIER, OUTLIER, out=scaled)
    scaled += explained
    if vectors is not None:
        return scaled.T @ (scaled @ vectors.astype(precision)) + gaps[:, None] * vectors
    gram = (scaled.T @ scaled).astype(float, copy=False)
    gram[np.diag_indices_from(gram)] += gaps
    return gram
