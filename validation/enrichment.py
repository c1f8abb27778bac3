"""How often CpGs or regions drawn at random from the 450K enrich a GO term, and whether a planted term is found."""

import numpy as np
import pandas as pd
from common import print_table, validation_data

import cytowas
from cytowas.io.annotation.positions import read_annotation
from cytowas.summaries.enrichment.gene_sets import load_sets
from cytowas.summaries.enrichment.genes import genes_of_cpgs, genes_of_regions
from cytowas.summaries.enrichment.testing import find_enrichment

LISTS = 10


def rows():
    genes = pd.read_csv(validation_data() / "arrays/genes-450k/cpg_to_gene.csv.gz", dtype=str)
    cpgs, rng = genes.iloc[:, 0].unique(), np.random.default_rng(0)
    for size in (500, 5_000, 10_000, 20_000, 50_000):
        lists = (list(rng.choice(cpgs, size, replace=False)) for _ in range(LISTS))
        found = sum(len(cytowas.enrich(hits, annotation=genes).enriched) > 0 for hits in lists)
        yield {"CpGs in a list": f"{size:,}", "Lists with a set at FDR 0.05": f"{found} of {LISTS}"}


def random_regions(probes, kind, n, rng, allowed=True):
    """The first and last rows of regions of two or more CpGs, at most 500 bases apart."""
    cluster = ((probes["chr"] != probes["chr"].shift()) | (probes["pos"].diff() > 500)).cumsum().to_numpy()
    sizes, first = np.bincount(cluster)[cluster], np.searchsorted(cluster, cluster)
    weights = (sizes > 1) * allowed / (1 if kind == "around any CpG" else sizes)
    rows = rng.choice(len(probes), n, replace=False, p=weights / weights.sum())
    lengths = sizes[rows] if kind == "whole clusters" else np.minimum(1 + rng.geometric(0.3, n), sizes[rows])
    starts = np.clip(rows - rng.integers(lengths), first[rows], first[rows] + sizes[rows] - lengths)
    return np.column_stack([starts, starts + lengths - 1])


def region_rows():
    genes = read_annotation(validation_data() / "arrays/genes-450k/cpg_to_gene.csv.gz")
    probes = read_annotation(validation_data() / "arrays/manifests/hm450_probes.csv.gz").dropna()
    probes, rng = probes.join(genes[["entrez"]]).sort_values(["chr", "pos"]), np.random.default_rng(0)
    sets, term = load_sets("go-bp"), "GO:0030217"
    in_term = probes["entrez"].isin(sets.members["gene"][sets.members["set"] == sets.names.index.get_loc(term)])

    def tested(found):
        return find_enrichment(found, sets, "corrected", (20, 500)).table

    def as_regions(rows):
        first, last = probes.iloc[rows[:, 0]], probes.iloc[rows[:, 1]]
        table = pd.DataFrame({"chr": first["chr"].array, "start": first["pos"].array, "end": last["pos"].array})
        return tested(genes_of_regions(table, probes, probes, sets))

    def as_cpgs(rows):
        hits = probes.index[np.concatenate([np.arange(first, last + 1) for first, last in rows])]
        return tested(genes_of_cpgs(hits, probes.index, probes, sets))

    for kind in ("around any CpG", "in any cluster", "whole clusters"):
        for n in (200, 2000):
            lists = [random_regions(probes, kind, n, rng) for _ in range(LISTS)]
            row = {"Regions": f"{n:,} {kind}"}
            for name, test in (("As regions", as_regions), ("As their CpGs", as_cpgs)):
                tables = [test(rows) for rows in lists]
                found = sum((table["fdr"] < 0.05).any() for table in tables)
                row[name] = f"{found} of {LISTS}; {(pd.concat(tables)['p'] < 0.01).mean():.2%} with p < 0.01"
            planted = random_regions(probes, kind, round(1.5 * n**0.5), rng, in_term.to_numpy())
            row["Planted term's FDR"] = f"{as_regions(np.r_[lists[0], planted]).loc[term, 'fdr']:.1g}"
            yield row


if __name__ == "__main__":
    print_table(rows())
    print_table(region_rows())
