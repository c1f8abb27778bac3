"""Stops the command on Ctrl-C, SIGTERM or a closed terminal, by an exception that removes temporary files."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_STOPPING = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_received: list[int] = []


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Handle those signals, unless the process was started to ignore them, as under ``nohup``."""

    def stop(number: int, _: object) -> None:
        _received.append(number)
        # A terminal and its shell each send SIGHUP, and the second must not interrupt the cleaning up.
        if len(_received) == 1 or number == signal.SIGINT:
            stop_if_asked()

    heeded = [number for number in _STOPPING if signal.getsignal(number) != signal.SIG_IGN]
    usual = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        _received.clear()
        for number, handler in usual.items():
            signal.signal(number, handler)


def stop_if_asked() -> None:
    """Raise a signal's exception again: pandas and NumPy swallow one that arrives at the wrong moment."""
    if _received:
        raise SystemExit(128 + _received[0])
