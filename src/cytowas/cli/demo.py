"""``cytowas demo``."""

from pathlib import Path

import click

from cytowas import defaults
from cytowas.cli import shared
from cytowas.cli.terminal import say


def demo(
    context: click.Context,
    output: shared.Output = Path("cytowas-demo"),
    report: shared.Report = True,
    seed: shared.Seed = defaults.SEED,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
) -> None:
    """Analyse a simulated, confounded blood study, offline."""
    from cytowas.api.demo import demo

    result = demo(**shared.arguments(context))
    for model, (true, false, missed) in result.scores.iterrows():
        say(f"{model}: {true:,} true hits, {false:,} false, {missed:,} missed.")
    shared.save(result, output, report)
