"""One-way comparisons of groups of samples, for every row of a block at once.

Arrays are (groups, rows), so that sums over the few groups run along whole rows of memory.
"""

from functools import cached_property

import numpy as np

from cytowas.numerics import Floats

_ROUNDING = 1e-13


class OneWay:
    """Each group's count, mean and spread in ``block`` (rows, samples). Missing values are skipped.

    ``membership`` (groups, samples) is 1 where a sample is in a group. Statistics are NaN for a row
    that is constant, or in which some group has under half of its samples.
    """

    def __init__(self, block: Floats, membership: Floats) -> None:
        sizes = membership.sum(axis=1, keepdims=True)
        sums, self.n = membership @ block.T, sizes
        if np.isnan(sums).any():
            observed = ~np.isnan(block)
            block, n = np.where(observed, block, 0.0), membership @ observed.T
            sums, self.n = membership @ block.T, np.where(2 * n >= sizes, n, np.nan)
        squares = membership @ np.square(block).T
        self.means = sums / self.n
        self.squares = squares - sums * self.means
        """Sums of squares about each group's mean."""
        self.squares *= self.squares > _ROUNDING * squares
        self.total = self.n.sum(axis=0)
        self._offsets = self.means - sums.sum(axis=0) / self.total

    @cached_property
    def _between(self) -> Floats:
        between = (self.n * np.square(self._offsets)).sum(axis=0)
        return np.where(between + self._within > _ROUNDING, between, np.nan)

    @cached_property
    def _within(self) -> Floats:
        return self.squares.sum(axis=0)

    @property
    def variance(self) -> Floats:
        """(rows,): the pooled variance within groups."""
        return self._within / np.maximum(self.total - len(self.n), 1)

    @property
    def f(self) -> Floats:
        """(rows,): the F statistic of equal means."""
        return self._between / (len(self.n) - 1) / np.maximum(self.variance, _ROUNDING)

    @cached_property
    def differences(self) -> Floats:
        """Each group's mean less the mean of all other samples."""
        return self._offsets * (self.total / (self.total - self.n))

    @property
    def pooled_t(self) -> Floats:
        """Student's t of each group against all other samples, on ``total`` − 2 degrees of freedom."""
        scale = (1 / self.n + 1 / (self.total - self.n)) / np.maximum(self.total - 2, 1)
        return self.differences / np.sqrt(np.maximum(self._squares_of_two * scale, _ROUNDING))

    @property
    def welch_t(self) -> Floats:
        """Welch's t of each group against all other samples."""
        own, rest = (1 / (n * np.maximum(n - 1, 1)) for n in (self.n, self.total - self.n))
        variance = self.squares * (own - rest) + self._squares_of_two * rest
        return self.differences / np.sqrt(np.maximum(variance, _ROUNDING))

    @property
    def _squares_of_two(self) -> Floats:
        """What is left of the total sum of squares after splitting each group from the rest."""
        return self._between + self._within - self.n * self._offsets * self.differences
