"""Small tables, such as sample sheets: every cell is read as text, and typed when it is used."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.io import Source, as_path, describe
from cytowas.io.annotation.cpg_ids import PROBE, look_like_cpgs
from cytowas.io.matrices.geo import series_sheet
from cytowas.io.matrices.r_files import R_ENDINGS, read_r_table
from cytowas.io.matrices.store import is_store, read_store
from cytowas.io.output import unguarded
from cytowas.io.sheets.value_labels import LABELLED_FORMATS, read_labelled
from cytowas.io.text.delimited import MISSING, THOUSANDS, is_number, open_table, plain
from cytowas.io.text.excel import EXCEL_ENDINGS, excel_as_text
from cytowas.io.text.lines import LARGEST_TABLE
from cytowas.matrix.resources import require_memory
from cytowas.numerics import Integers

# A sheet may have some CpGs or genotypes among its covariates.
_FEW_CPGS = 500
# What turning the cells that were read into a data frame takes, and how often that is checked.
_BYTES_PER_CELL, _CHECKED_CELLS = 80, 2**18


def existing_file(source: object, role: str) -> Path:
    """The path of an input file."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Give {role} as a path or a pandas DataFrame, not as {type(source).__name__}.")
    path = as_path(source)
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}; it was given as {role}.")
    return path


def read_table(source: Source, role: str) -> pd.DataFrame:
    """A table with a plain row index and unique column names. A data frame's own index becomes a column.

    A file may be text, Parquet, Excel, R data, SPSS, Stata or SAS; a store or a GEO series matrix gives its sheet.
    """
    if isinstance(source, pd.DataFrame):
        frame = source
    elif is_store(source):
        matrix = read_store(source)
        frame = pd.DataFrame(index=matrix.samples) if matrix.sheet is None else matrix.sheet
    else:
        path = existing_file(source, role)
        frame = _READERS.get(path.suffix.lower(), _read_text)(path)
    frame = frame.iloc[:, _not_cpgs(frame.columns.to_flat_index().map(str))]
    numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    frame = frame.set_axis(frame.columns.to_flat_index(), axis=1)
    repeats = [level for level, name in enumerate(frame.index.names) if name in frame.columns]
    frame = frame.reset_index(repeats, drop=True) if repeats else frame
    frame = frame.reset_index(drop=numbered or frame.index.names == [None] * bool(repeats), allow_duplicates=True)
    frame.columns = [str(name).strip() or f"column {position + 1}" for position, name in enumerate(frame.columns)]
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"{describe(source, role)} has more than one column named {listing(repeated)}.")
    return frame


def is_text_table(path: Path) -> bool:
    """Whether :func:`read_table` would read this file as delimited text."""
    return path.suffix.lower() not in _READERS


def typed(column: pd.Series) -> pd.Series:
    """The column as floats if every value is a number; otherwise as trimmed text. Categories stay."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    text = column.astype(str).str.strip()
    text = text.mask(text.isin(MISSING))
    numbers = text.map(plain, na_action="ignore").astype(str)
    if not all(map(is_number, numbers.dropna())):
        return text
    if example := _maybe_thousands(numbers, ","):
        raise InputError(
            f"Column {column.name} has {example}, whose comma may mark thousands or decimals. Write its numbers "
            "with a decimal point and no thousands separator."
        )
    return numbers.str.replace(",", ".").astype(float)


def _maybe_thousands(cells: pd.Series, mark: str) -> str | None:
    """A cell with the mark, if the mark could separate thousands in every cell that has it."""
    marked = cells[cells.str.contains(mark, regex=False)]
    return marked.iloc[0] if len(marked) and all(map(THOUSANDS.fullmatch, marked)) else None


def _not_cpgs(names: pd.Index) -> Integers:
    """A matrix with samples in rows is also a sheet, of its other columns."""
    is_matrix = len(names) > _FEW_CPGS and look_like_cpgs(names)
    return np.flatnonzero(~names.str.fullmatch(PROBE)) if is_matrix else np.arange(len(names))


def _read_text(path: Path) -> pd.DataFrame:
    if (sheet := series_sheet(path)) is not None:
        return sheet
    with open_table(path) as table:
        # Spreadsheets and hand editing leave the empty cells at the end of a row out.
        padding = table.delimiter * len(table.names)
        names = pd.Index(table.names, dtype=str)
        kept = _not_cpgs(names)
        rows = []
        for number, line in enumerate(table.lines, 1):
            rows.append(np.array(table.cells(line.rstrip("\n") + padding), dtype=object)[kept])
            if number % (_CHECKED_CELLS // (len(kept) + 1) + 1) == 0:
                require_memory(_BYTES_PER_CELL * number * len(kept), f"Reading {path} as a table of text")
    frame = pd.DataFrame(np.array(rows), columns=names[kept], dtype=str)
    frame = frame.loc[:, (frame.columns != "") | (frame != "").any().to_numpy()]
    if any("'" in cell for row in rows for cell in row):
        frame = frame.apply(unguarded)
    return frame.apply(_with_points) if (table.delimiter, table.decimal) == (";", ",") else frame


def _with_points(cells: pd.Series) -> pd.Series:
    """A column of a file with semicolons and decimal commas, where commas are never for thousands and points may be."""
    if not all(map(is_number, cells)):
        return cells
    if example := _maybe_thousands(cells, "."):
        journal.note(f"Read {example} in column {cells.name} as thousands, because the file has decimal commas.")
        cells = cells.str.replace(".", "")
    return cells.str.replace(",", ".")


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        layout = parquet.read_metadata(path)
        if layout.num_rows * layout.num_columns > LARGEST_TABLE:
            raise InputError(f"{path} has over {LARGEST_TABLE:,} cells, which is the limit for anything but a matrix.")
        return pd.read_parquet(path)
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error


def _read_excel(path: Path) -> pd.DataFrame:
    with excel_as_text(path) as text:
        return _read_text(text)


PARQUET_ENDINGS = (".parquet", ".pq")
_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    **dict.fromkeys(PARQUET_ENDINGS, _read_parquet),
    **dict.fromkeys(EXCEL_ENDINGS, _read_excel),
    **dict.fromkeys(LABELLED_FORMATS, read_labelled),
    **dict.fromkeys(R_ENDINGS, partial(read_r_table, of_cpgs=False)),
}
