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
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import among
from cytowas.io.annotation.positions import join_lists, rows_for, split_lists
from cytowas.matrix.executor import map_in_order
from cytowas.methods import Citation, Statement
from cytowas.numerics import Flags, Floats
from cytowas.numerics.significance import benjamini_hochberg
from cytowas.summaries.enrichment.gene_sets import GeneSets, gene_keys, symbols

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
    """The universe: ``probes`` (one on j genes counts 1/j), ``score``, and the smoothed ``chance`` of a hit."""
    n_hits: int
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
            f"the {len(self.genes):,} genes that had a tested CpG were examined"
        )
        adjustment = Statement("P-values were adjusted by the Benjamini–Hochberg procedure")
        return [Statement(scope, self.sets.citations), _STATEMENTS[self.method], adjustment]


def find_enrichment(
    hits: pd.Index,
    tested: pd.Index,
    annotation: pd.DataFrame,
    sets: GeneSets,
    method: EnrichmentMethod,
    sizes: tuple[int, int],
) -> Enrichment:
    """Test the sets whose number of genes with a ``tested`` CpG lies within ``sizes``."""
    genes, n_hits = _score_genes(hits, tested, annotation, sets)
    is_hit = (genes["score"] > 0).to_numpy()
    if saturated := method == "corrected" and is_hit.mean() > _SATURATED:
        journal.note(f"{is_hit.mean():.0%} of genes have a hit, so the odds allow for saturation, unlike missMethyl's.")
        chance = _fit_hazard(is_hit, genes["probes"].to_numpy())
    else:
        chance = _smooth(is_hit.astype(float)) if method == "corrected" else np.full(len(genes), is_hit.mean())
    score = genes["score"].to_numpy() if method == "corrected" else is_hit

    gene = genes.index.get_indexer(sets.members["gene"])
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
    found = pd.Series(genes["symbol"].array.take(gene[is_hit[gene]]), owner[is_hit[gene]]).sort_values()
    columns = {
        "name": sets.names.array[chosen],
        "size": size,
        "hits": observed,
        "expected": mass / chance.sum() * score.sum(),
        "p": p,
        "fdr": benjamini_hochberg(p),
        "genes": join_lists(found, found.index.to_numpy(), len(sets.names))[chosen],
    }
    table = pd.DataFrame(columns, sets.names.index[chosen].rename("set")).sort_values("p", kind="stable")
    return Enrichment(table, genes, n_hits, method, sets, sizes)


def _score_genes(
    hits: pd.Index, tested: pd.Index, annotation: pd.DataFrame, sets: GeneSets
) -> tuple[pd.DataFrame, int]:
    """The genes in increasing order of probes, and how many hits lie in them."""
    column = next((name for name in ("entrez", "gene") if name in annotation and annotation[name].notna().any()), None)
    if column is None:
        raise InputError(
            "The annotation names no genes. Pass --annotation with a manifest, or a table of probe_id and gene."
        )
    tested = tested[~tested.str.match(r"ch\.|rs\d|nv-")]
    # Replicate probes of one CpG count once.
    cpgs, names = pd.factorize(base_names(tested))
    entries = split_lists(rows_for(annotation, tested)[column].set_axis(cpgs))
    spelling, spellings = pd.factorize(entries)
    gene_of, keys = pd.factorize(gene_keys(pd.Series(spellings)))
    # A name that neither Entrez nor any set knows could only dilute the universe.
    known = keys.str.isdigit() | among(keys, pd.Index(sets.members["gene"]))
    journal.count("gene_names_not_recognised", (~known & (keys != "")).sum())
    pairs = pd.DataFrame({"cpg": entries.index, "gene": gene_of[spelling]})[known[gene_of[spelling]]].drop_duplicates()
    cpg, gene = pairs["cpg"].to_numpy(), pairs["gene"].to_numpy()

    is_hit, weight = among(names, base_names(hits)), 1 / np.bincount(cpg)[cpg]
    n_hits, n_given = len(np.unique(cpg[is_hit[cpg]])), base_names(hits).nunique()
    journal.count("hits_without_gene", n_given - n_hits)
    if not n_hits:
        raise InputError(
            f"None of the {counted(n_given, 'hit')} ({listing(hits, 3)}) is a tested CpG with a known gene. The "
            f"annotation's IDs look like {listing(annotation.index[:3])}."
        )
    probes, score = (np.bincount(gene, w, len(keys)) for w in (weight, weight * is_hit[cpg]))
    genes = pd.DataFrame({"probes": probes.round(9), "score": np.minimum(score, 1)}, keys.rename("gene"))[known]
    journal.note(f"{n_hits:,} of {counted(n_given, 'hit')} lie in {(score > 0).sum():,} of {len(genes):,} genes.")
    return genes.sort_index().sort_values("probes", kind="stable"), n_hits


def _fit_hazard(is_hit: Flags, probes: Floats) -> Floats:
    """Each gene's chance of a hit, with its log hazard a quadratic in its log number of probes."""
    from scipy.optimize import minimize

    design = np.vander(np.log(probes) - np.log(probes).mean(), 3)

    def hazard(coefficients: Floats) -> Floats:
        return np.exp(np.clip(design @ coefficients, -20, 5))

    def surprise(coefficients: Floats) -> float:
        hazards = hazard(coefficients)
        return np.where(is_hit, -np.log(-np.expm1(-hazards)), hazards).mean()

    return -np.expm1(-hazard(minimize(surprise, np.zeros(3)).x))


def _smooth(values: Floats) -> Floats:
    """A tricube moving average over half of the values."""
    width = 2 * (len(values) // 4) + 1
    kernel = (1 - np.abs(np.linspace(-1, 1, width) * width / (width + 1)) ** 3) ** 3
    return np.convolve(values, kernel, "same") / np.convolve(np.ones(len(values)), kernel, "same")
