"""``cytowas preprocess``."""

import shutil
from pathlib import Path
from typing import Annotated

import click

import cytowas
from cytowas import defaults, options
from cytowas.cli import shared
from cytowas.cli.commands import Argument, Option
from cytowas.cli.terminal import say

Idats = Annotated[list[Path], Argument(metavar="IDAT_DIR...", help="Folders of IDAT files (gzip too), at any depth.")]
Samples = Annotated[Path | None, Option(metavar="FILE", help="A sample sheet; only its samples are read.")]
Manifest = Annotated[
    list[str] | None,
    Option(
        metavar="FILE", help="Illumina's CSV or zip, or a probe table; one for each array. By default downloaded once."
    ),
]
Controls = Annotated[list[Path] | None, Option(metavar="FILE", help="With a plain probe table, its controls.")]
Normalise = Annotated[options.Normalise, Option(help="The normalisation.")]
Components = Annotated[
    int | None, Option(metavar="N", help="Control components for funnorm; by default cross-validated.")
]
Detection = Annotated[options.Detection, Option(help="Test signal against negative controls, or by pOOBAH.")]
Filter = Annotated[bool, Option("--filter/--no-filter", help="Drop failed samples and probes; mask failed values.")]
DetectionP = Annotated[
    float | None, Option(metavar="P", help="A value with a larger p has failed: 1e-5, or 0.05 for pOOBAH.")
]
ProbeFailures = Annotated[float, Option(metavar="SHARE", help="Drop a probe that fails in more of the samples.")]
SampleFailures = Annotated[
    float | None,
    Option(metavar="SHARE", help="Drop a sample that fails at more of the probes; by default 0.2 at p = 0.01."),
]
KeepSnps = Annotated[bool, Option("--keep-snps", help="Keep probes with a SNP within ten bases.")]
Mask = Annotated[Path | None, Option(metavar="FILE", help="A list of more CpGs to drop.")]


def preprocess(
    context: click.Context,
    idats: Idats,
    output: shared.Output,
    samples: Samples = None,
    manifest: Manifest = None,
    controls: Controls = None,
    normalise: Normalise = defaults.NORMALISE,
    components: Components = None,
    filter: Filter = True,
    detection: Detection = defaults.DETECTION,
    detection_p: DetectionP = None,
    probe_failures: ProbeFailures = defaults.PROBE_FAILURES,
    sample_failures: SampleFailures = None,
    keep_snps: KeepSnps = False,
    mask: Mask = None,
    missing: shared.Missing = None,
    report: shared.Report = True,
    seed: shared.Seed = defaults.SEED,
    threads: shared.Threads = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Turn IDAT files into beta values, with quality control.

    If it is interrupted, the same command goes on from the samples that were finished.
    """
    passed = shared.arguments(context)
    staging = _staging_for(output)
    try:
        result = cytowas.preprocess(**passed, staging=staging)
        shared.save(result, output, report)
    except BaseException:
        if staging.exists():
            say(f"Finished samples are kept in {staging}; a rerun with the same -o starts from them.")
        raise
    shutil.rmtree(staging)


def _staging_for(output: Path) -> Path:
    """A hidden folder on the output's disk: beside it, so that it appears whole, or inside it if it exists."""
    from cytowas.io import as_path

    folder = as_path(output).resolve()
    beside = folder.parent / f".{folder.name}.cytowas-staging"
    return folder / ".cytowas-staging" if folder.exists() and not beside.exists() else beside
