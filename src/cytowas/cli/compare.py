"""``cytowas compare``."""

from typing import Annotated

import typer

import cytowas
from cytowas.association import corrections
from cytowas.association.options import CompareOptions
from cytowas.cli import ewas, shared
from cytowas.cli.terminal import say

_FLAGS = {
    "correct": Annotated[
        str,
        typer.Option(
            metavar="A,B",
            show_default=False,
            help=f"Any of {', '.join(corrections.NAMES)}; by default none, auto and the eight of Kaushal et al. 2017.",
        ),
    ],
    "against": Annotated[
        corrections.Name | None, typer.Option(metavar="NAME", help="The correction to overlap with; by default sva.")
    ],
    "rounds": Annotated[int, typer.Option(min=0, metavar="N", help="Of the check on your data: 3 or more, or 0.")],
}


@shared.flags_of(CompareOptions, ewas.FLAGS | _FLAGS)
def compare(
    context: typer.Context,
    betas: shared.Betas,
    model: ewas.Model,
    output: shared.Output,
    report: shared.Report = True,
    **_: object,
) -> None:
    """Compare corrections on one study, and check which to trust on its data."""
    result = cytowas.compare(**shared.arguments(context))
    say(result.advice)
    shared.save(result, output, report)
