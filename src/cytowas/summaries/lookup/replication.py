"""Tests whether each published study's CpGs stand out in ours.

Variable CpGs of middling methylation are hits more often in any study, so two lists overlap even when their
exposures have nothing in common. Each count is therefore compared with what it would be if every published CpG were
replaced by one drawn at random from our CpGs of a like mean and variance. That null is a sum of binomials.
"""

from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import special

from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.significance import benjamini_hochberg
from cytowas.summaries.lookup.published import Published

NOMINAL = 0.05
SMALLEST_P = 1e-100
_NEGLIGIBLE = 1e-10 * SMALLEST_P
# Deciles, or fewer bins where a stratum would otherwise have too few CpGs to compare.
_BINS, _STRATUM = 10, 30


def matched_strata(table: pd.DataFrame) -> tuple[Integers, list[str]]:
    """Each CpG's stratum, and what defines them. Without its SD, a CpG's standard error shows how much it varies."""
    spread = "sd" if "sd" in table else "se"
    used = [column for column in ("mean", spread) if column in table]
    strata = np.zeros(len(table), int)
    bins = int(np.clip((len(table) / _STRATUM) ** (1 / max(len(used), 1)), 1, _BINS))
    for column in used:
        ranks = pd.Series(table[column].to_numpy()).groupby(strata).rank(pct=True, na_option="top").to_numpy()
        strata = strata * bins + np.ceil(ranks * bins).astype(int).clip(1, bins) - 1
    return strata, used


def replicate(ours: pd.DataFrame, is_hit: Flags, strata: Integers | None, published: Published) -> pd.DataFrame:
    """A row for each published study. Without ``strata`` our table is not a whole study, and nothing is tested."""
    study, cpg, theirs = (published.associations[name].to_numpy() for name in ("study", "cpg", "effect"))
    effect, p = ours.reindex(columns=["effect", "p"]).to_numpy(float).T
    table = published.studies.copy()

    def total(values: Floats | Flags | None) -> np.ndarray:
        return np.bincount(study, values, len(table))

    def compare(name: str, marks: list[Flags], kinds: Integers) -> None:
        """Count the associations whose CpG has the mark for their kind; those of kind −1 take no part."""
        part, marked = kinds >= 0, np.array(marks)
        table[name] = observed = total(part & marked[kinds, cpg]).astype(int)
        if strata is not None:
            width = strata.max() + 1
            sizes = np.maximum(np.bincount(strata), 1)
            rates = np.concatenate([np.bincount(strata, mark, width) / sizes for mark in marks])
            cells = (study * len(rates) + kinds * width + strata[cpg])[part]
            draws = np.bincount(cells, minlength=len(table) * len(rates)).reshape(len(table), -1)
            tails = [upper_tail(count, row, rates) for count, row in zip(observed, draws, strict=True)]
            table[f"{name}_expected"], table[f"{name}_p"] = draws @ rates, np.where(draws.any(axis=1), tails, np.nan)

    table["tested"] = tested = total(None)
    compare("hits", [is_hit], np.zeros(len(cpg), int))
    if strata is not None:
        table["hits_fdr"] = benjamini_hochberg(table["hits_p"].to_numpy())
    signs = np.select([theirs > 0, theirs < 0], [0, 1], -1) if "effect" in ours else np.full(len(cpg), -1)
    if "p" in ours:
        agreeing, unsigned = [effect > 0, effect < 0, np.ones(len(p), bool)], np.where(signs < 0, 2, signs)
        compare("nominal", [agrees & (p < NOMINAL) for agrees in agreeing], unsigned)
        table["replicated"] = total(np.array(agreeing)[unsigned, cpg] & (p[cpg] * tested[study] < NOMINAL)).astype(int)
    if (signs >= 0).any():
        table["signed"] = total(signs >= 0).astype(int)
        compare("same_sign", [effect > 0, effect < 0], signs)
        table["correlation"] = _correlations(effect[cpg], theirs, study, len(table))
    return table.sort_values([name for name in ("hits_p", "nominal_p") if name in table] or "tested", kind="stable")


def upper_tail(least: int, draws: Integers, rates: Floats) -> float:
    """The chance that a sum of binomials is at ``least`` so much, by convolution, down to :data:`SMALLEST_P`."""
    if least <= 0:
        return 1.0
    chances: Floats = np.ones(1)
    lowest = 0
    for n, rate in zip(draws[draws > 0].tolist(), rates[draws > 0].tolist(), strict=True):
        (skipped, terms), (passed, chances) = _binomial(n, rate), _trimmed(chances)
        chances, lowest = np.convolve(chances, terms), lowest + skipped + passed
    return float(np.clip(chances[max(least - lowest, 0) :].sum(), SMALLEST_P, 1))


@lru_cache(maxsize=2**12)
def _binomial(n: int, rate: float) -> tuple[int, Floats]:
    """Most studies have a few CpGs in each stratum, so the same distributions recur."""
    k = np.arange(n + 1)
    ways = special.gammaln(k + 1)
    return _trimmed(np.exp(ways[-1] - ways - ways[::-1] + special.xlogy(k, rate) + special.xlog1py(n - k, -rate)))


def _trimmed(chances: Floats) -> tuple[int, Floats]:
    """The first count whose chance is not negligible, and the chances from there to the last such count."""
    if min(chances[0], chances[-1]) > _NEGLIGIBLE:
        return 0, chances
    kept = np.flatnonzero(chances > _NEGLIGIBLE)
    return kept[0], chances[kept[0] : kept[-1] + 1]


def _correlations(x: Floats, y: Floats, study: Integers, n_studies: int) -> Floats:
    """Pearson's, for the studies with three or more pairs."""
    pairs = pd.DataFrame({"x": x, "y": y}, study)[np.isfinite(x + y)]
    x, y = (pairs - pairs.groupby(level=0).transform("mean")).to_numpy().T
    n, xx, yy, xy = (np.bincount(pairs.index, values, n_studies) for values in (None, x * x, y * y, x * y))
    return xy / np.sqrt(np.where((n > 2) & (xx * yy > 0), xx * yy, np.nan))
