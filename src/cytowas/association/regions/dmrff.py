"""dmrff (Suderman et al. 2018) and its form for meta-analysis.

A run's effect is the generalised least-squares mean of its CpGs' effects in SD units, with their correlation taken
from the methylation values. Its z is read as normal, which overstates the evidence in small studies.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from cytowas import journal
from cytowas.association.regions.kernels import generalised_sums, without_overlap
from cytowas.association.regions.layout import MAX_GAP, Layout
from cytowas.association.regions.neighbours import measure_neighbours
from cytowas.association.regions.table import members
from cytowas.errors import counted
from cytowas.matrix.blocks import BlockMatrix
from cytowas.methods import Citation, Statement
from cytowas.numerics import Floats, Integers

_CANDIDATE_P, _RIDGE = 0.05, 0.05
# The work grows with the fourth power of a candidate's length. No array has one this long.
_LONGEST = 200
_CPGS_AT_ONCE = 2**15

_DMRFF = Citation(
    "Suderman et al. 2018",
    "Suderman M et al. dmrff: identifying differentially methylated regions efficiently with power and control. "
    "bioRxiv 2018:508556.",
)
_HOW = (
    f"from CpGs with p < {_CANDIDATE_P} and effects of one sign at most {MAX_GAP} bases apart, with Bonferroni's "
    "correction for all CpGs and sub-regions tested"
)
METHOD = Statement(f"Regions were found by the method of dmrff, {_HOW}", (_DMRFF,))
POOLED_METHOD = Statement(f"Regions were pooled over cohorts by the fixed-effect method of dmrff, {_HOW}", (_DMRFF,))


@dataclass(frozen=True, eq=False)
class Cohort:
    """One study's CpGs in genome order, with effects and standard errors in units of each CpG's SD."""

    sites: Integers
    effect: Floats
    se: Floats
    band: Floats
    """(cpgs, width): each CpG's correlation with those that follow."""

    def sums(self, starts: Integers, stops: Integers) -> tuple[Floats, Floats]:
        return generalised_sums(self.effect, self.se, self.band, _RIDGE, starts, stops)


def dmrff(matrix: BlockMatrix, layout: Layout, effect: Floats, se: Floats, p: Floats) -> pd.DataFrame:
    """The runs of places that dmrff reports, from the tests at the layout's places and the values that were tested."""
    starts, stops = _candidates(layout.sites, effect, p)

    def sums(first: Integers, beyond: Integers) -> tuple[Floats, Floats]:
        places = np.unique(first)
        sd, band = measure_neighbours(matrix, layout[places], int((beyond - first).max()) - 1)
        cohort, local = Cohort(layout.sites[places], effect[places] / sd, se[places] / sd, band), places.searchsorted
        return cohort.sums(local(first), local(beyond - 1) + 1)

    return _best_pieces(starts, stops, len(layout), _LONGEST, sums)


def pooled_dmrff(cohorts: Sequence[Cohort], sites: Integers, effect: Floats, p: Floats) -> pd.DataFrame:
    """The same from pooled tests at the ``sites`` that all cohorts have. Each cohort uses all its CpGs in a run."""

    def sums(first: Integers, beyond: Integers) -> tuple[Floats, Floats]:
        spans = sites[first], sites[beyond - 1]
        parts = [c.sums(c.sites.searchsorted(spans[0]), c.sites.searchsorted(spans[1], "right")) for c in cohorts]
        precision, weighted = np.sum(parts, axis=0)
        return precision, weighted

    longest = min(cohort.band.shape[1] for cohort in cohorts)
    return _best_pieces(*_candidates(sites, effect, p), len(sites), longest, sums)


def _candidates(sites: Integers, effect: Floats, p: Floats) -> tuple[Integers, Integers]:
    """Runs from the first to the last of successive significant CpGs that are close and of one sign."""
    places = np.flatnonzero(p < _CANDIDATE_P)
    apart = (np.diff(sites[places]) > MAX_GAP) | (np.diff(np.sign(effect[places])) != 0)
    starts, stops = places[np.append(True, apart)[: len(places)]], places[np.append(apart, True)[: len(places)]] + 1
    if long := int((stops - starts > _LONGEST).sum()):
        journal.note(f"Cut {counted(long, 'candidate region')} into parts of at most {_LONGEST} CpGs.")
    part, owner = members(np.zeros_like(starts), -((starts - stops) // _LONGEST))
    starts = starts[owner] + part * _LONGEST
    return starts, np.minimum(starts + _LONGEST, stops[owner])


def _best_pieces(
    starts: Integers,
    stops: Integers,
    n_cpgs: int,
    longest: int,
    sums: Callable[[Integers, Integers], tuple[Floats, Floats]],
) -> pd.DataFrame:
    """Score each candidate's sub-runs, and keep the largest |z|, then the largest on either side of it, and so on."""
    sizes, pieces = stops - starts, [np.empty((4, 0))]
    for batch in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(np.cumsum(sizes) // _CPGS_AT_ONCE)) + 1):
        if not len(batch):
            continue
        places, owner = members(starts[batch], stops[batch])
        last, run = members(places, np.minimum(places + longest, stops[batch][owner]))
        first, beyond = places[run], last + 1
        precision, weighted = sums(first, beyond)
        scored = np.flatnonzero(precision > 0)
        order = scored[np.lexsort((first[scored], last[scored], -(weighted[scored] ** 2) / precision[scored]))]
        best = without_overlap(order, first, beyond, n_cpgs)
        pieces.append(np.stack([first[best], beyond[best], precision[best], weighted[best]]))
    start, stop, precision, weighted = np.hstack(pieces)
    z = weighted / np.sqrt(precision)
    p, n_tests = 2 * special.ndtr(-np.abs(z)), n_cpgs + int(np.maximum(sizes * (sizes - 1) // 2, 1).sum())
    journal.count("region_tests", n_tests)
    # dmrff has no false discovery rate. Its Bonferroni p bounds one, and makes "fdr < 0.05" its own rule for a call.
    adjusted = np.minimum(p * n_tests, 1.0)
    runs = {"start": start, "stop": stop, "effect": weighted / precision, "se": precision**-0.5, "z": z, "p": p}
    return pd.DataFrame({**runs, "p_familywise": adjusted, "fdr": adjusted})
