"""Options and steps that several commands share."""

import sys
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import click

from cytowas import options
from cytowas.cli.commands import Argument, Option
from cytowas.cli.outputs import take_output_folder
from cytowas.cli.terminal import say
from cytowas.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from cytowas.api.result import Result

Command = TypeVar("Command", bound=Callable[..., None])


_OUTPUT = Option("--output", "-o", metavar="DIR", help="The folder to write to.")

Betas = Annotated[
    Path, Argument(metavar="BETAS", help="CpGs × samples: a table, a store, GEO or R data, or sequencing counts.")
]
Output = Annotated[Path, _OUTPUT]
OptionalOutput = Annotated[Path | None, _OUTPUT]
Report = Annotated[bool, Option(help="Write report.html.")]
Panel = Annotated[
    str, Option(metavar="PANEL", help="auto, a name from 'cytowas panel list', a built folder or a table of means.")
]
Method = Annotated[options.Method, Option(help="The estimator of cell fractions.")]
Values = Annotated[options.Values, Option(help="What BETAS holds.")]
Missing = Annotated[
    list[str] | None,
    Option(metavar="CODES", help="The sheet's codes for missing values: -9,888, or for one column bmi=888."),
]
Seed = Annotated[int, Option(min=0, metavar="N", help="Seed for the random steps.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Threads to use; by default all available.")]
Memory = Annotated[str | None, Option(metavar="SIZE", help="The most memory to hold, such as 4G.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
Annotation = Annotated[
    str | None, Option(metavar="FILE", help="Positions and genes: a manifest, a table, or an array's name.")
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME", help="A column that is not recognised, as in effect=b1 or se=s1,s2."),
]
MinDepth = Annotated[int, Option(min=1, metavar="N", help="For sequencing, the fewest reads behind a value.")]


def arguments(context: click.Context) -> dict[str, Any]:
    """A command's arguments as its verb takes them: options shown as ``NAME=VALUE`` become mappings.

    Its output folder is checked and taken first.
    """
    take_output_folder(context)
    pairs = {each.name: f"{each.opts[0]} {each.metavar}" for each in context.command.params if "=" in str(each.metavar)}
    return {
        name: _as_mapping(value, *pairs[name].split()) if name in pairs else value
        for name, value in context.params.items()
        if value not in (None, ()) and name not in ("output", "report")
    }


def flags_of(options: type, flags: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Give a command, in place of its ``**``, a flag for each field of an ``options`` dataclass, with its default."""

    def decorate(command: Command) -> Command:
        fields, own = signature(options).parameters, list(signature(command).parameters.values())[:-1]
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=fields[name].default, annotation=flags[name])
            for name in sorted(fields.keys() - {parameter.name for parameter in own}, key=list(flags).index)
        ]
        command.__signature__ = Signature([*own, *added])  # type: ignore[attr-defined]
        return command

    return decorate


def _as_mapping(pairs: list[str], option: str, example: str) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for pair in pairs:
        name, _, value = (part.strip() for part in pair.partition("="))
        if not (name and value):
            raise InputError(f"{option} {pair} needs a name and a value, as in {option} {example}.")
        if mapping.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name} both {mapping[name]} and {value}. Keep one.")
    return mapping


def save(result: "Result", folder: Path, report: bool) -> None:
    """Save a result, and say where to look."""
    saved = result.save(folder, report=report)
    say(f"Wrote {saved}; open {saved / 'report.html'}" if report else f"Wrote {saved}")


def save_or_print(result: "Result", table: "pd.DataFrame", folder: Path | None, report: bool) -> None:
    """Save a result or, without a folder, write its main table to standard output."""
    from cytowas.io.output import write_csv

    if folder is None:
        write_csv(table, sys.stdout.buffer)
    else:
        save(result, folder, report)
