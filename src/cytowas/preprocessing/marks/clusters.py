"""Finds CpGs whose values fall into two or three tight clusters, as a SNP under the probe makes them.

Each CpG's histogram is cut into two and into three parts with the least sum of squares within them, trying every cut.
"""

from itertools import combinations

import numpy as np

from cytowas.numerics import Flags, Floats

_BINS, _FEWEST_SAMPLES, _ROWS_AT_ONCE = 25, 12, 128
_EDGES = {n: np.array([(0, *cuts, _BINS) for cuts in combinations(range(1, _BINS), n - 1)]) for n in (2, 3)}
"""For two clusters and for three, every way to cut the bins."""
_LEAST_STEP = 0.2
"""Between neighbouring clusters' means. An allele of a methylated CpG is worth 0.5, less the array's compression."""
_LEAST_SEPARATION = 5.5
"""That step in SDs within clusters. Cutting an unclustered, uniform distribution gives 3.5, and a normal one 2.7."""
_EXPLAINED = 0.9
"""A cluster whose members correlate this well with a variable of the model is that variable's group."""


def in_genotype_clusters(betas: Floats, variables: Floats) -> Flags:
    """For CpGs × samples: which have clusters that none of the ``variables`` (samples × columns) accounts for."""
    starts = range(0, max(len(betas), 1), _ROWS_AT_ONCE)
    return np.concatenate([_clustered(betas[start : start + _ROWS_AT_ONCE], variables) for start in starts])


def _clustered(betas: Floats, variables: Floats) -> Flags:
    found = np.zeros(len(betas), bool)
    known = ~np.isnan(betas)
    spans = np.fmax.reduce(betas, axis=1) - np.fmin.reduce(betas, axis=1)
    rows = np.flatnonzero((spans > _LEAST_STEP) & (known.sum(axis=1) >= _FEWEST_SAMPLES))
    known, values = known[rows], np.nan_to_num(betas[rows])
    bins = np.clip(values * _BINS, 0, _BINS - 1).astype(np.intp)
    cells = (bins + _BINS * np.arange(len(rows))[:, None]).ravel()
    sizes, sums = (
        np.pad(
            np.bincount(cells, weights.ravel(), len(rows) * _BINS).reshape(-1, _BINS).cumsum(axis=1), [(0, 0), (1, 0)]
        )
        for weights in (known, values)
    )
    n, squares = sizes[:, -1], np.vecdot(values, values)
    for n_clusters, edges in _EDGES.items():
        counts, totals = np.diff(sizes[:, edges]), np.diff(sums[:, edges])
        between = (totals**2 / np.maximum(counts, 1)).sum(axis=2)
        best = np.arange(len(rows)), between.argmax(axis=1)
        sd = np.sqrt(np.maximum(squares - between[best], 0) / (n - n_clusters))
        step = np.diff(totals[best] / np.maximum(counts[best], 1)).min(axis=1)
        # One or two stray values are outliers, not a genotype.
        populated = (counts[best].min(axis=1) > 0) & (n - counts[best].max(axis=1) > 2)
        for row in np.flatnonzero(populated & (step > np.maximum(_LEAST_STEP, _LEAST_SEPARATION * sd))):
            clusters = np.searchsorted(edges[best[1][row]], bins[row, known[row]], "right")
            found[rows[row]] |= not _explained(clusters, variables[known[row]])
    return found


def _explained(clusters: np.ndarray, variables: Floats) -> bool:
    members = np.equal.outer(np.unique(clusters), clusters).astype(float)
    members, columns = members - members.mean(axis=1, keepdims=True), variables - variables.mean(axis=0)
    scale = np.outer(np.linalg.norm(members, axis=1), np.linalg.norm(columns, axis=0))
    return bool((np.abs(members @ columns) > _EXPLAINED * scale + 1e-9).any())
