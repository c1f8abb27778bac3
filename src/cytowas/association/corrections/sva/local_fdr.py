"""The local false discovery rate that all variants of SVA weight CpGs by (Leek and Storey 2008)."""

from functools import lru_cache

import numpy as np
from scipy import ndimage, special

from cytowas.numerics import Floats

_CLIP = 1e-8
_LARGE_P = 0.8
_BINS = 512
_TABLE = 4096


def local_fdr(f: Floats, df1: int, df2: int) -> Floats:
    """The chance that each F statistic is null. All are 0 when no p-value reaches 0.8."""
    order = np.argsort(-f)
    logs, scores = _normal_scores(df1, df2)
    z = np.interp(-np.log(np.maximum(f[order], 1e-300)), logs, scores)
    null_share = min(np.mean(z >= special.ndtri(_LARGE_P)) / (1 - _LARGE_P), 1.0)
    rates = np.empty(len(f))
    null = null_share * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    rates[order] = np.maximum.accumulate(np.minimum(null / np.maximum(_density(z), 1e-300), 1.0))
    return rates


@lru_cache(maxsize=16)
def _normal_scores(df1: int, df2: int) -> tuple[Floats, Floats]:
    """−log F against Φ⁻¹(p), both increasing. Interpolating is far quicker than a p-value per CpG."""
    first, last = -np.log(special.fdtri(df1, df2, np.array([1 - _CLIP, _CLIP])))
    logs = np.linspace(first, last, _TABLE)
    return logs, special.ndtri(special.fdtrc(df1, df2, np.exp(-logs)))


def _density(z: Floats) -> Floats:
    """The Gaussian kernel density at each of the sorted ``z``, binned as R 4.2 bins it and read off a cubic spline."""
    sd, (lower, upper) = z.std(ddof=1), np.interp([0.25, 0.75], np.linspace(0, 1, len(z)), z)
    spread = min(sd, (upper - lower) / 1.34) or (sd if z[0] < z[-1] else abs(z[0])) or 1.0
    width = 1.5 * 0.9 * spread * len(z) ** -0.2
    grid = np.linspace(z[0] - 7 * width, z[-1] + 7 * width, _BINS)
    position = (z - grid[0]) / (grid[1] - grid[0])
    left = position.astype(int)
    past = position - left
    mass = np.bincount(left, 1 - past, _BINS + 1) + np.bincount(left + 1, past, _BINS + 1)
    offsets = np.arange(1 - _BINS, _BINS) * 2 * (grid[-1] - grid[0]) / (2 * _BINS - 1) / width
    binned = np.convolve(mass[:_BINS], np.exp(-(offsets**2) / 2), "valid") / (len(z) * width * np.sqrt(2 * np.pi))
    points = np.linspace(z[0] - 3 * width, z[-1] + 3 * width, _BINS)
    between = (z - points[0]) / (points[1] - points[0])
    return ndimage.map_coordinates(np.interp(points, grid, binned), between[None], order=3, mode="nearest")
