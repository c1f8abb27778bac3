"""``cytowas reproduce``."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import click

import cytowas
from cytowas import defaults
from cytowas.cli import shared
from cytowas.cli.commands import Option
from cytowas.cli.panel import Sheet

if TYPE_CHECKING:
    from cytowas.api.result import Result

Quick = Annotated[bool, Option("--quick", help="A small form that takes under a minute.")]
Checkpoint = Annotated[
    Path | None,
    Option(metavar="FILE", help="Keep finished work here; by default in DIR.checkpoint, until the run ends."),
]


def _several(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=f"{text} Repeat it for several.")


def kaushal(
    context: click.Context,
    output: shared.Output,
    quick: Quick = False,
    important: Annotated[list[int] | None, _several("N", "Affected CpGs; by default 50, 100 and 150.")] = None,
    rho: Annotated[list[float] | None, _several("X", "Confounding; by default 0, 0.3 and 0.7.")] = None,
    datasets: Annotated[int | None, Option(metavar="N", help="In each setting; by default 100.")] = None,
    roc: Annotated[int | None, Option(metavar="N", help="Data sets for the ROC curves; by default 100.")] = None,
    limits: Annotated[
        list[str] | None, Option("--limit", metavar="METHOD=N", help="Fewer data sets for one method; 0 for none.")
    ] = None,
    n_samples: Annotated[int, Option(metavar="N", help="Samples in a data set.")] = defaults.KAUSHAL_SAMPLES,
    n_cpgs: Annotated[int, Option(metavar="N", help="CpGs in a data set.")] = defaults.KAUSHAL_CPGS,
    effect: Annotated[
        float, Option(metavar="X", help="The affected CpGs' slope on the exposure.")
    ] = defaults.KAUSHAL_EFFECT,
    checkpoint: Checkpoint = None,
    report: shared.Report = True,
    seed: shared.Seed = defaults.SEED,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
) -> None:
    """Compare corrections on simulated data, beside Table 3 of Kaushal et al. 2017."""
    passed = shared.arguments(context)
    passed["limits"] = {name: int(n) if n.isdecimal() else n for name, n in passed.get("limits", {}).items()}
    _resumably(cytowas.reproduce_kaushal, passed, output, report)


def koestler(
    context: click.Context,
    output: shared.Output,
    quick: Quick = False,
    sorted: Annotated[
        Path | None, Option(metavar="FILE", help="The series matrix of GSE35069, or your own purified samples.")
    ] = None,
    samples: Sheet = None,
    mixtures: Annotated[
        Path | None, Option(metavar="FILE", help="The series matrix of GSE77797, or your own mixtures.")
    ] = None,
    truth: Annotated[Path | None, Option(metavar="FILE", help="Their fractions, and a column set.")] = None,
    train: Annotated[str, Option(metavar="SET", help="The set that IDOL trains on.")] = defaults.TRAINING_SET,
    panel: Annotated[list[str] | None, _several("PANEL", "Another panel to validate.")] = None,
    size: Annotated[list[int] | None, _several("N", "IDOL's library size; by default 100 to 800.")] = None,
    iterations: Annotated[int | None, Option(metavar="N", help="IDOL's, at each size; by default 2000.")] = None,
    per_group: Annotated[list[int] | None, _several("N", "Samples in a null group; by default 50 to 500.")] = None,
    dissimilarity: Annotated[list[float] | None, _several("X", "Between the groups; by default 0 to 0.3.")] = None,
    repeats: Annotated[int | None, Option(metavar="N", help="Null studies a setting; by default 20.")] = None,
    values: shared.Values = defaults.VALUES,
    checkpoint: Checkpoint = None,
    report: shared.Report = True,
    seed: shared.Seed = defaults.SEED,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
) -> None:
    """Build and validate the panels of Koestler et al. 2016, and count the false positives that they leave."""
    _resumably(cytowas.reproduce_koestler, shared.arguments(context), output, report)


def _resumably(verb: Callable[..., "Result"], passed: dict[str, Any], output: Path, report: bool) -> None:
    """The same command resumes from the default checkpoint, which goes once the output is safe."""
    from cytowas.io import as_path

    default = Path(f"{as_path(output).resolve()}.checkpoint")
    shared.save(verb(**{"checkpoint": default} | passed), output, report)
    if "checkpoint" not in passed:
        default.unlink()
