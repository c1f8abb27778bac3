"""Turns hits, which are CpGs or regions, into genes, and measures how exposed each gene is to chance hits."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import among
from cytowas.io.annotation.genome import loci
from cytowas.io.annotation.positions import rows_for, split_lists
from cytowas.numerics import Floats, Integers
from cytowas.summaries.enrichment.gene_sets import GeneSets, gene_keys

# A longer region needs a cluster as dense as one of this many CpGs does, and larger clusters are too few to count on.
_LONGEST_RUN = 20


@dataclass(frozen=True, eq=False)
class HitGenes:
    """The universe of genes."""

    table: pd.DataFrame
    """In increasing order of ``opportunity``, with each gene's ``score``: a hit in j genes counts 1/j, up to 1 in all.

    For CpGs the opportunity is the gene's number of probes, counted likewise. For regions it is how many of them
    would touch the gene if they were placed at random.
    """
    n_hits: int
    """How many hits lie in a gene."""
    unit: Literal["CpG", "region"]


class _Links(NamedTuple):
    """Each pair of a CpG and a gene that it lies in, as positions in ``cpgs`` and ``genes``."""

    cpg: Integers
    gene: Integers
    cpgs: pd.Index
    genes: pd.Index


def genes_of_cpgs(hits: pd.Index, tested: pd.Index, annotation: pd.DataFrame, sets: GeneSets) -> HitGenes:
    """The genes with a ``tested`` CpG."""
    cpg, gene, names, keys = _link(tested, annotation, sets)
    is_hit, weight = among(names, base_names(hits)), 1 / np.bincount(cpg)[cpg]
    n_hits, n_given = len(np.unique(cpg[is_hit[cpg]])), base_names(hits).nunique()
    if not n_hits:
        raise InputError(
            f"None of the {counted(n_given, 'hit')} ({listing(hits, 3)}) is a tested CpG with a known gene. The "
            f"annotation's IDs look like {listing(annotation.index[:3])}."
        )
    probes, score = (np.bincount(gene, w, len(keys)) for w in (weight, weight * is_hit[cpg]))
    return _tabulated(keys, probes, score, n_hits, n_given, "CpG")


def genes_of_regions(regions: pd.DataFrame, places: pd.DataFrame, annotation: pd.DataFrame, sets: GeneSets) -> HitGenes:
    """The genes that a region could have touched. ``places`` has the tested CpGs' ``chr`` and ``pos``.

    A region counts once however many CpGs it has. Genes with equally many probes differ in how densely those lie,
    and only dense ones can make a region. So each region is imagined at every other run of as many neighbouring CpGs.
    """
    cpg, gene, names, keys = _link(places.index, annotation, sets)
    located = rows_for(places, names)
    sites = loci(located["chr"], located["pos"])
    order = np.argsort(sites, kind="stable")[(sites < 0).sum() :]
    place_of = np.full(len(sites), -1)
    place_of[order] = np.arange(len(order))
    sites, place, gene = sites[order], place_of[cpg][place_of[cpg] >= 0], gene[place_of[cpg] >= 0]

    starts = np.searchsorted(sites, loci(regions["chr"], regions["start"].clip(lower=1)))
    stops = np.searchsorted(sites, loci(regions["chr"], regions["end"]), "right")
    if 2 * (filled := stops > starts).sum() <= len(regions):
        raise InputError(
            f"{(~filled).sum():,} of the {counted(len(regions), 'region')}, such as {regions.index[~filled][0]}, hold "
            "no tested CpG. Are they on the same genome build as the annotation?"
        )
    starts, stops = starts[filled], stops[filled]
    by_place = np.argsort(place, kind="stable")
    bounds = np.searchsorted(place[by_place], [starts, stops]).T
    touched = [genes for low, high in bounds if len(genes := np.unique(gene[by_place[low:high]]))]
    if not touched:
        raise InputError(f"None of the {counted(len(regions), 'region')} has a tested CpG with a known gene.")
    shares = np.repeat([1 / len(genes) for genes in touched], [len(genes) for genes in touched])
    score = np.bincount(np.concatenate(touched), shares, len(keys))
    expected = _expected_regions(sites, starts, stops, place, gene, len(keys))
    # A region with an unusually wide gap may touch a gene that no imagined one does.
    expected[(score > 0) & (expected == 0)] = expected[expected > 0].min(initial=1)
    return _tabulated(keys, expected, score, len(touched), len(regions), "region")


def _expected_regions(
    sites: Integers, starts: Integers, stops: Integers, place: Integers, gene: Integers, n_genes: int
) -> Floats:
    """How many of the regions ``starts:stops`` would touch each gene, if each were any run of as many CpGs.

    Some programs report one region in a cluster at most and others many, so a run's chance is taken to be a power of
    its cluster's size, fitted to the regions.
    """
    gaps, sizes = np.diff(sites), np.minimum(stops - starts, _LONGEST_RUN)
    # Neighbours are as near as in nine of ten regions, whichever program drew them.
    widest = [gaps[start : stop - 1].max() for start, stop in zip(starts, stops, strict=True) if stop - start > 1]
    cluster = np.r_[0, np.cumsum(gaps > np.quantile(widest or [0], 0.9, method="higher"))]
    order = np.lexsort((place, gene))
    place, gene = place[order], gene[order]
    previous = np.where(np.diff(gene, prepend=-1) == 0, np.roll(place, 1), -1)
    expected = np.zeros(n_genes)
    log_size = np.log(np.bincount(cluster))[cluster]
    lengths, counts = np.unique(sizes, return_counts=True)
    is_run = [cluster[length - 1 :] == cluster[: len(cluster) - length + 1] for length in lengths]
    power = _fit_power([log_size[: len(runs)][runs] for runs in is_run], counts, log_size[starts].sum())
    for length, count, runs in zip(lengths, counts, is_run, strict=True):
        chances = np.cumsum(runs * np.exp(power * log_size[: len(runs)]))
        before = np.r_[0, chances, np.full(length - 1, chances[-1])] / (chances[-1] or 1)
        # The runs that hold this CpG, but not the gene's previous one.
        new = before[place + 1] - before[np.maximum(place - length + 1, previous + 1)]
        expected += count * np.bincount(gene, new, n_genes)
    return expected


def _fit_power(log_sizes: list[Floats], counts: Integers, observed: float) -> float:
    """By maximum likelihood, given for each length its runs' log cluster sizes and its number of regions, and the
    ``observed`` sum of the regions' log cluster sizes. At −1 every cluster is as likely, and at 0 every run."""
    tallies = [np.unique(values, return_counts=True) for values in log_sizes]
    powers = np.linspace(-3, 1, 81)
    normalisers = sum(
        count * np.log(np.exp(np.outer(powers, values)) @ runs)
        for count, (values, runs) in zip(counts, tallies, strict=True)
        if len(values)
    )
    return powers[np.argmax(powers * observed - normalisers)]


def _tabulated(
    keys: pd.Index,
    opportunity: np.ndarray,
    score: np.ndarray,
    n_hits: int,
    n_given: int,
    unit: Literal["CpG", "region"],
) -> HitGenes:
    columns = {"opportunity": opportunity.round(9), "score": np.minimum(score, 1)}
    genes = pd.DataFrame(columns, keys.rename("gene"))[opportunity > 0]
    noun = "hit" if unit == "CpG" else unit
    journal.count("hits_without_gene", n_given - n_hits)
    journal.note(f"{n_hits:,} of {counted(n_given, noun)} lie in {(score > 0).sum():,} of {len(genes):,} genes.")
    return HitGenes(genes.sort_index().sort_values("opportunity", kind="stable"), n_hits, unit)


def _link(tested: pd.Index, annotation: pd.DataFrame, sets: GeneSets) -> _Links:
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
    return _Links(pairs["cpg"].to_numpy(), pairs["gene"].to_numpy(), names, keys)
