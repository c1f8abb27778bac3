"""Tests each gene set for an excess of hits.

A gene with many probes is more likely to hold a hit by chance, and some kinds of gene have many. The corrected
test allows for that as missMethyl's ``gsameth`` does.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.defaults import HIT_FDR
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import positions_in
from cytowas.io.annotation.positions import join_lists
from cytowas.matrix.executor import map_in_order
from cytowas.methods import Citation, Statement
from cytowas.numerics import Flags, Floats
from cytowas.numerics.significance import benjamini_hochberg
from cytowas.summaries.enrichment.gene_sets import GeneSets, symbols
from cytowas.summaries.enrichment.genes import HitGenes

EnrichmentMethod = Literal["corrected", "plain", "ease"]

_MAKSIMOVIC = Citation(
    "Maksimovic et al. 2021",
    "Maksimovic J, Oshlack A, Phipson B. Gene set enrichment analysis for genome-wide DNA methylation data. "
    "Genome Biology 2021;22:173.",
)
_STATEMENTS: dict[EnrichmentMethod, Statement] = {
    "corrected": Statement(
        "Sets were tested by Wallenius' noncentral hypergeometric distribution, allowing for the number of probes in "
        "each gene and for probes in several genes",
        (_MAKSIMOVIC,),
    ),
    "plain": Statement("Sets were tested by the hypergeometric distribution, with no allowance for probes per gene"),
    "ease": Statement(
        "Sets were tested by the hypergeometric distribution with one hit removed from the set, with no allowance for "
        "probes per gene"
    ),
}
_FOR_REGIONS = Statement(
    "Sets were tested by Wallenius' noncentral hypergeometric distribution, allowing for each gene's chance of being "
    "touched by runs of as many neighbouring CpGs as the regions had, and for regions in several genes",
    (_MAKSIMOVIC,),
)
# missMethyl's odds are a ratio of chances, which saturate. Past this share of genes with a hit they undercorrect, so
# the odds become a ratio of hazards, which is what Wallenius' distribution means by them.
_SATURATED = 1 / 3
_SETS_PER_PIECE = 128


@dataclass(frozen=True, eq=False)
class Enrichment:
    """The tests, and the genes that they rest on."""

    table: pd.DataFrame
    """Per set, strongest first: ``name``, ``size``, ``hits``, ``expected``, ``p``, ``fdr``, and the hit ``genes``."""
    genes: pd.DataFrame
    """The universe: ``opportunity`` and ``score`` as in :class:`HitGenes`, and the smoothed ``chance`` of a hit."""
    n_hits: int
    unit: Literal["CpG", "region"]
    method: EnrichmentMethod
    sets: GeneSets
    sizes: tuple[int, int]

    @property
    def enriched(self) -> pd.DataFrame:
        """The sets with a false discovery rate under 0.05."""
        return self.table[self.table["fdr"] < HIT_FDR]

    @property
    def methods(self) -> list[Statement]:
        """What was done, for a methods paragraph."""
        scope = (
            f"The {len(self.table):,} sets of {self.sets.description} with {self.sizes[0]:,} to {self.sizes[1]:,} of "
            f"the {len(self.genes):,} genes that had {'a tested CpG' if self.unit == 'CpG' else 'room for a region'} "
            "were examined"
        )
        test = _FOR_REGIONS if (self.unit, self.method) == ("region", "corrected") else _STATEMENTS[self.method]
        adjustment = Statement("P-values were adjusted by the Benjamini–Hochberg procedure")
        return [Statement(scope, self.sets.citations), test, adjustment]


def find_enrichment(found: HitGenes, sets: GeneSets, method: EnrichmentMethod, sizes: tuple[int, int]) -> Enrichment:
    """Test the sets whose number of genes in the universe lies within ``sizes``."""
    genes = found.table
    is_hit = (genes["score"] > 0).to_numpy()
    if saturated := method == "corrected" and is_hit.mean() > _SATURATED:
        journal.note(f"{is_hit.mean():.0%} of genes have a hit, so the odds allow for saturation, unlike missMethyl's.")
        chance = _fit_hazard(is_hit, genes["opportunity"].to_numpy())
    else:
        chance = _smooth(is_hit.astype(float)) if method == "corrected" else np.full(len(genes), is_hit.mean())
    score = genes["score"].to_numpy() if method == "corrected" else is_hit

    gene = positions_in(genes.index, pd.Index(sets.members["gene"]))
    owner, gene = sets.members["set"].to_numpy()[gene >= 0], gene[gene >= 0]
    size, observed, mass = (np.bincount(owner, w, len(sets.names)) for w in (None, score[gene], chance[gene]))
    chosen = np.flatnonzero((size >= sizes[0]) & (size <= min(sizes[1], len(genes) - 1)))
    journal.count("sets_outside_size_limits", len(size) - len(chosen))
    if not len(chosen):
        raise InputError(
            f"No set of {sets.description} has {sizes[0]} to {sizes[1]} of the {counted(len(genes), 'gene')} with a "
            f"tested CpG; the largest has {size.max():,}. The sets name genes like "
            f"{listing(sets.members['gene'][:3])}. "
            "Use human symbols or Entrez IDs, or change --min-size and --max-size."
        )
    # Thirds do not add up to a whole number in floating point.
    size, observed, mass = size[chosen], np.floor(observed[chosen] + 1e-9).astype(np.int64), mass[chosen]
    rates = np.array([mass / size, (chance.sum() - mass) / (len(genes) - size)])
    inside, outside = -np.log1p(-np.minimum(rates, 1 - 1e-9)) if saturated else rates
    odds = inside / np.maximum(outside, 1e-300)
    removed = int(method == "ease")

    def tail(start: int) -> Floats:
        from cytowas.summaries.enrichment.wallenius import upper_tails

        rows = slice(start, start + _SETS_PER_PIECE)
        return upper_tails(
            observed[rows] - removed, size[rows] - removed, len(genes) - size[rows], is_hit.sum() - removed, odds[rows]
        )

    p = np.concatenate(list(map_in_order(tail, range(0, len(chosen), _SETS_PER_PIECE), "Testing sets")))
    genes = genes.assign(symbol=symbols(genes.index), chance=chance)
    members = pd.Series(genes["symbol"].array.take(gene[is_hit[gene]]), owner[is_hit[gene]]).sort_values()
    columns = {
        "name": sets.names.array[chosen],
        "size": size,
        "hits": observed,
        "expected": mass / chance.sum() * score.sum(),
        "p": p,
        "fdr": benjamini_hochberg(p),
        "genes": join_lists(members, members.index.to_numpy(), len(sets.names))[chosen],
    }
    table = pd.DataFrame(columns, sets.names.index[chosen].rename("set")).sort_values("p", kind="stable")
    return Enrichment(table, genes, found.n_hits, found.unit, method, sets, sizes)


def _fit_hazard(is_hit: Flags, opportunity: Floats) -> Floats:
    """Each gene's chance of a hit, with its log hazard a quadratic in its log opportunity."""
    from scipy.optimize import minimize

    design = np.vander(np.log(opportunity) - np.log(opportunity).mean(), 3)

    def hazard(coefficients: Floats) -> Floats:
        return np.exp(np.clip(design @ coefficients, -20, 5))

    def negative_log_likelihood(coefficients: Floats) -> float:
        hazards = hazard(coefficients)
        return np.where(is_hit, -np.log(-np.expm1(-hazards)), hazards).mean()

    return -np.expm1(-hazard(minimize(negative_log_likelihood, np.zeros(3)).x))


def _smooth(values: Floats) -> Floats:
    """A tricube moving average over half of the values."""
    width = 2 * (len(values) // 4) + 1
    kernel = (1 - np.abs(np.linspace(-1, 1, width) * width / (width + 1)) ** 3) ** 3
    return np.convolve(values, kernel, "same") / np.convolve(np.ones(len(values)), kernel, "same")
