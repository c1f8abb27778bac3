"""Removes the correlation that groups of samples typically have, so that it does not pass for factors."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from cytowas.design.model_matrix import Design
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats
from cytowas.numerics.grouped import Groups
from cytowas.numerics.least_squares import residualise
from cytowas.numerics.weighted import row_means

_CPGS = 4000
_ROUNDS = 5
# Erring on this side keeps the groups' means below the edge of the noise.
_MARGIN = 1.1


def typical_ratio(matrix: BlockMatrix, design: Design, groups: Groups) -> float:
    """The variance ratio at which the residuals' noise is as large between groups as within them.

    Noise is read off the median eigenvalue on each side, which a few factors hardly move.
    """
    values, ratio = matrix.thinned(_CPGS).read(), 0.0
    n_within = len(groups.codes) - len(groups.sizes)
    usual_size = float(np.median(groups.sizes[groups.sizes > 1]))
    for _ in range(_ROUNDS):
        residuals = np.nan_to_num(residualise(_whiten(values, groups, ratio), _whitened(design, groups, ratio).basis))
        lengths = np.linalg.norm(residuals, axis=1)
        residuals = residuals[lengths > 1e-9] / lengths[lengths > 1e-9, None]
        between = _noise(groups.between(residuals)[:, groups.sizes > 1], len(groups.sizes))
        excess = between / _noise(groups.within(residuals), n_within)
        if not np.isfinite(excess):
            break
        ratio = float(np.clip(((1 + usual_size * ratio) * excess - 1) / usual_size, 0.0, 1e4))
    return (_MARGIN * (1 + usual_size * ratio) - 1) / usual_size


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
