"""The dispersion separability criterion (DSC) of a panel, and the test of its difference between two.

DSC = D_between / D_within. D_between² is the mean squared distance of a sample's type centroid from the
overall mean, and D_within² that of a sample from its own centroid. Both are sums over CpGs.
"""

from itertools import combinations

import numpy as np
import pandas as pd

from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.one_way import OneWay

_PERMUTATIONS_PER_BATCH = 1000


class Dispersion:
    """What each CpG adds to D_between² and D_within²: for ``all`` types together, and for each pair."""

    def __init__(self, betas: pd.DataFrame, codes: Integers, cell_types: list[str]) -> None:
        groups = OneWay(betas.to_numpy(), np.eye(len(cell_types))[codes].T)
        n = np.broadcast_to(groups.n, groups.means.shape)
        usable = ~np.isnan(n).any(axis=0)
        pairs = [list(pair) for pair in combinations(range(len(cell_types)), 2)]
        between, within = [], []
        for types in (list(range(len(cell_types))), *pairs):
            share = n[types] / n[types].sum(axis=0)
            centre = (share * groups.means[types]).sum(axis=0)
            between.append((share * np.square(groups.means[types] - centre)).sum(axis=0))
            within.append(groups.squares[types].sum(axis=0) / n[types].sum(axis=0))
        self.cpgs = betas.index[usable]
        """Those with values in at least half of each type's samples."""
        self._between, self._within = np.transpose(between)[usable], np.transpose(within)[usable]
        self._names = pd.Index(["all", *(f"{cell_types[a]} vs {cell_types[b]}" for a, b in pairs)], name="types")

    def dsc(self, markers: pd.Index) -> pd.Series:
        """The DSC on those of the markers that the samples have."""
        return pd.Series(self._dsc(self.cpgs.isin(markers)), self._names, name="dsc")

    def test(self, first: pd.Index, second: pd.Index, permutations: int, rng: np.random.Generator) -> pd.DataFrame:
        """The ``difference`` in DSC, first less second, and its two-sided ``p``.

        The null shares out at random the CpGs that only one panel has, keeping both sizes.
        """
        in_first, in_second = self.cpgs.isin(first), self.cpgs.isin(second)
        own = np.flatnonzero(in_first ^ in_second)
        observed, as_large = self._dsc(in_first) - self._dsc(in_second), np.zeros(len(self._names))
        for done in range(0, permutations, _PERMUTATIONS_PER_BATCH):
            left, right = (
                np.tile(side, (min(_PERMUTATIONS_PER_BATCH, permutations - done), 1)) for side in (in_first, in_second)
            )
            left[:, own] = rng.permuted(left[:, own], axis=1)
            right[:, own] = ~left[:, own]
            as_large += (np.abs(self._dsc(left) - self._dsc(right)) >= np.abs(observed) - 1e-10).sum(axis=0)
        return pd.DataFrame({"difference": observed, "p": (1 + as_large) / (1 + permutations)}, self._names)

    def _dsc(self, chosen: Flags) -> Floats:
        weights = chosen.astype(float)
        return np.sqrt(weights @ self._between / np.maximum(weights @ self._within, 1e-300))
