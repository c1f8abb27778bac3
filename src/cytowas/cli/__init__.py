"""The command line: parses arguments, calls the API and shows progress.

Commands import the API inside their functions, so that ``--help`` answers at once.
"""

import os
import sys
from typing import Annotated

import typer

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
from cytowas.cli.shared import EachOptionOnce
from cytowas.errors import InputError
from cytowas.stopping import stopping_on_signals

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(demo.demo)
app.command()(deconvolve.deconvolve)
app.command()(ewas.ewas)
app.command()(evaluation.compare)
app.command()(preprocess.preprocess)
app.command()(combat.combat)
app.command()(convert.convert)
app.command()(plan.plan)
app.command()(meta.meta)
app.command()(enrich.enrich)
app.command()(lookup.lookup)
app.command()(evaluation.power)
app.add_typer(panel.app, name="panel")
app.add_typer(reproduce.app, name="reproduce")
for _command in (*app.registered_commands, *panel.app.registered_commands, *reproduce.app.registered_commands):
    _command.cls = EachOptionOnce


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"cytowas {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """From DNA methylation in mixed tissue to cell fractions and a calibrated EWAS."""
    from cytowas.cli.terminal import showing_progress

    context.with_resource(showing_progress())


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
