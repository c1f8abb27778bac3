"""ewastools' SNP outlier score: the mean log₂ odds that an rs probe fits none of the three genotypes.

It is reported for comparison with that program, which flags scores above −4. No decision here rests on it, because it
also rises as an array dims: see :mod:`cytowas.preprocessing.quality.contamination`.
"""

import numpy as np
from scipy import special

from cytowas.numerics import Floats
from cytowas.preprocessing.density import gaussian_density
from cytowas.preprocessing.quality.controls import ControlIndex
from cytowas.preprocessing.signals import GREEN, RED, Signals
from cytowas.preprocessing.tallies import median_and_mad

SCORES = ("snp_outlier_raw", "snp_outlier_dye_corrected", "snp_outlier_masked_dye_corrected")
# ewastools' fixed mixture: each genotype's weight and beta distribution, and the prior share of outliers.
_WEIGHTS = np.array([[0.2818387], [0.4330363], [0.2851250]])
_A, _B = np.array([[2.206479], [80.830012], [40.640821]]), np.array([[38.043029], [84.411900], [3.315509]])
_OUTLIERS = 0.06646095
_BANDWIDTH, _GRID, _NEAREST, _DETECTED = 0.01, 512, 1000, 0.01


def outlier_scores(signals: Signals, index: ControlIndex) -> dict[str, float]:
    """The score of raw signals, after dye correction, and with undetected probes also masked as ewastools advises."""
    raw = np.maximum(signals.snps, 1)
    if not raw.size:
        return dict.fromkeys(SCORES, np.nan)
    slope, intercept = _dye_bias(signals, index)
    channels = signals.layout.snp_channels
    corrected = np.where(channels == GREEN, np.exp(intercept + slope * np.log(raw)), raw)
    # (channels, methylated and unmethylated, median and MAD)
    background = np.array([_dark_signals(signals, colour) for colour in (GREEN, RED)])[channels, [[0], [1]]]
    mean, sd = background[..., 0].sum(axis=0), np.hypot(*background[..., 1])
    detected = signals.snps.sum(axis=0) >= mean - sd * special.ndtri(_DETECTED)
    return dict(zip(SCORES, map(_score, (raw, corrected, corrected[:, detected])), strict=True))


def _score(pair: Floats) -> float:
    betas = pair[0] / pair.sum(axis=0)
    betas = betas[(betas > 0) & (betas < 1)]
    heights = np.exp((_A - 1) * np.log(betas) + (_B - 1) * np.log1p(-betas) - special.betaln(_A, _B))
    odds = _OUTLIERS / ((1 - _OUTLIERS) * (_WEIGHTS * heights).sum(axis=0))
    return float(np.log2(odds).mean()) if len(betas) else np.nan


def _dye_bias(signals: Signals, index: ControlIndex) -> tuple[float, float]:
    """The Theil–Sen line of log red on log green, over the pairs of normalisation controls."""
    green, red = (np.append(index[f": NORM_{a}\\d+"], index[f": NORM_{b}\\d+"]) for a, b in ("GC", "AT"))
    if len(green) != len(red):
        return np.nan, np.nan
    pairs = np.array([signals.controls[GREEN, green], signals.controls[RED, red]])
    x, y = np.log(pairs[:, (pairs > 0).all(axis=0)])
    run, rise = np.subtract.outer(x, x), np.subtract.outer(y, y)
    if not (rightward := run > 0).any():
        return np.nan, np.nan
    slope = np.median(rise[rightward] / run[rightward])
    return slope, np.median(y - slope * x)


def _dark_signals(signals: Signals, colour: int) -> list[tuple[float, float]]:
    """The median and MAD of M at wholly unmethylated probes of a colour, and of U at wholly methylated ones."""
    rows = signals.layout.by_kind[colour]
    if len(rows) < 2 * _NEAREST:
        return [(np.nan, np.nan)] * 2
    pair = signals.methylated.take(rows), signals.unmethylated.take(rows)
    betas = pair[0] / np.maximum(np.add(*pair, dtype=np.float32), 1)
    # A probe without beads is put where it is near neither peak.
    betas[np.flatnonzero(np.minimum(*pair) == 0)] = 0.5
    grid, heights = gaussian_density(betas, _BANDWIDTH, _GRID)
    found = []
    for signal, side in zip(pair, (grid < 0.4, grid > 0.6), strict=True):
        distances = np.abs(betas - float(grid[(heights * side).argmax()]))
        near = np.flatnonzero(distances < _BANDWIDTH / 4)
        near = near if len(near) > _NEAREST else np.arange(len(betas))
        found.append(median_and_mad(signal[near[np.argpartition(distances[near], _NEAREST)[:_NEAREST]]]))
    return found
