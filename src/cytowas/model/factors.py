"""Robust latent factors: hidden sources of variation, including their association with the exposure.

The factors V come from the residuals of the full model, so no true effect can enter them. That also
makes them orthogonal to the exposure x, and so useless against confounding until their link a to
it is estimated (:mod:`cytowas.numerics.link`). The covariates are V + x aᵀ.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted
from cytowas.matrix.blocks import BlockMatrix
from cytowas.model.design import Covariates, Design
from cytowas.numerics import Floats
from cytowas.numerics.least_squares import RowFits, fit_rows
from cytowas.numerics.link import estimate_link
from cytowas.numerics.moderation import fit_prior, moderate
from cytowas.numerics.spectrum import count_spikes

MOST_CPGS = 50_000
"""Factors are learnt from at most this many CpGs, evenly spaced, which also thins out neighbours."""
_ROUNDS = 3
_OUTLIER = 4.0
_LEAST_OBSERVED = 0.5
_CPGS_PER_FACTOR = 10


@dataclass(frozen=True, eq=False)
class Factors:
    """The factors as covariates, and how many CpGs they were learnt from."""

    covariates: Covariates
    n_cpgs: int

    def __len__(self) -> int:
        return self.covariates.values.shape[1]


def robust_factors(matrix: BlockMatrix, design: Design, n_factors: int | None = None) -> Factors:
    """Find the factors that the design leaves unexplained; by default as many as stand out from noise.

    Assumes that most CpGs are unaffected by the exposure.
    """
    training = matrix.thinned(MOST_CPGS).select_samples(design.samples)
    vectors, redundancy, n_cpgs = _residual_vectors(training, design, n_factors)
    names = [f"factor{i + 1}" for i in range(vectors.shape[1])]
    if not names:
        return Factors(Covariates(pd.DataFrame(index=design.samples)), n_cpgs)

    basis, exposure = np.hstack([design.basis, vectors]), design.basis.shape[1] - 1
    fits = training.stack(partial(fit_rows, basis=basis), label="Linking factors to the exposure")
    usable = _usable(fits, len(basis))
    variances, df = fits.rss[usable] / fits.df[usable], fits.df[usable]
    if not usable.any():
        raise InputError(
            f"{counted(len(names), 'factor')} leave no CpG any residual variance. Ask for fewer --factors."
        )
    noise = np.sqrt(moderate(variances, df, fit_prior(variances, df))[0])
    scaled = fits.coordinates[usable, exposure:] / noise[:, None]
    link = estimate_link(scaled[:, 0], scaled[:, 1:])

    scores = vectors + np.outer(design.basis[:, -1], link.estimate)
    # Unit variance and a fixed sign, so that the covariates do not depend on the samples' order.
    units = np.where((scores**3).sum(axis=0) < 0, -1.0, 1.0) / scores.std(axis=0, ddof=1)
    error = (link.sampling + link.own_noise) * redundancy * np.outer(units, units) / design.triangle[-1, -1] ** 2
    values = pd.DataFrame(scores * units, design.samples, names)
    return Factors(Covariates(values, pd.DataFrame(error, names, names)), n_cpgs)


def _residual_vectors(training: BlockMatrix, design: Design, n_factors: int | None) -> tuple[Floats, float, int]:
    """The leading vectors (samples, factors) of the residuals, with each CpG scaled by its own noise.

    Noise is what the factors leave, so the two are estimated in turn. Also returns the redundancy
    of the CpGs and how many were usable.
    """
    n_samples, n_columns = design.basis.shape
    complement = np.linalg.qr(design.basis, mode="complete")[0][:, n_columns:]
    vectors = np.empty((n_samples, 0))
    for _ in range(_ROUNDS):
        scaled_gram = partial(_scaled_gram, basis=np.hstack([design.basis, vectors]), n_known=n_columns)
        gram, n_cpgs = training.sum(scaled_gram, label="Finding latent factors")
        eigenvalues, directions = np.linalg.eigh(complement.T @ gram @ complement)
        room = min(design.residual_df, n_cpgs)
        spikes = count_spikes(eigenvalues[::-1], n_cpgs, min(room // 3, n_cpgs // _CPGS_PER_FACTOR))
        count = spikes.n_factors if n_factors is None else min(n_factors, max(room - 2, 0))
        vectors = complement @ directions[:, ::-1][:, :count]
        if count == 0:
            break
    if n_factors is not None and count < n_factors:
        journal.warn(
            f"Using {counted(count, 'factor')}, not {n_factors}: {counted(n_samples, 'sample')} and "
            f"{counted(n_cpgs, 'CpG')} leave room for no more beside the model's {n_columns} parameters."
        )
    return vectors, spikes.redundancy, n_cpgs


def _scaled_gram(block: Floats, basis: Floats, n_known: int) -> tuple[Floats, int]:
    """One block's Gram matrix of residuals from the first ``n_known`` basis vectors, and its usable rows.

    Outliers are pulled in, and a missing value takes its fitted value and its expected noise.
    """
    fits = fit_rows(block, basis)
    usable = _usable(fits, block.shape[1])
    coordinates, per_noise = fits.coordinates[usable], np.sqrt(fits.df[usable] / fits.rss[usable])[:, None]
    scaled = block[usable]
    scaled -= coordinates @ basis.T
    scaled *= per_noise
    missing = np.isnan(scaled)
    scaled[missing] = 0.0
    np.clip(scaled, -_OUTLIER, _OUTLIER, out=scaled)
    if basis.shape[1] > n_known:
        scaled += (coordinates[:, n_known:] * per_noise) @ basis[:, n_known:].T
    gram = scaled.T @ scaled
    gram[np.diag_indices_from(gram)] += missing.sum(axis=0)
    return gram, len(scaled)


def _usable(fits: RowFits, n_samples: int) -> np.ndarray:
    complete_rank = fits.n - fits.df == fits.coordinates.shape[1]
    return (fits.rss > 0) & (fits.df > 0) & complete_rank & (fits.n >= _LEAST_OBSERVED * n_samples)
