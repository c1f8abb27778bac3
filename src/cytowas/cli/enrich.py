"""``cytowas enrich``."""

from pathlib import Path
from typing import Annotated, Literal

import click

import cytowas
from cytowas import defaults
from cytowas.cli import shared
from cytowas.cli.commands import Argument, Option
from cytowas.cli.terminal import say

Hits = Annotated[Path, Argument(metavar="HITS", help="Results, a list of CpGs, or a file of regions.")]
Regions = Annotated[bool, Option("--regions", help="Of a folder of results, take its regions.")]
Sets = Annotated[str, Option(metavar="NAME_OR_FILE", help="go-bp, go-mf, go-cc, go, or a GMT file.")]
Method = Annotated[Literal["corrected", "plain", "ease"], Option(help="corrected allows for probes per gene.")]
Fdr = Annotated[float, Option(metavar="RATE", help="Results under this false discovery rate are hits.")]
Top = Annotated[int | None, Option(min=1, metavar="N", help="Take the N smallest p-values as hits instead.")]
Without = Annotated[Path | None, Option(metavar="FILE", help="Other results or a list, whose hits are taken out.")]
Universe = Annotated[Path | None, Option(metavar="FILE", help="The CpGs that were tested: a list or a store.")]
MinSize = Annotated[int, Option(min=1, metavar="N", help="The fewest genes in a set.")]
MaxSize = Annotated[int, Option(min=1, metavar="N", help="The most genes in a set.")]


def enrich(
    context: click.Context,
    hits: Hits,
    output: shared.Output,
    regions: Regions = False,
    annotation: shared.Annotation = None,
    sets: Sets = defaults.GENE_SETS,
    method: Method = defaults.ENRICHMENT_METHOD,
    fdr: Fdr = defaults.HIT_FDR,
    top: Top = None,
    without: Without = None,
    universe: Universe = None,
    columns: shared.Columns = None,
    min_size: MinSize = defaults.MIN_SET_SIZE,
    max_size: MaxSize = defaults.MAX_SET_SIZE,
    report: shared.Report = True,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
) -> None:
    """Test gene sets for an excess of hits."""
    result = cytowas.enrich(**shared.arguments(context))
    say(f"Enriched at FDR 0.05: {len(result.enriched):,} of {len(result.results):,} sets.")
    shared.save(result, output, report)
