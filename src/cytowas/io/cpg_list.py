"""Lists of CpG names."""

import os
from collections.abc import Iterable
from typing import TypeAlias

import pandas as pd
from xopen import xopen

from cytowas.io import Source
from cytowas.io.probe_table import read_probe_table
from cytowas.io.tables import existing_file, is_text_table
from cytowas.numerics import Flags

CpgSource: TypeAlias = Source | Iterable[str]
"""Names themselves, a file with one on each line, or a table with a column of them."""

_HEADERS = ("cpg", "cpgs", "probe", "probe_id", "probeid", "ilmnid", "name", "id", "x")


def read_cpg_table(source: CpgSource, role: str) -> pd.DataFrame:
    """Indexed by CpG, with any other columns that :func:`cytowas.io.probe_table.read_probe_table` knows."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        table = pd.DataFrame({"cpg": list(source)}, dtype=str)
    elif isinstance(source, pd.DataFrame) or (names := _bare_names(source, role)) is None:
        table = read_probe_table(source, role)[0]
    else:
        table = pd.DataFrame({"cpg": names}, dtype=str)
    return table.assign(cpg=table["cpg"].str.strip()).dropna(subset="cpg").set_index("cpg")


def among(names: pd.Index, others: pd.Index) -> Flags:
    """Which names are in a long list. ``Index.isin`` would go through the list one name at a time."""
    return others.unique().get_indexer(names) >= 0


def _bare_names(source: str | os.PathLike[str], role: str) -> list[str] | None:
    """The lines of a file that has one name on each; ``None`` for a table."""
    path = existing_file(source, role)
    if not is_text_table(path):
        return None
    with xopen(path, "rt", encoding="utf-8-sig", errors="replace", threads=0) as stream:
        first = stream.readline(2**16)
        if any(mark in first.strip() for mark in ",;\t \0"):
            return None
        names = (first + stream.read()).replace('"', "").split()
    return names[1:] if names and names[0].lower() in _HEADERS else names
