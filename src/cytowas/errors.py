"""The error raised for a user's mistake, and help with wording it."""

from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. The message says what was found and what to do."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the library's own frames would only bury the message."""
        return [f"{type(self).__name__}: {self}"]


def listing(items: Iterable[object], most: int = 5) -> str:
    """Name the first few items: ``a, b, c and 12 more``."""
    names = [str(item) for item in items]
    shown = ", ".join(name if len(name) <= 60 else f"{name[:57]}..." for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown or "none"


def counted(n: int, noun: str) -> str:
    """``1 sample``, ``1,200 samples``."""
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"
