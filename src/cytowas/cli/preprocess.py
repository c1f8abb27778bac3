"""``cytowas preprocess``."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

import cytowas
from cytowas import defaults, options
from cytowas.cli import shared
from cytowas.cli.terminal import say

Idats = Annotated[Path, typer.Argument(metavar="IDAT_DIR", help="A folder of IDAT files (gzip too), at any depth.")]
Samples = Annotated[Path | None, typer.Option(metavar="FILE", help="A sample sheet; only its samples are read.")]
Manifest = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Illumina's CSV or zip, or a probe table; by default downloaded once."),
]
Controls = Annotated[Path | None, typer.Option(metavar="FILE", help="With a plain probe table, its controls.")]
Normalise = Annotated[options.Normalise, typer.Option(help="The normalisation.")]
Filter = Annotated[
    bool, typer.Option("--filter/--no-filter", help="Drop failed samples and probes; mask failed values.")
]
DetectionP = Annotated[float, typer.Option(metavar="P", help="A value with a larger detection p has failed.")]
ProbeFailures = Annotated[float, typer.Option(metavar="SHARE", help="Drop a probe that fails in more of the samples.")]
SampleFailures = Annotated[float, typer.Option(metavar="SHARE", help="Drop a sample that fails at more of the probes.")]
KeepSnps = Annotated[bool, typer.Option("--keep-snps", help="Keep probes with a SNP within ten bases.")]
Mask = Annotated[Path | None, typer.Option(metavar="FILE", help="A list of more CpGs to drop.")]


def preprocess(
    context: typer.Context,
    idats: Idats,
    output: shared.Output,
    samples: Samples = None,
    manifest: Manifest = None,
    controls: Controls = None,
    normalise: Normalise = defaults.NORMALISE,
    filter: Filter = True,
    detection_p: DetectionP = defaults.DETECTION_P,
    probe_failures: ProbeFailures = defaults.PROBE_FAILURES,
    sample_failures: SampleFailures = defaults.SAMPLE_FAILURES,
    keep_snps: KeepSnps = False,
    mask: Mask = None,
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
    _check_outputs(output, report, [path for path in (samples, manifest, controls, mask) if path])
    staging = _staging_for(output)
    try:
        result = cytowas.preprocess(**passed, staging=staging)
        shared.save(result, output, report)
    except BaseException:
        if staging.exists():
            say(f"Finished samples are kept in {staging}; a rerun with the same -o starts from them.")
        raise
    shutil.rmtree(staging)


def _check_outputs(output: Path, report: bool, inputs: list[str | Path]) -> None:
    """A sheet is often called samples.csv, and a refusal to overwrite it must not wait for hours of work."""
    from cytowas.api.preprocess import TABLES
    from cytowas.api.result import REPORT
    from cytowas.io import as_path
    from cytowas.io.matrices.store import STORE
    from cytowas.io.output import check_free

    check_free(as_path(output), "preprocess", [STORE, *TABLES, *[REPORT] * report], map(as_path, inputs))


def _staging_for(output: Path) -> Path:
    """A hidden folder on the output's disk: beside it, so that it appears whole, or inside it if it exists."""
    from cytowas.io import as_path

    folder = as_path(output).resolve()
    beside = folder.parent / f".{folder.name}.cytowas-staging"
    return folder / ".cytowas-staging" if folder.exists() and not beside.exists() else beside
