"""``cytowas.enrich``."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cytowas import defaults, journal
from cytowas.api.result import Result, current_run, verb
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, as_path, describe
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import among
from cytowas.io.annotation.genome import loci
from cytowas.io.annotation.positions import rows_for
from cytowas.io.annotation.sources import cached_annotation, load_annotation
from cytowas.io.matrices.store import is_store, read_store
from cytowas.matrix.resources import require_memory
from cytowas.numerics import Flags
from cytowas.options import Memory, check_choice, check_count
from cytowas.summaries.columns import Named
from cytowas.summaries.enrichment.gene_sets import GeneSets, load_sets
from cytowas.summaries.enrichment.genes import HitGenes, genes_of_cpgs, genes_of_regions
from cytowas.summaries.enrichment.testing import Enrichment, EnrichmentMethod, find_enrichment
from cytowas.summaries.reading import PLACES, SPANS, StatisticsSource, read_statistics, record_of
from cytowas.summaries.statistics import SummaryStatistics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page

# Measured: an annotation as it is read, and its pairs of CpG and gene.
_BYTES_PER_CPG = 300
_WANTED = ("p", "fdr", "gene", *SPANS)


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
    regions: bool = False,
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
        with one on each line), or a boolean mask of the tested CpGs. Or regions: a table of ``chr``, ``start`` and
        ``end``, or a BED file.
    regions
        Of a result or its folder, take the regions and not the single CpGs.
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
    collection, (source, whole) = load_sets(sets), _regions_of(hits) if regions else (hits, None)
    study = read_statistics(source, "the hits", _WANTED, columns)
    if regions and not study.of_regions:
        raise InputError(f"--regions needs a table of chr, start and end, and {study.source} has single CpGs.")
    chosen = study.table[study.is_hit(fdr, top)]
    if without is not None:
        other = read_statistics(
            _regions_of(without)[0] if regions else without, "the hits to take out", _WANTED, columns
        )
        shared = _shared(chosen, other.table[other.is_hit(fdr, top if "p" in other.table else None)])
        journal.note(f"Took out {shared.sum():,} of {counted(len(chosen), 'hit')}.")
        chosen = chosen[~shared]
    if not len(chosen):
        raise InputError(
            f"{describe(source, 'The input')} leaves no hits to test. For results, raise --fdr or take the --top N."
        )
    tested = None if universe is None else _universe(universe)
    if study.of_regions:
        candidates = (whole, _results_beside(source), universe if not is_store(universe) else None)
        genes = _from_regions(
            chosen, next((c for c in candidates if c is not None), None), tested, annotation, collection
        )
    else:
        genes = _from_cpgs(chosen.index, study, tested, annotation, collection)
    return EnrichmentResult(current_run(), find_enrichment(genes, collection, method, (min_size, max_size)))


def _from_cpgs(
    hits: pd.Index, study: SummaryStatistics, tested: pd.Index | None, annotation: Source | None, sets: GeneSets
) -> HitGenes:
    # Nothing but hits says nothing about what else was tested.
    if tested is None and study.tested is not None and len(hits) < len(study.tested):
        tested = study.tested
    genes = _genes(annotation, study.table, tested, hits)
    tested = _whole(genes) if tested is None else tested
    _check_universe(hits, tested)
    return genes_of_cpgs(hits, tested, genes, sets)


def _from_regions(
    regions: pd.DataFrame, results: Any, tested: pd.Index | None, annotation: Source | None, sets: GeneSets
) -> HitGenes:
    """The study's own positions are used if its ``results`` are at hand: the regions are on their build."""
    own = pd.DataFrame()
    if results is not None:
        study = read_statistics(results, "the results", ("p", *PLACES))
        own, tested = study.table, study.tested if tested is None else tested
    genes = _genes(annotation, own, tested, pd.Index([], dtype=str))
    tested = _whole(genes) if tested is None else tested
    if "pos" not in own and "pos" not in genes:
        raise InputError(
            "Regions need the tested CpGs' positions. Pass --annotation with a manifest or an array's name."
        )
    return genes_of_regions(regions, rows_for(own if "pos" in own else genes, tested), genes, sets)


def _regions_of(source: Any) -> tuple[Any, Any]:
    """The regions of a result or its folder, and its results for single CpGs if they are not in a file."""
    if isinstance(source, Result):
        if getattr(source, "regions", None) is None:
            raise InputError("This result has no regions. Ask for them when it is made.")
        return source.regions, source  # type: ignore[attr-defined]
    if isinstance(source, str | os.PathLike) and (path := as_path(source)).is_dir():
        return path / "regions.csv", None
    return source, None


def _results_beside(source: object) -> Path | None:
    """The results of the run that wrote a file of regions."""
    if isinstance(source, str | os.PathLike) and record_of(path := as_path(source)):
        return results if (results := path.with_name("results.csv")).is_file() else None
    return None


def _shared(hits: pd.DataFrame, others: pd.DataFrame) -> Flags:
    """Which CpGs are among the others, or which regions overlap one."""
    if ("start" in hits) != ("start" in others):
        raise InputError("The hits and --without must both be CpGs, or both be regions.")
    if "start" not in hits:
        return among(base_names(hits.index), base_names(others.index))
    (starts, ends), (firsts, lasts) = ([loci(t["chr"], t[end]) for end in ("start", "end")] for t in (hits, others))
    return np.searchsorted(np.sort(firsts), ends, "right") > np.searchsorted(np.sort(lasts), starts)


def _whole(annotation: pd.DataFrame) -> pd.Index:
    journal.note("Took every CpG in the annotation as tested. If fewer were, pass them as --universe.")
    return annotation.index


def _universe(source: Any) -> pd.Index:
    return read_store(source).cpgs if is_store(source) else read_statistics(source, "the universe", ()).table.index


def _genes(annotation: Source | None, table: pd.DataFrame, tested: pd.Index | None, hits: pd.Index) -> pd.DataFrame:
    if tested is not None:
        require_memory(_BYTES_PER_CPG * len(tested), f"Finding the genes of {counted(len(tested), 'CpG')}")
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
