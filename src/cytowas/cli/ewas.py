"""``cytowas ewas``."""

from pathlib import Path
from typing import Annotated

import typer

import cytowas
from cytowas import options
from cytowas.cli import shared
from cytowas.cli.terminal import say

Samples = Annotated[Path | None, typer.Option(metavar="FILE", help="The sample sheet, unless BETAS carries one.")]
Model = Annotated[str, typer.Option(metavar="FORMULA", help='The model, as in "~ case + age + C(plate)".')]
Test = Annotated[
    str | None, typer.Option(metavar="TERM", help="A term, coefficient or contrast; by default the first term.")
]
Correct = Annotated[options.Correct, typer.Option(help="The correction for cell composition.")]
Factors = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Latent factors; by default chosen from the data.")
]
Sorted = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Purified samples from which houseman, minfi and ruv select their markers."),
]
Controls = Annotated[Path | None, typer.Option(metavar="FILE", help="The control CpGs of ruv, one to a line.")]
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
Baseline = Annotated[list[str] | None, typer.Option(metavar="COLUMN=LEVEL", help="A factor's baseline level.")]
Subset = Annotated[str | None, typer.Option(metavar="CONDITION", help='Use only some samples, as in "age >= 50".')]
Group = Annotated[str | None, typer.Option(metavar="COLUMN", help="What correlated samples share: a random intercept.")]
Robust = Annotated[bool, typer.Option("--robust", help="Down-weight outliers by Huber's regression.")]
Winsorise = Annotated[float, typer.Option(metavar="SHARE", help="Clip this share of each CpG's values on either side.")]
CellSpecific = Annotated[bool, typer.Option("--cell-specific", help="Also estimate effects within each cell type.")]
Fractions = Annotated[Path | None, typer.Option(metavar="FILE", help="Your own cell fractions, samples × types.")]
Export = Annotated[str, typer.Option(metavar="A,B", help="Also write metal, catalog or betas (adjusted).")]


def ewas(
    betas: shared.Betas,
    model: Model,
    output: shared.Output,
    samples: Samples = None,
    test: Test = None,
    baseline: Baseline = None,
    subset: Subset = None,
    group: Group = None,
    robust: Robust = False,
    winsorise: Winsorise = 0.0,
    cell_specific: CellSpecific = False,
    correct: Correct = "auto",
    panel: shared.Panel = "auto",
    method: shared.Method = "auto",
    fractions: Fractions = None,
    sorted: Sorted = None,
    controls: Controls = None,
    annotation: shared.Annotation = None,
    min_depth: shared.MinDepth = 5,
    factors: Factors = None,
    settings: Set = None,
    values: shared.Values = "beta",
    scale: Scale = "beta",
    p_values: PValues = "auto",
    export: Export = "",
    report: shared.Report = True,
    seed: shared.Seed = 0,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Test every CpG against an exposure, adjusted for cell composition."""
    result = cytowas.ewas(**shared.for_api(locals()))
    say(
        f"Hits at FDR 0.05: {len(result.hits):,} of {result.results['p'].count():,} CpGs. Inflation: "
        f"{result.inflation:.2f}."
    )
    shared.save(result, output, report)
