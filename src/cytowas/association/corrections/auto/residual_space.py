"""The leading vectors of the residuals, with each CpG scaled by its own noise."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cytowas import journal
from cytowas.association.corrections.auto.factor_count import Spikes, count_spikes
from cytowas.association.corrections.auto.faint import OUTLIER
from cytowas.association.corrections.auto.krylov import leading_spikes
from cytowas.association.corrections.auto.link import leverages
from cytowas.design.model_matrix import Design
from cytowas.errors import counted
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Flags, Floats
from cytowas.numerics.eigen import project_out
from cytowas.numerics.least_squares import RowFits, fit_rows

LARGEST_GRAM = 2500
"""With more samples than this, a few products with the Gram matrix cost less than forming and decomposing it."""
MOST_FACTORS = 100
"""Unless the user asks for more."""
_ROUNDS = 3
_LEAST_OBSERVED = 0.5
_CPGS_PER_FACTOR = 10
# A CpG that carries this much of a factor on its own belongs to a small cluster, not to a confounder.
_CLUSTER_LEVERAGE = 0.015


class ResidualSpace(NamedTuple):
    """The factors before their link to the exposure."""

    vectors: Floats
    """(samples, factors), orthonormal."""
    fits: RowFits
    """Every training CpG on the design's basis and then the vectors."""
    used: Flags
    redundancy: float
    """How many CpGs count as one independent CpG."""


def find_residual_space(training: BlockMatrix, design: Design, n_factors: int | None) -> ResidualSpace:
    """Noise is what the factors leave, so the two are estimated in turn."""
    n_samples, n_known = design.basis.shape
    basis, fits = design.basis, training.stack(partial(fit_rows, basis=design.basis))
    used = _usable(fits, n_samples)
    for _ in range(_ROUNDS):
        per_noise = np.zeros(len(used))
        per_noise[used] = np.sqrt(fits.df[used] / fits.rss[used])
        if basis.shape[1] > n_known and used.any():
            leverage = leverages(fits.coordinates[:, n_known:] * per_noise[:, None])
            used &= leverage < _CLUSTER_LEVERAGE + 2 * leverage[used].mean()

        n_cpgs = int(used.sum())
        room = min(design.residual_df, n_cpgs)
        most = min(room // 3, n_cpgs // _CPGS_PER_FACTOR, MOST_FACTORS)
        wanted = most if n_factors is None else min(n_factors, max(room - 2, 0))
        vectors, spikes = _spectrum(training, design, basis, fits.coordinates, per_noise * used, wanted)
        count = min(spikes.n_factors, most) if n_factors is None else wanted
        basis = np.hstack([design.basis, vectors[:, :count]])
        if count == 0:
            break
        fits = training.stack(partial(fit_rows, basis=basis))
        used &= _usable(fits, n_samples)
    if n_factors is not None and count < n_factors:
        journal.warn(
            f"Using {counted(count, 'factor')}, not {n_factors}: {counted(n_samples, 'sample')} and "
            f"{counted(n_cpgs, 'CpG')} leave room for no more beside the model's {n_known} parameters."
        )
    return ResidualSpace(basis[:, n_known:], fits, used, spikes.redundancy)


def _spectrum(
    training: BlockMatrix, design: Design, basis: Floats, coordinates: Floats, per_noise: Floats, wanted: int
) -> tuple[Floats, Spikes]:
    """At least ``wanted`` leading eigenvectors of the scaled residuals' Gram matrix, and its spikes."""
    known, n_cpgs, rank = design.basis, int(np.count_nonzero(per_noise)), design.residual_df
    n_samples, label = len(known), "Finding latent factors"
    product = partial(_gram_times, basis=basis, n_known=known.shape[1])

    if n_samples <= LARGEST_GRAM or 5 * max(wanted, MOST_FACTORS) > min(rank, n_cpgs):
        # Each block's Gram matrix has to be added up, which costs more than it should for a short block.
        tall = replace(training, block_rows=max(n_samples, training.block_rows or 1024))
        gram = tall.sum(product, coordinates, per_noise, label=label)
        values, vectors = np.linalg.eigh(project_out(gram, known))
        most = min(rank, n_cpgs) // 3
        return vectors[:, ::-1], count_spikes(values[::-1][:rank], n_cpgs, min(most, n_cpgs // _CPGS_PER_FACTOR))

    def outside(vectors: Floats) -> Floats:
        return vectors - known @ (known.T @ vectors)

    def multiply(vectors: Floats) -> Floats:
        return outside(training.sum(partial(product, vectors=outside(vectors)), coordinates, per_noise, label=label))

    # Drawing in the order of the sample names keeps the result independent of the columns' order.
    start = np.random.default_rng(0).standard_normal((n_samples, max(wanted, MOST_FACTORS)))
    return leading_spikes(multiply, outside(start[design.samples.argsort().argsort()]), rank, n_cpgs)


def _gram_times(
    block: Floats, coordinates: Floats, per_noise: Floats, basis: Floats, n_known: int, vectors: Floats | None = None
) -> Floats:
    """One block's Gram matrix of scaled residuals, or its product with ``vectors``.

    The residuals are from the first ``n_known`` basis vectors. Outliers are pulled in, and a missing
    value takes its fitted value and its expected noise.
    """
    scaled = coordinates @ basis.T
    np.subtract(block, scaled, out=scaled)
    scaled *= per_noise[:, None]
    missing, gaps = np.isnan(scaled), np.zeros(len(basis))
    if missing.any():
        np.copyto(scaled, 0.0, where=missing)
        gaps += missing[per_noise > 0].sum(axis=0)
    np.clip(scaled, -OUTLIER, OUTLIER, out=scaled)
    if basis.shape[1] > n_known:
        scaled += (coordinates[:, n_known:] * per_noise[:, None]) @ basis[:, n_known:].T
    if vectors is not None:
        return scaled.T @ (scaled @ vectors) + gaps[:, None] * vectors
    gram = scaled.T @ scaled
    gram[np.diag_indices_from(gram)] += gaps
    return gram


def _usable(fits: RowFits, n_samples: int) -> Flags:
    complete_rank = fits.n - fits.df == fits.coordinates.shape[1]
    return (fits.rss > 0) & (fits.df > 0) & complete_rank & (fits.n >= _LEAST_OBSERVED * n_samples)
