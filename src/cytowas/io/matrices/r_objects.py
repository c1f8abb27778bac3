"""The tables in a parsed R file. Whatever else it holds, such as functions and models, is never converted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from rdata.conversion import convert_char
from rdata.parser import RObject
from rdata.parser import RObjectType as Type

from cytowas.io.sheets.value_labels import with_labels

_ATOMIC = (Type.LGL, Type.INT, Type.REAL, Type.STR)
_DEEPEST_LIST = 3


def tables_in(node: RObject, name: str, depth: int = 0) -> Iterator[tuple[str, pd.DataFrame, bool]]:
    """Each data frame or named matrix: its name as in ``myLoad$beta``, its cells, and whether it is a data frame."""
    attributes = _members(node.attributes)
    classes = _strings(attributes.get("class"))
    if "data.frame" in classes:
        yield name, _frame(_members(node), attributes.get("row.names")), True
    elif node.info.type == Type.S4:
        # Bioconductor's DataFrame, as from minfi's pData(), and Biobase's AnnotatedDataFrame.
        if "listData" in attributes:
            yield name, _frame(_members(attributes["listData"]), attributes.get("rownames")), True
        elif "AnnotatedDataFrame" in classes:
            yield from tables_in(attributes["data"], name, depth)
    elif node.info.type in (Type.LIST, Type.VEC):
        for key, member in _members(node).items() if depth < _DEEPEST_LIST else ():
            yield from tables_in(member, f"{name}${key}" if depth else key, depth + 1)
    elif node.info.type in _ATOMIC and "dimnames" in attributes and "table" not in classes:
        labels = [_strings(names) for names in attributes["dimnames"].value]
        if len(labels) == 2 and all(labels):
            rows, columns = (pd.Index(names, dtype=str) for names in labels)
            cells = np.asarray(_values(node), None if node.info.type == Type.STR else float)
            yield name, pd.DataFrame(cells.reshape(len(columns), -1).T, rows, columns, copy=False), False


def _members(node: RObject | None) -> dict[str, RObject]:
    """The elements of a list or a pairlist, by name. Those with no name, or a repeated one, get their number."""
    members: dict[str, RObject] = {}
    if node is not None and node.info.type == Type.VEC:
        names = _strings(_members(node.attributes).get("names")) or [""] * len(node.value)
        for number, (name, member) in enumerate(zip(names, node.value, strict=True), 1):
            members[name if name and name not in members else f"{name or ''}[[{number}]]"] = member
    while node is not None and node.info.type == Type.LIST:
        symbol = node.tag and (node.tag.referenced_object or node.tag)
        members[str(_text(symbol.value)) if symbol else f"[[{len(members) + 1}]]"], node = node.value
    return members


def _text(node: RObject) -> Any:
    return convert_char(node, default_encoding="utf-8")


def _strings(node: RObject | None) -> list[Any]:
    return list(map(_text, node.value)) if node is not None and node.info.type == Type.STR else []


def _values(node: RObject) -> Any:
    if node.info.type == Type.STR:
        return np.array(_strings(node), object)
    if node.info.type == Type.REAL:
        # R's NA is a signalling NaN, on which NumPy's arithmetic would warn.
        node.value[np.isnan(node.value)] = np.nan
    return node.value.astype(float).filled(np.nan) if np.ma.is_masked(node.value) else np.asarray(node.value)


def _frame(columns: dict[str, RObject], row_names: RObject | None) -> pd.DataFrame:
    frame = pd.DataFrame({key: cells for name, node in columns.items() for key, cells in _columns(name, node).items()})
    if row_names is None or row_names.info.type not in _ATOMIC or frame.empty:
        return frame
    # Automatic row names are stored as NA and the number of rows.
    automatic = row_names.info.type == Type.INT and np.ma.is_masked(row_names.value)
    return frame if automatic else frame.set_axis(pd.Index(_values(row_names)))


def _columns(name: str, node: RObject) -> dict[str, Any]:
    """A data frame's column. One that is a matrix, as ``scale()`` leaves it, may give several; a list gives none."""
    if node.info.type not in _ATOMIC:
        return {}
    attributes = _members(node.attributes)
    classes = _strings(attributes.get("class"))
    if "integer64" in classes:
        whole = node.value.view(np.int64)
        return {name: pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)}
    values = _values(node)
    if "dim" in attributes and len(parts := values.reshape(-1, max(attributes["dim"].value[0], 1))) > 1:
        return {f"{name}.{number}": part for number, part in enumerate(parts, 1)}
    if "factor" in classes:
        levels = np.array([None, *_strings(attributes["levels"])], object)
        return {name: pd.Categorical(levels[np.nan_to_num(values).astype(int)], pd.Index(levels).dropna())}
    if "Date" in classes or "POSIXct" in classes:
        return {name: pd.to_datetime(values, unit="D" if "Date" in classes else "s")}
    cells = pd.Series(values, name=name)
    # What the haven package keeps of an SPSS, Stata or SAS file.
    if "na_values" in attributes:
        cells = cells.mask(cells.isin(_values(attributes["na_values"])))
    if "na_range" in attributes:
        cells = cells.mask(cells.between(*_values(attributes["na_range"])))
    if (labels := attributes.get("labels")) is None or labels.info.type not in _ATOMIC:
        return {name: cells}
    return with_labels(
        cells, dict(zip(_values(labels), _strings(_members(labels.attributes).get("names")), strict=False))
    )
