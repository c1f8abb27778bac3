"""The record of each finished analysis, from which an interrupted or extended plan goes on."""

import json
import os
import pickle
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from xxhash import xxh3_128, xxh3_128_hexdigest

from cytowas import __version__
from cytowas.association.disclosure import SHARE
from cytowas.association.inputs import Inputs
from cytowas.association.options import DataOptions
from cytowas.association.plans.jobs import Job
from cytowas.association.plans.layout import OWN_FILES, ShareLayout
from cytowas.errors import InputError, listing
from cytowas.io import as_path

ANALYSES, _RECORD = "analyses", "finished.json"


@dataclass(frozen=True)
class Finished:
    """What the plan's summary and report need of one analysis. Every value is one that JSON can hold."""

    name: str
    fingerprint: str
    summary: dict[str, Any]
    warnings: list[str]
    methods: list[Any]
    qq: list[list[float]]
    """Some ranks among the p-values, and the p-values there."""
    strongest: list[dict[str, Any]]
    shared: dict[str, Any]
    """The row of the shared summary."""
    table_one: list[dict[str, Any]]
    """The rows of the shared Table 1."""
    shared_file: str | None
    stamps: dict[str, list[int]] = field(default_factory=dict)
    """The size and time of each of its files, by its path in the plan's folder."""

    @classmethod
    def find(cls, root: Path, name: str, fingerprint: str) -> Self | None:
        """The record under ``root``, if it is of this analysis of these data and its files are as they were written."""
        with suppress(OSError, ValueError, TypeError):
            record = cls(**json.loads((root / ANALYSES / name / _RECORD).read_text(encoding="utf-8")))
            if (record.name, record.fingerprint) == (name, fingerprint) and record.stamps == record._stamped(root):
                return record
        return None

    def write(self, root: Path) -> None:
        """Mark the analysis as finished, once its files are in place. A record that is cut short is not found."""
        text = json.dumps(asdict(self) | {"stamps": self._stamped(root)}, default=lambda value: value.item())
        (root / ANALYSES / self.name / _RECORD).write_text(text, encoding="utf-8")

    def place(self, root: Path, destination: Path, shared_file: str, link: bool) -> None:
        """Give another folder the analysis's files. Links take no time or room, and leave ``root`` whole meanwhile."""
        transfer = _link if link else shutil.copy2
        folder, ignored = Path(ANALYSES, self.name), shutil.ignore_patterns(_RECORD)
        shutil.copytree(root / folder, destination / folder, ignore=ignored, copy_function=transfer)
        if self.shared_file:
            transfer(root / SHARE / self.shared_file, destination / SHARE / shared_file)
            if (exports := root / folder / SHARE).is_dir():
                shutil.copytree(exports, destination / SHARE / self.name, copy_function=transfer)
        self.shared_as(shared_file).write(destination)

    def shared_as(self, file: str) -> Self:
        """The record once its shared table, if it has one, is called this."""
        return replace(self, shared_file=self.shared_file and file)

    def _stamped(self, root: Path) -> dict[str, list[int]]:
        files = [path for path in _files_in(root / ANALYSES / self.name) if path.name != _RECORD]
        files += [root / SHARE / self.shared_file] if self.shared_file else []
        files += sorted((root / SHARE / self.name).glob("*"))
        return {path.relative_to(root).as_posix(): _stamp(path) for path in files}


def refuse_strangers(root: Path) -> None:
    """A plan's folders are replaced whole, which must not cost the user a file that they put there."""
    ours = {f"{SHARE}/{name}" for name in OWN_FILES}
    for record in root.glob(f"{ANALYSES}/*/{_RECORD}"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            ours |= {record.relative_to(root).as_posix(), *json.loads(record.read_text(encoding="utf-8"))["stamps"]}
    found = (path.relative_to(root).as_posix() for part in (ANALYSES, SHARE) for path in (root / part).rglob("[!.]*"))
    if strangers := sorted(name for name in found if name not in ours and not (root / name).is_dir()):
        raise InputError(
            f"{root} has {listing(strangers)}, which the plan did not write and would remove. Move that elsewhere, or "
            "choose another output folder."
        )


def fingerprints(jobs: Iterable[Job], data: DataOptions, inputs: Inputs, layout: ShareLayout) -> dict[Job, str]:
    """For each analysis, a hash of all that its files depend on. The methylation values are read for it."""
    matrix, digest = inputs.matrix, xxh3_128()
    for part in matrix.map(lambda block: xxh3_128(np.ascontiguousarray(block).data).digest(), label="Reading"):
        digest.update(part)
    digest.update("\n".join([*matrix.cpgs.tolist(), *matrix.samples.tolist()]).encode())
    others = {each.name: getattr(data, each.name) for each in fields(data) if each.name not in ("betas", "samples")}
    common = [__version__, inputs.sheet.to_csv(), matrix.annotation, others, layout.ending, layout.columns]
    digest.update(json.dumps(_described(common)).encode())
    models = {job.model: job.model.keys for job in jobs}
    start = {model: [digest.hexdigest(), model.name, _described(keys)] for model, keys in models.items()}
    return {
        job: xxh3_128_hexdigest(json.dumps([start[job.model], job.stratum, _described(job.changes)]).encode())
        for job in jobs
    }


def _described(value: Any) -> Any:
    """A value as JSON can hold it. A path comes with the size and time of its files."""
    if isinstance(value, Mapping):
        return [[str(key), _described(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    if isinstance(value, str | os.PathLike):
        # Path.exists raises for text that is too long for a file name.
        exists = bool(value) and os.path.exists(path := as_path(value))  # noqa: PTH110
        return [os.fspath(value), [_stamp(file) for file in _files_in(path)] if exists else None]
    if isinstance(value, pd.DataFrame):
        return [list(map(str, value.columns)), xxh3_128_hexdigest(pd.util.hash_pandas_object(value).to_numpy().data)]
    return value if isinstance(value, int | float | None) else xxh3_128_hexdigest(pickle.dumps(value))


def _files_in(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def _stamp(file: Path) -> list[int]:
    return [(status := file.stat()).st_size, status.st_mtime_ns]


def _link(file: Any, name: Any) -> None:
    try:
        os.link(file, name)
    except OSError:
        # Windows shares and memory sticks have no hard links.
        shutil.copy2(file, name)
