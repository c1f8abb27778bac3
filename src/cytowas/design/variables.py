"""Turns sample-sheet columns into model variables, refusing the usual silent mistakes."""

import re

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.io.matrices.columns import check_sample_names
from cytowas.io.sheets.tables import typed
from cytowas.io.text.delimited import MISSING, is_number

_LABEL = re.compile(
    r"(.*[ ._])?(batch|plate|chip|slide|sentrix|array|site|cent(re|er)|well|row|run|barcode|id|family|subject|donor)"
    r"([ ._]?(id|no|nr|num|number))?",
    re.IGNORECASE,
)
_QUANTITY = r"[-+$€£(]? ?[0-9][-0-9.,'/:t ]*[a-z%€μ/^2 .)]*"
_MANY_LEVELS = 8
_MISSING_CODES = (-9, -99, -999, -9999, 999, 9999)
_BASELINES = (
    "control",
    "controls",
    "ctrl",
    "healthy",
    "normal",
    "unexposed",
    "never",
    "none",
    "no",
    "false",
    "placebo",
)


def as_variable(cells: pd.Series, coding: str | None) -> pd.Series:
    """A float column, or a categorical one whose first level is the baseline.

    ``coding`` is the function that the formula wraps the column in: ``C`` makes it categorical, and
    any other says that the user means its numbers as numbers.
    """
    column = typed(cells)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _from_categories(column, coding)
    if not pd.api.types.is_numeric_dtype(column):
        _check_text(column, coding)
        _check_quantities(column.dropna(), coding)
        levels = _levels(column)
        if len(lone := levels.cat.categories[levels.value_counts(sort=False) == 1]):
            journal.warn(f"In column {column.name}, only one sample each has {listing(lone)}. Check the spelling.")
        return levels
    _check_numbers(column.dropna(), coding)
    if coding == "C" and (column.dropna() % 1 == 0).all():
        return column.astype("Int64").astype(object).astype("category")
    return column


def as_groups(cells: pd.Series) -> pd.Series:
    """A column that says which samples belong together. Its values are names, even when they are digits."""
    text = cells.astype(str).str.strip()
    check_sample_names(pd.Index(text.dropna().unique()), f"Column {cells.name}")
    text = text.mask(text.isin(MISSING))
    if codes := [code for code in _MISSING_CODES if code < 0 and text.isin([str(code), f"{code}.0"]).any()]:
        raise _missing_code(cells.name, codes[0])
    return _levels(text)


def with_baseline(variable: pd.Series, level: object) -> pd.Series:
    """A categorical variable with ``level`` first."""
    levels = list(variable.astype("category").cat.categories)
    chosen = [other for other in levels if str(other).casefold() == str(level).casefold()]
    if not chosen:
        raise InputError(f"The baseline {level} is not a level of {variable.name} ({listing(levels, 12)}).")
    return variable.astype("category").cat.reorder_categories(sorted(levels, key=lambda other: other != chosen[0]))


def check_cells(column: pd.Series) -> None:
    """Refuse a typed column with a code for missing values, or with text among its numbers."""
    if pd.api.types.is_numeric_dtype(column):
        _check_numbers(column.dropna(), "compared")
    elif not isinstance(column.dtype, pd.CategoricalDtype):
        _check_text(column, None)


def quoted(name: object) -> str:
    """A column's name as a formula must spell it."""
    return str(name) if str(name).isidentifier() else f"`{name}`"


def _from_categories(column: pd.Series, coding: str | None) -> pd.Series:
    """Groups in the user's order. R and AnnData make categories of any text, so they get the checks of text."""
    text = column.astype(str).str.strip()
    text = text.mask(text.isin(MISSING))
    if coding not in (None, "C"):
        return as_variable(text, coding)
    if text.nunique() > _MANY_LEVELS and coding is None and not _LABEL.fullmatch(str(column.name)):
        if all(map(is_number, text.dropna())):
            raise InputError(
                f"Column {column.name} has {text.nunique()} categories that are all numbers. Write "
                f"I({quoted(column.name)}) in the model for a slope, or C({quoted(column.name)}) for groups."
            )
        _check_text(text, coding)
    _check_text(text, "C")
    _check_quantities(text.dropna(), coding)
    levels = _levels(text)
    order = levels.iloc[np.argsort(column.cat.codes.to_numpy(), kind="stable")].dropna().unique()
    return levels.cat.reorder_categories(list(order))


