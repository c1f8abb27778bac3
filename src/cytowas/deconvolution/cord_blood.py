"""Recognises cord blood under a panel that lacks its nucleated red cells.

An adult panel's own markers hardly show it: they were chosen for being alike within a cell type, and at them
nucleated red cells look like a compressed beta scale. So three groups of CpGs are read beside the markers.

- ``falling`` CpGs are over 0.55 in cord blood, and under 0.45 in adult blood (under 0.55 in its lymphocytes).
- ``rising`` CpGs are under 0.47 in cord blood, and over 0.55 in adult blood (over 0.45 in its lymphocytes).
- ``nRBC`` CpGs are over 0.8 in every leukocyte, and at least 0.4 lower in nucleated red cells.

The first two groups change places after birth, in myeloid cells and lymphocytes alike. Their order needs no threshold,
and survives any normalisation that keeps the order of a sample's values.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas.deconvolution.cell_types import members
from cytowas.deconvolution.error_model import shares
from cytowas.numerics import Flags, Floats

# The fewest CpGs of each group for its median. The red cells' shift is a quarter as large as the others' difference.
_FEWEST = {"falling": 3, "rising": 3, "nRBC": 12}
_METHYLATED = 0.7
# How far nucleated red cells' nRBC CpGs lie below their methylated markers: 0.45 to 0.6 in the published means.
_RED_CELL_GAP = 0.55


class CordBlood(NamedTuple):
    """The evidence in each sample."""

    newborn: Flags
    """Whether its falling CpGs are still above its rising ones."""
    red_cells: Floats
    """Its share of nucleated red cells: 0 if it is an adult's, or lacks their CpGs."""


def sentinels(cell_types: list[str]) -> pd.Series:
    """The group of each CpG to read, for a panel of these types: none, unless they are all leukocytes."""
    return _groups() if members("Immune", cell_types) == cell_types else _groups().iloc[:0]


def examine(values: pd.DataFrame, betas: Floats, means: Floats, fractions: Floats) -> CordBlood:
    """Judge each sample by its ``values`` at the sentinels (CpGs × samples) and ``betas`` (markers, samples)."""
    groups = _groups()[values.index].to_numpy()
    falling, rising, red = (_median(values.to_numpy()[groups == name], fewest) for name, fewest in _FEWEST.items())
    red_cells, sought = np.zeros(len(fractions)), ~(falling <= rising) & ~np.isnan(red)
    # The level of a fully methylated CpG on the sample's own scale, from the markers that are nearly so.
    usual, fitted = np.median(means, axis=1, keepdims=True), means @ shares(fractions[sought]).T
    levels = np.where(np.minimum(usual, fitted) > _METHYLATED, betas[:, sought] - fitted + usual, np.nan)
    red_cells[sought] = np.nan_to_num(_median(levels, _FEWEST["nRBC"]) - red[sought]) / _RED_CELL_GAP
    return CordBlood(falling > rising, red_cells.clip(0, 1))


def _median(values: Floats, fewest: int) -> Floats:
    """Of each column; missing if it has too few values."""
    medians, enough = np.full(values.shape[1], np.nan), (~np.isnan(values)).sum(axis=0) >= fewest
    medians[enough] = np.nanmedian(values[:, enough], axis=0) if enough.any() else np.nan
    return medians


@cache
def _groups() -> pd.Series:
    with files(__package__).joinpath("data", "cord-blood.csv").open("rb") as file:
        return pd.read_csv(file, index_col=0)["group"]
