"""Compiled loops over runs of neighbouring CpGs. Rows are in genome order, and a run is ``start:stop`` of them."""

from typing import Any

import numpy as np

from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.cholesky import factorise, kernel, solve_lower, summing_kernel


@summing_kernel
def window_squares(rows: Any, lengths: Integers) -> Floats:
    """The sum of squares of each window's summed rows: by start, and then by length from 2 to ``lengths[start]``."""
    squares, total, window = np.empty((lengths - 1).sum()), np.empty_like(rows[0]), 0
    for start in range(len(lengths)):
        for last in range(start + 1, start + lengths[start]):
            row, square = rows[last], np.float32(0.0)
            if last == start + 1:
                for sample in range(len(row)):
                    total[sample] = rows[start, sample]
            for sample in range(len(row)):
                total[sample] += row[sample]
                square += total[sample] * total[sample]
            squares[window] = square
            window += 1
    return squares


@summing_kernel
def windows_over(
    products: Any, lengths: Integers, limits: Floats, support: float, windows: Integers, lanes: Integers, found: Floats
) -> int:
    """Count the windows whose summed ``products`` have a square above their limit, and record those that fit.

    ``products`` is (rows, tested columns, lanes), with one exposure to a lane. Two of the window's rows must each
    reach ``support`` in the direction of the sum.
    """
    _, n_columns, n_lanes = products.shape
    total, square = np.empty((n_columns, n_lanes), np.float32), np.empty(n_lanes, np.float32)
    window, count = -1, 0
    for start in range(len(lengths)):
        for last in range(start + 1, start + lengths[start]):
            window += 1
            for lane in range(n_lanes):
                square[lane] = 0.0
            for column in range(n_columns):
                running, row = total[column], products[last, column]
                if last == start + 1:
                    for lane in range(n_lanes):
                        running[lane] = products[start, column, lane]
                for lane in range(n_lanes):
                    running[lane] += row[lane]
                    square[lane] += running[lane] * running[lane]
            limit = np.float32(limits[window])
            for lane in range(n_lanes):
                if square[lane] <= limit:
                    continue
                size, agreeing = np.sqrt(square[lane]), 0
                for member in range(start, last + 1):
                    along = 0.0
                    for column in range(n_columns):
                        along += products[member, column, lane] * total[column, lane]
                    agreeing += along > support * size
                if agreeing >= 2:
                    if count < len(found):
                        windows[count], lanes[count], found[count] = window, lane, square[lane]
                    count += 1
    return count


@kernel
def without_overlap(order: Integers, starts: Integers, stops: Integers, n_places: int) -> Flags:
    """Take runs in ``order``, passing over any that overlaps one already taken."""
    covered, taken = np.zeros(n_places, np.bool_), np.zeros(len(starts), np.bool_)
    for run in order:
        place = starts[run]
        while place < stops[run] and not covered[place]:
            place += 1
        if place == stops[run]:
            covered[starts[run] : stops[run]] = True
            taken[run] = True
    return taken


@summing_kernel
def neighbour_correlations(centred: Floats, following: Integers, width: int) -> Floats:
    """Pearson's correlation (rows, width) of each row with those that follow it, on the samples that both have."""
    band, squares = np.full((len(centred), width), np.nan), np.zeros(len(centred))
    for i in range(len(centred)):
        square = 0.0
        for sample in range(centred.shape[1]):
            square += centred[i, sample] * centred[i, sample]
        squares[i] = square
    for i in range(len(centred)):
        for j in range(i + 1, min(i + 1 + min(following[i], width), len(centred))):
            x, y, xy = centred[i], centred[j], 0.0
            if not np.isnan(squares[i] + squares[j]):
                for sample in range(len(x)):
                    xy += x[sample] * y[sample]
                band[i, j - i - 1] = xy / np.sqrt(squares[i] * squares[j])
                continue
            n = sum_x = sum_y = xx = yy = 0.0
            for sample in range(len(x)):
                both = x[sample] == x[sample] and y[sample] == y[sample]
                a, b = (x[sample], y[sample]) if both else (0.0, 0.0)
                n, sum_x, sum_y, xx, yy, xy = n + both, sum_x + a, sum_y + b, xx + a * a, yy + b * b, xy + a * b
            band[i, j - i - 1] = (n * xy - sum_x * sum_y) / np.sqrt((n * xx - sum_x**2) * (n * yy - sum_y**2))
    return band


@kernel
def generalised_sums(
    effect: Floats, se: Floats, band: Floats, ridge: float, starts: Integers, stops: Integers
) -> tuple[Floats, Floats]:
    """1ᵀΩ⁻¹1 and 1ᵀΩ⁻¹b for each run, where Ω = ssᵀ ∘ (C + ridge × I) and ``band`` holds the correlations C.

    Successive runs with one start share a Cholesky factor. A CpG without an estimate is left out, and so is a
    run that is longer than the band.
    """
    precision, weighted, width = np.zeros(len(starts)), np.zeros(len(starts)), band.shape[1] + 1
    matrix, ones, values, first = np.empty((width, width)), np.empty(width), np.empty(width), 0
    while first < len(starts):
        start, beyond, size = starts[first], first, 0
        while beyond < len(starts) and starts[beyond] == start:
            size, beyond = max(size, min(stops[beyond] - start, width)), beyond + 1
        for i in range(size):
            known = se[start + i] > 0 and np.isfinite(effect[start + i] * se[start + i])
            ones[i], values[i] = (1 / se[start + i], effect[start + i] / se[start + i]) if known else (0.0, 0.0)
            matrix[i, i] = 1 + ridge
            for j in range(i):
                correlation = band[start + j, i - j - 1]
                matrix[i, j] = correlation if known and ones[j] > 0 and np.isfinite(correlation) else 0.0
        # With a valid C no squared pivot is under the ridge. Pairwise correlations can break that, and would then
        # make the precision as large as one likes; such a CpG is left out.
        factorise(matrix, size, ridge / 2)
        solve_lower(matrix, size, ones)
        solve_lower(matrix, size, values)
        for run in range(first, beyond):
            for i in range(stops[run] - start if stops[run] - start <= width else 0):
                precision[run] += ones[i] * ones[i]
                weighted[run] += ones[i] * values[i]
        first = beyond
    return precision, weighted
