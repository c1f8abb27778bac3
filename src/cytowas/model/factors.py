"""Robust latent factors: hidden sources of variation, including their association with the exposure.

The factors V come from the residuals of the full model, so no true effect can enter them. That also
makes them orthogonal to the exposure x, and so useless against confounding until their link a to
it is estimated (:mod:`cytowas.numerics.link`). The covariates are V + x aᵀ.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted
from cytowas.matrix.blocks import BlockMatrix
from cytowas.model.decorrelation import decorrelated, typical_ratio
from cytowas.model.design import Covariates, Design
from cytowas.numerics import Flags, Floats
from cytowas.numerics.least_squares import RowFits, fit_rows
from cytowas.numerics.link import estimate_link, leverages, without_signature
from cytowas.numerics.moderation import fit_prior, moderate
from cytowas.numerics.spectrum import count_spikes

MOST_CPGS = 50_000
"""Factors are learnt from at most this many CpGs, evenly spaced, which also thins out neighbours."""
_ROUNDS = 3
_OUTLIER = 4.0
_LEAST_OBSERVED = 0.5
_CPGS_PER_FACTOR = 10
# A CpG that carries this much of a factor on its own belongs to a small cluster, not to a confounder.
_CLUSTER_LEVERAGE = 0.015
_MOSTLY_EXPOSURE = 0.7


@dataclass(frozen=True, eq=False)
class Factors:
    """The factors as covariates, and how many CpGs they were learnt from."""

    covariates: Covariates
    n_cpgs: int

    def __len__(self) -> int:
        return self.covariates.values.shape[1]


class _Residual(NamedTuple):
    vectors: Floats
    """(samples, factors), orthonormal."""
    fits: RowFits
    """Every training CpG on the design's basis and then the vectors."""
    used: Flags
    redundancy: float


def robust_factors(matrix: BlockMatrix, design: Design, n_factors: int | None = None) -> Factors:
    """Find the factors that the design leaves unexplained; by default as many as stand out from noise.

    Assumes that most of the CpGs that a factor moves are unaffected by the exposure.
    """
    training, independent = matrix.thinned(MOST_CPGS).select_samples(design.samples), design
    if groups := design.grouping:
        ratio = typical_ratio(training, design, groups)
        training, independent = decorrelated(training, design, groups, ratio)
    vectors, fits, used, redundancy = _residual_vectors(training, independent, n_factors)
    if vectors.shape[1] == 0:
        return Factors(Covariates(pd.DataFrame(index=design.samples)), int(used.sum()))
    if not used.any():
        raise InputError("The latent factors leave no CpG any residual variance. Ask for fewer --factors.")

    variances, df = fits.rss[used] / fits.df[used], fits.df[used]
    scaled = fits.coordinates[used] / np.sqrt(moderate(variances, df, fit_prior(variances, df))[0])[:, None]
    loadings = scaled[:, -vectors.shape[1] :]
    # The tested columns are orthonormal here, so each has a link of its own.
    tested = range(design.basis.shape[1])[-design.n_tested :]
    links = [estimate_link(scaled[:, column], loadings) for column in tested]
    estimates = np.array([link.estimate for link in links])
    kept = without_signature(loadings, estimates) if n_factors is None else np.eye(vectors.shape[1])
    _explain(design, vectors.shape[1] - kept.shape[1], np.linalg.norm(estimates @ kept, axis=1).max())

    scores: Floats = (vectors + independent.basis[:, tested] @ estimates) @ kept
    if groups:
        scores = groups.power(scores.T, ratio, 0.5).T
    scores -= scores.mean(axis=0)
    # Unit variance and a fixed sign, so that the covariates do not depend on the samples' order.
    units = np.where((scores**3).sum(axis=0) < 0, -1.0, 1.0) / scores.std(axis=0, ddof=1)
    to_slopes = kept * units / independent.triangle[-1, -1]
    error = redundancy * to_slopes.T @ np.mean([link.sampling + link.own_noise for link in links], axis=0) @ to_slopes
    names = [f"factor{i + 1}" for i in range(len(units))]
    values = pd.DataFrame(scores * units, design.samples, names)
    return Factors(Covariates(values, pd.DataFrame(error, names, names) if names else None), int(used.sum()))


