"""Turns sample-sheet columns into model variables, refusing the usual silent mistakes."""

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.design.number_patterns import look_like_labels, missing_codes
from cytowas.errors import InputError, listing
from cytowas.io.matrices.columns import check_sample_names
from cytowas.io.sheets.column_names import names_difference, names_labels, names_quantity
from cytowas.io.sheets.missing_values import is_blank, no_answers
from cytowas.io.sheets.tables import typed
from cytowas.io.text.delimited import MISSING, is_number, plain

AS_GIVEN = "C(I)"
"""The coding of ``C(I(x))``: groups, of which none is a code for a missing value."""

_QUANTITY = r"[-+$€£(]? ?[0-9][-0-9.,'/:t ]*[a-z%€μ/^2 .)]*"
_MANY_LEVELS = 8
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

    ``coding`` is the function that the formula wraps the column in: ``C`` makes it categorical, ``I`` says that no
    value is a code for a missing one, and any but ``C`` says that the user means its numbers as numbers.
    """
    name, grouped = quoted(cells.name), coding in ("C", AS_GIVEN)
    column = typed(cells)
    if coding not in ("I", AS_GIVEN):
        kept = f"I({name})" if pd.api.types.is_numeric_dtype(column) and not grouped else f"C(I({name}))"
        check_codes(cells, f" If it is a real value, write {kept} in the model.", names_labels(cells.name))
    if grouped or (coding is None and names_labels(cells.name)):
        check_digits_kept(cells)
    coding = "C" if grouped else coding
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _from_categories(column, coding)
    if not pd.api.types.is_numeric_dtype(column):
        if not grouped:
            check_text_among_numbers(column)
        _check_quantities(column.dropna(), coding)
        levels = _levels(column)
        if len(lone := levels.cat.categories[levels.value_counts(sort=False) == 1]):
            journal.warn(f"In column {column.name}, only one sample each has {listing(lone)}. Check the spelling.")
        return levels
    _check_numbers(column.dropna(), coding)
    if grouped and (column.dropna() % 1 == 0).all():
        return column.astype("Int64").astype(object).astype("category")
    return column.astype("category") if grouped else column


def as_groups(cells: pd.Series) -> pd.Series:
    """A column of labels, such as people, batches or strata. Its values are names, even when they are digits."""
    check_labels(cells)
    return _levels(_as_text(cells).str.replace(r"^(\d+)\.0$", r"\1", regex=True))


def with_baseline(variable: pd.Series, level: object) -> pd.Series:
    """A categorical variable with ``level`` first."""
    levels = list(variable.astype("category").cat.categories)
    chosen = [other for other in levels if str(other).casefold() == str(level).casefold()]
    if not chosen:
        raise InputError(f"The baseline {level} is not a level of {variable.name} ({listing(levels, 12)}).")
    return variable.astype("category").cat.reorder_categories(sorted(levels, key=lambda other: other != chosen[0]))


def check_labels(cells: pd.Series) -> None:
    """Refuse labels that would put unrelated samples together: rounded numbers, or a code for missing values."""
    check_digits_kept(cells)
    check_codes(cells, " If it is a real label, rename it.", of_labels=True)


def codes_in(cells: pd.Series, of_labels: bool = False) -> pd.Series:
    """Which cells look like codes for a missing value. Among labels, such as plates, 7, 8 and 9 never do."""
    # Each distinct value is read once. Position -1, of a missing cell, takes the blank at the end.
    positions, distinct = pd.factorize(cells)
    if pd.api.types.is_numeric_dtype(cells):
        text, numbers = [], np.append(distinct.to_numpy(float), np.nan)
    else:
        text = [str(value).strip() for value in (*distinct.tolist(), "")]
        numbers = np.array([_as_number(value) for value in text])
    words = [value for value, number in zip(text, numbers, strict=False) if np.isnan(number) and value not in MISSING]
    finite = numbers[positions][np.isfinite(numbers[positions])]
    if words and len(np.unique(finite)) <= 3:
        # Stray numbers among words have no scale to lie outside, and are compared with a 0/1 column's.
        finite = np.append(finite, [0, 1] * len(cells))
    coded = np.isin(numbers, missing_codes(finite, of_labels, signed=names_difference(cells.name)))
    if unanswered := no_answers(words):
        coded |= np.isin(text, unanswered)
    return pd.Series(coded[positions], cells.index)


def check_codes(cells: pd.Series, otherwise: str, of_labels: bool = False) -> None:
    """Refuse a column with a likely code for missing values. ``otherwise`` says what to do if it is none."""
    refuse_codes(cells[codes_in(cells, of_labels)], otherwise)


def refuse_codes(coded: pd.Series, otherwise: str) -> None:
    """Refuse these cells, if there are any, as codes for missing values."""
    if len(coded):
        codes = _as_text(coded).str.replace(r"\.0$", "", regex=True).unique()
        declared = ",".join(f"{coded.name}={code.replace(',', '.')}" for code in codes)
        raise InputError(
            f"Column {coded.name} has {listing(codes)}, which looks like a code for a missing value (sample "
            f'{listing(coded.index, 3)}). Pass --missing "{declared}", or write NA.{otherwise}'
        )


def check_digits_kept(cells: pd.Series) -> None:
    """Refuse labels that a spreadsheet rounded, as it does chip numbers: different chips would become one."""
    labels = pd.Index(_as_text(cells).dropna().unique())
    # Once read as a number, 2.01869E+11 has twelve digits, of which the last six are zeros.
    if len(labels) and labels.str.fullmatch(r"\d{6,}000000(\.0)?").all():
        labels = pd.Index([f"{float(label):.5E}" for label in labels]).unique()
    check_sample_names(labels, f"Column {cells.name}")


def check_text_among_numbers(column: pd.Series) -> None:
    """Refuse a column of text that is mostly numbers."""
    text = column.dropna()
    numeric = text.map(is_number).astype(bool)
    if 0.5 < numeric.mean() < 1:
        raise InputError(
            f"Column {column.name} is mostly numbers but also has {listing(text[~numeric].unique())} "
            f"(sample {text.index[~numeric][0]}). Write missing values as NA, or name them in --missing; if the "
            f"column holds labels, write C({quoted(column.name)}) in the model."
        )


def quoted(name: object) -> str:
    """A column's name as a formula must spell it."""
    return str(name) if str(name).isidentifier() else f"`{name}`"


