"""What every verb shares: the record of its run, and a result that saves itself."""

import os
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from functools import wraps
from inspect import signature
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import cloudpickle
import numpy as np
import pandas as pd

from cytowas import __version__
from cytowas.errors import InputError
from cytowas.io import as_path
from cytowas.io.matrices.anndata_files import is_anndata
from cytowas.io.output import output_folder, write_csv
from cytowas.journal import Journal, recording
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import require_memory, using
from cytowas.option_names import known_keywords
from cytowas.options import check_count

if TYPE_CHECKING:
    from cytowas.report.page import Page

REPORT = "report.html"
# A longer list is one of CpGs or samples.
_MOST_FILES = 10_000
P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
_PARTS = dict.fromkeys(["betas", "source", "sorted", "train", "shared_with"], "_matrix") | {
    "samples": "samples",
    "annotation": "annotation",
    "fractions": "fractions",
    "truth": "fractions",
}
"""By argument, the attribute of a result that is passed in its place."""


@dataclass(frozen=True)
class Run:
    """How a result was made."""

    command: str
    arguments: dict[str, Any]
    inputs: dict[str, str]
    """The arguments that are files, as absolute paths."""
    journal: Journal
    chosen: frozenset[str] = frozenset()
    """The arguments that differ from their defaults."""
    held: object = None
    """A snapshot of the caller's matrix, for a result that reads it later."""
    rounded: bool = False
    """Whether its tables are saved with eight significant digits, as those of a plan's analyses are."""

    def refuse_unused(self, names: str, unless: object, needed: str) -> None:
        """Refuse any of these arguments (separated by spaces) that was chosen, ``unless`` what it needs is there."""
        if not unless and (unused := [name for name in names.split() if name in self.chosen]):
            raise InputError(f"--{unused[0].replace('_', '-')} has no effect here: it needs {needed}.")

    def resumed(self) -> AbstractContextManager[None]:
        """The run's threads and memory again, for work that its result leaves until it is asked for."""
        return using(self.arguments.get("threads"), self.arguments.get("memory"))


_running: ContextVar[Run] = ContextVar("run")
current_run = _running.get
"""The record of the verb that is running, for its result."""


def verb(command: str, reads_later: bool = False) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function a verb: it runs on the resources among its arguments, and they and its notes are recorded.

    It then takes other verbs' results in place of tables. If its own result ``reads_later`` from ``betas``, it is
    given a snapshot of them.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def recorded(*args: P.args, **kwargs: P.kwargs) -> R:
            call = signature(function).bind(*args, **kwargs)
            call.apply_defaults()
            given, parameters = call.arguments, call.signature.parameters
            resources = using(given.get("threads"), given.get("memory"), given.get("scheduler"))
            with known_keywords(parameters), recording() as journal, resources:
                check_count("seed", given.get("seed"), 0)
                require_memory(0, f"Even with no data, {command}")
                plain = {name: _plain(value) for name, value in given.items()}
                chosen = frozenset(name for name in plain if plain[name] != _plain(parameters[name].default))
                run = Run(command, plain, files_among(given), journal, chosen)
                given.update({name: _as_input(name, value) for name, value in given.items()})
                if reads_later:
                    given["betas"] = _snapshot(given["betas"])
                token = _running.set(replace(run, held=given["betas"]) if reads_later else run)
                try:
                    return function(*call.args, **call.kwargs)
                finally:
                    _running.reset(token)

        return recorded

    return decorate


def keywords_of(options: Callable[P, T]) -> Callable[[Callable[[T], R]], Callable[P, R]]:
    """Call a function of one ``options`` dataclass with that class's own arguments, as ``help`` and mypy then show."""

    def decorate(function: Callable[[T], R]) -> Callable[P, R]:
        @wraps(function)
        def parsed(*args: P.args, **kwargs: P.kwargs) -> R:
            return function(options(*args, **kwargs))

        shown = signature(options).replace(return_annotation=signature(function).return_annotation)
        parsed.__signature__ = shown  # type: ignore[attr-defined]
        return parsed

    return decorate


def _as_input(name: str, value: Any) -> Any:
    """The part of a result that an argument stands for, such as the fractions of ``deconvolve``."""
    if not (isinstance(value, Result) and name in _PARTS):
        return value.to_frame() if name == "samples" and isinstance(value, pd.Series) else value
    if (part := getattr(value, _PARTS[name], None)) is None:
        raise InputError(f"This {type(value).__name__} has no {_PARTS[name].strip('_')} to serve as {name}=.")
    return part


