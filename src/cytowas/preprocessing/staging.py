"""Finished samples on disk, so that memory does not grow with a study and a rerun resumes it."""

import hashlib
import shutil
import tempfile
import uuid
import weakref
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cytowas import __version__
from cytowas.io.arrays.idat_folder import Pair
from cytowas.numerics import Floats, Integers

_VALUE = np.dtype("<f4")


class Summary(NamedTuple):
    """What is kept of a sample beside its beta values."""

    measures: Floats
    density: Floats
    snp_betas: Floats
    failed: NDArray[np.uint8]
    """Which probes were not detected, as packed bits."""
    problem: np.ndarray
    """Text: why it could not be normalised, or nothing."""


class Staging:
    """A folder of finished samples. Without a path it is temporary, and lasts as long as this object."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder.absolute() if folder else Path(tempfile.mkdtemp(prefix="cytowas-"))
        if folder is None:
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def place(self, pair: Pair, settings: str) -> Path:
        """Where a sample's betas go. The name changes with its files and with every setting."""
        identity = f"{__version__} {settings} {fingerprint(pair)}"
        return self.folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.betas"

    def load(self, place: Path, n_probes: int) -> Summary | None:
        """The summary of a sample that is already finished."""
        try:
            with place.with_suffix(".npz").open("rb") as file, np.load(file) as saved:
                whole = place.stat().st_size == n_probes * _VALUE.itemsize
                return Summary(*(saved[field] for field in Summary._fields)) if whole else None
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None

    def save(self, place: Path, betas: Floats, summary: Summary) -> None:
        """The summary arrives last, by a rename, so a sample that has one is whole."""
        self.folder.mkdir(parents=True, exist_ok=True)
        place.write_bytes(betas.astype(_VALUE, copy=False).data)
        partial = self.folder / f"{uuid.uuid4().hex}.partial.npz"
        np.savez(partial, **summary._asdict())
        partial.replace(place.with_suffix(".npz"))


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
        values = np.empty((len(self.places), len(positions)), _VALUE)
        if len(positions):
            local = positions - positions[0]
            span = np.empty(local[-1] + 1, _VALUE)
            for sample, place in zip(values, self.places, strict=True):
                with place.open("rb") as file:
                    file.seek(int(positions[0]) * _VALUE.itemsize)
                    file.readinto(span.data)
                sample[:] = span if len(span) == len(local) else span[local]
        return values.T
