"""Robust latent factors: hidden sources of variation, including their association with the exposure.

The factors V come from the residuals of the full model, so no true effect can enter them. That also
makes them orthogonal to the exposure x, and so useless against confounding until their link a to
it is estimated (:mod:`cytowas.association.corrections.auto.link`). The covariates are V + x aᵀ.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.corrections.auto.decorrelation import decorrelated, typical_ratio
from cytowas.association.corrections.auto.faint import Faint, judge, suspicion, weighted_residuals
from cytowas.association.corrections.auto.link import Link, estimate_link, without_signature
from cytowas.association.corrections.auto.residual_space import ResidualSpace, find_residual_space
from cytowas.design.model_matrix import Covariates, Design
from cytowas.errors import InputError, counted
from cytowas.inference.moderation import fit_prior, moderate
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats
from cytowas.numerics.least_squares import fit_rows
from cytowas.numerics.significance import two_sided_p, z_scores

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


class _Linked(NamedTuple):
    """For the CpGs that were used, in units of each one's ``noise``."""

    coefficients: Floats
    """(cpgs, tested columns)."""
    loadings: Floats
    noise: Floats
    df: Floats
    """Of ``noise``."""
    links: list[Link]
    """One for each tested column, as they are orthonormal here; none without factors."""


def robust_factors(matrix: BlockMatrix, design: Design, n_factors: int | None = None) -> Factors:
    """Find the factors that the design leaves unexplained; by default as many as stand out from noise.

    Assumes that most of the CpGs that a factor moves are unaffected by the exposure.
    """
    training, independent = matrix.thinned(MOST_CPGS).select_samples(design.samples), design
    if groups := design.grouping:
        ratio = typical_ratio(training, design, groups)
        training, independent = decorrelated(training, design, groups, ratio)
    training = training.held()
    space = find_residual_space(training, independent, n_factors)
    if not space.used.any():
        if space.vectors.shape[1]:
            raise InputError("The latent factors leave no CpG any residual variance. Ask for fewer --factors.")
        return Factors(Covariates(pd.DataFrame(index=design.samples)), 0)
    linked = _link(space, independent)
    faint = _look_for_faint(training, independent, space, linked) if n_factors is None else Faint()
    if faint.direction is not None:
        space = _extended(space, training, independent, faint.direction)
        linked = _link(space, independent)
    (vectors, _, used, redundancy), loadings, links = space, linked.loadings, linked.links
    if not links:
        return Factors(Covariates(pd.DataFrame(index=design.samples)), int(used.sum()))

    tested = range(design.basis.shape[1])[-design.n_tested :]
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
    return Factors(Covariates(values, error if names else None), int(used.sum()))


def _link(space: ResidualSpace, design: Design) -> _Linked:
    fits, used, n_known = space.fits, space.used, design.basis.shape[1]
    variances, df = fits.rss[used] / fits.df[used], fits.df[used]
    variances, df = moderate(variances, df, fit_prior(variances, df))
    noise = np.sqrt(variances)
    scaled = fits.coordinates[used] / noise[:, None]
    coefficients, loadings = scaled[:, n_known - design.n_tested : n_known], scaled[:, n_known:]
    links = [estimate_link(column, loadings) for column in coefficients.T] if loadings.shape[1] else []
    return _Linked(coefficients, loadings, noise, df, links)


def _look_for_faint(training: BlockMatrix, design: Design, space: ResidualSpace, linked: _Linked) -> Faint:
    """Whether the last tested column betrays one more factor (:mod:`cytowas.association.corrections.auto.faint`)."""
    link, loadings = linked.links[-1] if linked.links else Link(np.empty(0), *np.empty((2, 0, 0))), linked.loadings
    # These are the final test's z-scores, so that no spread is counted which that test already allows for.
    error = space.redundancy * np.vecdot(loadings @ (link.sampling + link.own_noise), loadings)
    t = (linked.coefficients[:, -1] - loadings @ link.estimate) / np.sqrt(1 + link.estimate @ link.estimate + error)
    unexplained = z_scores(two_sided_p(t, linked.df), t)
    if (weights := suspicion(unexplained)) is None:
        return Faint()
    basis, used = np.hstack([design.basis, space.vectors]), training.select_rows(np.flatnonzero(space.used))
    summed = used.sum(partial(weighted_residuals, basis=basis), 1 / linked.noise, weights)
    return judge(summed, unexplained, weights, basis, space.redundancy)


def _extended(space: ResidualSpace, training: BlockMatrix, design: Design, direction: Floats) -> ResidualSpace:
    journal.note(f"One latent factor is too faint to stand out from noise, but closely follows {design.tested}.")
    vectors = np.column_stack([space.vectors, direction])
    fits = training.stack(partial(fit_rows, basis=np.hstack([design.basis, vectors])))
    return space._replace(vectors=vectors, fits=fits, used=space.used & (fits.rss > 0) & (fits.df > 0))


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