def _snapshot(betas: Any) -> Any:
    """While a shallow copy of a data frame lives, pandas copies the original's values before it changes them.

    Files need none: text is parsed at once, and a store refuses to hand out values that have changed.
    """
    if isinstance(betas, pd.DataFrame):
        return betas.copy(deep=False)
    return betas.copy() if is_anndata(betas) and not betas.isbacked else betas


def files_among(arguments: Mapping[Any, Any], prefix: str = "") -> dict[str, str]:
    """The files among the arguments, in their lists and mappings, and behind the results among them."""
    files: dict[str, str] = {}
    for name, given in arguments.items():
        value = given.run.inputs if isinstance(given, Result) else given
        if isinstance(value, Mapping | list | tuple) and len(value) <= _MOST_FILES:
            items = value if isinstance(value, Mapping) else dict(enumerate(value, 1))
            files |= files_among(items, f"{prefix}{name} ")
        # Path.exists raises for text that is too long for a file name, as a formula may be.
        elif isinstance(value, str | os.PathLike) and value and os.path.exists(as_path(value)):  # noqa: PTH110
            files[f"{prefix}{name}"] = str(as_path(value).absolute())
    return files


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim < 2):
        return _plain(value.tolist())
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float | None) else f"<{type(value).__name__}>"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A store is pickled by its path. Other values may lie in temporary files, so they go in whole."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, BlockMatrix) and not obj.in_shared_files:
            return replace(obj, source=obj.read(), steps=()).__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        return super().reducer_override(obj)


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """The base of every result."""

    run: Run

    @property
    def counts(self) -> dict[str, int]:
        """How many things were dropped, clipped or imputed."""
        return dict(self.run.journal.counts)

    @property
    def notes(self) -> list[str]:
        """The run's warnings, and then what it decided."""
        return [*self.run.journal.warnings, *self.run.journal.notes]

    def save(self, folder: str | os.PathLike[str], *, report: bool = True) -> Path:
        """Write the tables, ``report.html`` and ``run.json``, all or none of them, and return the folder."""
        run, path = self.run, as_path(folder)
        record = {
            "command": run.command,
            "version": __version__,
            "arguments": run.arguments,
            "seed": run.arguments.get("seed"),
            "inputs": run.inputs,
            "summary": {name: None if value != value else value for name, value in self._summary().items()},
            **asdict(run.journal),
        }
        with run.resumed(), output_folder(path, record) as staging:
            self._write(staging)
            if report:
                (staging / REPORT).write_text(self.to_html(), encoding="utf-8")
        return path

    def to_html(self) -> str:
        """The report, as one self-contained page."""
        return self._page().render(self.run.journal)

    def __repr__(self) -> str:
        facts = ", ".join(f"{name}={value!r}" for name, value in self._summary().items())
        return f"{type(self).__name__}({facts})"

    def _repr_html_(self) -> str:
        """What a notebook shows: the headline facts, the warnings, and the start of the main table."""
        facts = [*self._summary().items(), *(("warning", text) for text in self.run.journal.warnings)]
        shown = [pd.DataFrame(facts).astype(str).to_html(header=False, index=False)]
        shown += [table.head().to_html(max_cols=20) for table in list(self._tables().values())[:1]]
        return f"<p><b>{type(self).__name__}</b></p>{''.join(shown)}"

    def __reduce__(self) -> tuple[Any, ...]:
        _Pickler(stream := BytesIO()).dump(vars(self) | {"run": replace(self.run, held=None)})
        return object.__new__, (type(self),), stream.getvalue()

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def _write(self, folder: Path) -> None:
        for name, table in self._tables().items():
            with (folder / name).open("wb") as stream:
                write_csv(table, stream, rounded=self.run.rounded)

    @abstractmethod
    def _tables(self) -> dict[str, pd.DataFrame]:
        """The tables to save, by file name."""

    @abstractmethod
    def _summary(self) -> dict[str, Any]:
        """The headline facts, for ``run.json``."""

    @abstractmethod
    def _page(self) -> "Page":
        """The report. Import :mod:`cytowas.report` inside this method: Matplotlib is slow to load."""
