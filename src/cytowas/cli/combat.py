"""``cytowas combat``."""

from pathlib import Path
from typing import Annotated, Literal

import click

import cytowas
from cytowas import defaults, options
from cytowas.cli import shared
from cytowas.cli.commands import Option

Batch = Annotated[str, Option(metavar="COLUMN", help="The sheet's column of batches.")]
Samples = Annotated[Path | None, Option(metavar="FILE", help="The sample sheet; a store brings its own.")]
Model = Annotated[str | None, Option(metavar="FORMULA", help='The variation to keep, as in "~ case + age".')]
Test = Annotated[str | None, Option(metavar="TERM", help="The exposure; by default the model's first term.")]
Prior = Annotated[Literal["parametric", "non-parametric"], Option(help="The prior on batch effects.")]
MeanOnly = Annotated[bool, Option("--mean-only", help="Correct means and not variances.")]
Scale = Annotated[options.Scale, Option(help="Where to correct; m keeps beta values between 0 and 1.")]


def combat(
    context: click.Context,
    betas: shared.Betas,
    batch: Batch,
    output: shared.Output,
    samples: Samples = None,
    model: Model = None,
    test: Test = None,
    prior: Prior = defaults.COMBAT_PRIOR,
    mean_only: MeanOnly = False,
    missing: shared.Missing = None,
    values: shared.Values = defaults.VALUES,
    scale: Scale = defaults.COMBAT_SCALE,
    report: shared.Report = True,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Remove batch effects by ComBat.

    For an EWAS, put the batch in the model instead, as in "~ case + C(plate)".
    """
    result = cytowas.combat(**shared.arguments(context))
    shared.save(result, output, report)
