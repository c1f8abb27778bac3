"""``cytowas compare`` and ``cytowas power``."""

from pathlib import Path
from typing import Annotated

import click

import cytowas
from cytowas import defaults
from cytowas.association import corrections
from cytowas.association.options import CompareOptions
from cytowas.cli import ewas, shared
from cytowas.cli.commands import Argument, Option
from cytowas.cli.terminal import say

_FLAGS = {
    "test": Annotated[
        list[str] | None, Option(metavar="TERM", help="One coefficient or contrast; by default the first term.")
    ],
    "correct": Annotated[
        str,
        Option(
            metavar="A,B",
            show_default=False,
            help=f"Any of {', '.join(corrections.NAMES)}; by default none, auto and the eight of Kaushal et al. 2017.",
        ),
    ],
    "against": Annotated[
        corrections.Name | None, Option(metavar="NAME", help="The correction to overlap with; by default sva.")
    ],
    "rounds": Annotated[int, Option(min=0, metavar="N", help="Of the check on your data: 3 or more, or 0.")],
}


@shared.flags_of(CompareOptions, ewas.FLAGS | _FLAGS)
def compare(
    context: click.Context,
    betas: shared.Betas,
    model: Annotated[str, Option(metavar="FORMULA", help='The model, as in "~ case + age".')],
    output: shared.Output,
    report: shared.Report = True,
    **_: object,
) -> None:
    """Compare corrections on one study, and check which to trust on its data."""
    result = cytowas.compare(**shared.arguments(context))
    say(result.advice)
    shared.save(result, output, report)


def power(
    context: click.Context,
    betas: Annotated[Path | None, Argument(metavar="[BETAS]", help="A cohort like the one you plan.")] = None,
    output: shared.OptionalOutput = None,
    samples: ewas.Samples = None,
    model: Annotated[str | None, Option(metavar="FORMULA", help='Terms to allow for, as in "~ case + age".')] = None,
    sd: Annotated[float | None, Option(metavar="X", help="In place of BETAS, the residual SD.")] = None,
    difference: Annotated[
        list[float] | None, Option(metavar="X", help="In beta values; repeat it for several. By default 0.01 to 0.05.")
    ] = None,
    power: Annotated[float, Option(metavar="X", help="The chance of detecting that difference.")] = defaults.POWER,
    alpha: Annotated[float, Option(metavar="X", help="The family-wise error rate.")] = defaults.ALPHA,
    tests: Annotated[
        int | None, Option(metavar="N", help="For Bonferroni's level; by default 400,000, or the CpGs if more.")
    ] = None,
    price: Annotated[float, Option(metavar="X", help="Of one sample.")] = defaults.PRICE,
    correct: Annotated[str, Option(metavar="A,B", help="The corrections.")] = defaults.POWER_CORRECTIONS,
    panel: Annotated[
        list[str] | None, Option(metavar="PANEL", help="As for ewas; repeat it to compare panels.")
    ] = None,
    missing: shared.Missing = None,
    values: shared.Values = defaults.VALUES,
    report: shared.Report = True,
    seed: shared.Seed = defaults.SEED,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Find the samples that a study needs, and their cost, under each correction."""
    result = cytowas.power(**shared.arguments(context))
    shared.save_or_print(result, result.sizes, output, report)
