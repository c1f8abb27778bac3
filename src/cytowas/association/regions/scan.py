"""The calibrated scan: the best windows of the real exposure, set against those of permuted ones.

The number of null windows that reach a score adds up along the genome. So each stretch of the genome can have its own
permutations, and a large study, which has many stretches, needs few in each. Call E the expected number in the whole
study: the family-wise p is 1 − exp(−E), and the false discovery rate is E over the number of regions found.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cytowas.association.regions.kernels import without_overlap
from cytowas.association.regions.layout import MAX_GAP, Layout, map_chunks
from cytowas.association.regions.null_tail import nominal_p, null_rate, tally
from cytowas.association.regions.table import members
from cytowas.association.regions.weighting import Weighting
from cytowas.association.regions.windows import LONGEST, Candidates, Scorer, Windows
from cytowas.design.model_matrix import Design
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import require_memory
from cytowas.methods import Statement
from cytowas.numerics import Flags, Floats, Integers

_MOST_PERMUTATIONS, _FEWEST_PERMUTATIONS = 1000, 100
# Windows × permutations: about a second's work.
_BUDGET = 2**28
# The layout's arrays, and two copies of the permutations in single precision.
_BYTES_PER_CPG, _BYTES_PER_SAMPLE = 48, 8 * _MOST_PERMUTATIONS
# The weights and priors are fitted to at most this many evenly spaced stretches of the genome.
_PILOT_STRETCHES, _PILOT_VALUES, _PILOT_ROWS = 64, 2**20, 2**14


@dataclass(frozen=True, eq=False)
class Scan:
    """Regions as runs of a layout's places."""

    runs: pd.DataFrame
    """``start``, ``stop``, ``p``, ``p_familywise`` and ``fdr``."""
    method: Statement


