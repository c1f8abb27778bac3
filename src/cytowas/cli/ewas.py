"""``cytowas ewas``."""

from pathlib import Path
from typing import Annotated

import click

import cytowas
from cytowas import options
from cytowas.association import corrections
from cytowas.association.options import EwasOptions
from cytowas.cli import shared
from cytowas.cli.commands import Option
from cytowas.cli.terminal import say

Samples = Annotated[Path | None, Option(metavar="FILE", help="The sample sheet, unless BETAS carries one.")]
Model = Annotated[str, Option(metavar="FORMULA", help='The model, as in "~ case + age" or "case ~ methylation + age".')]
FLAGS = {
    "samples": Samples,
    "test": Annotated[
        list[str] | None,
        Option(
            metavar="TERM",
            help="A term, coefficient or contrast; by default the first term. Several are tested jointly.",
        ),
    ],
    "baseline": Annotated[list[str] | None, Option(metavar="COLUMN=LEVEL", help="A factor's baseline level.")],
    "subset": Annotated[str | None, Option(metavar="CONDITION", help='Use only some samples, as in "age >= 50".')],
    "group": Annotated[str | None, Option(metavar="COLUMN", help="What related samples share: a random intercept.")],
    "robust": Annotated[bool, Option("--robust", help="Down-weight outliers by Huber's regression.")],
    "winsorise": Annotated[float, Option(metavar="SHARE", help="Clip this share of each CpG on either side.")],
    "trim": Annotated[
        float | None, Option(metavar="IQRS", help="Drop values this many interquartile ranges past a quartile.")
    ],
    "cpgs": Annotated[Path | None, Option(metavar="FILE", help="Test only these CpGs.")],
    "exclude": Annotated[Path | None, Option(metavar="FILE", help="Do not test these CpGs.")],
    "autosomes": Annotated[bool, Option("--autosomes", help="Test only CpGs on chromosomes 1 to 22.")],
    "drop_flagged": Annotated[
        bool, Option("--drop-flagged", help="Leave out cross-reactive probes and those that Illumina flags.")
    ],
    "cell_specific": Annotated[bool, Option("--cell-specific", help="Also estimate effects in each cell type.")],
    "regions": Annotated[bool, Option("--regions", help="Also find differentially methylated regions.")],
    "region_method": Annotated[
        options.RegionMethod | None, Option(help="Find regions by the calibrated scan (the default) or as dmrff.")
    ],
    "figures": Annotated[bool, Option("--figures", help="Also save each figure as PDF and PNG, for a paper.")],
    "correct": Annotated[corrections.Name, Option(help="The correction for cell composition.")],
    "panel": shared.Panel,
    "method": shared.Method,
    "fractions": Annotated[Path | None, Option(metavar="FILE", help="Your own cell fractions, samples × types.")],
    "sorted": Annotated[Path | None, Option(metavar="DIR", help="Purified samples to select markers from.")],
    "controls": Annotated[Path | None, Option(metavar="FILE", help="The control CpGs of ruv, one to a line.")],
    "missing": shared.Missing,
    "annotation": shared.Annotation,
    "min_depth": shared.MinDepth,
    "factors": Annotated[int | None, Option(min=0, metavar="N", help="Latent factors; by default estimated.")],
    "settings": Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A setting of one correction, such as iterations=10."),
    ],
    "values": shared.Values,
    "scale": Annotated[options.Scale, Option(help="The scale that is tested.")],
    "p_values": Annotated[
        options.PValues, Option(help="auto withstands outliers; limma is moderated, ols plain and sandwich HC0.")
    ],
    "export": Annotated[str, Option(metavar="A,B", help="Also write metal, catalog, neighbours or betas.")],
    "min_group": Annotated[int, Option(min=1, metavar="N", help="The smallest group that an export describes.")],
    "seed": shared.Seed,
    "threads": shared.Threads,
    "memory": shared.Memory,
    "scheduler": shared.Scheduler,
}
"""The flag of each field of ``EwasOptions``, in the order of the help."""


@shared.flags_of(EwasOptions, FLAGS)
def ewas(
    context: click.Context,
    betas: shared.Betas,
    model: Model,
    output: shared.Output,
    report: shared.Report = True,
    **_: object,
) -> None:
    """Test every CpG against an exposure, adjusted for cell composition."""
    result = cytowas.ewas(**shared.arguments(context))
    table = result.results
    hits, strict = (int((table.get(name, table["fdr"]) < 0.05).sum()) for name in ("fdr", "fdr_strict"))
    also = f" ({strict:,} when adjusted for every latent factor)" if strict != hits else ""
    say(f"Hits at FDR 0.05: {hits:,} of {table['p'].count():,} CpGs{also}. Inflation: {result.inflation:.2f}.")
    if result.regions is not None:
        say(f"Regions at FDR 0.05: {(result.regions['fdr'] < 0.05).sum():,}.")
    shared.save(result, output, report)
