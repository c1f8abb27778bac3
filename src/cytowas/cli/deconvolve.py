"""``cytowas deconvolve``."""

import sys
from typing import Annotated

import typer

import cytowas
from cytowas.cli import shared
from cytowas.errors import InputError


def deconvolve(
    betas: shared.Betas,
    panel: shared.Panel = "auto",
    method: shared.Method = "auto",
    within: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE=PANEL", help="Divide a cell type by a second panel: Immune=epidish-blood-7."),
    ] = None,
    values: shared.Values = "beta",
    annotation: shared.Annotation = None,
    min_depth: shared.MinDepth = 5,
    output: shared.OptionalOutput = None,
    report: shared.Report = True,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
) -> None:
    """Estimate each sample's cell fractions.

    Without -o, the fractions go to standard output.
    """
    from cytowas.io.output import write_csv

    if unclear := [text for text in within or [] if "=" not in text]:
        raise InputError(f"--within {unclear[0]} does not say which type to divide. Write, say, Immune={unclear[0]}.")
    result = cytowas.deconvolve(
        betas,
        panel=panel,
        method=method,
        within=dict(text.split("=", 1) for text in within or []),
        values=values,
        annotation=annotation,
        min_depth=min_depth,
        threads=threads,
        memory=memory,
    )
    if output is None:
        write_csv(result.fractions, sys.stdout.buffer)
    else:
        shared.save(result, output, report)
