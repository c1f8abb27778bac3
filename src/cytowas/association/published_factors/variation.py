"""What the factor methods share: the CpGs to learn from, their Gram matrix, and the number of factors.

Each is computed once, on first use, so that corrections run side by side share the passes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cytowas.design.model_matrix import Design
from cytowas.design.name_order import name_order
from cytowas.errors import InputError, counted
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.eigen import count_above_noise, leading_vectors, project_out
from cytowas.numerics.least_squares import fit_rows, residualise

if TYPE_CHECKING:
    from cytowas.association.corrections.auto.factors import Factors

Rule = Literal["permutation", "random-matrix", "fitted-edge"]

_FEWEST_CPGS = 20
# As in num.sv of R's sva.
_PERMUTATIONS, _LEVEL = 20, 0.1
# One pass sums up to 16 MiB of Gram matrices.
_GRAM_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Variation:
    """The variation of a matrix around a design with the same samples."""

    matrix: BlockMatrix
    design: Design
    seed: int = 0
    _counts: dict[Rule, int] = field(default_factory=dict)

    @cached_property
    def rows(self) -> Integers:
        """The CpGs to learn from: those that vary and have at least half of their values."""
        varies, n = self._scan
        rows = np.flatnonzero(varies & (2 * n >= self.matrix.shape[1]))
        if len(rows) < _FEWEST_CPGS:
            raise InputError(
                f"Only {counted(len(rows), 'CpG')} of {len(n):,} vary and have at least half of their values. "
                f"Learning factors needs {_FEWEST_CPGS}, and far more to do it well."
            )
        return rows

    @cached_property
    def n_missing(self) -> Integers:
        """The missing values in each of ``rows``."""
        return self.matrix.shape[1] - self._scan[1][self.rows]

    @cached_property
    def observed(self) -> BlockMatrix:
        """Those CpGs as they were given."""
        return self.matrix.select_rows(self.rows)

    @cached_property
    def filled(self) -> BlockMatrix:
        """Those CpGs, each missing value predicted from the design and latent factors. Never test these."""
        if not self.n_missing.any():
            return self.observed
        basis = self.design.adjusted_for(self._factors.covariates).basis

        def fill(block: Floats) -> Floats:
            return np.where(np.isnan(block), fit_rows(block, basis).coordinates @ basis.T, block)

        return self.observed.transform(fill).held()

    @cached_property
    def centred(self) -> BlockMatrix:
        """``filled``, with each CpG's mean removed."""
        return self.filled.transform(lambda block: block - block.mean(axis=1, keepdims=True)).held()

    @cached_property
    def gram(self) -> Floats:
        """Of ``centred``: (samples, samples)."""
        return self.centred.sum(lambda block: block.T @ block, label="Measuring variation")

    def residual_vectors(self, count: int) -> Floats:
        """The leading singular vectors (samples, count) of the residuals from the design."""
        return leading_vectors(project_out(self.gram, self.design.basis), count)

    def count(self, rule: Rule) -> int:
        """The number of factors in the residuals: eigenvalues above those of permuted data, or of random matrices.

        ``random-matrix`` takes the Marchenko–Pastur limit for noise of equal variance; ``fitted-edge`` fits that limit.
        """
        if rule not in self._counts:
            if rule == "fitted-edge":
                self._counts[rule] = len(self._factors)
            elif rule == "random-matrix":
                self._counts[rule] = count_above_noise(*self._residual_moments, len(self.rows))
            else:
                self._counts[rule] = self._count_by_permutation()
        return self._counts[rule]

    @cached_property
    def _scan(self) -> tuple[Flags, Integers]:
        def scan(block: Floats) -> tuple[Flags, Integers]:
            fits = fit_rows(block, self.design.basis)
            return (fits.rss > 0) & (fits.df > 0), fits.n

        return self.matrix.stack(scan)

    @cached_property
    def _factors(self) -> "Factors":
        from cytowas.association.corrections.auto.factors import find_factors

        return find_factors(self.observed, self.design)

    @cached_property
    def _residual_moments(self) -> tuple[Floats, Floats]:
        """The residuals' Gram matrix and column sums. Gaps count as 0: predictions would confirm their factors."""
        basis = self.design.basis
        if not self.n_missing.any():
            sums = self.centred.sum(lambda block: block.sum(axis=0))
            return project_out(self.gram, basis), sums - basis @ (basis.T @ sums)

        def moments(block: Floats) -> tuple[Floats, Floats]:
            residuals = np.nan_to_num(residualise(block, basis), copy=False)
            return residuals.T @ residuals, residuals.sum(axis=0)

        return self.observed.sum(moments)

    def _count_by_permutation(self) -> int:
        """Buja and Eyuboglu's rule: components whose share of the variance beats that of shuffled residuals."""
        from cytowas.association.published_factors.shuffling import shuffle_rows

        rank, rng = min(len(self.rows), self.design.residual_df), np.random.default_rng(self.seed)
        by_name, _ = name_order(self.design.samples)
        seeds, salts = (rng.integers(2**64, size=size, dtype=np.uint64) for size in (len(self.rows), _PERMUTATIONS))

        def shuffled_grams(block: Floats, seeds: Integers, which: range) -> Floats:
            residuals = residualise(block, self.design.basis).astype(np.float32).take(by_name, axis=1)
            shuffled, grams = np.empty_like(residuals), np.empty((len(which), len(by_name), len(by_name)))
            for gram, salt in zip(grams, salts[which], strict=True):
                shuffle_rows(residuals, seeds ^ salt, shuffled)
                gram[:] = shuffled.T @ shuffled
            return grams

        def shares(gram: Floats, basis: Floats) -> Floats:
            eigenvalues = np.linalg.eigvalsh(project_out(gram, basis))[::-1][:rank]
            return eigenvalues / eigenvalues.sum()

        grams = summed_grams(self.observed, shuffled_grams, _PERMUTATIONS, seeds, label="Counting factors")
        null = np.array(list(map_in_order(partial(shares, basis=self.design.basis[by_name]), grams)))
        p = (null >= shares(self._residual_moments[0], self.design.basis)).mean(axis=0)
        return int((np.maximum.accumulate(p) <= _LEVEL).sum())


def summed_grams(
    matrix: BlockMatrix, function: Callable[..., Floats], count: int, *per_cpg: Any, label: str = ""
) -> Iterator[Floats]:
    """``count`` Gram matrices, in as few passes as memory allows.

    ``function(block, *slices, which=range)`` returns one block's part of those numbered in the range.
    """
    size = max(_GRAM_VALUES // matrix.shape[1] ** 2, 1)
    for start in range(0, count, size):
        yield from matrix.sum(partial(function, which=range(start, min(start + size, count))), *per_cpg, label=label)
