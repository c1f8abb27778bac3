"""Takes a command's output folder before the work, so that a clash does not come to light hours later."""

import os
from collections.abc import Mapping
from typing import Any

import click

# What a command writes whatever its options are. Saving checks every name again, so one left out only fails later.
_ALWAYS = {
    "combat": ["betas.zarr"],
    "compare": ["summary.csv", "overlap.csv", "hits.csv"],
    "deconvolve": ["fractions.csv", "diagnostics.csv", "intervals.csv"],
    "demo": ["results.csv", "covariates.csv", "fractions.csv", "simulated_betas.csv", "simulated_samples.csv"],
    "enrich": ["enrichment.csv"],
    "ewas": ["results.csv", "table_one.csv", "covariates.csv"],
    "lookup": ["hits.csv", "known.csv", "replication.csv"],
    "meta": ["results.csv", "cohorts.csv", "leave_one_out.csv"],
    "panel build": ["panel.csv", "panel.json"],
    "panel evaluate": ["overlap.csv", "predictions.csv"],
    "plan": ["summary.csv", "share"],
    "power": ["sizes.csv"],
    "preprocess": ["betas.zarr", "samples.csv", "qc.csv", "dropped_probes.csv"],
    "reproduce kaushal": ["table.csv", "replicates.csv"],
}
_EXPORTS = {
    "metal": "metal.txt",
    "catalog": "ewas_catalog.csv",
    "betas": "adjusted_betas.csv",
    "neighbours": "neighbours.csv.gz",
}
_WITH_FRACTIONS = ("auto", "reference", "houseman", "minfi")


def take_output_folder(context: click.Context) -> None:
    """Refuse an ``--output`` that is unusable, in use or has a file in the way, and hold it until the command ends."""
    from cytowas.io import as_path
    from cytowas.io.output import check_folder, check_free, reserved

    given = dict(context.params)
    if (output := given.pop("output", None)) is None:
        return
    command, folder = context.command_path.removeprefix(f"{context.find_root().command_path} "), as_path(output)
    words = [word for value in given.values() for word in (value if isinstance(value, list | tuple) else [value])]
    paths = [as_path(word) for word in words if isinstance(word, str | os.PathLike) and word]
    check_folder(folder)
    context.with_resource(reserved(folder))
    check_free(folder, command, expected_files(command, given), filter(os.path.exists, paths))


def expected_files(command: str, options: Mapping[str, Any]) -> list[str]:
    """The files that a command with these options is expected to write."""
    names = [*_ALWAYS.get(command, ()), *["report.html"] * bool(options.get("report"))]
    if command == "ewas":
        names += ["fractions.csv", "diagnostics.csv"] * (options["correct"] in _WITH_FRACTIONS)
        names += ["cell_specific.csv"] * bool(options.get("cell_specific"))
        names += ["regions.csv", "regions.bed"] * bool(options.get("regions") or options.get("region_method"))
        names += ["figures"] * bool(options.get("figures"))
        exports = {export: name for export, name in _EXPORTS.items() if export in str(options.get("export"))}
        names += [*exports.values(), *["share"] * bool(exports.keys() - {"betas"})]
    return names