def scan(matrix: BlockMatrix, design: Design, layout: Layout, hits: Floats, level: float, seed: int) -> Scan:
    """Find regions among the layout's CpGs, each of which must have a neighbour.

    ``hits`` is the sign of the effect at places that are significant on their own, and 0 elsewhere. Those effects would
    show through in permutations that resemble the exposure, so windows with a hit are left out of the null
    distribution, and the others stand in for them. Adjacent windows of one direction with an FDR under ``level`` are
    joined.
    """
    require_memory(_BYTES_PER_CPG * len(layout) + _BYTES_PER_SAMPLE * len(design.samples), "The scan for regions")
    lengths = np.minimum(layout.following + 1, LONGEST)
    n_windows, scorer = int((lengths - 1).sum()), _fit_scorer(matrix, design, layout)
    exposure, pool = scorer.weighting.exposure, scorer.weighting.permutations(_MOST_PERMUTATIONS, seed)
    n_lanes = min(max(_BUDGET // n_windows, _FEWEST_PERMUTATIONS), pool.shape[2])
    hands = [pool[..., i : i + n_lanes].copy() for i in range(0, pool.shape[2] - n_lanes + 1, max(n_lanes, 1))]
    chunks = layout.chunks(len(design.samples), LONGEST - 1)
    own = [*(chunk.start for chunk in chunks[1:]), len(layout)]

    def scan_chunk(number: int, values: Any) -> tuple[Any, ...]:
        cpgs, chunk = scorer.standardise(values), chunks[number]
        windows = Windows(cpgs, lengths[chunk.start : own[number]])
        products = np.tensordot(cpgs.rows, exposure, 1) * cpgs.discount[..., None].astype(np.float32)
        real = scorer.candidates(windows, products)
        # A window near either end may lose to one of the next chunk, which frees those that it beat here.
        kept = _best(real, len(chunk)) | (real.start < 2 * LONGEST) | (real.stop > len(chunk) - 3 * LONGEST)
        start, stop, running = real.start[kept], real.stop[kept], np.cumsum(products[..., 0], axis=0, dtype=float)
        direction = running[stop - 1] - running[start] + products[start, :, 0]

        clean = windows.total(hits[chunk.start : chunk.stop] != 0) == 0
        null = scorer.candidates(windows, np.tensordot(cpgs.rows, hands[number % len(hands)], 1), clean)
        tallies = np.stack([tally(null.score), tally(null.score[_best(null, len(chunk))])])
        return (start + chunk.start, stop + chunk.start, real.score[kept], direction), tallies, clean.sum() * n_lanes

    parts, tallies, n_null = [], 0, 0
    for part, counts, n in map_chunks(scan_chunk, matrix, layout, chunks, np.float32, "Scanning for regions"):
        parts.append(part)
        tallies, n_null = tallies + counts, n_null + n
    start, stop, score, direction = map(np.concatenate, zip(*parts, strict=True))
    best = np.flatnonzero(_best(Candidates(start, stop, np.zeros_like(start), score), len(layout)))
    start, stop, score, direction = start[best], stop[best], score[best], direction[best]
    signs = np.sign(direction[:, 0]) if design.n_tested == 1 else np.ones(len(best))
    start, stop = _widened(start, stop, signs, hits, layout.following > 0)

    any_window, best_window = (null_rate(counts, n_null, score, design.n_tested) for counts in np.array(tallies))
    expected = n_windows * best_window
    adjacent = (stop[:-1] == start[1:]) & (layout.following[stop[:-1] - 1] > 0)
    linked = adjacent & (np.vecdot(direction[:-1], direction[1:]) > 0)
    runs = pd.DataFrame(
        {
            "start": start,
            "stop": stop,
            "p": np.maximum(any_window, nominal_p(score, design.n_tested)),
            "p_familywise": -np.expm1(-expected),
            "fdr": _false_discovery_rate(score, expected, linked),
        }
    )
    return Scan(_joined(runs, linked, level), _describe(design, n_lanes))


def _fit_scorer(matrix: BlockMatrix, design: Design, layout: Layout) -> Scorer:
    n_rows = np.clip(_PILOT_VALUES // len(design.samples), 8 * LONGEST, _PILOT_ROWS)
    n_stretches = min(n_rows // LONGEST, _PILOT_STRETCHES)
    firsts, size = np.arange(n_stretches) * len(layout) // n_stretches, n_rows // n_stretches
    pilot = layout[np.unique(np.minimum(firsts[:, None] + np.arange(size), len(layout) - 1))]
    values = matrix.read(np.sort(pilot.rows))[pilot.rows.argsort().argsort()]
    return Scorer.estimate(Weighting.estimate(design, values), values, np.minimum(pilot.following + 1, LONGEST))


def _best(found: Candidates, n_places: int) -> Flags:
    """In each lane: the best window, then the best that does not overlap it, and so on."""
    offset: Integers = found.lane * n_places
    size = int(offset.max(initial=0)) + n_places
    return without_overlap(np.argsort(-found.score), found.start + offset, found.stop + offset, size)


def _widened(
    start: Integers, stop: Integers, signs: Floats, hits: Floats, followed: Flags
) -> tuple[Integers, Integers]:
    """Give each run a hit of its own sign that was left over beside it, being too few for a window."""
    free = np.append(hits, 0)
    free[members(start, stop)[0]] = 0
    after = followed[stop - 1] & (free[stop] == signs)
    free[stop[after]] = 0
    return start - (followed[start - 1] & (free[start - 1] == signs)), stop + after


def _false_discovery_rate(score: Floats, expected: Floats, linked: Flags) -> Floats:
    """Benjamini and Hochberg's step-up rule. Windows that a threshold would join count as one discovery."""
    order, links = np.argsort(score), np.sort(np.minimum(score[:-1], score[1:])[linked])
    ascending, fdr = score[order], np.empty(len(score))
    found = len(score) - np.searchsorted(ascending, ascending) - (len(links) - np.searchsorted(links, ascending))
    fdr[order] = np.minimum.accumulate(np.minimum(expected[order] / found, 1.0))
    return fdr


def _joined(runs: pd.DataFrame, linked: Flags, level: float) -> pd.DataFrame:
    """Linked significant windows as one region, which has the p-values of its best window."""
    significant = runs["fdr"].to_numpy() < level
    first = np.append(True, ~(linked & significant[:-1] & significant[1:]))[: len(runs)]
    return runs.groupby(np.cumsum(first)).agg(dict.fromkeys(runs, "min") | {"stop": "max"})


def _describe(design: Design, n_permutations: int) -> Statement:
    how = "" if design.groups is None else f", between and within groups of {design.groups.name}"
    return Statement(
        f"Regions were found by scanning windows of 2 to {LONGEST} CpGs at most {MAX_GAP} bases apart with a moderated "
        "score test under the same model, with samples weighted by their precision and residuals clipped; family-wise "
        f"p-values and false discovery rates came from {n_permutations:,} permutations of the exposure for each "
        f"stretch of the genome{how}"
    )
