"""Missing values in a sample sheet: blanks, words that stand for them, and the codes that ``--missing`` declares."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.io.text.delimited import MISSING, is_number, plain
from cytowas.options import Missing

# In lower case, and with each run of punctuation as one space.
_NO_ANSWER = re.compile(
    r"n ?a|n [dk]|nan|null|unk|unknown|missing( .*)?|.* missing|no (data|answer|response|information)"
    r"|not (available|applicable|reported|recorded|known|evaluated|assessed|collected|provided|specified|stated"
    r"|answered|asked|determined|measured|done)|un(available|specified|determined|reported|recorded)|inapplicable"
    r"|(don ?t|do not|doesn ?t|does not) know|refus(ed|al)|declined( to .*)?|prefer not to .*|discrepancy"
)
# Dashes and queries, a spreadsheet's errors, and the lettered missing values of Stata and SAS.
_PLACEHOLDER = re.compile(r"'?[-−–—?._/ ]+|#[A-Z/0]+[!?]|\.[a-zA-Z]")


def is_blank(cells: pd.Series) -> pd.Series:
    """Which cells are missing by any program's convention."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells.isna()
    return cells.isna() | cells.astype(str).str.strip().isin(MISSING)


def no_answers(values: Iterable[str]) -> list[str]:
    """Those of a column's distinct values that say that there is no value, such as ``[Not Available]``."""
    values = list(values)
    # Beside "+", a dash is a negative result.
    results = ("-", "−", "--", "-/-") if any(value.startswith("+") for value in values) else ()
    return [
        value
        for value in values
        if _NO_ANSWER.fullmatch(" ".join(re.findall(r"[^\W_]+", value.casefold())))
        or (_PLACEHOLDER.fullmatch(value) and value not in results)
    ]


def without_codes(sheet: pd.DataFrame, missing: Missing, one_of_several: bool = False) -> pd.DataFrame:
    """The sheet with the declared codes made missing. Call it after the join, so that no ID is taken for a code.

    Codes for a column that the sheet lacks are refused, unless it is ``one_of_several`` sheets that they apply to.
    """
    sheet, counts = sheet.copy(), {}
    for column, codes in _declared(missing, sheet.columns, one_of_several).items():
        distinct = sheet[column].dropna().unique()
        if coded := [value for value in distinct if _key(value) in codes]:
            hidden = sheet[column].isin(coded)
            counts[column] = int(hidden.sum())
            sheet[column] = sheet[column].mask(hidden)
    if counts:
        journal.count("values_declared_missing", sum(counts.values()))
        journal.note(f"Read as missing, by --missing: {listing((f'{n:,} in {c}' for c, n in counts.items()), 12)}.")
    return sheet


def _declared(missing: Missing, columns: pd.Index, one_of_several: bool) -> dict[str, set[float | str]]:
    """Each column's codes. ``bmi=888`` holds for one column, and a bare code for all."""
    if isinstance(missing, Mapping):
        entries = [f"{name}={code}" for name, codes in missing.items() for code in _listed(codes)]
    else:
        entries = _listed(missing)
    codes: dict[str, set[float | str]] = {}
    for entry in entries:
        name, _, code = (part.strip() for part in entry.rpartition("="))
        named = [name] if name in columns else [c for c in columns if not name or c.casefold() == name.casefold()]
        if name and not named and not one_of_several:
            raise InputError(f"--missing names {name}, which is not a column of the sheet ({listing(columns, 20)}).")
        for column in named:
            codes.setdefault(column, set()).add(_key(code))
    return codes


def _listed(codes: object) -> list[str]:
    if isinstance(codes, str):
        return [code for code in codes.split(",") if code.strip()]
    if isinstance(codes, Iterable):
        return [code for several in codes for code in _listed(several)]
    return [] if codes is None else [str(codes)]


def _key(value: object) -> float | str:
    """What is compared: ``-9`` is ``-9.0``, and text has no case."""
    text = plain(str(value).strip())
    return float(text.replace(",", ".")) if text not in MISSING and is_number(text) else text.casefold()
