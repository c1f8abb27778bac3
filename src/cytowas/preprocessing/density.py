"""Distributions of beta values."""

import numpy as np

from cytowas.numerics import Floats

DENSITY_BINS = 50
_DENSITY_PROBES = 50_000
# Values are first put in this many bins for each point of the curve, which moves none by over an eighth of a step.
_BINS_PER_POINT = 4


def histogram(betas: Floats) -> Floats:
    """A histogram that integrates to 1, from evenly spaced probes."""
    some = betas[:: len(betas) // _DENSITY_PROBES + 1]
    bins = np.minimum(some[~np.isnan(some)] * DENSITY_BINS, DENSITY_BINS - 1).astype(np.intp)
    return np.bincount(bins, minlength=DENSITY_BINS) * (DENSITY_BINS / max(len(bins), 1))


def gaussian_density(values: Floats, bandwidth: float, n_points: int = 512) -> tuple[Floats, Floats]:
    """The grid of R's ``density``, to three bandwidths beyond the values, and heights in proportion to the density."""
    low, high = values.min() - 3 * bandwidth, values.max() + 3 * bandwidth
    n_bins = (n_points - 1) * _BINS_PER_POINT + 1
    step = (high - low) / (n_bins - 1)
    counts = np.bincount(((values - (low - step / 2)) * (1 / step)).astype(np.intp), minlength=n_bins)
    reach = int(4 * bandwidth / step)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * step / bandwidth) ** 2)
    heights: Floats = np.convolve(counts.astype(float), kernel)
    return np.linspace(low, high, n_points), heights[reach : reach + n_bins : _BINS_PER_POINT]
