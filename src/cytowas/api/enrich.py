"""``cytowas.enrich``."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas import defaults, journal
from cytowas.api.result import Result, current_run, verb
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, describe
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import among
from cytowas.io.annotation.sources import cached_annotation, load_annotation
from cytowas.io.matrices.store import is_store, read_store
from cytowas.options import Memory, check_choice, check_count
from cytowas.summaries.columns import Named
from cytowas.summaries.enrichment.gene_sets import load_sets
from cytowas.summaries.enrichment.testing import Enrichment, EnrichmentMethod, find_enrichment
from cytowas.summaries.reading import StatisticsSource, read_statistics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page

_WANTED = ("p", "fdr", "gene")


@dataclass(frozen=True, eq=False, repr=False)
class EnrichmentResult(Result):
    """The test of every gene set."""

    _enrichment: Enrichment

    @property
    def results(self) -> pd.DataFrame:
        """Per set, strongest first: ``name``, ``size``, ``hits``, ``expected``, ``p``, ``fdr``, ``genes``."""
        return self._enrichment.table

    @property
    def enriched(self) -> pd.DataFrame:
        """The rows of ``results`` with a false discovery rate under 0.05."""
        return self._enrichment.enriched

    def plot_bias(self, ax: "Axes | None" = None) -> "Axes":
        """The share of genes with a hit, against their number of probes."""
        from cytowas.report import style
        from cytowas.report.summaries import enrichment

        return enrichment.plot_bias(style.axes(ax), self._enrichment)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"enrichment.csv": self.results}

    def _summary(self) -> dict[str, Any]:
        return {"sets": len(self.results), "enriched": len(self.enriched), "method": self._enrichment.method}

    def _page(self) -> "Page":
        from cytowas.report.summaries.enrichment import enrichment_page

        return enrichment_page(self._enrichment)


@verb("enrich")
def enrich(
    hits: StatisticsSource,
    *,
    annotation: Source | None = None,
    sets: str | os.PathLike[str] = defaults.GENE_SETS,
    method: EnrichmentMethod = defaults.ENRICHMENT_METHOD,
    fdr: float = defaults.HIT_FDR,
    top: int | None = None,
    without: StatisticsSource | None = None,
    universe: StatisticsSource | None = None,
    columns: Named | None = None,
    min_size: int = defaults.MIN_SET_SIZE,
    max_size: int = defaults.MAX_SET_SIZE,
    threads: int | None = None,
    memory: Memory = None,
) -> EnrichmentResult:
    """Test gene sets for an excess of hits.

    Parameters
    ----------
    hits
        An EWAS or a meta-analysis (its result, folder, or any program's table), a list of CpGs (names, or a file
        with one on each line), or a boolean mask of the tested CpGs.
    annotation
        The CpGs' genes: a manifest, a store, a table of ``probe_id`` and ``gene``, or an array's name. By default
        the results' own ``gene`` column, or a cached manifest.
    sets
        ``"go-bp"``, ``"go-mf"``, ``"go-cc"`` or ``"go"``, all of July 2022; or a GMT file, as for KEGG.
    method
        ``"corrected"`` allows for each gene's number of probes, and equals missMethyl. ``"plain"`` is the
        hypergeometric test and ``"ease"`` DAVID's form of it; both find sets in random CpGs.
    fdr, top
        Which results are hits: those under this false discovery rate, or else the ``top`` smallest p-values.
    without
        Other results or another list, whose hits are taken out. This leaves those unique to one correction.
    universe
        The CpGs that were tested: a list or a store. By default those of the results, or all in the annotation.
    columns
        Names of columns that are not recognised, such as ``{"p": "p_random", "fdr": "fdr_random"}``.
    min_size, max_size
        Test the sets with this many genes in the universe.
    threads, memory
        The most that the process may use, such as 8 and ``"4G"``; by default all available.

    Raises
    ------
    InputError
        If there are no hits, no genes for them, or no set to test.
    """
    check_choice("method", method, EnrichmentMethod)
    check_count("top", top, 1)
    current_run().refuse_unused("fdr", top is None or without is not None, "hits chosen by it, not by --top")
    check_count("min_size", min_size, 1)
    check_count("max_size", max_size, min_size)
    collection, study = load_sets(sets), read_statistics(hits, "the hits", _WANTED, columns)
    chosen, tested = study.hits(fdr, top), study.tested
    if tested is not None and len(chosen) == len(tested):
        tested = None  # Nothing but hits says nothing about what else was tested.
    if without is not None:
        other = read_statistics(without, "the hits to take out", _WANTED, columns)
        shared = among(base_names(chosen), base_names(other.hits(fdr, top if "p" in other.table else None)))
        journal.note(f"Took out {shared.sum():,} of {counted(len(chosen), 'hit')}.")
        chosen = chosen[~shared]
    if chosen.empty:
        raise InputError(
            f"{describe(hits, 'The input')} leaves no hits to test. For results, raise --fdr or take the --top N."
        )
    if universe is not None:
        tested = _universe(universe)
    genes = _genes(annotation, study.table, tested, chosen)
    if tested is None:
        journal.note("Took every CpG in the annotation as tested. If fewer were, pass them as --universe.")
        tested = genes.index
    _check_universe(chosen, tested)
    return EnrichmentResult(
        current_run(), find_enrichment(chosen, tested, genes, collection, method, (min_size, max_size))
    )


def _universe(source: Any) -> pd.Index:
    return read_store(source).cpgs if is_store(source) else read_statistics(source, "the universe", ()).table.index


def _genes(annotation: Source | None, table: pd.DataFrame, tested: pd.Index | None, hits: pd.Index) -> pd.DataFrame:
    if annotation is not None:
        return load_annotation(annotation)
    if tested is not None and "gene" in table and among(tested, table.index).all():
        return table[["gene"]]
    cached = cached_annotation(hits if tested is None else tested)
    if cached is None:
        raise InputError(
            "Enrichment needs the genes of all tested CpGs. Pass --annotation with a manifest, a store, a table of "
            "probe_id and gene, or the array's name (such as 450K)."
        )
    return cached


def _check_universe(hits: pd.Index, tested: pd.Index) -> None:
    names = base_names(tested)
    outside = hits[~among(base_names(hits), names)]
    journal.count("hits_outside_universe", len(outside))
    if len(outside):
        journal.note(
            f"Left out {counted(len(outside), 'hit')} not among the tested, annotated CpGs: {listing(outside)}."
        )
    if len(hits) - len(outside) >= len(names):
        raise InputError("Every tested CpG is a hit, so there is nothing to compare with. Give all the tested CpGs.")
