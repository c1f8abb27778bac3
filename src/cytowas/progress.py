"""Progress of long loops. Nothing is shown unless the command line installs a display."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(steps: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Pass ``steps`` through, advancing a bar named ``label``. An empty label shows no bar."""
    show = display.get()
    return show(steps, label, total) if show and label else steps
