"""Names that nobody can take for those of real samples or CpGs."""

import numpy as np
import pandas as pd


def sample_names(n: int) -> pd.Index:
    """``S0001`` onwards."""
    return _numbered("S", 4, n).rename("sample")


def invented_cpgs(n: int) -> pd.Index:
    """``sim0000001`` onwards."""
    return _numbered("sim", 7, n).rename("cpg")


def _numbered(prefix: str, digits: int, n: int) -> pd.Index:
    return prefix + pd.Index(np.arange(1, n + 1)).astype(str).str.zfill(digits)
