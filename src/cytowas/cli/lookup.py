"""``cytowas lookup``."""

from pathlib import Path
from typing import Annotated

import click

import cytowas
from cytowas import defaults
from cytowas.cli import shared
from cytowas.cli.commands import Argument, Option
from cytowas.cli.enrich import Fdr, Top
from cytowas.cli.terminal import say

Results = Annotated[Path, Argument(metavar="RESULTS", help="Results (a folder or a table), or a list of CpGs.")]
Published = Annotated[
    list[Path], Argument(metavar="PUBLISHED...", help="Published tables or lists, or the EWAS Catalog's results.")
]
PublishedP = Annotated[float | None, Option(metavar="P", help="Keep published associations under this p-value.")]
Trait = Annotated[str | None, Option(metavar="TEXT", help="Keep the studies whose trait holds this text.")]
Studies = Annotated[Path | None, Option(metavar="FILE", help="The EWAS Catalog's table of studies.")]


def lookup(
    context: click.Context,
    results: Results,
    published: Published,
    output: shared.Output,
    fdr: Fdr = defaults.HIT_FDR,
    top: Top = None,
    published_p: PublishedP = None,
    trait: Trait = None,
    studies: Studies = None,
    columns: shared.Columns = None,
    report: shared.Report = True,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
) -> None:
    """Say which hits are known, and test whether published results replicate."""
    result = cytowas.lookup(**shared.arguments(context))
    say(f"Hits that have been published: {result.hits['known'].sum():,} of {len(result.hits):,}.")
    if "nominal_p" in result.replication:
        best = result.replication.reset_index().iloc[0]
        say(
            f"CpGs of {best['study']} that replicate at p < 0.05: {best['nominal']:,} of the {best['tested']:,} tested "
            f"here, where chance would give {best['nominal_expected']:,.1f}."
        )
    shared.save(result, output, report)
