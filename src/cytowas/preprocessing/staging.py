"""Finished samples on disk, so that memory does not grow with a study and a rerun resumes it."""

import hashlib
import shutil
import tempfile
import uuid
import weakref
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cytowas import __version__
from cytowas.io.arrays.idat_folder import Pair
from cytowas.numerics import Floats, Integers

VALUE = np.dtype("<f4")
Record = dict[str, np.ndarray]
"""The small arrays that are kept beside a sample's values."""


class Staging:
    """A folder of finished steps. Without a path it is temporary, and lasts as long as this object.

    A step leaves four bytes for each probe, and a record.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder.absolute() if folder else Path(tempfile.mkdtemp(prefix="cytowas-"))
        if folder is None:
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def place(self, *dependencies: object) -> Path:
        """Where a step's values go. The name changes with everything that they depend on."""
        identity = repr([__version__, *dependencies])
        return self.folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.betas"


def finish(place: Path, n_probes: int, step: Callable[[], tuple[np.ndarray, Record]]) -> tuple[Record, bool]:
    """Run a step and keep what it gives, unless that was done before. Gives its record, and whether it was."""
    try:
        if place.stat().st_size == n_probes * VALUE.itemsize:
            return read_record(place), True
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        pass
    values, record = step()
    place.parent.mkdir(parents=True, exist_ok=True)
    place.write_bytes(values.data)
    # The record arrives last, by a rename, so a step that has one is whole.
    partial = place.with_name(f"{uuid.uuid4().hex}.partial.npz")
    np.savez(partial, **record)  # type: ignore[arg-type]
    partial.replace(place.with_suffix(".npz"))
    return record, False


def read_record(place: Path, *fields: str) -> Record:
    """Some fields of a finished step's record; by default all."""
    with place.with_suffix(".npz").open("rb") as file, np.load(file) as saved:
        return {field: saved[field] for field in fields or saved}


def fingerprint(pair: Pair) -> str:
    """Text that changes when either of a sample's files does."""
    return repr(
        [
            (path.parent.resolve() / path.name, path.stat().st_size, path.stat().st_mtime_ns)
            for path in (pair.green, pair.red)
        ]
    )


@dataclass(frozen=True)
class StagedRows:
    """Hands out rows of CpGs from one file for each sample."""

    staging: Staging
    places: list[Path]
    n_probes: int

    def __getitem__(self, rows: slice | Integers) -> Floats:
        positions = np.arange(*rows.indices(self.n_probes)) if isinstance(rows, slice) else rows
        values = np.empty((len(self.places), len(positions)), VALUE)
        if len(positions):
            local = positions - positions[0]
            span = np.empty(local[-1] + 1, VALUE)
            for sample, place in zip(values, self.places, strict=True):
                with place.open("rb") as file:
                    file.seek(int(positions[0]) * VALUE.itemsize)
                    file.readinto(span.data)
                sample[:] = span if len(span) == len(local) else span[local]
        return values.T
