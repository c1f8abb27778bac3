"""Robust latent factors: hidden sources of variation, including their association with the exposure.

The factors V come from the residuals of the full model, so no true effect can enter them. That also
makes them orthogonal to the exposure x, and so useless against confounding until their link a to
it is estimated (:mod:`cytowas.numerics.link`). The covariates are V + x aᵀ.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted
from cytowas.matrix.blocks import BlockMatrix
from cytowas.model.decorrelation import decorrelated, typical_ratio
from cytowas.model.design import Covariates, Design
from cytowas.model.residual_space import find_residual_space
from cytowas.numerics import Floats
from cytowas.numerics.link import estimate_link, without_signature
from cytowas.numerics.moderation import fit_prior, moderate

MOST_CPGS = 50_000
"""Factors are learnt from at most this many CpGs, evenly spaced, which also thins out neighbours."""
_MOSTLY_EXPOSURE = 0.7


@dataclass(frozen=True, eq=False)
class Factors:
    """The factors as covariates, and how many CpGs they were learnt from."""

    covariates: Covariates
    n_cpgs: int

    def __len__(self) -> int:
        return self.covariates.values.shape[1]


def robust_factors(matrix: BlockMatrix, design: Design, n_factors: int | None = None) -> Factors:
    """Find the factors that the design leaves unexplained; by default as many as stand out from noise.

    Assumes that most of the CpGs that a factor moves are unaffected by the exposure.
    """
    training, independent = matrix.thinned(MOST_CPGS).select_samples(design.samples), design
    if groups := design.grouping:
        ratio = typical_ratio(training, design, groups)
        training, independent = decorrelated(training, design, groups, ratio)
    vectors, fits, used, redundancy = find_residual_space(training.held(), independent, n_factors)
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
