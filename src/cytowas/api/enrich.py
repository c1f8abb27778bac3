"""``cytowas.enrich``."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from cytowas import defaults, journal
from cytowas.api.result import Result, current_run, verb
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, describe
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import CpgSource, among, read_cpg_table
from cytowas.io.annotation.sources import cached_annotation, load_annotation
from cytowas.io.matrices.store import is_store, read_store
from cytowas.options import Memory, check_choice, check_count
from cytowas.summaries.enrichment.gene_sets import load_sets
from cytowas.summaries.enrichment.testing import Enrichment, EnrichmentMethod, find_enrichment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.api.ewas import EwasResult
    from cytowas.report.page import Page

# A whole study has p-values up to 1. A table that stops here is an extract of the strongest results.
_EXTRACT = 0.05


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
    hits: "CpgSource | EwasResult",
    *,
    annotation: Source | None = None,
    sets: str | os.PathLike[str] = defaults.GENE_SETS,
    method: EnrichmentMethod = defaults.ENRICHMENT_METHOD,
    fdr: float = defaults.HIT_FDR,
    top: int | None = None,
    without: "CpgSource | EwasResult | None" = None,
    universe: CpgSource | None = None,
    min_size: int = defaults.MIN_SET_SIZE,
    max_size: int = defaults.MAX_SET_SIZE,
    threads: int | None = None,
    memory: Memory = None,
) -> EnrichmentResult:
    """Test gene sets for an excess of hits.

    Parameters
    ----------
    hits
        An EWAS (its result, file or table), or a list of CpGs (names, or a file with one on each line).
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
    check_count("min_size", min_size, 1)
    check_count("max_size", max_size, min_size)
    if not 0 < fdr <= 1:
        raise InputError(f"fdr is {fdr!r}; give a rate above 0 and at most 1.")
    collection, table = load_sets(sets), _read(hits, "the hits")
    chosen, tested = _select(table, fdr, top, describe(hits, "The table"))
    if without is not None:
        other = _read(without, "the hits to take out")
        others = _select(other, fdr, top if "p" in other else None, describe(without, "The table"))[0]
        shared = among(base_names(chosen), base_names(others))
        journal.note(f"Took out {shared.sum():,} of {counted(len(chosen), 'hit')}.")
        chosen = chosen[~shared]
    if chosen.empty:
        raise InputError(
            f"{describe(hits, 'The input')} leaves no hits to test. For results, raise --fdr or take the --top N."
        )
    if universe is not None:
        tested = read_store(universe).cpgs if is_store(universe) else read_cpg_table(universe, "the universe").index
    genes = _genes(annotation, table, tested, chosen)
    if tested is None:
        journal.note("Took every CpG in the annotation as tested. If fewer were, pass them as --universe.")
        tested = genes.index
    _check_universe(chosen, tested)
    return EnrichmentResult(
        current_run(), find_enrichment(chosen, tested, genes, collection, method, (min_size, max_size))
    )


def _read(source: "CpgSource | EwasResult", role: str) -> pd.DataFrame:
    return read_cpg_table(cast("EwasResult", source).results if isinstance(source, Result) else source, role)


def _select(table: pd.DataFrame, fdr: float, top: int | None, name: str) -> tuple[pd.Index, pd.Index | None]:
    """The hits, and the CpGs that were tested if the table has others too."""
    column = "fdr" if top is None else "p"
    if column not in table:
        if top is not None:
            raise InputError(f"--top ranks results by their column p, and {name} has none.")
        if len(table.columns):
            journal.note(f"{name} has no column fdr, so every CpG in it counts as a hit.")
        return table.index, None
    values = _numbers(table[column], name).dropna()
    hits = values.index[values < fdr] if top is None else values.nsmallest(top).index
    # Beside a column fdr, p may hold text such as "<1e-16".
    p = pd.to_numeric(table.get("p", table[column]).str.replace(",", "."), errors="coerce").dropna()
    is_extract = len(p) and p.max() <= _EXTRACT
    # Nothing but hits, or an extract, says nothing about what else was tested.
    return hits, None if is_extract or len(hits) == len(values) else values.index


def _numbers(cells: pd.Series, name: str) -> pd.Series:
    try:
        return cells.str.replace(",", ".").astype("float64[pyarrow]").astype(float)
    except ValueError as error:
        raise InputError(f"The column {cells.name} of {name} is not all numbers: {error}") from error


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
