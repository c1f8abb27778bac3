"""How AnnData lays a data frame out as groups and arrays, which is the same in Zarr and in HDF5."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

Column: TypeAlias = np.ndarray | pd.Index
"""Numbers in an array, or text in an index."""

LABELS = "cytowas-columns"
"""The attribute of a data frame that has its columns' names as they were given."""
CHUNK_ROWS = 2**18
"""Text is written this many rows at a time, since each becomes a Python object on the way."""


class Element(NamedTuple):
    """A group, or with ``values`` an array."""

    path: str
    attributes: dict[str, Any]
    values: Column | None = None


def encoding(kind: str, version: str = "0.2.0") -> dict[str, Any]:
    """The attributes that tell AnnData what an element is."""
    return {"encoding-type": kind, "encoding-version": version}


def aligned(frame: pd.DataFrame | None, names: pd.Index) -> pd.DataFrame:
    """A sheet or an annotation, which may be absent, with one row for each name."""
    return pd.DataFrame(index=names) if frame is None else frame.reindex(names)


def frame_elements(path: str, frame: pd.DataFrame, index_key: str, unsafe: str) -> Iterator[Element]:
    """The frame's elements, each group before its members. Names lose what the pattern ``unsafe`` matches."""
    labels, keys = [str(label) for label in frame.columns], [index_key]
    for label in labels:
        key = re.sub(unsafe, "_", label) or "_"
        # AnnData reserves _index, and some file systems ignore case.
        while key == "_index" or key.casefold() in map(str.casefold, keys):
            key += "_"
        keys.append(key)
    yield Element(path, encoding("dataframe") | {"_index": index_key, "column-order": keys[1:], LABELS: labels})
    yield _array(f"{path}/{index_key}", frame.index.astype(str))
    for key, (_, column) in zip(keys[1:], frame.items(), strict=True):
        yield from _column_elements(f"{path}/{key}", column)


def _column_elements(path: str, column: pd.Series) -> Iterator[Element]:
    if isinstance(column.dtype, pd.Int64Dtype):
        yield Element(path, encoding("nullable-integer", "0.1.0"))
        yield _array(f"{path}/values", column.to_numpy(np.int64, na_value=0))
        yield _array(f"{path}/mask", column.isna().to_numpy())
    elif pd.api.types.is_numeric_dtype(column):
        yield _array(path, column.to_numpy(column.dtype if isinstance(column.dtype, np.dtype) else float))
    else:
        is_text = not isinstance(column.dtype, pd.CategoricalDtype)
        levels = pd.Categorical(column.astype(str) if is_text else column)
        yield Element(path, encoding("categorical") | {"ordered": bool(levels.ordered), "cytowas-text": is_text})
        yield _array(f"{path}/codes", levels.codes)
        yield _array(f"{path}/categories", levels.categories.astype(str))


def _array(path: str, values: Column) -> Element:
    return Element(path, encoding("string-array" if isinstance(values, pd.Index) else "array"), values)
