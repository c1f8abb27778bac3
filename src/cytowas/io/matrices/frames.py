"""Methylation values in a data frame or a Parquet file."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from cytowas.errors import InputError
from cytowas.io.annotation.cpg_ids import look_like_cpgs
from cytowas.io.matrices.columns import Columns, arrange
from cytowas.io.matrices.parquet_files import parquet_frames
from cytowas.io.matrices.text_body import Chunk
from cytowas.io.text.delimited import MISSING, is_number


def read_frame(frame: pd.DataFrame, source: str) -> tuple[Columns, Iterable[Chunk]]:
    """The frame's columns, counting its index as the first, and its rows. Floats are not copied."""
    frame = _flat(frame)
    columns = _arrange(frame, source)
    return columns, [_chunk(frame, columns, source)]


def read_parquet(path: Path) -> tuple[Columns, Iterable[Chunk]]:
    """The file's columns, and its rows in chunks."""
    rest = map(_flat, parquet_frames(path))
    first = next(rest, pd.DataFrame())
    columns = _arrange(first, str(path))
    return columns, (_chunk(frame, columns, str(path)) for frame in chain([first], rest))


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with one level of labels on each axis: the level of CpG IDs, or else the first that is unique."""
    for axis, labels in enumerate(frame.axes):
        if labels.nlevels > 1:
            levels = [labels.get_level_values(level) for level in range(labels.nlevels)]
            usable = [level for level in levels if look_like_cpgs(level[:50].astype(str).fillna(""))]
            usable += [level for level in levels if level.is_unique]
            frame = frame.set_axis([*usable, labels.to_flat_index().map(str)][0], axis=axis)
    return frame


def _arrange(frame: pd.DataFrame, source: str) -> Columns:
    if frame.empty:
        raise InputError(f"{source} is empty.")
    text = {} if is_numeric_dtype(frame.index) else {0: list(map(str, frame.index[:50]))}
    dtypes = frame.dtypes.to_numpy()
    for dtype in set(dtypes):
        for position in () if is_numeric_dtype(dtype) else np.flatnonzero(dtypes == dtype):
            cells = [str(cell).strip() for cell in frame.iloc[:50, position].dropna()]
            numbers = [is_number(cell) for cell in cells if cell not in MISSING]
            # Without a labelled index the first column holds the names, some of which may be numbers.
            if numbers and not (all(numbers) if position == 0 and 0 not in text else any(numbers)):
                text[int(position) + 1] = cells
    names = frame.columns.astype(str).fillna("").str.strip().insert(0, str(frame.index.name or ""))
    columns = arrange(names, dict(sorted(text.items())), source)
    unnamed = columns.ids == 0 and not names[0] and frame.index.equals(pd.RangeIndex(len(frame)))
    if unnamed and columns.samples_in_rows and len(columns.values) < frame.shape[1]:
        raise InputError(f"{source} has samples in rows, but no column of names. Make them its index.")
    return columns


def _chunk(frame: pd.DataFrame, columns: Columns, source: str) -> Chunk:
    ids = pd.Index(frame.iloc[:, columns.ids - 1]) if columns.ids else frame.index
    if len(columns.values) < frame.shape[1]:
        frame = frame.iloc[:, columns.values - 1]
    if not all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in set(frame.dtypes.to_numpy())):
        try:
            frame = frame.mask(frame.isin(MISSING) | frame.isna(), np.nan).astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"{source} has a value that is not a number: {error}") from error
    return ids.astype(str).fillna("").str.strip(), frame.to_numpy()
