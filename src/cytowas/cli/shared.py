"""Options and steps that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cytowas import options

if TYPE_CHECKING:
    from cytowas.api.result import Result


def _writable(folder: Path | None) -> Path | None:
    if folder is not None:
        from cytowas.io import as_path
        from cytowas.io.output import check_folder

        check_folder(as_path(folder))
    return folder


_OUTPUT = typer.Option("--output", "-o", metavar="DIR", callback=_writable, help="The folder to write to.")

Betas = Annotated[
    Path, typer.Argument(metavar="BETAS", help="CpGs × samples: a table, a store, GEO or R data, or sequencing counts.")
]
Output = Annotated[Path, _OUTPUT]
OptionalOutput = Annotated[Path | None, _OUTPUT]
Report = Annotated[bool, typer.Option(help="Write report.html.")]
Panel = Annotated[
    str,
    typer.Option(metavar="PANEL", help="auto, a name from 'cytowas panel list', a built folder or a table of means."),
]
Method = Annotated[options.Method, typer.Option(help="The estimator of cell fractions.")]
Values = Annotated[options.Values, typer.Option(help="What BETAS holds.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Seed for the random steps.")]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="Threads to use; by default all available.")]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="The most memory to hold, such as 4G.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
Annotation = Annotated[
    str | None, typer.Option(metavar="FILE", help="Positions and genes: a manifest, a table, or an array's name.")
]
MinDepth = Annotated[int, typer.Option(min=1, metavar="N", help="For sequencing, the fewest reads behind a value.")]


def for_api(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A command's arguments as its verb takes them. Lists of ``NAME=VALUE`` become mappings."""
    passed = options.without(arguments, "output", "report")
    for name in passed.keys() & {"settings", "baseline"}:
        passed[name] = {
            key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in passed[name] or [])
        }
    return passed


def save(result: "Result", folder: Path, report: bool) -> None:
    """Save a result, and say where to look."""
    from cytowas.cli.terminal import say

    saved = result.save(folder, report=report)
    say(f"Wrote {saved}; open {saved / 'report.html'}" if report else f"Wrote {saved}")
