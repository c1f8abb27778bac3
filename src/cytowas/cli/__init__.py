"""The command line: parses arguments, calls the API and shows progress.

Commands import the API inside their functions, so that ``--help`` answers at once.
"""

import os
import sys

import click

from cytowas import __version__
from cytowas.cli import (
    combat,
    convert,
    deconvolve,
    demo,
    enrich,
    evaluation,
    ewas,
    lookup,
    meta,
    panel,
    plan,
    preprocess,
    reproduce,
)
from cytowas.cli.commands import Group
from cytowas.cli.terminal import showing_progress
from cytowas.errors import InputError
from cytowas.stopping import stopping_on_signals


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="cytowas %(version)s", help="Show the version.")
@click.pass_context
def app(context: click.Context) -> None:
    """From DNA methylation in mixed tissue to cell fractions and a calibrated EWAS."""
    context.with_resource(showing_progress())


app.add(demo.demo)
app.add(deconvolve.deconvolve)
app.add(ewas.ewas)
app.add(evaluation.compare)
app.add(preprocess.preprocess)
app.add(combat.combat)
app.add(convert.convert)
app.add(plan.plan)
app.add(meta.meta)
app.add(enrich.enrich)
app.add(lookup.lookup)
app.add(evaluation.power)
app.add_command(_panel := Group("panel", help="Marker panels: list, build and evaluate them."))
_panel.add(panel.list_panels, "list")
_panel.add(panel.show)
_panel.add(panel.build)
_panel.add(panel.evaluate)
app.add_command(_reproduce := Group("reproduce", help="Rerun the experiments of two papers."))
_reproduce.add(reproduce.kaushal)
_reproduce.add(reproduce.koestler)


def main(arguments: list[str] | None = None) -> None:
    """Run the command. A user's mistake ends in a message, not a traceback."""
    try:
        with stopping_on_signals():
            app(arguments, prog_name="cytowas")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: Out of memory. Say how much there is with --memory, or use fewer --threads.")
    except OSError as error:
        sys.exit(f"Error: {os.fspath(error.filename)}: {error.strerror}" if error.filename else f"Error: {error}")
