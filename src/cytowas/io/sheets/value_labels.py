"""SPSS, Stata and SAS files, and the labels that they give to a column's codes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.io.sheets.missing_values import no_answers

# Each ending's program, and pyreadstat's function for it.
LABELLED_FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}


def read_labelled(path: Path) -> pd.DataFrame:
    """The file's table. Values that it declares missing are missing."""
    import pyreadstat

    program, function = LABELLED_FORMATS[path.suffix.lower()]
    try:
        frame, about = getattr(pyreadstat, function)(str(path))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be read as a file of {program} ({error}). Save it again, or as CSV."
        ) from error
    columns = (with_labels(cells, about.variable_value_labels.get(name, {})) for name, cells in frame.items())
    return pd.DataFrame({name: cells for some in columns for name, cells in some.items()})


def with_labels(cells: pd.Series, labels: Mapping[Any, str]) -> dict[str, pd.Series]:
    """The column as its labels describe it, by name.

    A code with a label such as "refused" is missing. If most other codes have labels, they are groups in the codes'
    order, and ``<name>_code`` keeps the numbers. If few do, as at the two ends of a scale, they stay numbers.
    """
    name, unanswered = str(cells.name), no_answers(labels.values())
    if codes := [code for code, label in labels.items() if label in unanswered and (cells == code).any()]:
        journal.note(f"In column {name}, read the values labelled {listing(labels[c] for c in codes)} as missing.")
        cells = cells.mask(cells.isin(codes))
    present = sorted(cells.dropna().unique()) if labels else []
    if 2 * sum(code in labels for code in present) <= len(present):
        return {name: cells}
    levels = {code: labels.get(code) or str(code).removesuffix(".0") for code in present}
    groups = cells.map(levels).astype(pd.CategoricalDtype(list(dict.fromkeys(levels.values()))))
    return {name: groups, f"{name}_code": cells}
