"""Coordinates in which the samples are about independent and equally noisy, and the exposure's permutations in them.

Nothing here looks at how methylation relates to the exposure, so a permuted exposure is treated as the real one is.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cytowas.design.model_matrix import Design
from cytowas.numerics import Floats
from cytowas.numerics.least_squares import filled_residuals, fit_rows, orthonormalise, residualise

# Residuals are clipped at this many SDs, estimated from their mean absolute value. On normal data that keeps 99% of
# the information, and one outlier in a sample of high leverage can no longer make a region.
_CLIP = 2.0 * np.sqrt(np.pi / 2)
# A noisy sample's residuals spill into the others' until it is weighted down, so the weights are refined.
_ROUNDS = 3
_AT_ONCE, _TINY = 100, 1e-12


@dataclass(frozen=True, eq=False)
class Weighting:
    """A design with a weight for each sample and, if it has groups, one ratio of group to residual variance.

    CpGs differ from that ratio. So with groups a row becomes two strata, its groups' means and the deviations from
    them, each scaled so that the row's sum of squares estimates the variance of its product with the exposure.
    """

    design: Design
    weights: Floats
    """(samples,): reciprocal SDs, equal within a group."""
    ratio: float = 0.0

    @classmethod
    def estimate(cls, design: Design, pilot: Floats) -> Self:
        """Moment estimates from the residuals, without the exposure, of some CpGs (rows, samples)."""
        plain, groups = cls(design, np.ones(len(design.samples))), design.grouping
        if groups is not None:
            residuals = filled_residuals(pilot, design.null_basis)
            between, within = (
                np.vecdot(part, part) / df for part, df in zip(plain._strata(residuals), plain._strata_df, strict=True)
            )
            excess = np.median(between / np.maximum(within, _TINY)) - 1
            plain = cls(design, plain.weights, max(float(excess / groups.sizes.mean()), 0.0))
        for _ in range(_ROUNDS):
            plain = cls(design, plain.weights / np.sqrt(plain._relative_variances(pilot)), plain.ratio)
        return plain

    def _relative_variances(self, pilot: Floats) -> Floats:
        squares, groups = self._residuals(pilot) ** 2, self.design.grouping
        observed = ~np.isnan(squares)
        squares[~observed] = 0.0
        squares /= np.maximum(squares.sum(axis=1) / observed.sum(axis=1), _TINY**2)[:, None]
        total, expected = squares.sum(axis=0), observed.sum(axis=0) * (1 - np.vecdot(self._basis, self._basis))
        if groups is not None:
            total, expected = groups.sums(total)[groups.codes], groups.sums(expected)[groups.codes]
        # As if each sample had 50 more CpGs of average noise: a sample with few values, or that the model fits
        # exactly, gets the average weight.
        return (total * expected.sum() / total.sum() + 50) / (expected + 50)

    @cached_property
    def df(self) -> float:
        """The degrees of freedom of a complete row's sum of squares; with groups, Satterthwaite's."""
        return float(1 / (self._shares**2 / self._strata_df).sum())

    def rows(self, block: Floats) -> tuple[Any, Floats, Floats]:
        """The clipped residuals (rows, coordinates) with zeros where missing, their df, and a discount for each row.

        A CpG whose missing values spare the samples of high leverage has a more variable product with the exposure
        than with its permutations. The discount, (rows, tested columns), undoes that.
        """
        residuals = self._quick_residuals(block)
        n_samples, terms = self._basis.shape
        n, discount = np.full(len(block), n_samples), np.ones((len(block), self.design.n_tested))
        sizes = np.abs(residuals).sum(axis=1)
        if len(incomplete := np.flatnonzero(np.isnan(sizes))):
            part = self._residuals(block[incomplete])
            missing = np.isnan(part)
            n[incomplete] -= missing.sum(axis=1)
            for column, exposure in enumerate(self._exposure):
                pivots = fit_rows(part, np.column_stack([self._basis, exposure])).last_pivot
                usual = np.sqrt(np.maximum(n[incomplete] - terms, 1) / (n_samples - terms))
                discount[incomplete, column] = usual / np.maximum(pivots, usual)
            part[missing] = 0.0
            residuals[incomplete], sizes[incomplete] = part, np.abs(part).sum(axis=1)
        limit = (_CLIP * sizes / n).astype(np.float32)[:, None]
        np.maximum(np.minimum(residuals, limit, out=residuals), -limit, out=residuals)
        if self.design.groups is not None:
            scaled = zip(self._strata(residuals), np.sqrt(self._shares * self.df / self._strata_df), strict=True)
            residuals = np.hstack([part * scale for part, scale in scaled]).astype(np.float32)
        return residuals, self.df * np.maximum(n - terms, 1) / (n_samples - terms), discount

    @property
    def exposure(self) -> Any:
        """The tested columns (coordinates, tested columns, 1), to multiply :meth:`rows` by."""
        return self._in_coordinates(self._exposure[None])

    def permutations(self, count: int, seed: int) -> Any:
        """The same for ``count`` permutations of the exposure's residuals, none of which is the exposure itself.

        With groups, their means are permuted among groups, and the deviations within each.
        """
        rng = np.random.default_rng(seed)
        return np.concatenate([self._draw(min(_AT_ONCE, count - i), rng) for i in range(0, count, _AT_ONCE)], axis=2)

    def _draw(self, count: int, rng: np.random.Generator) -> Any:
        design, groups = self.design, self.design.grouping
        exposure = design.basis[:, -design.n_tested :].T
        # Drawing in the order of the sample names keeps the result independent of the columns' order.
        ranks = design.samples.argsort().argsort()
        keys = rng.random((count, len(ranks)))[:, ranks]
        if groups is None:
            permuted = exposure[:, ranks.argsort()[keys.argsort().argsort()]]
        else:
            members = np.lexsort((ranks, groups.codes))
            first = members[np.cumsum(groups.sizes) - groups.sizes]
            others = ranks[first].argsort()[rng.random(keys.shape)[:, ranks[first]].argsort().argsort()]
            inside = (keys + groups.codes).argsort()[:, members.argsort()]
            means = groups.sums(exposure) / groups.sizes
            permuted = means[:, others[:, groups.codes]] + groups.within(exposure)[:, inside]
        permuted = self._whiten(permuted.swapaxes(0, 1))
        permuted -= permuted @ self._basis @ self._basis.T
        _, sizes, bases = np.linalg.svd(permuted, full_matrices=False)
        likeness = np.square(bases @ self._exposure.T).sum(axis=(1, 2)) / design.n_tested
        return self._in_coordinates(bases[(sizes[:, -1] > 1e-6) & (likeness < 0.98)])

    def _whiten(self, rows: Floats) -> Floats:
        groups = self.design.grouping
        return (rows if groups is None else groups.power(rows, self.ratio, -0.5)) * self.weights

    def _quick_residuals(self, block: Floats) -> Any:
        """Those of complete rows in single precision, which is the store's own; other rows are missing throughout."""
        groups, basis = self.design.grouping, self._basis.astype(np.float32)
        values = block if groups is None else groups.power(block.astype(float), self.ratio, -0.5)
        values = np.multiply(values, self.weights.astype(np.float32), dtype=np.float32)
        values -= values @ basis @ basis.T
        return values

    def _residuals(self, block: Floats) -> Floats:
        block = np.asarray(block, float)
        if self.design.groups is not None:
            # The whitening of a group with missing values differs from the basis's, so the fit must come out first.
            block = residualise(block, self.design.null_basis)
        return residualise(self._whiten(block), self._basis)

    @cached_property
    def _whitened_basis(self) -> Floats:
        return orthonormalise(self._whiten(self.design.basis.T).T)[0]

    @cached_property
    def _basis(self) -> Floats:
        return np.ascontiguousarray(self._whitened_basis[:, : -self.design.n_tested])

    @property
    def _exposure(self) -> Floats:
        return self._whitened_basis[:, -self.design.n_tested :].T

    def _strata(self, rows: Floats) -> list[Floats]:
        groups = self.design.grouping
        return [rows] if groups is None else [groups.between(rows), groups.within(rows)]

    @cached_property
    def _strata_df(self) -> Floats:
        n_samples, groups = len(self.design.samples), self.design.grouping
        sizes = [n_samples] if groups is None else [len(groups.sizes), n_samples - len(groups.sizes)]
        return np.maximum(np.subtract(sizes, [np.square(part).sum() for part in self._strata(self._basis.T)]), 1.0)

    @cached_property
    def _shares(self) -> Floats:
        """How much of the exposure's variance lies in each stratum."""
        return np.array([np.square(part).sum() for part in self._strata(self._exposure)]) / self.design.n_tested

    def _in_coordinates(self, exposures: Floats) -> Any:
        """Give each stratum of (lanes, tested columns, samples) the real exposure's share, and undo the rows' scale."""
        parts = []
        for part, df in zip(self._strata(exposures), self._strata_df, strict=True):
            share = np.square(part).sum(axis=(1, 2), keepdims=True) / self.design.n_tested
            parts.append(part * np.sqrt(df / self.df / np.maximum(share, _TINY)))
        return np.ascontiguousarray(np.concatenate(parts, axis=2).T, np.float32)
