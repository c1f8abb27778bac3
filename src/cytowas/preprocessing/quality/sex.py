"""Each sample's sex, from its signal on Y, and whether the sheet agrees."""

import re

import numpy as np
import pandas as pd

from cytowas import journal

_COLUMN = re.compile(r"(sample[ ._])?(sex|gender)", re.IGNORECASE)
_SEXES = {"m": "M", "male": "M", "man": "M", "boy": "M", "f": "F", "female": "F", "woman": "F", "girl": "F"}
_LONE_CUT = 0.25
"""minfi's cut, 2 below X on the log₂ scale."""
_UNCERTAIN = (0.2, 0.6)
"""Of the way from the typical woman to the typical man. Mixed DNA, loss of Y and XXY fall here."""


def call_sex(y_signal: pd.Series) -> pd.DataFrame:
    """``predicted_sex`` and ``sex_uncertain``, from the signal on Y over that on X, both above background.

    That ratio is near 0 for women and 1 for men however dim the array; raw medians, as minfi compares them, converge as
    it dims. Where both sexes are present, the cut is in the widest gap between their medians.
    """
    values = np.sort(y_signal.dropna().to_numpy()).clip(0, 1)
    low, high = values[values < _LONE_CUT], values[values >= _LONE_CUT]
    woman, man, cut = np.median(low) if len(low) else 0, np.median(high) if len(high) else 1, _LONE_CUT
    if len(low) and len(high):
        between = np.array([woman, *values[(values > woman) & (values < man)], man])
        widest = np.diff(between).argmax()
        cut = between[widest : widest + 2].mean()
    # A lone intermediate sample must not pass as the typical one of its sex.
    woman, man = woman if len(low) > 2 else 0, man if len(high) > 2 else 1
    sex = pd.Series(np.where(y_signal < cut, "F", "M"), y_signal.index, str).mask(y_signal.isna())
    uncertain = ((y_signal - woman) / (man - woman)).between(*_UNCERTAIN)
    return pd.DataFrame({"predicted_sex": sex, "sex_uncertain": uncertain})


def sex_column(sheet: pd.DataFrame) -> str | None:
    """The name of the sheet's column for sex, if it has one."""
    return next(filter(_COLUMN.fullmatch, sheet.columns), None)


def as_sexes(cells: pd.Series) -> pd.Series:
    """``F``, ``M`` or missing."""
    return cells.astype(str).str.strip().str.lower().map(_SEXES).astype(str)


def check_sex(qc: pd.DataFrame, sheet: pd.DataFrame) -> pd.DataFrame:
    """The columns ``stated_sex`` and ``sex_mismatch``, if the sheet states a sex."""
    if (column := sex_column(sheet)) is None:
        return qc[[]]
    stated = as_sexes(sheet[column])
    if stated.isna().all():
        journal.warn(f"Could not check the column {column} against the arrays: write its values as M and F.")
        return qc[[]]
    called = qc["predicted_sex"].notna() & ~qc["sex_uncertain"]
    mismatch = stated.notna() & called & (stated != qc["predicted_sex"]) & ~qc["failed"]
    journal.count("sex_mismatches", mismatch.sum())
    return pd.DataFrame({"stated_sex": stated, "sex_mismatch": mismatch})
