"""ComBat: removes each batch's shift and change of scale from every CpG, sparing the terms of a model.

One pass fits the linear model and keeps a few numbers for each CpG and batch. The priors work on those, and
the correction is applied to each block as it is read.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.design.model_matrix import Design
from cytowas.errors import InputError, counted, listing
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.resources import require_memory
from cytowas.methods import Citation
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.least_squares import fit_rows, independent_columns, orthonormalise, residualise
from cytowas.preprocessing.combat.priors import BatchMoments, average_of_others, shrink, shrink_means

Prior = Literal["parametric", "non-parametric"]

JOHNSON = Citation(
    "Johnson et al. 2007",
    "Johnson WE, Li C, Rabinovic A. Adjusting batch effects in microarray expression data using empirical Bayes "
    "methods. Biostatistics 2007;8:118–127.",
)
MOST_PRIOR_CPGS = 10_000
# Shares of the exposure's variance that batch explains, beyond what chance would.
_CONFOUNDED, _UNBALANCED = 0.8, 0.1
_FEWEST_CPGS = 3
_ROWS_PER_PIECE = 32
# What is kept of a CpG, with its copies: ten numbers for each batch, two for each term, and its priors' work.
_BYTES_PER_BATCH, _BYTES_PER_TERM, _BYTES_PER_CPG = 80, 16, 80


def correct_batches(
    matrix: BlockMatrix,
    batch: pd.Series,
    protected: Design | None,
    prior: Prior = "parametric",
    mean_only: bool = False,
) -> BlockMatrix:
    """The matrix without batch effects, as ``ComBat`` in R's sva. ``batch`` and the design follow its samples.

    Missing values stay missing. A CpG that is constant within a batch, or whose missing values leave the
    model inestimable, is left as it is. A batch of one sample has only its mean corrected; R then does the
    same to every batch, which leaves most of their shifts in place.
    """
    codes, levels = pd.factorize(batch)
    membership = np.equal.outer(codes, np.arange(len(levels))).astype(float)
    design = _design(membership, protected, str(batch.name))
    sizes, n_batches = membership.sum(axis=0), len(levels)
    each = _BYTES_PER_CPG + _BYTES_PER_BATCH * n_batches + _BYTES_PER_TERM * (design.basis.shape[1] - n_batches)
    require_memory(each * len(matrix.cpgs), f"ComBat on {counted(len(matrix.cpgs), 'CpG')} in {n_batches} batches")
    to_coefficients = np.linalg.inv(design.triangle).T
    constant = _ConstantInBatch(codes)

    def fit(block: Floats) -> tuple[Floats, Floats, Floats, Flags]:
        fits = fit_rows(block, design.basis)
        squares = fits.coordinates @ design.basis.T
        np.square(np.subtract(block, squares, out=squares), out=squares)
        n = np.tile(sizes, (len(block), 1))
        if len(gaps := np.flatnonzero(fits.n < block.shape[1])):
            missing = np.isnan(block[gaps])
            n[gaps] -= missing @ membership
            squares[gaps] = np.where(missing, 0, squares[gaps])
        estimable = fits.n - fits.df >= design.basis.shape[1] - (n == 0).sum(axis=1)
        usable = estimable & (fits.rss > 0) & ((n > 0).sum(axis=1) > 1) & ~constant(block)
        return fits.coordinates @ to_coefficients, squares @ membership, n, usable

    coefficients, squares, n, usable = matrix.stack(fit, label="Fitting batches")
    rows = np.flatnonzero(usable)
    _record_skipped(len(usable), len(rows))
    n, squares, coefficients[~usable] = n[rows], squares[rows], 0
    means = coefficients[rows, :n_batches]
    means[:, 1:] += means[:, :1]
    weights = sizes * (n > 0)
    grand = np.vecdot(means, weights) / weights.sum(axis=1)
    # If any value is missing, R divides every variance by one less.
    sd = np.sqrt(squares.sum(axis=1) / (n.sum(axis=1) - (n < sizes).any()))

    # The corrected value is  scale × (value − covariates) + offset + covariates.
    scale, offset = np.ones((len(usable), n_batches)), np.zeros((len(usable), n_batches))
    for b in range(n_batches):
        seen = np.flatnonzero(n[:, b])
        if len(seen) >= _FEWEST_CPGS:
            centre, unit = grand[seen], sd[seen]
            moments = BatchMoments((means[seen, b] - centre) / unit, squares[seen, b] / unit**2, n[seen, b])
            shift, variance = _posterior(moments, prior, mean_only)
            scale[rows[seen], b] = factor = 1 / np.sqrt(variance)
            offset[rows[seen], b] = centre - factor * (centre + unit * shift)
    covariates = design.columns.to_numpy()[:, n_batches:]
    source = _Corrected(matrix, membership.T.copy(), covariates.T.copy(), coefficients[:, n_batches:], scale, offset)
    return replace(matrix, source=source, steps=())


@dataclass(frozen=True)
class _Corrected:
    original: BlockMatrix
    membership: Floats
    covariates: Floats
    slopes: Floats
    scale: Floats
    offset: Floats

    def __getitem__(self, rows: slice | Integers) -> Floats:
        spared = self.slopes[rows] @ self.covariates
        block = np.subtract(self.original.read(rows), spared, out=np.empty_like(spared))
        spread = self.scale[rows] @ self.membership
        block *= spread
        block += spared
        block += np.matmul(self.offset[rows], self.membership, out=spread)
        return block


class _ConstantInBatch:
    """Finds the rows whose values are all equal within some batch of two or more."""

    def __init__(self, codes: Integers) -> None:
        self._members = [members for b in np.unique(codes) if len(members := np.flatnonzero(codes == b)) > 1]

    def __call__(self, block: Floats) -> Flags:
        constant = np.zeros(len(block), bool)
        for members in self._members:
            # Two samples that differ clear nearly every row.
            rows = np.flatnonzero(~(abs(block[:, members[0]] - block[:, members[1]]) > 0))
            values = block[np.ix_(rows, members)]
            equal = np.fmin.reduce(values, axis=1) == np.fmax.reduce(values, axis=1)
            constant[rows] |= equal & ((~np.isnan(values)).sum(axis=1) > 1)
        return constant


def _posterior(batch: BatchMoments, prior: Prior, mean_only: bool) -> tuple[Floats, Floats]:
    ones = np.ones(len(batch.n))
    if prior == "parametric":
        return (shrink_means(batch), ones) if mean_only else shrink(batch)
    variances = batch.variance
    if mean_only or (variances > 0).sum() < _FEWEST_CPGS:
        variances = ones
    # The cost is CpGs × candidates, so a large matrix has evenly spaced candidates.
    candidates = np.flatnonzero(variances > 0)
    size = min(len(candidates), MOST_PRIOR_CPGS)
    candidates = candidates[np.arange(size) * len(candidates) // size]
    own = np.full(len(ones), -1)
    own[candidates] = np.arange(size)
    others = batch.mean[candidates], variances[candidates]

    def average(start: int) -> Floats:
        rows = slice(start, start + _ROWS_PER_PIECE)
        return average_of_others(BatchMoments(*(field[rows] for field in batch)), *others, own[rows])

    shift, variance = np.concatenate(list(map_in_order(average, range(0, len(ones), _ROWS_PER_PIECE), "Shrinking"))).T
    return shift, variance


def _design(membership: Floats, protected: Design | None, name: str) -> Design:
    """The intercept, every batch but the first, and then the protected columns."""
    n_samples, n_batches = membership.shape
    batches = np.column_stack([np.ones(n_samples), membership[:, 1:]])
    terms = pd.DataFrame(index=range(n_samples)) if protected is None else protected.columns.iloc[:, 1:]
    if n_batches < 2:
        raise InputError(f"All {n_samples:,} samples have the same {name}, so there are no batches to align.")
    if n_samples <= n_batches + terms.shape[1]:
        raise InputError(
            f"{name} has {n_batches:,} values, too many for {counted(n_samples, 'sample')} and "
            f"{counted(terms.shape[1], 'model term')}. A batch is a group of samples, such as a plate."
        )
    columns = np.column_stack([batches, terms.to_numpy(float)])
    aliased = terms.columns.delete([i - n_batches for i in independent_columns(columns)[n_batches:]])
    if protected is not None:
        exposure = terms.to_numpy(float).T[-protected.n_tested :]
        left = np.square(residualise(exposure, orthonormalise(batches)[0])).sum(axis=1) / (n_samples - n_batches)
        explained = (1 - left / exposure.var(axis=1, ddof=1)).max()
        if len(aliased) or explained > _CONFOUNDED:
            found = (
                f"{listing(aliased)} is determined by it"
                if len(aliased)
                else f"it explains {explained:.0%} of the variance of {protected.tested}"
            )
            raise InputError(
                f"The batch {name} is confounded with the model: {found}. No correction can tell their effects apart: "
                "it would remove real differences, or invent them. If the model names the batch itself, take it out."
            )
        if explained > _UNBALANCED:
            journal.warn(
                f"{protected.tested} is unevenly spread over {name}, which explains {explained:.0%} of its variance. "
                f"Tests on corrected values will be too confident; for an EWAS, put C({name}) in the model instead."
            )
    return Design(pd.DataFrame(columns))


def _record_skipped(n_cpgs: int, n_usable: int) -> None:
    if n_usable < _FEWEST_CPGS:
        raise InputError(
            f"Only {n_usable} of {counted(n_cpgs, 'CpG')} vary within every batch, and ComBat's priors need many."
        )
    journal.count("cpgs_left_uncorrected", n_cpgs - n_usable)
    if n_usable < n_cpgs:
        journal.note(f"Left {counted(n_cpgs - n_usable, 'CpG')} as given: constant within a batch, or too incomplete.")