def _from_categories(column: pd.Series, coding: str | None) -> pd.Series:
    """Groups in the user's order. R and AnnData make categories of any text, so they get the checks of text."""
    text = _as_text(column)
    if coding not in (None, "C"):
        return as_variable(text, coding)
    if text.nunique() > _MANY_LEVELS and coding is None and not names_labels(column.name):
        if all(map(is_number, text.dropna())):
            raise InputError(
                f"Column {column.name} has {text.nunique()} categories that are all numbers. Write "
                f"I({quoted(column.name)}) in the model for a slope, or C({quoted(column.name)}) for groups."
            )
        check_text_among_numbers(text)
    _check_quantities(text.dropna(), coding)
    levels = _levels(text)
    order = levels.iloc[np.argsort(column.cat.codes.to_numpy(), kind="stable")].dropna().unique()
    return levels.cat.reorder_categories(list(order))


def _check_quantities(text: pd.Series, coding: str | None) -> None:
    """Refuse text that was meant as numbers, which would otherwise be fitted as many groups."""
    name = quoted(text.name)
    if coding not in (None, "C", "expression"):
        raise InputError(f"{coding}({name}) needs numbers, but the column has {listing(text.unique(), 3)}.")
    doubtful = coding is None and text.nunique() > _MANY_LEVELS and not names_labels(text.name)
    if doubtful and as_read(text).str.fullmatch(_QUANTITY).mean() > 0.5:
        raise InputError(
            f"Column {text.name} has dates, or numbers with units or separators ({listing(text.unique(), 3)}). "
            f"For a slope, write them as plain numbers; for {text.nunique()} groups, write C({name}) in the model."
        )


def _check_numbers(numbers: pd.Series, coding: str | None) -> None:
    name = quoted(numbers.name)
    if np.isinf(numbers).any():
        raise InputError(f"Column {numbers.name} is infinite for sample {listing(numbers.index[np.isinf(numbers)])}.")
    # With two values, a slope and groups are the same model.
    if coding is not None or numbers.nunique() <= 2 or (numbers % 1).any() or names_quantity(numbers.name):
        return
    if names_labels(numbers.name) or look_like_labels(numbers.to_numpy()):
        raise InputError(
            f"Column {numbers.name} looks like labels ({listing((f'{n:.0f}' for n in numbers.unique()), 3)}), but "
            f"numbers are fitted as a slope. Write C({name}) in the model for groups, or I({name}) for a slope; for "
            f"related samples, --group {numbers.name} fits a random intercept."
        )


def _as_number(text: str) -> float:
    return float(plain(text).replace(",", ".")) if text not in MISSING and is_number(text) else np.nan


def _as_text(cells: pd.Series) -> pd.Series:
    return cells.astype(str).str.strip().mask(is_blank(cells))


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
