"""``cytowas meta``."""

from pathlib import Path
from typing import Annotated, Literal

import click

import cytowas
from cytowas import defaults
from cytowas.cli import shared
from cytowas.cli.commands import Argument, Option
from cytowas.cli.terminal import say

Results = Annotated[
    list[Path], Argument(metavar="RESULTS...", help="Each cohort's folder of results, or any program's table.")
]
Names = Annotated[str | None, Option(metavar="A,B", help="What to call the cohorts; by default as their files.")]
Random = Annotated[Literal["dl", "reml"], Option(help="Random effects by DerSimonian-Laird, or by REML.")]
EmpiricalNull = Annotated[
    bool, Option("--empirical-null", help="First correct each cohort's bias and inflation, as bacon does.")
]
Regions = Annotated[bool, Option("--regions", help="Also pool regions, from each cohort's neighbours.csv.gz.")]
MinStudies = Annotated[int, Option(min=1, metavar="N", help="Keep the CpGs that this many cohorts have.")]
LeaveOneOut = Annotated[Literal["hits", "all"], Option(help="The CpGs to pool again without each cohort.")]
Rescale = Annotated[
    list[str] | None,
    Option(metavar="COHORT=FACTOR", help="Multiply a cohort's effects: 0.01 for percentages, -1 for its sign."),
]
Figures = Annotated[bool, Option("--figures", help="Also save each figure as PDF and PNG, for a paper.")]
Trust = Annotated[list[str] | None, Option(metavar="COHORT", help="Pool this cohort even if it fails a check.")]


def meta(
    context: click.Context,
    results: Results,
    output: shared.Output,
    names: Names = None,
    random: Random = defaults.RANDOM_EFFECTS,
    empirical_null: EmpiricalNull = False,
    regions: Regions = False,
    min_studies: MinStudies = defaults.MIN_STUDIES,
    leave_one_out: LeaveOneOut = defaults.LEAVE_ONE_OUT,
    rescale: Rescale = None,
    trust: Trust = None,
    columns: shared.Columns = None,
    annotation: shared.Annotation = None,
    figures: Figures = False,
    report: shared.Report = True,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
) -> None:
    """Check several cohorts' results, and pool them."""
    result = cytowas.meta(**shared.arguments(context))
    say(
        f"Pooled {len(result.results):,} CpGs over {len(result.cohorts)} cohorts. Hits at FDR 0.05: "
        f"{len(result.hits):,}. Inflation: {result.inflation:.2f}."
    )
    if result.regions is not None:
        say(f"Regions at a family-wise p of 0.05: {(result.regions['p_familywise'] < 0.05).sum():,}.")
    shared.save(result, output, report)
