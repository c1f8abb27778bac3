"""Lists of CpG names."""

import os
import re
from collections.abc import Iterable
from itertools import chain, dropwhile, islice
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cytowas.io import Source
from cytowas.io.annotation.cpg_ids import look_like_cpgs
from cytowas.io.annotation.probe_table import read_probe_table
from cytowas.io.sheets.tables import existing_file, is_text_table
from cytowas.io.text.delimited import rows_of
from cytowas.io.text.lines import open_lines
from cytowas.numerics import Flags

CpgSource: TypeAlias = Source | Iterable[str]
"""Names themselves, a file with one on each line, or a table with a column of them."""

_WORD = re.compile(r"[^\s,;\"'\x1a]+")
_HEAD_ROWS = 60
_HEADERS = ("cpg", "cpgs", "probe", "probe_id", "probeid", "ilmnid", "name", "id", "x")


def read_cpg_table(source: CpgSource, role: str) -> pd.DataFrame:
    """Indexed by CpG, with any other columns that :func:`cytowas.io.annotation.probe_table.read_probe_table` knows."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        table = pd.DataFrame({"cpg": list(source)}, dtype=str)
    elif isinstance(source, pd.DataFrame) or (names := bare_names(source, role)) is None:
        table = read_probe_table(source, role)[0]
    else:
        table = pd.DataFrame({"cpg": names}, dtype=str)
    return table.assign(cpg=table["cpg"].str.strip()).dropna(subset="cpg").set_index("cpg")


def among(names: pd.Index, others: pd.Index) -> Flags:
    """Which names are in a long list. ``Index.isin`` would go through the list one name at a time."""
    return pc.is_in(*(pa.array(index.astype(str)) for index in (names, others))).to_numpy(zero_copy_only=False)


def bare_names(source: str | os.PathLike[str], role: str) -> list[str] | None:
    """The names in a file that has one on each line, or nothing but CpG IDs; ``None`` for a table."""
    path = existing_file(source, role)
    if not is_text_table(path):
        return None
    with open_lines(path) as lines:
        rows = (_WORD.findall(row) for row in rows_of(lines, path))
        head = list(islice(rows, _HEAD_ROWS))
        # Titles and a header may stand over the first ID.
        body = list(dropwhile(lambda words: not any(look_like_cpgs([word]) for word in words), head))
        if body and 2 * sum(all(look_like_cpgs([word]) for word in words) for words in body) > len(body):
            return list(chain.from_iterable(chain(body, rows)))
        if body or any(len(words) > 1 for words in head):
            return None
        names = list(chain.from_iterable(chain(head, rows)))
    return names[1:] if names and names[0].lower() in _HEADERS else names
