"""``cytowas deconvolve``."""

from typing import Annotated

import click

import cytowas
from cytowas import defaults
from cytowas.cli import shared
from cytowas.cli.commands import Option


def deconvolve(
    context: click.Context,
    betas: shared.Betas,
    panel: shared.Panel = defaults.PANEL,
    method: shared.Method = defaults.ESTIMATOR,
    within: Annotated[
        list[str] | None,
        Option(metavar="TYPE=PANEL", help="Divide a cell type by a second panel: Immune=epidish-blood-7."),
    ] = None,
    values: shared.Values = defaults.VALUES,
    annotation: shared.Annotation = None,
    min_depth: shared.MinDepth = defaults.MIN_DEPTH,
    output: shared.OptionalOutput = None,
    report: shared.Report = True,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
) -> None:
    """Estimate each sample's cell fractions.

    Without -o, the fractions go to standard output.
    """
    result = cytowas.deconvolve(**shared.arguments(context))
    shared.save_or_print(result, result.fractions, output, report)
