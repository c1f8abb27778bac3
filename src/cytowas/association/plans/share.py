"""A plan's ``share/`` folder. Nothing is copied into it: each value is chosen here, or in ``disclosure.py``."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, get_origin

import pandas as pd
from xopen import xopen

from cytowas import __version__
from cytowas.association import disclosure
from cytowas.association.analysis import Analysis
from cytowas.association.options import AnalysisOptions
from cytowas.association.plans import formulas
from cytowas.association.plans.jobs import Job
from cytowas.association.plans.layout import ShareLayout
from cytowas.association.study import Study
from cytowas.design.model_matrix import Design
from cytowas.io.output import write_csv

HIDDEN = "(withheld)"
SUMMARY_COLUMNS = (
    *("exposure", "model", "stratum", "n", "lambda", "hits", "status", "file", "cpgs"),
    *("tested", "variables", "added_covariates", "options", "version"),
)


def revealing_strata(designs: Mapping[Job, Design | str]) -> set[str]:
    """The analyses of strata that must be withheld along with a small stratum of the same column."""
    wholes = {(job.model, job.exposure): design for job, design in designs.items() if job.members is None}
    families, revealing = defaultdict(list), set()
    for job in designs:
        if job.members is not None:
            families[job.model, job.exposure, job.stratum.partition("=")[0]].append(job)
    for (model, exposure, _), jobs in families.items():
        names = {design: job.name for job in jobs if isinstance(design := designs[job], Design)}
        whole, min_group = wholes[model, exposure], jobs[0].options.min_group
        hidden = len(names) < len(jobs) or any(disclosure.reason_to_withhold(each, min_group) for each in names)
        if hidden and isinstance(whole, Design):
            revealing |= {names[each] for each in disclosure.secondary_suppression(whole, list(names), min_group)}
    return revealing


def write_results(study: Study, analysis: Analysis, min_group: int, layout: ShareLayout, path: Path) -> int:
    """Write an analysis's shared table, and return its number of CpGs."""
    table, design = analysis.adjusted.table, analysis.adjusted.design
    usual = [name for name in disclosure.USUAL_COLUMNS if name in table]
    if design.n_tested > 1:
        usual = ["f" if name == "se" else name for name in usual]
        usual += [name for name in table if name.startswith("effect:")]
    names = {name: name for name in usual} if layout.columns is None else dict(layout.columns)
    safe = disclosure.safe_results(table, design, study.outcome, min_group, [name for name in names if name != "cpg"])
    safe = safe.rename_axis("cpg").reset_index()[[*(() if "cpg" in names else ["cpg"]), *names]].rename(columns=names)
    with xopen(path, "wb", threads=0) as stream:
        write_csv(safe, stream, delimiter="," if layout.ending.startswith(".csv") else "\t", rounded=True)
    return len(safe)


def summary_row(job: Job, study: Study, analysis: Analysis, names: list[str], ids: Collection[str]) -> dict[str, Any]:
    """What a coordinating centre needs to know of a shared analysis.

    A formula, a subset or a path can name a person, so only the formula's columns and the options' names are given,
    with the values of those options that are numbers or choices.
    """
    adjusted, options = analysis.adjusted, job.options
    variables = [name for name in formulas.columns_in(options.model, names) if not disclosure.names_a_sample(name, ids)]
    choices = {each.name for each in fields(AnalysisOptions) if get_origin(each.type) is Literal}
    stated = {key: getattr(options, key) for key in ("correct", "scale", "p_values", *job.keys) if key != "model"}
    return {
        "n": len(adjusted.design.samples),
        "lambda": round(adjusted.inflation, 4),
        "hits": adjusted.n_hits,
        "status": "shared",
        "tested": adjusted.design.tested_in_words,
        "variables": "; ".join(variables),
        "added_covariates": adjusted.design.columns.shape[1] - study.design.columns.shape[1],
        "options": "; ".join(
            f"{key}={value}" if key in choices or isinstance(value, int | float) else key
            for key, value in stated.items()
            if value is not None
        ),
        "version": __version__,
    }


def labels(job: Job, ids: Collection[str]) -> dict[str, str]:
    """An analysis's names. That of a small stratum says something of the few people in it."""
    named = {"exposure": job.exposure, "model": job.model.name, "stratum": job.stratum}
    if job.members is not None and len(job.members) < job.options.min_group:
        named["stratum"] = HIDDEN
    return {key: HIDDEN if disclosure.names_a_sample(text, ids) else text for key, text in named.items()}


def write_overview(folder: Path, summary: list[dict[str, Any]], table_one: list[dict[str, Any]]) -> None:
    """The files that describe all the analyses."""
    counts = dict.fromkeys(["n", "hits", "cpgs", "added_covariates"], "Int64")
    tables = {"summary.csv": pd.DataFrame(summary, columns=list(SUMMARY_COLUMNS)).astype(counts)}
    tables |= {"table_one.csv": pd.DataFrame(table_one)} if table_one else {}
    for name, table in tables.items():
        with (folder / name).open("wb") as stream:
            write_csv(table, stream)
