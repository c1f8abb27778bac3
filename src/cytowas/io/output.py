"""Writing results: tables that are safe in a spreadsheet, and folders that appear whole or not at all."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import pandas as pd
from filelock import FileLock, Timeout
from xxhash import xxh3_64_hexdigest

from cytowas.errors import InputError, listing
from cytowas.io.csv_lines import FORMULA, csv_lines
from cytowas.matrix.executor import map_in_order
from cytowas.stopping import stop_if_asked

RECORD = "run.json"
_ZARR_MARKS = (".zgroup", "zarr.json")
_CELLS_PER_PIECE = 2**19
_Text = TypeVar("_Text", pd.Index, pd.Series)


def write_csv(
    frame: pd.DataFrame, stream: IO[bytes], header: bool = True, delimiter: str = ",", rounded: bool = False
) -> None:
    """Write a table; a named index is its first column. Numbers keep every digit, or if ``rounded`` eight.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    frame = frame.reset_index(drop=frame.index.name is None, allow_duplicates=True)
    if header:
        names = [re.sub(FORMULA, r"'\1", str(name)) for name in frame.columns]
        stream.write(pd.DataFrame(columns=names).to_csv(index=False, sep=delimiter, lineterminator="\n").encode())
    rows = _CELLS_PER_PIECE // max(frame.shape[1], 1) + 1
    pieces = [frame.iloc[start : start + rows] for start in range(0, len(frame) if frame.size else 0, rows)]
    if rounded:
        from cytowas.io.csv_rounded import rounded_lines
    for lines in map_in_order(partial(rounded_lines if rounded else csv_lines, delimiter=delimiter), pieces):
        stream.write(lines)


def unguarded(text: _Text) -> _Text:
    """Text without the apostrophe that :func:`write_csv` adds, so that saved tables read back as they were."""
    return text.str.replace(FORMULA.replace("^", "^'"), r"\1", regex=True)


def check_folder(folder: Path) -> None:
    """Refuse, before any work is done, an output folder that cannot be written, or that is part of a store."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so {folder} cannot be the output folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not writable. Choose another output folder.")
    if stores := [path for path in _with_parents(nearest) if any((path / mark).exists() for mark in _ZARR_MARKS)]:
        raise InputError(f"Output cannot go inside the store {stores[-1]}, which it would damage. Write it elsewhere.")


def check_free(
    folder: Path, command: str, outputs: Iterable[str] = (), inputs: Iterable[str | os.PathLike[str]] = ()
) -> list[str]:
    """Refuse a folder where ``run.json`` or ``outputs`` would overwrite an input, or a file that is not the command's.

    Returns the names that an earlier run of the command left, and that may be replaced.
    """
    given = {Path(path).resolve() for path in inputs}
    # A folder of IDATs or read counts may be the working folder, but a saved result is a unit.
    for path in given.intersection(folder.resolve().parents):
        if (path / RECORD).exists():
            raise InputError(f"Output cannot go inside {path}, which is an input. Write it elsewhere.")
    protected = {place for path in given for place in _with_parents(path)}
    earlier = [name for name in _earlier_outputs(folder, command) if (folder / name).resolve() not in protected]
    if foreign := [name for name in (*outputs, RECORD) if os.path.lexists(folder / name) and name not in earlier]:
        raise InputError(
            f"{folder} already has {listing(foreign)}, which this run would overwrite. Choose another output folder."
        )
    return earlier


@contextmanager
def reserved(destination: Path) -> Iterator[None]:
    """Refuse other runs this output file or folder. The system lifts the lock when a process ends, however it ends."""
    name = f".cytowas-{xxh3_64_hexdigest(os.fsencode(destination.resolve()))}.lock"
    # The lock is in the nearest folder that existed when the first run began.
    folders = [path for path in _with_parents(destination) if path.is_dir()]
    place = next((path for path in folders if (path / name).exists()), folders[0]) / name
    lock = FileLock(place / "lock", blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {destination}. Wait for it, or choose another name.") from None
    except (NotImplementedError, OSError):
        # Some clusters' file systems have no locks, which is no reason to refuse the run.
        pass
    try:
        yield
    finally:
        lock.release()
        if not lock.is_locked:
            shutil.rmtree(place, ignore_errors=True)


@contextmanager
def output_folder(folder: Path, record: Mapping[str, Any]) -> Iterator[Path]:
    """Yield a staging folder; on success, move its files into ``folder`` along with ``run.json``.

    ``record`` has the run's ``command`` and the paths of its ``inputs``. The output of an earlier run
    of the same command is replaced. No other file is ever overwritten or removed.
    """
    check_folder(folder)
    with reserved(folder):
        check_free(folder, record["command"], inputs=record["inputs"].values())
        staging = (folder if folder.exists() else folder.absolute().parent) / f".cytowas-{uuid.uuid4().hex[:8]}.partial"
        try:
            staging.mkdir(parents=True)
            yield staging
            stop_if_asked()
            outputs = sorted(path.name for path in staging.iterdir())
            text = json.dumps({**record, "outputs": outputs}, indent=2, default=str, ensure_ascii=False)
            (staging / RECORD).write_text(text + "\n", encoding="utf-8")
            if folder.exists():
                _replace_contents(folder, staging, outputs, record)
            else:
                staging.rename(folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _with_parents(path: Path) -> list[Path]:
    return [path.resolve(), *path.resolve().parents]


def _replace_contents(folder: Path, staging: Path, outputs: list[str], record: Mapping[str, Any]) -> None:
    earlier = check_free(folder, record["command"], outputs, record["inputs"].values())
    # run.json leaves first and arrives last, so a folder that has it is complete.
    retired = staging / ".replaced"
    retired.mkdir()
    moves = [(folder / name, retired / name) for name in earlier]
    moves += [(staging / name, folder / name) for name in (*outputs, RECORD)]
    try:
        for done, (origin, destination) in enumerate(moves):  # noqa: B007
            origin.rename(destination)
    except BaseException:
        for origin, destination in reversed(moves[: done + 1]):
            if destination.exists() and not origin.exists():
                destination.rename(origin)
        raise


def _earlier_outputs(folder: Path, command: str) -> list[str]:
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        if record["command"] != command:
            return []
        return [RECORD, *(path.name for path in folder.iterdir() if path.name in record["outputs"])]
    except (OSError, ValueError, KeyError, TypeError):
        return []
