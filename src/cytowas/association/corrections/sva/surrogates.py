"""Surrogate variables: singular vectors of the CpGs that follow a hidden factor but not the exposure."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cytowas.association.corrections.sva.local_fdr import local_fdr
from cytowas.association.published_factors.variation import Variation, summed_grams
from cytowas.errors import InputError
from cytowas.numerics import Flags, Floats
from cytowas.numerics.eigen import leading_vectors
from cytowas.numerics.least_squares import fit_rows, independent_columns, orthonormalise

_NO_WEIGHT = 1e-8
_ASSOCIATED = 0.1
_SAME_VECTOR = 0.99


class Round(NamedTuple):
    """One round of reweighting."""

    vectors: Floats
    """(samples, factors)."""
    unaffected: Floats
    """Per CpG, the chance that the exposure has no effect on it."""
    hidden: Floats
    """Per CpG, the chance that the factors have one."""
    weights: Floats


def reweighted(variation: Variation, count: int, first_power: float = 1.0) -> Iterator[Round]:
    """The endless rounds of iterative SVA. SmartSVA raises the first round's ``unaffected`` to a power."""
    vectors, power = variation.residual_vectors(count), first_power
    while True:
        unaffected, hidden = _chances(variation, vectors)
        weights = unaffected**power * hidden
        if (weights > _NO_WEIGHT).sum() <= count:
            reason = "every CpG follows the exposure" if hidden.any() else "no CpG follows the factors"
            raise InputError(
                f"The weights of iterative SVA collapsed to zero, because {reason}; its surrogate variables would "
                "adjust for nothing. Use --correct sva-two-step, latent or auto."
            )
        vectors, power = leading_vectors(variation.centred.sum(_weighted_gram, weights), count), 1.0
        yield Round(vectors, unaffected, hidden, weights)


def two_step(variation: Variation, count: int) -> Floats:
    """For each residual vector, the closest singular vector of the CpGs that follow it: (samples, kept).

    A vector that fewer CpGs than samples follow is dropped, and so is one that repeats an earlier one.
    """
    residual = variation.residual_vectors(count)
    n_samples, followers = len(residual), following(variation, residual) < _ASSOCIATED
    enough = followers.sum(axis=0) >= n_samples
    residual, followers = residual[:, enough], followers[:, enough]
    # The Gram matrix of most CpGs is that of all, less that of the rest.
    most = followers.mean(axis=0) > 0.5

    def grams(block: Floats, chosen: Flags, which: range) -> Floats:
        return np.array([(part := block[chosen[:, i]]).T @ part for i in which])

    kept = np.empty((n_samples, 0))
    parts = summed_grams(variation.centred, grams, len(most), followers ^ most, label="Finding surrogate variables")
    for target, is_rest, gram in zip(residual.T, most, parts, strict=True):
        candidates = np.linalg.eigh(variation.gram - gram if is_rest else gram)[1][:, 1:]
        likeness = target @ candidates
        best = np.abs(likeness).argmax()
        if np.linalg.norm(candidates[:, best] @ kept) < _SAME_VECTOR:
            kept = np.column_stack([kept, candidates[:, best] * np.sign(likeness[best])])
    return kept[:, independent_columns(kept)]


def following(variation: Variation, vectors: Floats) -> Floats:
    """The local FDR (cpgs, vectors) of each CpG's correlation with each centred unit vector."""
    df = len(vectors) - 2

    def f_statistics(block: Floats) -> Floats:
        explained = (block @ vectors) ** 2
        return explained * df / np.maximum(np.vecdot(block, block)[:, None] - explained, 1e-300)

    f = variation.centred.stack(f_statistics)
    return np.array([local_fdr(column, 1, df) for column in f.T]).reshape(f.shape[::-1]).T


def _chances(variation: Variation, vectors: Floats) -> tuple[Floats, Floats]:
    known, count = variation.design.basis, vectors.shape[1]
    basis = orthonormalise(np.hstack([known[:, :-1], vectors, known[:, -1:]]))[0]
    df = len(basis) - basis.shape[1]

    def f_statistics(block: Floats) -> tuple[Floats, Floats]:
        fits = fit_rows(block, basis)
        exposure, factors = fits.effects[:, -1] ** 2, fits.effects[:, -1 - count : -1]
        rss = np.maximum(fits.rss, 1e-200)
        return exposure * df / rss, np.vecdot(factors, factors) / count * (df + 1) / (rss + exposure)

    of_exposure, of_factors = variation.centred.stack(f_statistics)
    return local_fdr(of_exposure, 1, df), 1 - local_fdr(of_factors, count, df + 1)


def _weighted_gram(block: Floats, weights: Floats) -> Floats:
    weighted = block[weights > 0]
    weighted *= weights[weights > 0, None]
    return weighted.T @ weighted
