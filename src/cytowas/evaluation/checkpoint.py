"""Keeps the finished pieces of a long experiment, so that a rerun goes on from where it stopped."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeAlias

import pandas as pd

from cytowas import __version__, journal
from cytowas.errors import InputError
from cytowas.io import as_path
from cytowas.matrix.executor import map_in_order

Checkpoint: TypeAlias = str | os.PathLike[str] | None
Record: TypeAlias = Mapping[str, Any]
"""Plain values that JSON can hold."""
Job: TypeAlias = tuple[Record, Sequence[str]]
"""One data set: all that determines it, and the names of the analyses to run on it."""


def run_jobs(
    jobs: Sequence[Job], work: Callable[[Record, Sequence[str]], Sequence[Record]], path: Checkpoint, label: str
) -> pd.DataFrame:
    """A row for each data set and ``analysis``. ``work`` returns one record for each name that it is given.

    Records are kept at ``path`` under the data set's description, so other options never meet them.
    """
    file = as_path(path).absolute() if path else None
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(file or ":memory:")) as store:
            return pd.DataFrame(_rows(jobs, work, store, label))
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot serve as a checkpoint: {error}. Name another file.") from error


def _rows(
    jobs: Sequence[Job],
    work: Callable[[Record, Sequence[str]], Sequence[Record]],
    store: sqlite3.Connection,
    label: str,
) -> Iterator[Record]:
    if not store.execute("SELECT name FROM sqlite_master").fetchone():
        store.execute("CREATE TABLE finished (key TEXT PRIMARY KEY, record TEXT)")
    done = dict(store.execute("SELECT key, record FROM finished"))
    left: list[Job] = [
        (case, todo) for case, names in jobs if (todo := [name for name in names if _key(case, name) not in done])
    ]
    if resumed := sum(len(names) for _, names in jobs) - sum(len(names) for _, names in left):
        journal.note(f"{label}: took {resumed:,} finished analyses from the checkpoint.")
    for records, (case, names) in zip(map_in_order(lambda job: work(*job), left, label), left, strict=True):
        new = {_key(case, name): json.dumps(record) for name, record in zip(names, records, strict=True)}
        with store:
            store.executemany("REPLACE INTO finished VALUES (?, ?)", new.items())
        done |= new
    for case, names in jobs:
        yield from ({**case, "analysis": name, **json.loads(done[_key(case, name)])} for name in names)


def _key(case: Record, name: str) -> str:
    return json.dumps([__version__, case, name], sort_keys=True)
