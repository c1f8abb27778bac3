"""From options to a study, in three steps: check a request, read the inputs, and build the study from both.

Inputs that were read once serve any number of requests.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.corrections import declared
from cytowas.association.memory import require_room
from cytowas.association.option_checks import check_options
from cytowas.association.options import AnalysisOptions, DataOptions, FitOptions, StudyOptions, Subset
from cytowas.association.protocol.exclusions import selection_of
from cytowas.association.protocol.filters import CpgFilter
from cytowas.association.study import Study
from cytowas.deconvolution.accuracy import read_truth
from cytowas.deconvolution.catalogue import load_panel
from cytowas.design.model_matrix import Design
from cytowas.design.outcome import build_model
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
from cytowas.options import Correct, is_auto
from cytowas.selection.purified import Purified, read_purified

_ROWS_TRIED_FIRST = 50
_USUAL_CELL_TYPES = 12


@dataclass(frozen=True, eq=False)
class Inputs:
    """The methylation values and their sample sheet."""

    matrix: BlockMatrix
    sheet: pd.DataFrame
    """Indexed by sample: those that have both a row and values."""
    given: pd.DataFrame | None = None
    """The user's own sheet, with its rows in their order and under their labels."""

    @classmethod
    def read(cls, options: DataOptions) -> Self:
        """The sheet comes first, so that a mistake in it does not wait for a large file."""
        samples = options.samples
        table = None if samples is None else read_table(samples, "the sample sheet")
        matrix = read_betas(
            options.betas, values=options.values, annotation=options.annotation, min_depth=options.min_depth
        )
        sheet = sheet_for(matrix, table, describe(samples, "the sample sheet"), options.missing)
        sheet = sheet.drop(_empty_samples(matrix.select_samples(sheet.index)))
        return cls(matrix, sheet, samples if isinstance(samples, pd.DataFrame) else table)

    def rows_in(self, subset: Subset | None) -> pd.DataFrame:
        """The sheet's rows for a condition, a boolean mask or a list of sample IDs."""
        if subset is None or isinstance(subset, str):
            return self.sheet if subset is None else select_samples(self.sheet, subset)
        chosen = subset if isinstance(subset, pd.Series) else pd.Series(list(subset))
        if pd.api.types.infer_dtype(chosen) == "boolean":
            names = self._masked(chosen.fillna(False).astype(bool), labelled=chosen is subset)
        elif len(unknown := (names := pd.Index(chosen.astype(str))).difference(self.matrix.samples)):
            raise InputError(f"--subset names {listing(unknown)}, not among the samples ({listing(self.sheet.index)}).")
        if not (kept := self.sheet.index.isin(names)).any():
            raise InputError("No sample is in the subset.")
        journal.count("samples_outside_subset", (~kept).sum())
        journal.note(f"Kept the {kept.sum():,} of {len(kept):,} samples in the subset.")
        return self.sheet[kept]

    def _masked(self, mask: pd.Series, labelled: bool) -> pd.Index:
        """The samples that a mask selects: by its labels, or else by position in the sheet or the matrix."""
        readings = []
        if self.given is not None and (
            mask.index.equals(self.given.index) if labelled else len(mask) == len(self.given)
        ):
            with journal.recording(logged=False):
                marked = sheet_for(self.matrix, self.given.assign(in_subset=mask.to_numpy()))
            readings.append(marked.index[marked["in_subset"].astype(bool)])
        elif labelled and self.sheet.index.isin(mask.index.astype(str)).all():
            readings.append(mask.index[mask].astype(str))
        if not labelled and len(mask) == len(self.matrix.samples):
            readings.append(self.matrix.samples[mask])
        if not readings or set(readings[0]) != set(readings[-1]):
            raise InputError(
                "Cannot tell which samples the mask in --subset stands for. Give a Series with the sample sheet's "
                "own index or with every sample ID as its index, or a list of sample IDs."
            )
        return readings[0]