def _explain(design: Design, n_dropped: int, link: float) -> None:
    if n_dropped:
        journal.note(
            f"Did not adjust for {counted(n_dropped, 'latent factor')} that few CpGs carry and that closely follow "
            f"{design.tested}: that is how its own effects look when the dose varies."
        )
    if (share := link**2 / (1 + link**2)) > _MOSTLY_EXPOSURE:
        journal.warn(
            f"The latent factors explain {share:.0%} of the variation in {design.tested}, so little is left to test. "
            "Either it is nearly aliased with a batch, or its effects are so widespread that they look like one; "
            "--correct reference keeps such effects."
        )


def _residual_vectors(training: BlockMatrix, design: Design, n_factors: int | None) -> _Residual:
    """The leading vectors of the residuals, with each CpG scaled by its own noise.

    Noise is what the factors leave, so the two are estimated in turn.
    """
    n_samples, n_known = design.basis.shape
    complement = np.linalg.qr(design.basis, mode="complete")[0][:, n_known:]
    basis, fits = design.basis, training.stack(partial(fit_rows, basis=design.basis))
    used = _usable(fits, n_samples)
    for _ in range(_ROUNDS):
        per_noise = np.zeros(len(used))
        per_noise[used] = np.sqrt(fits.df[used] / fits.rss[used])
        if basis.shape[1] > n_known and used.any():
            leverage = leverages(fits.coordinates[:, n_known:] * per_noise[:, None])
            used &= leverage < _CLUSTER_LEVERAGE + 2 * leverage[used].mean()
        scaled_gram = partial(_scaled_gram, basis=basis, n_known=n_known)
        gram = training.sum(scaled_gram, fits.coordinates, per_noise * used, label="Finding latent factors")
        eigenvalues, directions = np.linalg.eigh(complement.T @ gram @ complement)

        n_cpgs = int(used.sum())
        room = min(design.residual_df, n_cpgs)
        spikes = count_spikes(eigenvalues[::-1], n_cpgs, min(room // 3, n_cpgs // _CPGS_PER_FACTOR))
        count = spikes.n_factors if n_factors is None else min(n_factors, max(room - 2, 0))
        basis = np.hstack([design.basis, complement @ directions[:, ::-1][:, :count]])
        if count == 0:
            break
        fits = training.stack(partial(fit_rows, basis=basis))
        used &= _usable(fits, n_samples)
    if n_factors is not None and count < n_factors:
        journal.warn(
            f"Using {counted(count, 'factor')}, not {n_factors}: {counted(n_samples, 'sample')} and "
            f"{counted(n_cpgs, 'CpG')} leave room for no more beside the model's {n_known} parameters."
        )
    return _Residual(basis[:, n_known:], fits, used, spikes.redundancy)


def _scaled_gram(block: Floats, coordinates: Floats, per_noise: Floats, basis: Floats, n_known: int) -> Floats:
    """One block's Gram matrix of scaled residuals from the first ``n_known`` basis vectors.

    Outliers are pulled in, and a missing value takes its fitted value and its expected noise.
    """
    scaled = coordinates @ basis.T
    np.subtract(block, scaled, out=scaled)
    scaled *= per_noise[:, None]
    missing = np.isnan(scaled)
    np.copyto(scaled, 0.0, where=missing)
    np.clip(scaled, -_OUTLIER, _OUTLIER, out=scaled)
    if basis.shape[1] > n_known:
        scaled += (coordinates[:, n_known:] * per_noise[:, None]) @ basis[:, n_known:].T
    gram = scaled.T @ scaled
    if missing.any():
        gram[np.diag_indices_from(gram)] += missing[per_noise > 0].sum(axis=0)
    return gram


def _usable(fits: RowFits, n_samples: int) -> Flags:
    complete_rank = fits.n - fits.df == fits.coordinates.shape[1]
    return (fits.rss > 0) & (fits.df > 0) & complete_rank & (fits.n >= _LEAST_OBSERVED * n_samples)
