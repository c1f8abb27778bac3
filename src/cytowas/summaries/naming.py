"""Short, distinct names for several studies."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import look_like_cpgs
from cytowas.summaries.reading import HasResults, StatisticsSource

SeveralSources: TypeAlias = StatisticsSource | Iterable[StatisticsSource] | Mapping[str, StatisticsSource]

_ENDINGS = re.compile(r"(?i)(\.(csv|tsv|txt|tbl|tab|out|xlsx?|rds|rda|rdata|parquet|gz|bz2|xz))+$")
_GENERIC = ("results", "metal", "share", "ewas_catalog")


def by_name(
    sources: SeveralSources, noun: str, names: str | Sequence[str] | None = None
) -> dict[str, StatisticsSource]:
    """The sources under the user's names, or else those of their files. Others are numbered after ``noun``."""
    if isinstance(sources, Mapping):
        listed, own = list(sources.values()), [str(name) for name in sources]
    else:
        single = isinstance(sources, str | os.PathLike | pd.DataFrame | pd.Series | HasResults)
        listed = [sources] if single else list(sources)  # type: ignore[arg-type]
        if all(isinstance(item, str) for item in listed) and look_like_cpgs(listed):
            listed = [listed]
        own = _from_paths(listed, noun)
    chosen = own if names is None else split_names(names)
    if names is None and len(set(chosen)) < len(chosen):
        raise InputError(f"{listing({name for name in own if own.count(name) > 1})} is given more than once.")
    if len(set(chosen)) != len(chosen) or len(chosen) != len(listed):
        raise InputError(f"--names gives {listing(chosen)}. Give {counted(len(listed), 'different name')}.")
    return dict(zip(chosen, listed, strict=True))


def split_names(names: str | Sequence[str]) -> list[str]:
    """A list, or names separated by commas."""
    return [name.strip() for item in ([names] if isinstance(names, str) else names) for name in str(item).split(",")]


def _from_paths(sources: Sequence[object], noun: str) -> list[str]:
    """The last part of each path that tells them all apart, as the cohort's folder does in ``a/share/bmi.csv``."""
    paths = {i: Path(source).absolute() for i, source in enumerate(sources) if isinstance(source, str | os.PathLike)}
    parts = [[*path.parts[:-1], _ENDINGS.sub("", path.name)] for path in paths.values()]
    parts = [[part for part in path if part not in _GENERIC] for path in parts]
    levels = [*zip(*map(reversed, parts), strict=False), tuple(path.name for path in paths.values())]
    whole = tuple(os.fspath(sources[i]) for i in paths)  # type: ignore[call-overload]
    names = dict(zip(paths, next((level for level in levels if len(set(level)) == len(paths)), whole), strict=True))
    return [names.get(i, f"{noun}{i + 1}") for i in range(len(sources))]
