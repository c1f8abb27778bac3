"""``cytowas plan``."""

import sys
from pathlib import Path
from typing import Annotated

import click

import cytowas
from cytowas.cli import shared
from cytowas.cli.commands import Argument, Option
from cytowas.cli.terminal import say
from cytowas.errors import InputError

Plan = Annotated[Path, Argument(metavar="PLAN.toml", help="The inputs, exposures, strata and models.")]
Check = Annotated[bool, Option("--check", help="Only check the plan, and list its analyses.")]


def plan(
    context: click.Context,
    plan: Plan,
    output: shared.OptionalOutput = None,
    check: Check = False,
    report: shared.Report = True,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Run a whole analysis plan, and set apart what may leave the cohort."""
    if check:
        from cytowas.io.output import write_csv

        summary = cytowas.plan(plan, check=True, threads=threads, memory=memory).summary
        write_csv(summary[["exposure", "model", "stratum", "n", "status", "reason"]], sys.stdout.buffer)
        return
    if output is None:
        raise InputError("Give a folder for the results with -o, or only check the plan with --check.")
    summary = cytowas.plan(**shared.arguments(context), output=output, report=report).summary
    status, warned = summary["status"].value_counts(), (summary["warnings"] > 0).sum()
    say(
        f"Analyses: {status.get('done', 0):,} done and shared, {status.get('withheld', 0):,} done but withheld, "
        f"{status.get('failed', 0):,} failed. With hits at FDR 0.05: {(summary['hits'] > 0).sum():,}. "
        f"With warnings: {warned:,}."
    )
    say(f"Wrote {output}; open {output / 'report.html'}" if report else f"Wrote {output}")
    say(f"Only {output / 'share'} is meant to leave the cohort.")
