"""Latent factors: hidden sources of variation, with their association with the exposure.

The factors' residual part V is orthogonal to the exposure x, so no true effect can enter it. That also makes it
useless against confounding until its slopes a on the exposure are estimated, across CpGs. The covariates are V + x aᵀ.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.corrections.auto.constants import MOST, MOST_CPGS
from cytowas.association.corrections.auto.decorrelation import decorrelated, typical_ratio
from cytowas.association.corrections.auto.factor_count import edge
from cytowas.association.corrections.auto.factor_fit import FactorFit
from cytowas.association.corrections.auto.residual_space import ResidualSpace, find_residual_space, usable
from cytowas.design.model_matrix import Covariates, Design
from cytowas.errors import InputError, counted
from cytowas.inference.projection import fit_matrix
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.reuse import of_samples, reused
from cytowas.matrix.sampling import held_sample
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.least_squares import directions_outside, orthonormalise


@dataclass(frozen=True, eq=False)
class Factors:
    """All the factors of a study, from the one that explains most."""

    design: Design
    vectors: Floats
    """(samples, factors): V. Without groups it is orthonormal."""
    exposure: Floats
    """(samples, tested columns): x, less the covariates and likewise orthonormal."""
    unit: float
    """The length of the last tested column, once it is made orthogonal to the others."""
    fit: FactorFit | None
    """``None`` if no CpG could be learnt from."""
    training: BlockMatrix
    """The CpGs of ``fit``."""

    def __len__(self) -> int:
        return self.vectors.shape[1]

    @cached_property
    def covariates(self) -> Covariates:
        """Every factor."""
        return self.as_covariates(np.ones(len(self), bool), self.fit)

    def turned(self, axes: Floats) -> "Factors":
        """The same space on other orthonormal axes, each signed so as not to depend on the order of the samples."""
        axes = axes * np.where(((self.vectors @ axes) ** 3).sum(axis=0) < 0, -1.0, 1.0)
        return replace(self, vectors=self.vectors @ axes, fit=self.fit and self.fit.turned(axes))

    def as_covariates(self, kept: Flags, fit: FactorFit | None) -> Covariates:
        """The ``kept`` factors, with the slopes of the ``fit`` that has only those."""
        if fit is None or not kept.any():
            return Covariates(pd.DataFrame(index=self.design.samples))
        scores = self.vectors[:, kept] + self.exposure @ fit.slopes
        scores -= scores.mean(axis=0)
        units = 1 / scores.std(axis=0, ddof=1)
        names = [f"factor{number}" for number in np.flatnonzero(kept) + 1]
        # A joint test reads this error off its last column, which must stand for them all whatever the baseline.
        last = np.linalg.lstsq(self.exposure, self.design.basis[:, -1])[0]
        of_last, of_all = np.square(last @ fit.slopes).sum() / (last @ last), np.square(fit.slopes).sum() / len(last)
        covariance = fit.slope_covariance * np.outer(units, units) / self.unit**2 * (1 + of_last) / (1 + of_all)
        return Covariates(pd.DataFrame(scores * units, self.design.samples, names), covariance)


def find_factors(matrix: BlockMatrix, design: Design, wanted: int | None = None) -> Factors:
    """The factors that the design leaves unexplained; by default as many as stand out from noise."""
    training, independent = reused(held_sample, of_samples(matrix, design.samples), MOST_CPGS), design
    as_given, groups, ratio = training, design.grouping, 0.0
    if groups:
        ratio = typical_ratio(training, design, groups)
        training, independent = decorrelated(training, design, groups, ratio)
    room = max(min(design.residual_df, len(training.cpgs)) - 2, 0)
    count = None if wanted is None else min(wanted, room) + design.n_tested
    covariates = independent.columns.iloc[:, : -design.n_tested].to_numpy(float)
    space = _space(training, covariates, count) if groups else reused(_space, training, covariates, count)
    vectors, exposure, fit, rows = _beside_the_exposure(training, independent, space, count)
    if wanted is not None and vectors.shape[1] < wanted:
        journal.warn(
            f"Using {counted(vectors.shape[1], 'factor')}, not {wanted}: {counted(len(design.samples), 'sample')} and "
            f"{counted(len(rows), 'CpG')} leave room for no more beside the model's {design.columns.shape[1]} "
            "parameters."
        )
    if groups:
        vectors, exposure = (groups.power(each.T, ratio, 0.5).T for each in (vectors, exposure))
    factors = Factors(design, vectors, exposure, independent.triangle[-1, -1], fit, as_given.select_rows(rows))
    return factors.turned(np.eye(len(factors)))


def _space(training: BlockMatrix, covariates: Floats, count: int | None) -> ResidualSpace:
    """The costly step. It takes the covariates themselves, whose basis varies with the exposure in its last digits."""
    return find_residual_space(training.held(), orthonormalise(covariates)[0], count)


def _beside_the_exposure(
    training: BlockMatrix, design: Design, space: ResidualSpace, count: int | None
) -> tuple[Floats, Floats, FactorFit | None, Integers]:
    """The components' parts outside the exposure, turned to their own principal axes; the exposure; and their fit."""
    known, n_tested = design.basis, design.n_tested
    vectors = directions_outside(space.vectors, known)[0][:, : max(design.residual_df - 1, 0)]
    fits = fit_matrix(training, np.hstack([known, vectors]))
    rows = np.flatnonzero(usable(fits, len(known)))
    if not len(rows):
        if vectors.shape[1]:
            raise InputError("The latent factors leave no CpG any residual variance. Ask for fewer --factors.")
        return vectors, known[:, -n_tested:], None, rows
    effects, loadings = np.hsplit(fits.coordinates[rows, known.shape[1] - n_tested :], [n_tested])
    fit = FactorFit(effects, loadings, fits.rss[rows], fits.df[rows], space.redundancy)

    variances, axes = (each[..., ::-1] for each in np.linalg.eigh(fit.scaled_loadings.T @ fit.scaled_loadings))
    if count is None:
        # A component that was mostly the exposure's effects may leave only noise, and must pass the edge again.
        overlaps = np.linalg.svd(known[:, -n_tested:].T @ space.vectors, compute_uv=False) ** 2
        ratio = design.residual_df / len(rows)
        noise = edge(min(space.redundancy * ratio, 1.0), min(ratio, 1.0), design.residual_df)
        n_factors = max(int((variances / len(rows) > noise).sum()), len(variances) - int((overlaps > MOST).sum()))
    else:
        n_factors = count - n_tested
    # The slopes are robust fits to one tested column at a time. Principal axes do not depend on the baseline level.
    standard = effects / np.sqrt(fit.rss)[:, None]
    turn = np.linalg.eigh(standard.T @ standard)[1]
    fit = FactorFit(effects @ turn, loadings @ axes, fit.rss, fit.df, fit.redundancy)
    kept = np.arange(len(variances)) < n_factors
    return vectors @ axes[:, kept], known[:, -n_tested:] @ turn, fit.with_only(kept), rows
