"""``cytowas convert``."""

from pathlib import Path
from typing import Annotated

import click

import cytowas
from cytowas import defaults, options
from cytowas.cli import shared
from cytowas.cli.commands import Argument, Option

Input = Annotated[Path, Argument(metavar="IN", help="Any matrix that cytowas reads, or sequencing files' folder.")]
Destination = Annotated[Path, Argument(metavar="OUT", help="Ends in .zarr, .csv, .csv.gz, .parquet, .h5ad or .rds.")]
Scale = Annotated[options.Scale | None, Option(help="What to write; by default what was read.")]
Samples = Annotated[Path | None, Option(metavar="FILE", help="A sample sheet to keep with the values.")]


def convert(
    context: click.Context,
    source: Input,
    destination: Destination,
    missing: shared.Missing = None,
    values: shared.Values = defaults.VALUES,
    scale: Scale = None,
    samples: Samples = None,
    annotation: shared.Annotation = None,
    min_depth: shared.MinDepth = defaults.MIN_DEPTH,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Write a matrix in the format that OUT's ending names."""
    cytowas.convert(**shared.arguments(context))
