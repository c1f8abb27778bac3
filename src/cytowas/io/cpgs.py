"""CpG identifiers."""

import re
from collections.abc import Sequence

import pandas as pd

_PROBE = re.compile(r"\s*(cg\d{5,}|ch\.\w+\.\w+|rs\d+|nv-.+)(_\w+)?\s*", re.IGNORECASE)


def look_like_cpgs(names: Sequence[str]) -> bool:
    """Whether most of the names are Illumina probe IDs."""
    some = names[:: len(names) // 200 + 1]
    return 2 * sum(bool(_PROBE.fullmatch(name)) for name in some) > len(some)


def base_names(cpgs: pd.Index) -> pd.Index:
    """The names that match across arrays: ``cg`` in lower case, and no design suffix such as ``_BC11``."""
    return cpgs.str.replace(r"^C[Gg](\d)", r"cg\1", regex=True).str.replace(r"_[TBtb][COco]\d+$", "", regex=True)
