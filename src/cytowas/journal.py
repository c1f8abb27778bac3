"""What a run decided, dropped, clipped or imputed.

Any layer writes here. Entries go to the ``cytowas`` logger as they happen, and into the journal
of the running verb, from where they reach its result, ``run.json`` and the report.
"""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from cytowas.option_names import as_written

logger = logging.getLogger("cytowas")


@dataclass(frozen=True)
class Journal:
    """The notes, warnings and counts of one run."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class _Destination:
    journal: Journal | None = None
    logged: bool = True
    prefix: str = ""


_current: ContextVar[_Destination] = ContextVar("journal", default=_Destination())  # noqa: B039


@contextmanager
def recording(logged: bool = True) -> Iterator[Journal]:
    """Collect the entries written inside the block, and show them as they happen if they are to be ``logged``."""
    with _writing_to(_Destination(journal := Journal(), logged)):
        yield journal


def counts_under(name: str) -> AbstractContextManager[None]:
    """Record the block's counts as ``name.count``: for a second input that is read by the same code as the first."""
    return _writing_to(replace(_current.get(), prefix=f"{name}."))


def note(text: str) -> None:
    """Record a decision that the user may want to check."""
    _write(logging.INFO, as_written(text))


def warn(text: str) -> None:
    """Record something about the data that the user must see."""
    _write(logging.WARNING, as_written(text))


def count(name: str, n: int) -> None:
    """Record how many things were dropped, clipped or imputed. A later, different count is kept as ``name.2``."""
    if journal := (destination := _current.get()).journal:
        key, number = destination.prefix + name, 1
        while journal.counts.setdefault(key, int(n)) != n:
            number += 1
            key = f"{destination.prefix}{name}.{number}"


def _write(level: int, text: str) -> None:
    if (destination := _current.get()).logged:
        logger.log(level, text)
    if journal := destination.journal:
        (journal.notes if level == logging.INFO else journal.warnings).append(text)


@contextmanager
def _writing_to(destination: _Destination) -> Iterator[None]:
    token = _current.set(destination)
    try:
        yield
    finally:
        _current.reset(token)
