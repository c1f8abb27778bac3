"""CpG identifiers."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cytowas.numerics import Integers

ARRAY_ID = r"(?i)(cg\d{5,}|ch\.\w+\.\w+|rs\d+|nv-.+)(_\w+)?"
"""An Illumina probe ID, as a regular expression."""
PROBE = rf"(?i)({ARRAY_ID.removeprefix('(?i)')}|sim\d{{7}}|chr\w+:\d+)"
"""That, or our name for a simulated or sequenced CpG."""


def look_like_cpgs(names: Sequence[str], pattern: str = PROBE) -> bool:
    """Whether most of the names are CpG IDs."""
    some = names[:: len(names) // 100 + 1]
    return 2 * sum(bool(re.fullmatch(pattern, name.strip())) for name in some) > len(some)


def positions_in(listed: pd.Index, names: pd.Index) -> Integers:
    """Where each name first stands in a list, or −1. ``Index.get_indexer`` would make a Python string of each."""
    whole, wanted = (pa.array(index.astype(str)) for index in (listed, names))
    rows = np.arange(len(whole))
    # Hashing is the slow part, so a long list is first cut down to the names that are wanted.
    if len(whole) > 2 * len(wanted):
        rows = np.flatnonzero(pc.is_in(whole, wanted).to_numpy(zero_copy_only=False))
        whole = whole.take(rows)
    return np.append(rows, -1)[pc.index_in(wanted, whole).fill_null(-1).to_numpy()]


def base_names(cpgs: pd.Index) -> pd.Index:
    """The names that match across arrays: ``cg`` in lower case, and no design suffix such as ``_BC11``."""
    # Looking first is several times as quick as replacing, and most arrays need neither change.
    if cpgs.str.startswith("C").any():
        cpgs = cpgs.str.replace(r"^C[Gg](\d)", r"cg\1", regex=True)
    return cpgs.str.replace(r"_[TBtb][COco]\d+$", "", regex=True) if cpgs.str.contains("_", regex=False).any() else cpgs
