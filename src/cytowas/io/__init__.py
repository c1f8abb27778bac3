"""Files and data frames to and from the block matrix and tables."""

import os
from pathlib import Path
from typing import TypeAlias

import pandas as pd

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
"""A table as users pass it: a path or a data frame."""


def as_path(path: str | os.PathLike[str]) -> Path:
    """A path as the user typed it, with ``~`` expanded where it names a home folder."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def describe(source: object, role: str) -> str:
    """What to call an input in a message: its path, or else its role."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else role
