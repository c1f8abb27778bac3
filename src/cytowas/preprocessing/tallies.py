"""Robust statistics of whole numbers, from how often each occurs.

Scanner intensities have 16 bits, so one counting pass replaces every sort and every later pass over the probes.
"""

from typing import NamedTuple, Self

import numpy as np

from cytowas.numerics import Floats, Integers

MAD_TO_SD = 1.4826
_HUBER_WIDTH = 1.5
_HUBER_TOLERANCE = 1e-6


def median_and_mad(few: Floats | Integers) -> tuple[float, float]:
    """As a :class:`Tally` gives them, for so few values that sorting is quicker than counting."""
    middle = [(len(few) - 1) // 2, len(few) // 2]
    median = np.sort(few)[middle].sum(dtype=float) / 2
    return median, MAD_TO_SD * np.sort(np.abs(few - median))[middle].sum() / 2


class Tally(NamedTuple):
    """Increasing values, and the number of times that each occurs."""

    values: Floats
    times: Floats

    @classmethod
    def from_counts(cls, counts: Integers) -> Self:
        """From the result of ``np.bincount``."""
        seen = np.flatnonzero(counts > 0)
        return cls(seen.astype(float), counts[seen].astype(float))

    @classmethod
    def of(cls, readings: Integers) -> Self:
        """From whole numbers that are not negative."""
        return cls.from_counts(np.bincount(readings))

    def quantiles(self, shares: Floats) -> Floats:
        """Linearly interpolated, as R's by default; missing if there are no values."""
        if not len(self.values):
            return np.full(len(shares), np.nan)
        reached = np.cumsum(self.times)
        positions = shares * (reached[-1] - 1)
        low, high = (self.values[np.searchsorted(reached, at, "right")] for at in (positions // 1, np.ceil(positions)))
        return low + positions % 1 * (high - low)

    def median(self) -> float:
        reached = np.cumsum(self.times)
        low, high = self.values[reached.searchsorted([(reached[-1] + 1) // 2, reached[-1] // 2 + 1])]
        return float(low + high) / 2

    def mad(self) -> float:
        """The median absolute deviation, scaled to estimate a normal SD."""
        distances = np.abs(self.values - self.median())
        order = np.argsort(distances, kind="stable")
        return MAD_TO_SD * Tally(distances[order], self.times[order]).median()

    def huber(self) -> tuple[float, float]:
        """Huber's location, and the MAD at which its scale is held. Equals ``huber`` in R's MASS."""
        location, scale = self.median(), self.mad()
        reached, sums = (np.append(0, terms.cumsum()) for terms in (self.times, self.times * self.values))
        while True:
            reach = _HUBER_WIDTH * scale
            low, high = np.searchsorted(self.values, [location - reach, location + reach])
            clipped = (location - reach) * reached[low] + (location + reach) * (reached[-1] - reached[high])
            moved = float((clipped + sums[high] - sums[low]) / reached[-1])
            if scale == 0 or abs(moved - location) < _HUBER_TOLERANCE * scale:
                return location, scale
            location = moved
