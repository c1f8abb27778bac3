"""``cytowas panel``."""

from pathlib import Path
from typing import Annotated

import click

import cytowas
from cytowas import defaults, options
from cytowas.cli import shared
from cytowas.cli.commands import Argument, Option

_PANEL = "A name from 'cytowas panel list', a folder from 'panel build', or a table of means."
_SORTED = "CpGs × purified samples, or a folder with betas.* and samples.*."
Sheet = Annotated[Path | None, Option(metavar="FILE", help="The sheet of the purified samples.")]
CellType = Annotated[str, Option(metavar="COLUMN", help="The sheet's column of cell types.")]
Truth = Annotated[Path | None, Option(metavar="FILE", help="Their measured fractions or percentages.")]


def list_panels() -> None:
    """List the panels that work by name. Those not embedded are downloaded on first use."""
    from cytowas.deconvolution.catalogue import listed

    table = listed().reset_index()
    rows = [list(table.columns.str.upper()), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def show(panel: Annotated[str, Argument(help=_PANEL)]) -> None:
    """Describe a panel: its cell types, markers and sources."""
    loaded = cytowas.load_panel(panel)
    markers = loaded.marks.value_counts().reindex(loaded.cell_types, fill_value=0)
    print(f"{loaded.name}: {loaded.description or 'a table of means'}, {len(loaded.means):,} CpGs")
    print("Markers by cell type: " + ", ".join(f"{name} {n}" for name, n in markers.items()))
    if loaded.noise is not None:
        print(f"Carries its replicates' covariance, with {loaded.noise.shape[1] - 1} factors")
    print(
        "Intervals: "
        + ("from each sample's misfit" if loaded.calibration is None else "calibrated by cross-validation")
    )
    for citation in loaded.citations:
        print(f"Source: {citation.full}")


def build(
    context: click.Context,
    sorted: Annotated[Path, Argument(metavar="SORTED", help=_SORTED)],
    output: shared.Output,
    samples: Sheet = None,
    cell_type: CellType = defaults.CELL_TYPE,
    donor: Annotated[str | None, Option(metavar="COLUMN", help="Its column of donors; by default donor.")] = None,
    select: Annotated[options.Select, Option(help="How to choose the markers.")] = defaults.SELECT,
    size: Annotated[list[int] | None, Option(metavar="N", help="Markers; repeat it to compare sizes.")] = None,
    probes: Annotated[Path | None, Option(metavar="FILE", help="Choose only among these CpGs.")] = None,
    shared_with: Annotated[Path | None, Option(metavar="BETAS", help="Choose only this study's CpGs.")] = None,
    train: Annotated[Path | None, Option(metavar="BETAS", help="Mixtures to train IDOL and score on.")] = None,
    truth: Truth = None,
    iterations: Annotated[int, Option(metavar="N", help="IDOL's iterations at each size.")] = defaults.IDOL_ITERATIONS,
    delta: Annotated[float, Option(metavar="X", help="IDOL's weight on RMSE, against R².")] = defaults.IDOL_DELTA,
    tolerance: Annotated[
        float, Option(metavar="X", help="Share of RMSE IDOL gives up for a smaller size.")
    ] = defaults.IDOL_TOLERANCE,
    candidates: Annotated[int, Option(metavar="N", help="IDOL's candidates for each type.")] = defaults.IDOL_CANDIDATES,
    folds: Annotated[int, Option(metavar="N", help="Folds of cross-validation; 0 for none.")] = defaults.FOLDS,
    missing: shared.Missing = None,
    values: shared.Values = defaults.VALUES,
    seed: shared.Seed = defaults.SEED,
    report: shared.Report = True,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
) -> None:
    """Build a panel from purified samples, and cross-validate it."""
    shared.save(cytowas.build_panel(**shared.arguments(context)), output, report)


def evaluate(
    context: click.Context,
    panels: Annotated[list[str], Argument(metavar="PANEL...", help=_PANEL)],
    output: shared.Output,
    betas: Annotated[Path | None, Option(metavar="FILE", help="Mixed samples to deconvolve.")] = None,
    truth: Truth = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Its validation sets; by default set.")] = None,
    sorted: Annotated[Path | None, Option(metavar="FILE", help=_SORTED)] = None,
    samples: Sheet = None,
    cell_type: CellType = defaults.CELL_TYPE,
    method: shared.Method = defaults.ESTIMATOR,
    permutations: Annotated[
        int, Option(metavar="N", help="For the test of a difference in DSC.")
    ] = defaults.PERMUTATIONS,
    missing: shared.Missing = None,
    values: shared.Values = defaults.VALUES,
    seed: shared.Seed = defaults.SEED,
    report: shared.Report = True,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
) -> None:
    """Compare panels with measured fractions, with each other, and on purified samples."""
    shared.save(cytowas.evaluate_panel(**shared.arguments(context)), output, report)
