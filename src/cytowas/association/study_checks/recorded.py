"""What the sample sheet and the samples' names record of batches, sex and people."""

import re

import numpy as np
import pandas as pd

from cytowas.deconvolution.cell_types import members
from cytowas.io.text.delimited import MISSING
from cytowas.numerics import Floats

_NUMBER = r"([ ._-]?(id|no|nr|num|number|name|code|barcode))?"
# "Position", "run" and the like also name exposures, such as socioeconomic position, so they take no free prefix.
_BATCH = re.compile(
    r"((.*[ ._-])?(batch|plate|(bead)?chip|slide|sentrix)"
    r"|((sentrix|chip|slide|array|plate|scan)[ ._-]?)?(array(_type)?|position|run|lab|scanner|scan[ ._-]?date))"
    + _NUMBER,
    re.IGNORECASE,
)
_PERSON = re.compile(rf"(person|individual|subject|participant|patient|donor){_NUMBER}|iid", re.IGNORECASE)
SEX = re.compile(r"(.*[ ._-])?(sex|gender|male|female)", re.IGNORECASE)
_CONTROL_COMPONENT = re.compile(r"control_pc\d+")
_CHIP_AND_POSITION = r"(?<!\d)(?P<chip>\d{10,12})_(?P<position>R\d\dC\d\d|[A-L]$)"


def batches(sheet: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each recorded batch variable. Chip and position also come from names such as ``7800246024_R01C01``."""
    found = {str(name): _labels(sheet[name]) for name in filter(_BATCH.fullmatch, map(str, sheet.columns))}
    for names in (sheet.index.to_series(), *(column for _, column in sheet.filter(regex="(?i)^basename$").items())):
        parts = names.astype(str).str.extract(_CHIP_AND_POSITION)
        found = found | {str(name): labels for name, labels in parts.items() if name not in found}
    distinct: dict[bytes, tuple[str, pd.DataFrame]] = {}
    for name, labels in found.items():
        if 1 < labels.nunique() < (len(labels) + pd.api.types.is_float_dtype(labels)):
            distinct.setdefault(pd.factorize(labels)[0].tobytes(), (name, labels.to_frame(name)))
    return dict(distinct.values())


def technical_components(sheet: pd.DataFrame) -> pd.DataFrame:
    """The control probes' principal components, which ``preprocess`` puts in the store."""
    names = [name for name in sheet.columns if _CONTROL_COMPONENT.fullmatch(str(name))]
    return sheet[names].apply(pd.to_numeric, errors="coerce").astype(float)


def cell_counts(sheet: pd.DataFrame) -> pd.DataFrame:
    """The columns of numbers that are named for a type of white blood cell."""
    names = members("Immune", [name for name in map(str, sheet.columns) if len(name) > 1])
    return sheet[names].apply(pd.to_numeric, errors="coerce").astype(float).dropna(axis=1, how="all")


def sexes(sheet: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The columns that give each sample's sex."""
    return {str(name): _labels(sheet[name]).to_frame() for name in sheet.columns if SEX.fullmatch(str(name))}


def people(sheet: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns that say who gave each sample."""
    return {str(name): _labels(sheet[name]) for name in sheet.columns if _PERSON.fullmatch(str(name))}


def as_columns(variables: pd.DataFrame) -> Floats:
    """Numbers about their means, and an indicator for each label that samples share: (samples, columns)."""
    return np.hstack([np.empty((len(variables), 0)), *(coded(each).to_numpy() for _, each in variables.items())])


def coded(variable: pd.Series) -> pd.DataFrame:
    """One variable's columns. Missing labels, and those of a single sample, count as one more label."""
    if pd.api.types.is_float_dtype(variable):
        return (variable - variable.mean()).fillna(0.0).to_frame()
    shared = variable.where(variable.duplicated(keep=False))
    return pd.get_dummies(shared, dtype=float).rename(columns=lambda label: f"{variable.name}[{label}]")


def _labels(cells: pd.Series) -> pd.Series:
    """Text, unless the column has fractional numbers: those are a measurement."""
    text = cells.astype(str).str.strip().str.casefold()
    text = text.mask(text.isin([code.casefold() for code in MISSING]))
    numbers = pd.to_numeric(text, errors="coerce").replace([np.inf, -np.inf], np.nan)
    measured = numbers.count() > text.count() / 2 and (numbers.dropna() % 1 != 0).any()
    return numbers.astype(float) if measured else text
