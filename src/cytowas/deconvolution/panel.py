"""A panel: the mean beta value of each cell type at its marker CpGs."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.deconvolution.cell_types import members, standard_name
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.methods import Citation
from cytowas.numerics import Floats

FORMAT = 2
"""The version of the panel folder that is written."""
UNEXPLAINED_LIMIT = 1 / 3
"""The share of a known type's relatives is uncertain by about 0.1. This is three times that."""
_MOST_TYPES = 200
# With marker noise of only 0.01, a fraction's standard error would pass 0.1.
_INSEPARABLE = 10.0
_COARSE = ("Gran", "Lymph", "Tcell")


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Reference profiles for deconvolution. Get one from :func:`cytowas.load_panel`."""

    name: str
    means: pd.DataFrame
    """Marker CpGs × cell types, as beta values."""
    description: str = ""
    citations: tuple[Citation, ...] = ()
    noise: pd.DataFrame | None = None
    """How replicates vary about the means: by marker, its own ``variance`` and then loadings on shared factors."""
    calibration: pd.DataFrame | None = None
    """Methods × cell types: the multiple of the means-only margin that cross-validation called for."""
    subtypes: pd.DataFrame | None = None
    """Marker CpGs × clusters of replicates, each column named for its cell type. ``noise`` is then about these."""
    unexplained_limit: float = UNEXPLAINED_LIMIT
    """The share of unknown cells above which any sample fits poorly. It is higher if held-out donors showed more."""
    calibration_format: int = FORMAT
    """The format of the folder that ``calibration`` came from. In format 1 it multiplies other units."""
    factor_types: tuple[int, ...] | None = None
    """For each factor of ``noise``, the position of the type whose replicates gave it. Without it, all types did."""

    @classmethod
    def from_means(cls, name: str, means: pd.DataFrame, citations: tuple[Citation, ...] = ()) -> Self:
        """Tidy a user's table of means, and refuse one that cannot tell its types apart."""
        complete = means.dropna()
        if dropped := len(means) - len(complete):
            journal.count("panel_markers_with_missing_means", dropped)
            journal.warn(f"Left out {counted(dropped, 'marker')} of {name} with a missing mean.")
        tidy = complete.groupby(base_names(complete.index).rename("cpg"), sort=False).mean()
        panel = cls(name, tidy.rename_axis(columns=None), citations=citations)
        panel._check()
        return panel

    def __repr__(self) -> str:
        return f"Panel(name={self.name!r}, markers={len(self.means)}, cell_types={self.cell_types})"

    @property
    def cell_types(self) -> list[str]:
        return list(self.means.columns)

    @property
    def marks(self) -> pd.Series:
        """The cell type that each CpG marks: the one furthest from the rest, or of two the lower."""
        means = self.means.to_numpy()
        distance = np.abs(means - np.median(means, axis=1, keepdims=True)) - 1e-9 * means
        return pd.Series(self.means.columns[distance.argmax(axis=1)], index=self.means.index)

    def multiples(self, method: str) -> Floats | None:
        """The method's row of ``calibration``, if it was cross-validated."""
        table = self.calibration
        return table.loc[method].to_numpy() if table is not None and method in table.index else None

    def _check(self) -> None:
        means, (n_markers, n_types) = self.means.to_numpy(), self.means.shape
        if not 2 <= n_types <= min(n_markers, _MOST_TYPES):
            raise InputError(
                f"{self.name} has {counted(n_markers, 'CpG')} and {counted(n_types, 'cell type')}. A panel has "
                f"a column for each of 2 to {_MOST_TYPES} types, and at least as many CpGs."
            )
        for whole in (name for name in self.cell_types if standard_name(name) in _COARSE):
            if parts := [name for name in members(whole, self.cell_types) if name != whole]:
                raise InputError(
                    f"In {self.name}, {whole} includes {listing(parts)}, so their fractions cannot be "
                    "estimated side by side. Remove one of the two."
                )
        error = imprecision((means.T @ means)[None])[0]
        if error.max() > _INSEPARABLE:
            vague = np.flatnonzero(error >= min(np.sort(error)[-2], _INSEPARABLE))
            a, b = min(combinations(vague, 2), key=lambda pair: np.linalg.norm(means[:, pair[0]] - means[:, pair[1]]))
            raise InputError(
                f"{self.name} cannot tell {self.cell_types[a]} from {self.cell_types[b]}: their profiles are "
                "nearly the same, or one is a mixture of other types. Remove or merge one of them."
            )


def imprecision(grams: Floats) -> Floats:
    """The standard error of each fraction per unit of marker noise, when fractions sum to 1.

    ``grams`` is (cases, types, types), each XᵀX over a set of markers; the result is (cases, types).
    """
    n_types = grams.shape[1]
    constrained = grams + 1e5 + 1e-6 * np.eye(n_types)
    return np.sqrt(np.diagonal(np.linalg.inv(constrained), axis1=1, axis2=2))
