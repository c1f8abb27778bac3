"""How many eigenvalues of a Gram matrix stand out from noise."""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats

# The stretch of the spectrum, in quantiles from the bottom, that is taken to be noise.
_BULK = (0.1, 0.8)
_FEWEST_EIGENVALUES = 5
# In units of the Tracy–Widom scale; noise passes this about once in a hundred times.
_MARGIN = 2.0
# Each CpG's noise is estimated, and its missing values filled, with the components in the model. That inflates the
# eigenvalue of a component of pure noise by a few percent, so the edge is at least this far above the theoretical one.
_SELF_REINFORCEMENT = 1.1


class Spikes(NamedTuple):
    """The number of factors, and the ``redundancy``: the rows over the effective number of independent rows."""

    n_factors: int
    redundancy: float


def count_spikes(eigenvalues: Floats, n_rows: int, most: int) -> Spikes:
    """Count the eigenvalues (descending) above the edge of a Marchenko–Pastur law fitted to the bulk.

    The law's width is fitted, not taken from the number of rows. Correlated rows, such as
    neighbouring CpGs, widen the bulk like a smaller matrix would, so they do not pass for factors,
    in whatever order the rows come.
    """
    rank, longer = sorted((len(eigenvalues), n_rows))
    rank = min(rank, int((eigenvalues > 1e-9 * eigenvalues[0]).sum()))
    spikes = Spikes(0, 1.0)
    while rank - spikes.n_factors >= _FEWEST_EIGENVALUES:
        bulk = eigenvalues[spikes.n_factors : rank][::-1]
        size, independent = len(bulk), len(bulk) / (longer - spikes.n_factors)
        used = np.arange(int(_BULK[0] * size), int(_BULK[1] * size))
        ratios = np.geomspace(independent, max(independent, 0.95), 80)
        misfit = np.log(bulk[used] / [_quantiles(ratio, (used + 0.5) / size) for ratio in ratios])
        best = misfit.var(axis=1).argmin()
        limit = np.exp(misfit[best].mean()) * edge(ratios[best], independent, size)
        count = min(int((eigenvalues > limit).sum()), most)
        settled, spikes = count <= spikes.n_factors, Spikes(max(count, spikes.n_factors), ratios[best] / independent)
        if settled:
            break
    return spikes


def edge(fitted: float, independent: float, size: int) -> float:
    """What the largest of ``size`` noise eigenvalues with mean 1 rarely passes.

    The aspect ratio, columns over rows, is given as ``fitted`` to the spectrum, and as it is for ``independent`` rows.
    """
    roots = np.sqrt([fitted, independent])
    edges = (1 + roots) ** 2 * (1 + _MARGIN * roots / ((1 + roots) * size) ** (2 / 3))
    return float(max(edges[0], _SELF_REINFORCEMENT * edges[1]))


def _quantiles(ratio: float, probabilities: Floats) -> Floats:
    """Of the Marchenko–Pastur law with mean 1 and columns / rows = ``ratio``, at most 1."""
    angles = (np.arange(256) + 0.5) * np.pi / 256
    points = 1 + ratio - 2 * np.sqrt(ratio) * np.cos(angles)
    mass = np.sin(angles) ** 2 / points
    return np.interp(probabilities, (np.cumsum(mass) - mass / 2) / mass.sum(), points)
