"""Removes the correlation that groups of samples typically have, so that it does not pass for factors."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from cytowas.design.model_matrix import Design
from cytowas.design.name_order import name_order
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats, Integers
from cytowas.numerics.grouped import Groups
from cytowas.numerics.least_squares import filled_residuals
from cytowas.numerics.weighted import row_means

_CPGS = 4000
# The median of this many eigenvalues is good to about 1%, which is far inside the margin below.
_MOST_DIMENSIONS = 500
_ROUNDS = 5
# Erring on this side keeps the groups' means below the edge of the noise.
_MARGIN = 1.1


def typical_ratio(matrix: BlockMatrix, design: Design, groups: Groups) -> float:
    """The variance ratio at which the residuals' noise is as large between groups as within them.

    Noise is read off the median eigenvalue on each side, which a few factors hardly move.
    """
    values, ratio = matrix.thinned(_CPGS).held(), 0.0
    repeated, samples = _first_by_name(design, groups)
    among = Groups(pd.factorize(groups.codes[samples])[0])
    usual_size = float(np.median(groups.sizes[groups.sizes > 1]))

    def sides(block: Floats, basis: Floats) -> tuple[Floats, Floats]:
        residuals = filled_residuals(block, basis)
        lengths = np.sqrt(np.vecdot(residuals, residuals))
        between, within = groups.between(residuals)[:, repeated], among.within(residuals[:, samples])
        varies = lengths > 1e-9
        return between[varies] / lengths[varies, None], within[varies] / lengths[varies, None]

    for _ in range(_ROUNDS):
        whitened, independent = decorrelated(values, design, groups, ratio)
        between, within = whitened.stack(partial(sides, basis=independent.basis))
        excess = _noise(between, len(repeated)) / _noise(within, len(samples) - len(among.sizes))
        if not np.isfinite(excess):
            break
        ratio = float(np.clip(((1 + usual_size * ratio) * excess - 1) / usual_size, 0.0, 1e4))
    return (_MARGIN * (1 + usual_size * ratio) - 1) / usual_size


def _first_by_name(design: Design, groups: Groups) -> tuple[Integers, Integers]:
    """Enough groups of two or more to measure the noise between them, and enough of their samples for that within."""
    by_name = name_order(design.samples)[0]
    places, codes = pd.factorize(groups.codes[by_name])
    samples = by_name[np.argsort(places, kind="stable")]
    samples = samples[groups.sizes[groups.codes[samples]] > 1]
    contrasts = np.cumsum(pd.Index(groups.codes[samples]).duplicated())
    return codes[groups.sizes[codes] > 1][:_MOST_DIMENSIONS], samples[contrasts <= _MOST_DIMENSIONS]


def decorrelated(matrix: BlockMatrix, design: Design, groups: Groups, ratio: float) -> tuple[BlockMatrix, Design]:
    """The values and the design after the transform that makes samples independent at this ratio."""
    return matrix.transform(partial(_whiten, groups=groups, ratio=ratio)), _whitened(design, groups, ratio)


def _whiten(block: Floats, groups: Groups, ratio: float) -> Floats:
    # Centring first keeps a missing value from changing how much of the CpG's level its group loses.
    return groups.power(block - row_means(block), ratio, -0.5)


def _whitened(design: Design, groups: Groups, ratio: float) -> Design:
    values = groups.power(design.columns.to_numpy(float).T, ratio, -0.5).T
    return replace(design, columns=pd.DataFrame(values, design.samples, design.columns.columns), groups=None)


def _noise(rows: Floats, dimensions: int) -> np.floating:
    """The noise variance, from the median of the Marchenko–Pastur law."""
    eigenvalues = np.linalg.eigvalsh(rows.T @ rows)[::-1][: min(dimensions, len(rows))]
    shorter, longer = sorted((len(eigenvalues), len(rows)))
    return np.median(eigenvalues) / (longer - shorter / 3) if len(rows) else np.float64(np.nan)
