"""Turns the arguments of ``ewas`` and ``compare`` into a study."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, get_args

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.needs import require_room
from cytowas.association.options import DataOptions, FitOptions, StudyOptions
from cytowas.association.settings import (
    FOR_ANY_DESIGN,
    WITH_OWN_TESTS,
    WITH_SORTED,
    WITHOUT_FACTORS,
    Settings,
    check_used,
)
from cytowas.association.study import Study
from cytowas.deconvolution.accuracy import read_truth
from cytowas.deconvolution.catalogue import candidates
from cytowas.design.formula import build_design
from cytowas.design.model_matrix import Design
from cytowas.design.subset import select_samples
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, describe
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import read_cpg_table
from cytowas.io.download import DownloadError
from cytowas.io.matrices.betas import read_betas
from cytowas.io.sheets.sample_sheet import sheet_for
from cytowas.io.sheets.tables import read_table
from cytowas.io.text.delimited import is_number
from cytowas.matrix.blocks import BlockMatrix
from cytowas.options import Correct, Method, PValues, Scale, check_choice, check_count
from cytowas.selection.purified import read_purified

_MOST_WINSORISED = 0.25
_GLANCE = 50


def read_study(corrections: Sequence[Correct], data: DataOptions, options: StudyOptions) -> Study:
    """Check the options against the ``corrections`` that will run, and read the inputs."""
    panel = options.panel
    for name in corrections:
        check_choice("correct", name, Correct)
    if not (isinstance(options.model, str) and options.model):
        raise InputError('Give the model as a formula, such as model="~ case + age".')
    check_choice("method", options.method, Method)
    check_choice("scale", options.scale, Scale)
    check_choice("p_values", options.p_values, PValues)
    check_count("factors", options.factors, 0)
    if options.factors and set(corrections) <= set(WITHOUT_FACTORS):
        raise InputError(
            f"The correction {corrections[0]} uses no latent factors, so it cannot take --factors {options.factors}."
        )
    if options.method != "auto" and set(corrections) <= {"houseman", "minfi"}:
        raise InputError(
            f"{corrections[0]} has its own estimator. For --method {options.method}, use --correct reference."
        )
    if options.sorted is not None:
        check_used("--sorted", WITH_SORTED, corrections)
        if not (isinstance(panel, str) and panel == "auto") and set(corrections) <= set(WITH_SORTED):
            raise InputError(f"{corrections[0]} takes its markers from --sorted or from --panel. Give one of them.")
    if options.controls is not None:
        check_used("--controls", ["ruv"], corrections)
    if not 0 <= options.winsorise <= _MOST_WINSORISED:
        raise InputError(
            f"winsorise is {options.winsorise}; give the share to clip on each side, at most {_MOST_WINSORISED}."
        )
    if options.robust:
        check_used("--robust", [name for name in get_args(Correct) if name not in WITH_OWN_TESTS], corrections)
    if options.group is not None:
        check_used("--group", FOR_ANY_DESIGN, corrections)
    if options.fractions is not None:
        check_used("--fractions", ["auto", "reference", "latent", "none"], corrections)
        if options.method != "auto" or not (isinstance(panel, str) and panel == "auto"):
            raise InputError("With --fractions nothing is estimated, so leave out --panel and --method.")
    chosen = Settings.parse(options.settings or {}, corrections)

    # The small inputs come first, so that a mistake in them does not wait for a large file.
    try:
        panel = panels[0] if len(panels := candidates(panel)) == 1 else panel
    except DownloadError:
        # In a comparison, this is the failure only of the corrections that need the panel.
        if len(corrections) == 1:
            raise
    given = None if data.samples is None else read_table(data.samples, "the sample sheet")
    control_names = (
        None if options.controls is None else base_names(read_cpg_table(options.controls, "the control CpGs").index)
    )
    matrix = read_betas(data.betas, values=data.values, annotation=data.annotation, min_depth=data.min_depth)
    sheet = sheet_for(matrix, given, describe(data.samples, "the sample sheet"))
    sheet = sheet.drop(_empty_samples(matrix.select_samples(sheet.index)))
    sheet = sheet if options.subset is None else select_samples(sheet, options.subset)
    design = build_design(options.model, sheet, options.test, baseline=options.baseline, group=options.group)
    if single := [name for name in corrections if name not in FOR_ANY_DESIGN]:
        require_one_coefficient(design, listing(single, 20))
    require_room((len(matrix.cpgs), len(design.samples)), design.columns.shape[1], corrections)
    jointly = f", {design.n_tested} coefficients jointly," if design.n_tested > 1 else ""
    journal.note(f"Testing {design.tested}{jointly} in {counted(len(design.samples), 'sample')}.")
    fit: dict[str, Any] = {field.name: getattr(options, field.name) for field in fields(FitOptions)} | {"panel": panel}
    return Study(
        matrix.select_samples(design.samples),
        design,
        **fit,
        purified=None if options.sorted is None else read_purified(options.sorted),
        controls=control_names,
        settings=chosen,
        fractions=None
        if options.fractions is None
        else _read_fractions(options.fractions, matrix.samples).reindex(design.samples),
    )


def require_one_coefficient(design: Design, user: str) -> None:
    """Refuse a joint test, for a command, correction or option that cannot take one."""
    if design.n_tested > 1:
        raise InputError(
            f"{design.tested} has {design.n_tested} coefficients, but {user} can take only one coefficient. Name it, "
            f'as in --test "{design.columns.columns[-1]}". For a joint test, run ewas with the default options.'
        )


def _empty_samples(matrix: BlockMatrix) -> pd.Index:
    """The samples with no value at all. A glance clears most studies without a pass over the matrix."""
    empty = matrix.samples
    for rows in (matrix.thinned(_GLANCE), matrix):
        if len(empty):
            empty = empty[rows.select_samples(empty).sum(lambda block: np.isfinite(block).sum(axis=0)) == 0]
    journal.count("samples_without_values", len(empty))
    if len(empty):
        journal.warn(f"Left out {counted(len(empty), 'sample')} with no methylation value at all: {listing(empty)}.")
    return empty


def _read_fractions(source: Source, samples: pd.Index) -> pd.DataFrame:
    """Every column of numbers but the IDs is a cell type."""
    cells = read_table(source, "the fractions").astype(str)
    numeric = cells.map(lambda cell: is_number(cell.rstrip("% ")), na_action="ignore").mean() > 0.5
    types = [name for name in cells.columns[numeric] if cells[name].isin(samples).mean() < 0.5]
    fractions = read_truth(source, samples, types).fractions
    if fractions.shape[1] < 2 or not 0.7 < fractions.sum(axis=1).median() < 1.3:
        raise InputError(
            f"{describe(source, 'The fractions')} must have only cell types, at least two, that sum to about "
            "1 or 100%. "
            f"Its columns of numbers are {listing(types, 12)}."
        )
    return fractions
