"""The permutation distribution pooled over CpGs, for designs too small to give each CpG its own."""

import numpy as np
from scipy import special

from cytowas.design.model_matrix import Design
from cytowas.inference.linear import LinearFit
from cytowas.inference.moderation import VariancePrior, moderate
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats, Integers
from cytowas.numerics.least_squares import filled_residuals

_FEW_ARRANGEMENTS = 1e7
_CPGS, _SHUFFLES = 20_000, 500
_LIKE_THE_EXPOSURE = 0.75


def has_few_arrangements(design: Design) -> bool:
    """Whether shuffling a tested column among independent samples cannot reach an epigenome-wide p-value."""
    columns = design.columns.to_numpy(float)[:, -design.n_tested :].T
    ties = max(special.gammaln(np.unique(column, return_counts=True)[1] + 1).sum() for column in columns)
    return design.groups is None and special.gammaln(columns.shape[1] + 1) - ties < np.log(_FEW_ARRANGEMENTS)


def pooled_p(
    matrix: BlockMatrix, design: Design, fit: LinearFit, prior: VariancePrior | None, p: Floats, seed: int
) -> Floats:
    """How often any CpG reaches each ``p`` under shuffled exposures that do not resemble the real one."""
    null_basis, directions, n_tested = design.null_basis, _shuffled_directions(design, seed), design.n_tested
    prior = prior or VariancePrior(0.0, 0.0)
    # The F statistic at which the usual CpG has each p-value, in increasing order.
    order, df = np.argsort(-p), min(design.residual_df + prior.df, 1e6)
    thresholds = df / n_tested * (1 / np.maximum(special.betaincinv(df / 2, n_tested / 2, p[order]), 1e-300) - 1)

    def reached(block: Floats, df: Integers) -> Integers:
        residuals = filled_residuals(block, null_basis)
        explained = sum((residuals @ direction) ** 2 for direction in directions)
        variances = np.maximum(np.vecdot(residuals, residuals)[:, None] - explained, 0.0) / df[:, None]
        f = (explained / n_tested / np.maximum(moderate(variances, df[:, None], prior)[0], 1e-300)).ravel()
        return len(f) - np.searchsorted(np.sort(f), thresholds)

    rows = np.flatnonzero(fit.variance > 0)
    rows = rows[:: len(rows) // _CPGS + 1]
    counts = matrix.select_rows(rows).sum(reached, fit.df[rows])
    return ((counts + 1) / (len(rows) * directions.shape[2] + 1))[order.argsort()]


def _shuffled_directions(design: Design, seed: int) -> Floats:
    """Orthonormal bases (tested columns, samples, shuffles) of distinct shuffles, less the covariates."""
    null_basis, tested = design.null_basis, slice(-design.n_tested, None)
    # Shuffling in the order of the sample names keeps the result independent of the columns' order.
    by_name = design.samples.argsort()
    orders = np.random.default_rng(seed).permuted(np.tile(by_name, (_SHUFFLES, 1)), axis=1)
    shuffles = np.unique(design.columns.to_numpy(float)[orders, tested], axis=0)[:, by_name.argsort()]
    bases, sizes, _ = np.linalg.svd(shuffles - null_basis @ (null_basis.T @ shuffles), full_matrices=False)
    likeness = np.linalg.norm(design.basis[:, tested].T @ bases, 2, axis=(1, 2))
    return np.ascontiguousarray(bases[(sizes[:, -1] > 1e-6 * sizes.max()) & (likeness < _LIKE_THE_EXPOSURE)].T)
