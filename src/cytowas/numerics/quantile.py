"""Quantile normalisation: giving several vectors one distribution while each keeps its order."""

import numpy as np

from cytowas.numerics import Floats


def quantile_normalise(columns: Floats) -> Floats:
    """Give each column of (rows, columns) the mean of their sorted values.

    Tied values take the target at their average rank. Missing values stay missing, and a column
    that has some is stretched to the full length, as in limma's ``normalizeQuantiles``.
    """
    observed = [column for column in columns.T if not np.isnan(column).all()]
    if not observed:
        return columns.astype(float)
    target = np.zeros(len(columns))
    for column in observed:
        target += resample(np.sort(column[~np.isnan(column)]), len(columns))
    target /= len(observed)
    return np.column_stack([onto_target(column, target) for column in columns.T])


def onto_target(values: Floats, target: Floats) -> Floats:
    """Replace each value with the same quantile of the sorted ``target``, which may have another length."""
    seen = ~np.isnan(values)
    n, mapped = seen.sum(), np.full(len(values), np.nan)
    if n:
        positions = average_ranks(values[seen]) * ((len(target) - 1) / (n - 1)) if n > 1 else (len(target) - 1) / 2
        mapped[seen] = _at(target, np.atleast_1d(positions))
    return mapped


def resample(ordered: Floats, size: int) -> Floats:
    """``size`` evenly spaced quantiles of a sorted vector, from its least value to its greatest."""
    return ordered if len(ordered) == size else _at(ordered, np.linspace(0, len(ordered) - 1, size))


def average_ranks(values: Floats) -> Floats:
    """Ranks from 0, with ties sharing their average."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes + 1) / 2)[group]


def _at(ordered: Floats, positions: Floats) -> Floats:
    below = positions.astype(np.intp)
    low, high = ordered[below], ordered[np.minimum(below + 1, len(ordered) - 1)]
    return low + (positions - below) * (high - low)
