"""Purified samples: their beta values, cell types and donors."""

import os
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.design.variables import check_labels
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, as_path, describe
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.matrices.betas import read_betas
from cytowas.io.matrices.store import is_store
from cytowas.io.sheets.missing_values import without_codes
from cytowas.io.sheets.sample_matching import read_samples
from cytowas.io.sheets.sample_sheet import sheet_for
from cytowas.io.text.delimited import MISSING
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.scales import on_scale
from cytowas.numerics import Flags, Integers
from cytowas.options import Missing, Values

_DONOR = r"(?i)(donor|subject|individual|patient)([ ._]?id)?"


@dataclass(frozen=True, eq=False)
class Purified:
    """Samples of one cell type each."""

    matrix: BlockMatrix
    """Beta values. It may have other samples too, so that taking a subset copies nothing."""
    labels: pd.Series
    """The cell type of each sample in use."""
    donors: pd.Series | None = None
    name: str = "the purified samples"

    @cached_property
    def cell_types(self) -> list[str]:
        """In alphabetical order, so that the order of the samples does not matter."""
        return sorted(self.labels.unique())

    @cached_property
    def codes(self) -> Integers:
        """Each sample's position in ``cell_types``."""
        return pd.Index(self.cell_types).get_indexer(self.labels)

    @cached_property
    def columns(self) -> Integers:
        """Each sample's position in the matrix."""
        return self.matrix.samples.get_indexer(self.labels.index)

    @cached_property
    def donor_codes(self) -> Integers | None:
        """A number for each sample's donor. A sample whose donor is unknown has one of its own."""
        if self.donors is None:
            return None
        return np.where(self.donors.isna(), -1 - np.arange(len(self.donors)), pd.factorize(self.donors)[0])

    def subset(self, kept: Flags) -> Self:
        """Some of the samples."""
        return replace(self, labels=self.labels[kept], donors=None if self.donors is None else self.donors[kept])

    def limited_to(self, cpgs: pd.Index) -> Self:
        """Only these CpGs, matched by base name."""
        rows = np.flatnonzero(base_names(self.matrix.cpgs).isin(base_names(cpgs)))
        return replace(self, matrix=self.matrix.select_rows(rows))

    def betas(self, rows: Integers) -> pd.DataFrame:
        """These rows, CpGs × samples, in the matrix's order and under their base names. Replicates are averaged."""
        rows = np.unique(rows)
        names = base_names(self.matrix.cpgs[rows]).rename("cpg")
        frame = pd.DataFrame(self.matrix.read(rows)[:, self.columns], names, self.labels.index)
        return frame.groupby("cpg", sort=False).mean() if names.has_duplicates else frame

    def at(self, cpgs: pd.Index) -> pd.DataFrame:
        """:meth:`betas` at these base names, in their order; missing where the matrix lacks one."""
        found = self.matrix.cpgs.isin(cpgs)
        # Base names of a whole array take longer than all the rest, and most arrays' names are theirs already.
        if self.matrix.cpgs[found].nunique() < len(cpgs):
            found = base_names(self.matrix.cpgs).isin(cpgs)
        return self.betas(np.flatnonzero(found)).reindex(cpgs)

    def means(self, betas: pd.DataFrame) -> pd.DataFrame:
        """The mean of each cell type in a result of :meth:`betas`."""
        return betas.T.groupby(self.labels).mean().T[self.cell_types].rename_axis(columns=None)


def read_purified(
    source: Source,
    samples: Source | None = None,
    *,
    cell_type: str = "cell_type",
    donor: str | None = None,
    values: Values = "beta",
    only: pd.Index | None = None,
    missing: Missing = None,
) -> Purified:
    """Read purified samples and their sheet.

    Parameters
    ----------
    source : a matrix, or a folder with ``betas.*`` and ``samples.*``
    samples : the sheet; by default the folder's, or the one that the matrix carries
    cell_type : the sheet's column of cell types
    donor : its column of donors; by default one called donor, subject, individual or patient, if any
    only : the CpGs that are needed. Other rows may be skipped.
    missing : the sheet's codes for missing values
    """
    name = describe(source, "the purified samples")
    folder = as_path(source) if isinstance(source, str | os.PathLike) else None
    if folder and folder.is_dir() and folder.suffix != ".zarr" and (samples is None or any(folder.glob("betas.*"))):
        source = _file_in(folder, "betas")
        if samples is None and (any(folder.glob("samples.*")) or not is_store(source)):
            samples = _file_in(folder, "samples")
    matrix = on_scale(read_betas(source, values=values, only=only, role=name), "beta")
    if samples is None and matrix.sheet is None:
        raise InputError(
            f"Nothing gives the cell types of {name}. Pass a sheet with a column {cell_type}, or a folder that "
            "holds betas.csv and samples.csv."
        )
    sheet = sheet_for(matrix, None) if samples is None else read_samples(samples, matrix.samples)
    sheet = without_codes(sheet, missing, one_of_several=True)
    labels = _text_column(sheet, cell_type, "--cell-type")
    if unknown := labels.index[labels.isna()].tolist():
        journal.warn(f"Left out {counted(len(unknown), 'sample')} with no cell type: {listing(unknown)}.")
    journal.count("samples_without_cell_type", len(unknown))
    donor = donor or next(iter(sheet.columns[sheet.columns.str.fullmatch(_DONOR)]), None)
    donors = None if donor is None else _text_column(sheet, donor, "--donor")
    purified = Purified(matrix, labels, donors, name).subset(labels.notna().to_numpy())
    _check_replicates(purified)
    return purified


def _file_in(folder: Path, stem: str) -> Path:
    found = sorted(folder.glob(f"{stem}.*"))
    if len(found) != 1:
        raise InputError(
            f"A folder of purified samples needs exactly one file named {stem}.*, such as {stem}.csv; {folder} has "
            f"{listing(path.name for path in found)}."
        )
    return found[0]


def _text_column(sheet: pd.DataFrame, column: str, option: str) -> pd.Series:
    alike = [name for name in sheet if _letters(name) == _letters(column)]
    if column not in sheet and len(alike) != 1:
        raise InputError(f"The sample sheet has no column {column}. Pass {option} with one of {listing(sheet, 12)}.")
    cells = sheet[column if column in sheet else alike[0]]
    check_labels(cells)
    text = cells.astype(str).str.strip()
    return text.mask(text.isin(MISSING))


def _letters(name: str) -> str:
    """``CellType`` is minfi's spelling and ``cell type`` is GEO's."""
    return re.sub(r"[ ._]", "", str(name)).casefold()


def _check_replicates(purified: Purified) -> None:
    sizes = purified.labels.value_counts().sort_index()
    spellings = sizes.index[sizes.index.str.casefold().duplicated(keep=False)]
    if len(spellings):
        raise InputError(f"The cell types {listing(spellings)} differ only in case. Spell each type one way.")
    if len(sizes) < 2:
        raise InputError(
            f"A panel needs at least 2 cell types, but there is only {listing(sizes.index)} in {purified.name}."
        )
    if len(single := sizes.index[sizes < 2]):
        raise InputError(
            f"Too few replicates: there is only 1 sample of {listing(single, 20)} in {purified.name}. Each "
            "cell type needs at least 2. Remove those rows from the sheet, or merge them with a related type."
        )
