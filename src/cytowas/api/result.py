"""What every verb shares: the record of its run, and a result that saves itself."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from cytowas import __version__
from cytowas.io import as_path
from cytowas.io.output import output_folder, write_csv
from cytowas.journal import Journal, recording
from cytowas.matrix.resources import require_memory, using
from cytowas.option_names import known_keywords
from cytowas.options import check_count

if TYPE_CHECKING:
    from cytowas.report.page import Page

REPORT = "report.html"
P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    """How a result was made."""

    command: str
    arguments: dict[str, Any]
    inputs: dict[str, str]
    """The arguments that are files, as absolute paths."""
    journal: Journal

    def resumed(self) -> AbstractContextManager[None]:
        """The run's threads and memory again, for work that its result leaves until it is asked for."""
        return using(self.arguments.get("threads"), self.arguments.get("memory"))


_running: ContextVar[Run] = ContextVar("run")
current_run = _running.get
"""The record of the verb that is running, for its result."""


def verb(command: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function a verb: it runs on the resources among its arguments, and they and its notes are recorded."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def recorded(*args: P.args, **kwargs: P.kwargs) -> R:
            call = signature(function).bind(*args, **kwargs)
            call.apply_defaults()
            given = call.arguments
            resources = using(given.get("threads"), given.get("memory"), given.get("scheduler"))
            with known_keywords(call.signature.parameters), recording() as journal, resources:
                check_count("seed", given.get("seed"), 0)
                require_memory(0, f"Even with no data, {command}")
                token = _running.set(Run(command, {k: _plain(v) for k, v in given.items()}, _inputs(given), journal))
                try:
                    return function(*args, **kwargs)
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


def _inputs(arguments: Mapping[str, Any]) -> dict[str, str]:
    given = dict(arguments) | {f"within {part}": panel for part, panel in (arguments.get("within") or {}).items()}
    for name in ("panel", "panels"):
        if isinstance(several := given.get(name), list | tuple):
            given |= {f"{name} {number}": source for number, source in enumerate(several, 1)}
    paths = {name: as_path(value) for name, value in given.items() if isinstance(value, str | os.PathLike) and value}
    # Path.exists raises for text that is too long for a file name, as a formula may be.
    return {name: str(path.absolute()) for name, path in paths.items() if os.path.exists(path)}  # noqa: PTH110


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

    def _write(self, folder: Path) -> None:
        for name, table in self._tables().items():
            with (folder / name).open("wb") as stream:
                write_csv(table, stream)

    @abstractmethod
    def _tables(self) -> dict[str, pd.DataFrame]:
        """The tables to save, by file name."""

    @abstractmethod
    def _summary(self) -> dict[str, Any]:
        """The headline facts, for ``run.json``."""

    @abstractmethod
    def _page(self) -> "Page":
        """The report. Import :mod:`cytowas.report` inside this method: Matplotlib is slow to load."""
