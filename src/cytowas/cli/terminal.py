"""Messages and progress bars, on standard error."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from cytowas import progress
from cytowas.journal import logger
from cytowas.option_names import in_command


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def say(text: str) -> None:
    """Print a message. Control characters from users' files are shown, not obeyed."""
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text), file=sys.stderr)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the run's notes, with options as flags, and, on a terminal, its progress."""
    handler, level = _Messages(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    token = progress.display.set(_bar if sys.stderr.isatty() else None)
    naming = in_command.set(True)
    try:
        yield
    finally:
        in_command.reset(naming)
        progress.display.reset(token)
        logger.removeHandler(handler)
        logger.setLevel(level)


def _bar(steps: Iterable[Any], label: str, total: int | None) -> Iterator[Any]:
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = *Progress.get_default_columns()[:-1], TimeElapsedColumn()
    # Only the outermost loop gets a bar.
    token = progress.display.set(None)
    try:
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
            task = bars.add_task(label, total=total)
            for step in steps:
                yield step
                bars.advance(task)
    finally:
        progress.display.reset(token)
