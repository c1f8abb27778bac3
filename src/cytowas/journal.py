"""What a run decided, dropped, clipped or imputed.

Any layer writes here. Entries go to the ``cytowas`` logger as they happen, and into the journal
of the running verb, from where they reach its result, ``run.json`` and the report.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

logger = logging.getLogger("cytowas")


@dataclass(frozen=True)
class Journal:
    """The notes, warnings and counts of one run."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)


_current: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def recording() -> Iterator[Journal]:
    """Collect the entries written inside the block."""
    journal = Journal()
    token = _current.set(journal)
    try:
        yield journal
    finally:
        _current.reset(token)


def note(text: str) -> None:
    """Record a decision that the user may want to check."""
    logger.info(text)
    if journal := _current.get():
        journal.notes.append(text)


def warn(text: str) -> None:
    """Record something about the data that the user must see."""
    logger.warning(text)
    if journal := _current.get():
        journal.warnings.append(text)


def count(name: str, n: int) -> None:
    """Record how many things were dropped, clipped or imputed."""
    if journal := _current.get():
        journal.counts[name] = int(n)
