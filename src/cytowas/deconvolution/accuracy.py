"""Measured cell fractions, and how closely estimates agree with them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.deconvolution.cell_types import members
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, describe
from cytowas.io.sheets.missing_values import without_codes
from cytowas.io.sheets.sample_matching import read_samples
from cytowas.io.sheets.tables import typed
from cytowas.io.text.delimited import is_number
from cytowas.numerics.significance import two_sided_p
from cytowas.options import Missing

_SET = r"(?i)(validation[ ._]?)?set"
_SUM_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Truth:
    """Measured fractions."""

    fractions: pd.DataFrame
    """Samples × measured types, between 0 and 1; missing where not measured."""
    sets: pd.Series | None = None
    """The validation set of each sample."""

    def of(self, samples: pd.Index) -> Self:
        """Some of the samples."""
        return type(self)(self.fractions.loc[samples], None if self.sets is None else self.sets.loc[samples])


def read_truth(
    source: Source, samples: pd.Index, cell_types: list[str], by: str | None = None, missing: Missing = None
) -> Truth:
    """The columns of a table that measure some of ``cell_types``, as fractions or as percentages.

    Rows are not scaled to sum to 1: a count may leave cells out, as may a panel. ``by`` names the column
    of validation sets; by default it is the one called ``set``, if any.
    """
    name, sheet = describe(source, "the measured fractions"), read_samples(source, samples, "the measured fractions")
    sheet = without_codes(sheet, missing, one_of_several=True)
    by = by or next(iter(sheet.columns[sheet.columns.str.fullmatch(_SET)]), None)
    if by is not None and by not in sheet:
        raise InputError(f"{name} has no column {by}. Its columns: {listing(sheet, 12)}.")
    wanted = [
        column for column in sheet if members(column, cell_types) or any(members(t, [column]) for t in cell_types)
    ]
    if not wanted:
        raise InputError(
            f"No column of {name} ({listing(sheet, 12)}) is a cell type of the panel ({listing(cell_types, 20)}), or a "
            "sum of them such as Lymphocytes. Rename the columns."
        )
    values = pd.DataFrame({column: typed(sheet[column].astype(str).str.rstrip("% ")) for column in wanted})
    for column, cells in values.select_dtypes(exclude="number").items():
        words = cells[~cells.fillna("").map(is_number)]
        raise InputError(
            f"{column} in {name} must hold only numbers, but has {listing(words.unique())}. Write NA for a missing one."
        )
    if len(empty := values.columns[values.isna().all()]) == len(wanted):
        raise InputError(f"{name} has no values in {listing(wanted)}.")
    if len(empty):
        journal.warn(f"Left out {listing(empty)} of {name}: no values.")
        values = values.drop(columns=empty)
    low, high = values.min(axis=None), values.max(axis=None)
    if not 0 <= low <= high <= 100:
        raise InputError(f"{name} has values from {low:g} to {high:g}. Give fractions or percentages, not counts.")
    if high > 1 + _SUM_TOLERANCE:
        if abs(values.sum(axis=1).median() - 1) <= _SUM_TOLERANCE:
            raise InputError(
                f"{name} has fractions that sum to 1 for most samples, but {high:g} for "
                f"{values.max(axis=1).idxmax()}. Use fractions or percentages throughout."
            )
        values /= 100
        journal.note(f"Read {name} as percentages.")
    if others := [c for c in sheet if c not in (*wanted, by) and all(map(is_number, sheet[c].astype(str).dropna()))]:
        journal.note(f"Left out {listing(others, 12)} of {name}: no such cell type in the panel.")

    finest = [column for column in values if members(column, list(values)) == [column]]
    totals = values[finest].sum(axis=1, skipna=False)
    uneven = totals.index[(totals - 1).abs() > _SUM_TOLERANCE]
    journal.count("measured_rows_not_summing_to_one", len(uneven))
    if len(uneven):
        report = journal.warn if totals.max() > 1 + 5 * _SUM_TOLERANCE else journal.note
        report(
            f"The measured fractions of {counted(len(uneven), 'sample')} ({listing(uneven, 3)}) do not sum to "
            "1: totals "
            f"run from {totals.min():.2f} to {totals.max():.2f}. They were used as they are."
        )
    return Truth(values, None if by is None else sheet[by].astype(str).fillna("").str.strip())


def common_types(first: list[str], second: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For two lists of cell types, tables of 0 and 1 (types × shared types) that sum each to what both can give.

    Shared types take their names from ``second``, unless ``first`` is the coarser.
    """
    shared = {name: (parts, [name]) for name in second if (parts := members(name, first))}
    for name in first:
        if (parts := members(name, second)) and not any(part in shared for part in parts):
            # Of nested columns, such as Tcell beside CD4T, only the widest count.
            shared[name] = [name], [p for p in parts if not any(p in members(q, [p]) for q in parts if q != p)]
    left, right = (
        pd.DataFrame({name: np.isin(types, sides[side]) for name, sides in shared.items()}, types, dtype=float)
        for side, types in enumerate((first, second))
    )
    return left, right


def summed(fractions: pd.DataFrame, parts: pd.DataFrame) -> pd.DataFrame:
    """Fractions added up by a table from :func:`common_types`. A sum with a missing part is missing."""
    return (fractions.fillna(0) @ parts).mask(fractions.isna() @ parts > 0)


def paired(estimated: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """A row for each sample and shared ``cell_type`` that has both an ``estimated`` and a ``measured`` value."""
    left, right = common_types(list(estimated), list(measured))
    sides = {"estimated": summed(estimated, left), "measured": summed(measured, right).reindex(estimated.index)}
    columns = {name: side.to_numpy(float).T.ravel() for name, side in sides.items()}
    index = pd.Index(np.tile(estimated.index, left.shape[1]), name="sample")
    return pd.DataFrame({"cell_type": left.columns.repeat(len(estimated)), **columns}, index).dropna()


def scores(pairs: pd.DataFrame) -> pd.DataFrame:
    """By cell type: ``n``, ``r2`` (the squared correlation), Pearson's ``r`` and its ``p``, ``rmse`` and ``bias``."""
    rows = {}
    for name, group in pairs.groupby("cell_type", sort=False):
        estimated, measured, n = group["estimated"].to_numpy(), group["measured"].to_numpy(), len(group)
        varies = n > 2 and min(np.ptp(estimated), np.ptp(measured)) > 1e-12
        r = np.corrcoef(estimated, measured)[0, 1] if varies else np.nan
        p = two_sided_p(r * np.sqrt((n - 2) / max(1 - r**2, 1e-300)), n - 2) if varies else np.nan
        errors = estimated - measured
        rows[name] = n, r**2, r, p, np.sqrt(np.mean(errors**2)), errors.mean()
    columns = ["n", "r2", "r", "p", "rmse", "bias"]
    return pd.DataFrame(rows.values(), pd.Index(rows, name="cell_type", dtype=str), columns)


def scores_by_set(pairs: pd.DataFrame, sets: pd.Series | None) -> pd.DataFrame:
    """:func:`scores` for the ``set`` called ``all``, and then for each validation set."""
    groups = [] if sets is None else list(pairs.groupby(sets.loc[pairs.index].to_numpy(), sort=False))
    names, parts = zip(("all", pairs), *groups, strict=True)
    return pd.concat(map(scores, parts), keys=names, names=["set"])