def _check_quantities(text: pd.Series, coding: str | None) -> None:
    """Refuse text that was meant as numbers, which would otherwise be fitted as many groups."""
    name = quoted(text.name)
    if coding not in (None, "C", "expression"):
        raise InputError(f"{coding}({name}) needs numbers, but the column has {listing(text.unique(), 3)}.")
    doubtful = coding is None and text.nunique() > _MANY_LEVELS and not _LABEL.fullmatch(str(text.name))
    if doubtful and as_read(text).str.fullmatch(_QUANTITY).mean() > 0.5:
        raise InputError(
            f"Column {text.name} has dates, or numbers with units or separators ({listing(text.unique(), 3)}). "
            f"For a slope, write them as plain numbers; for {text.nunique()} groups, write C({name}) in the model."
        )


def _check_text(column: pd.Series, coding: str | None) -> None:
    text = column.dropna()
    numeric = text.map(is_number).astype(bool)
    if coding != "C" and numeric.mean() > 0.5:
        raise InputError(
            f"Column {column.name} is mostly numbers but also has {listing(text[~numeric].unique())} "
            f"(sample {text.index[~numeric][0]}). Write missing values as NA; if the column holds labels, "
            f"write C({quoted(column.name)}) in the model."
        )
    if codes := [code for code in _MISSING_CODES if (text == str(code)).any()]:
        raise _missing_code(column.name, codes[0])


def _check_numbers(numbers: pd.Series, coding: str | None) -> None:
    name = quoted(numbers.name)
    if np.isinf(numbers).any():
        raise InputError(f"Column {numbers.name} is infinite for sample {listing(numbers.index[np.isinf(numbers)])}.")
    for code in _MISSING_CODES if coding != "I" else ():
        rest = numbers[numbers != code]
        if 0 < len(rest) < len(numbers) and (rest.min() >= 0 if code < 0 else rest.max() < code / 4):
            raise _missing_code(numbers.name, code, f" If it is a real value, write I({name}) in the model.")
    whole = (numbers % 1 == 0).all() and numbers.nunique() > 2
    if coding is None and whole and (_LABEL.fullmatch(str(numbers.name)) or numbers.min() > 1e9):
        raise InputError(
            f"Column {numbers.name} looks like labels ({listing((f'{n:.0f}' for n in numbers.unique()), 3)}), but "
            f"numbers are fitted as a slope. Write C({name}) in the model for groups, or I({name}) for a slope."
        )


def _missing_code(name: object, code: int, otherwise: str = "") -> InputError:
    return InputError(
        f"Column {name} has {code}, which looks like a code for a missing value. Write NA instead.{otherwise}"
    )


def _levels(column: pd.Series) -> pd.Series:
    """Merge spellings that read alike. The baseline is a level such as "control", or else the first."""
    keys = as_read(column)
    spellings = column.value_counts().index.to_series()
    commonest = spellings.groupby(as_read(spellings).to_numpy()).first()
    if merged := [
        f"{given} as {usual}" for given, usual in as_read(spellings).map(commonest).items() if given != usual
    ]:
        journal.note(f"In column {column.name}, read {listing(merged)}.")
    order = sorted(commonest.index, key=lambda level: (level not in _BASELINES, level))
    return keys.map(commonest).astype(pd.CategoricalDtype(commonest[order].tolist()))


def as_read(text: pd.Series) -> pd.Series:
    """Text without the differences that a reader passes over: case, spacing, a full stop, Unicode forms."""
    return text.str.normalize("NFKC").str.casefold().str.replace(r"\s+", " ", regex=True).str.rstrip(". ")
