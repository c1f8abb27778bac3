"""``cytowas compare``."""

from typing import Annotated

import typer

import cytowas
from cytowas import options
from cytowas.cli import ewas, shared
from cytowas.cli.terminal import say

Corrections = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="The corrections; by default none, auto and the eight of Kaushal et al. 2017."),
]
Against = Annotated[
    options.Correct | None, typer.Option(metavar="NAME", help="The correction that overlaps are with; by default sva.")
]
Rounds = Annotated[
    int, typer.Option(min=0, metavar="N", help="Rounds of the check on your data, at least 3; 0 skips it.")
]


def compare(
    betas: shared.Betas,
    model: ewas.Model,
    output: shared.Output,
    samples: ewas.Samples = None,
    test: ewas.Test = None,
    baseline: ewas.Baseline = None,
    subset: ewas.Subset = None,
    winsorise: ewas.Winsorise = 0.0,
    correct: Corrections = None,
    against: Against = None,
    rounds: Rounds = 10,
    panel: shared.Panel = "auto",
    method: shared.Method = "auto",
    sorted: ewas.Sorted = None,
    controls: ewas.Controls = None,
    annotation: shared.Annotation = None,
    min_depth: shared.MinDepth = 5,
    factors: ewas.Factors = None,
    settings: ewas.Set = None,
    values: shared.Values = "beta",
    scale: ewas.Scale = "beta",
    p_values: ewas.PValues = "auto",
    report: shared.Report = True,
    seed: shared.Seed = 0,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Compare corrections on one study, and check which to trust on its data."""
    result = cytowas.compare(**shared.for_api(locals()))
    say(result.advice)
    shared.save(result, output, report)
