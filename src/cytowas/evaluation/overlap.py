"""How far two lists of hits agree."""

from collections.abc import Mapping
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from cytowas.association.analysis import FDR


class Overlap(NamedTuple):
    """Two lists of hits within the CpGs that both methods tested."""

    hits: int
    other_hits: int
    both: int
    universe: int
    percent: float
    """The share of the other's hits that are in both lists."""
    p: float
    """Fisher's exact test, one-sided: the chance of at least this overlap between unrelated lists."""
    odds_ratio: float
    jaccard: float


def overlap(hits: int, other_hits: int, both: int, universe: int) -> Overlap:
    """The statistics of two lists, from their sizes. Ratios with nothing to divide are 0, as in GeneOverlap."""
    either = hits + other_hits - both
    table = [[both, hits - both], [other_hits - both, universe - either]]
    p = stats.hypergeom.sf(both - 1, universe, hits, other_hits) if both else 1.0
    odds = np.nan_to_num(stats.contingency.odds_ratio(table).statistic, posinf=np.inf)
    percent = 100 * both / max(other_hits, 1)
    return Overlap(hits, other_hits, both, universe, percent, float(p), float(odds), both / max(either, 1))


def overlap_table(fdrs: Mapping[str, pd.Series]) -> pd.DataFrame:
    """One row for each ordered pair of methods, from their false discovery rates at the same CpGs."""
    tested = {name: fdr.notna().to_numpy() for name, fdr in fdrs.items()}
    hit = {name: (fdr < FDR).to_numpy() for name, fdr in fdrs.items()}
    rows = []
    for a, b in permutations(fdrs, 2):
        sets = hit[a] & tested[b], hit[b] & tested[a], hit[a] & hit[b], tested[a] & tested[b]
        rows.append((a, b, *overlap(*(int(members.sum()) for members in sets))))
    return pd.DataFrame(rows, columns=["correction", "other", *Overlap._fields]).set_index("correction")
