"""Stops the command on Ctrl-C, or on a batch system's SIGTERM, by an exception that removes temporary files."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_received: list[int] = []


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Handle both signals, unless the process was started to ignore them."""

    def stop(number: int, _: object) -> None:
        _received.append(number)
        stop_if_asked()

    heeded = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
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
