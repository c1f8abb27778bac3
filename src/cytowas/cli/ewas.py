"""``cytowas ewas``."""

from pathlib import Path
from typing import Annotated

import typer

import cytowas
from cytowas import options
from cytowas.cli import shared
from cytowas.cli.terminal import say

Samples = Annotated[Path, typer.Option(metavar="FILE", help="The sample sheet, joined to BETAS by ID.")]
Model = Annotated[str, typer.Option(metavar="FORMULA", help='The model, as in "~ case + age + C(plate)".')]
Test = Annotated[str | None, typer.Option(metavar="TERM", help="The term to test; by default the first.")]
Correct = Annotated[options.Correct, typer.Option(help="The correction for cell composition.")]
Factors = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Latent factors; by default chosen from the data.")
]
Sorted = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Purified samples from which houseman, minfi and ruv select their markers."),
]
Controls = Annotated[Path | None, typer.Option(metavar="FILE", help="The control CpGs of ruv, one to a line.")]
Annotation = Annotated[Path | None, typer.Option(metavar="FILE", help="A manifest or table with CpG positions.")]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="An option of single corrections: count, iterations, bootstraps, markers, ruv, min-sd or residualise.",
    ),
]
Scale = Annotated[options.Scale, typer.Option(help="The scale that is tested.")]
PValues = Annotated[options.PValues, typer.Option(help="auto withstands outliers; limma is the plain moderated test.")]


def by_name(settings: list[str] | None) -> dict[str, str]:
    """The values of ``--set``."""
    return {name.strip(): value for name, _, value in (setting.partition("=") for setting in settings or [])}


def ewas(
    betas: shared.Betas,
    samples: Samples,
    model: Model,
    output: shared.Output,
    test: Test = None,
    correct: Correct = "auto",
    panel: shared.Panel = "auto",
    method: shared.Method = "auto",
    sorted: Sorted = None,
    controls: Controls = None,
    annotation: Annotation = None,
    factors: Factors = None,
    settings: Set = None,
    values: shared.Values = "beta",
    scale: Scale = "beta",
    p_values: PValues = "auto",
    report: shared.Report = True,
    seed: shared.Seed = 0,
    threads: shared.Threads = None,
) -> None:
    """Test every CpG against an exposure, adjusted for cell composition."""
    result = cytowas.ewas(
        betas,
        samples,
        model,
        test=test,
        correct=correct,
        panel=panel,
        method=method,
        sorted=sorted,
        controls=controls,
        annotation=annotation,
        factors=factors,
        settings=by_name(settings),
        values=values,
        scale=scale,
        p_values=p_values,
        seed=seed,
        threads=threads,
    )
    say(
        f"Hits at FDR 0.05: {len(result.hits):,} of {result.results['p'].count():,} CpGs. Inflation: "
        f"{result.inflation:.2f}."
    )
    shared.save(result, output, report)
