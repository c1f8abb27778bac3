"""CpG identifiers."""

import re
from collections.abc import Sequence

import pandas as pd

ARRAY_ID = r"(?i)(cg\d{5,}|ch\.\w+\.\w+|rs\d+|nv-.+)(_\w+)?"
"""An Illumina probe ID, as a regular expression."""
PROBE = rf"(?i)({ARRAY_ID.removeprefix('(?i)')}|sim\d{{7}}|chr\w+:\d+)"
"""That, or our name for a simulated or sequenced CpG."""


def look_like_cpgs(names: Sequence[str], pattern: str = PROBE) -> bool:
    """Whether most of the names are CpG IDs."""
    some = names[:: len(names) // 100 + 1]
    return 2 * sum(bool(re.fullmatch(pattern, name.strip())) for name in some) > len(some)


def base_names(cpgs: pd.Index) -> pd.Index:
    """The names that match across arrays: ``cg`` in lower case, and no design suffix such as ``_BC11``."""
    # Looking first is several times as quick as replacing, and most arrays need neither change.
    if cpgs.str.startswith("C").any():
        cpgs = cpgs.str.replace(r"^C[Gg](\d)", r"cg\1", regex=True)
    return cpgs.str.replace(r"_[TBtb][COco]\d+$", "", regex=True) if cpgs.str.contains("_", regex=False).any() else cpgs
