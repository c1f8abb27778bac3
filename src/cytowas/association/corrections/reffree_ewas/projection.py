"""RefFreeEWAS's estimate and its bootstrap (Houseman et al. 2014).

Each CpG's coefficients and residuals, side by side, make one row of a matrix. The estimate is the
exposure's coefficient less its projection, across CpGs, onto that matrix's leading left vectors.
"""

from collections.abc import Iterator

import numpy as np

from cytowas.association.published_factors.variation import summed_grams
from cytowas.design.model_matrix import Design
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats, Integers
from cytowas.numerics.eigen import leading_vectors, project_out
from cytowas.numerics.least_squares import fit_rows
from cytowas.numerics.weighted import observed_grams, solve_each, split_missing

# Resampling may rescale a residual by at most this factor.
_MOST_RESCALING = 3.0


class Projection:
    """The estimate with ``count`` latent dimensions, for CpGs whose values determine the design's coefficients."""

    def __init__(self, matrix: BlockMatrix, design: Design, count: int) -> None:
        self._matrix, self._basis, self._count = matrix, design.basis, count
        self._terms = design.basis.shape[1]
        columns, self._unit = _comparable(design.columns.to_numpy(float))
        # Rows times this give their coefficients.
        self._to_coefficients = np.linalg.pinv(columns).T

    def estimate(self, skip_incomplete: bool) -> Floats:
        """Each CpG's adjusted effect. The loadings of a CpG with gaps come from the values that it has."""

        def gram(block: Floats) -> Floats:
            fitted, residuals = self._split(block[~np.isnan(block).any(axis=1)] if skip_incomplete else block)
            whole = fitted + np.nan_to_num(residuals, copy=False)
            return whole.T @ whole

        vectors = self._vectors(self._matrix.sum(gram, label="Finding latent dimensions"))

        def project(block: Floats) -> tuple[Floats, Floats]:
            fitted, residuals = self._split(block)
            coefficients = fitted @ self._to_coefficients
            values, observed = split_missing(np.hstack([coefficients, residuals]))
            loadings, gaps = values @ vectors, ~observed.all(axis=1)
            if gaps.any() and self._count:
                loadings[gaps] = solve_each(observed_grams(vectors, observed[gaps]), loadings[gaps])
            return coefficients[:, -1], loadings

        unadjusted, loadings = self._matrix.stack(project)
        return (unadjusted - loadings @ np.linalg.lstsq(loadings, unadjusted)[0]) / self._unit

    def bootstrap(self, resamples: Integers) -> tuple[Floats, Floats]:
        """The mean and SD of the estimate over ``resamples`` (resamples, samples) of the residuals' columns.

        A missing residual counts as 0.
        """

        def grams(block: Floats, which: range) -> Floats:
            return np.array([values @ values.T for values in self._resampled(block, resamples[which])])

        sums = summed_grams(self._matrix, grams, len(resamples), label="Bootstrapping")
        contrasts = [self._contrast(gram) for gram in sums]

        def moments(block: Floats) -> tuple[Floats, Floats]:
            effects = np.array(list(map(np.matmul, contrasts, self._resampled(block, resamples))))
            return effects.mean(axis=0), effects.std(axis=0, ddof=1)

        return self._matrix.stack(moments, label="Bootstrapping")

    def _split(self, block: Floats) -> tuple[Floats, Floats]:
        fitted = fit_rows(block, self._basis).coordinates @ self._basis.T
        return fitted, block - fitted

    def spread(self, fitted: Floats) -> Floats | float:
        """What residuals are divided by before they are resampled."""
        return _spread(fitted) if self._matrix.scale == "beta" else 1.0

    def _resampled(self, block: Floats, resamples: Integers) -> Iterator[Floats]:
        """The block, transposed, under each resample. Every one is yielded in the same buffer."""
        fitted, residuals = (np.ascontiguousarray(part.T) for part in self._split(block))
        spread = self.spread(fitted)
        standard, values = np.nan_to_num(residuals, copy=False) / spread, np.empty_like(fitted)
        for resample in resamples:
            np.take(standard, resample, axis=0, out=values, mode="clip")
            values *= spread
            values += fitted
            yield values

    def _vectors(self, gram: Floats) -> Floats:
        """The leading right vectors (terms + samples, count) of coefficients and residuals, from the values' Gram."""
        mixed = gram @ self._to_coefficients
        cross = mixed - self._basis @ (self._basis.T @ mixed)
        joint = np.block([[self._to_coefficients.T @ mixed, cross.T], [cross, project_out(gram, self._basis)]])
        return leading_vectors(joint, self._count)

    def _contrast(self, gram: Floats) -> Floats:
        """For complete CpGs the estimate is one weighted sum of their values. These are its weights."""
        vectors = self._vectors(gram)
        mix = -vectors @ vectors[self._terms - 1]
        mix[self._terms - 1] += 1.0
        of_residuals = mix[self._terms :] - self._basis @ (self._basis.T @ mix[self._terms :])
        return (self._to_coefficients @ mix[: self._terms] + of_residuals) / self._unit


def _comparable(columns: Floats) -> tuple[Floats, float]:
    """The design in units that do not sway the projection, and the size of the exposure's new unit.

    Columns with two values become 0 and 1. The others are standardised, unless they already are.
    """
    low, high, mean, sd = columns.min(axis=0), columns.max(axis=0), columns.mean(axis=0), columns.std(axis=0, ddof=1)
    two_valued = ((columns == low) | (columns == high)).all(axis=0)
    kept = (low == high) | (~two_valued & (np.abs(mean) < 0.05) & (np.abs(sd - 1) < 0.05))
    origin, unit = np.where(kept, 0.0, np.where(two_valued, low, mean)), np.where(two_valued, high - low, sd)
    unit[kept] = 1.0
    return (columns - origin) / unit, unit[-1]


def _spread(fitted: Floats) -> Floats:
    """The binomial SD of fitted betas (samples, cpgs); constant for a CpG that is fitted too near 0 or 1."""
    spread = np.sqrt(np.maximum(fitted * (1 - fitted), 0.0))
    spread[:, spread.max(axis=0) >= _MOST_RESCALING * spread.min(axis=0)] = 1.0
    return spread