@dataclass(frozen=True, eq=False)
class Request:
    """A study's options, checked against the ``corrections`` that will run, with the small files that they name."""

    options: StudyOptions
    corrections: Sequence[Correct]
    fractions_first: bool
    purified: Purified | None
    controls: pd.Index | None
    cpgs: CpgFilter

    @classmethod
    def parse(cls, options: StudyOptions, corrections: Sequence[Correct]) -> Self:
        """Refuse all that can be refused without the matrix."""
        if not (isinstance(options.model, str) and options.model):
            raise InputError('Give the model as a formula, such as --model "~ case + age".')
        fractions_first, panel, controls = check_options(options, corrections), options.panel, options.controls
        try:
            panel = panel if is_auto(panel) else load_panel(panel)
        except DownloadError:
            # In a comparison, this is the failure only of the corrections that need the panel.
            if len(corrections) == 1:
                raise
        with journal.counts_under("sorted"):
            purified = None if options.sorted is None else read_purified(options.sorted)
        names = None if controls is None else base_names(read_cpg_table(controls, "the control CpGs").index)
        single = options if isinstance(options, AnalysisOptions) else AnalysisOptions()
        cpgs = CpgFilter.read(single.cpgs, single.exclude, single.autosomes, single.drop_flagged)
        return cls(replace(options, panel=panel), corrections, fractions_first, purified, names, cpgs)

    def study(self, inputs: Inputs) -> Study:
        """Build the model on the inputs, without a pass over the matrix."""
        options, matrix = self.options, inputs.matrix
        test = options.test if options.test is None or isinstance(options.test, str) else ", ".join(options.test)
        sheet = inputs.rows_in(options.subset)
        design = build_model(options.model, sheet, test, baseline=options.baseline, group=options.group)
        self._check_design(design, len(matrix.cpgs))
        jointly = f", {design.n_tested} coefficients jointly," if design.n_tested > 1 else ""
        if design.outcome is None:
            journal.note(f"Testing {design.tested_in_words}{jointly} in {counted(len(design.samples), 'sample')}.")
        with journal.counts_under("fractions"):
            fractions = None if options.fractions is None else _read_fractions(options.fractions, matrix.samples)
        as_given: dict[str, Any] = {field.name: getattr(options, field.name) for field in fields(FitOptions)}
        return Study(
            matrix.select_samples(design.samples),
            design,
            **as_given,
            sheet=sheet.loc[design.samples],
            selection=selection_of(options, self.cpgs, matrix, inputs.sheet, sheet.index, design),
            purified=self.purified,
            controls=self.controls,
            fractions=None if fractions is None else fractions.reindex(design.samples),
            fractions_first=self.fractions_first,
        )

    def _check_design(self, design: Design, n_cpgs: int) -> None:
        options, n_extra_results = self.options, 0
        if single := [name for name in self.corrections if not declared(name).joint_tests]:
            require_one_coefficient(design, listing(single, 20))
        if isinstance(options, AnalysisOptions):
            if {"metal", "catalog"} & set(options.exports):
                require_one_coefficient(design, "an export for meta-analysis")
            if options.cell_specific:
                require_one_coefficient(design, "--cell-specific")
                n_extra_results = _USUAL_CELL_TYPES
        require_room((n_cpgs, len(design.samples)), design.columns.shape[1], self.corrections, n_extra_results)


def require_one_coefficient(design: Design, user: str) -> None:
    """Refuse a joint test, for a command, correction or option that cannot take one."""
    if design.n_tested > 1:
        raise InputError(
            f"{design.tested} has {design.n_tested} coefficients, but {user} can take only one coefficient. Name it, "
            f'as in --test "{design.columns.columns[-1]}". For a joint test, run ewas with the default options.'
        )


def _empty_samples(matrix: BlockMatrix) -> pd.Index:
    """The samples with no value at all. In most studies, a few rows show that there is none."""
    empty = matrix.samples
    for rows in (matrix.thinned(_ROWS_TRIED_FIRST), matrix):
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
