"""Draws a report's figures on several cores.

Matplotlib holds the interpreter's lock, so threads gain nothing, and a new process would take longer to load it and
to be sent the results than to draw. A fork has both already. It is safe only where no other thread can hold a lock,
so it is kept to the command on Linux; elsewhere the figures are drawn one after another, and are the same.
"""

import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import IO, TypeVar

from cytowas.matrix.resources import MIB, current, spare_memory
from cytowas.option_names import in_command

T = TypeVar("T")
R = TypeVar("R")
# The pages that a fork copies, and the arrays of a plot of a million CpGs.
_PER_PROCESS = 150 * MIB


def map_forked(function: Callable[[T], R], pieces: Sequence[T]) -> list[R]:
    """``map`` in as many processes as the run has threads. ``function`` must change nothing in memory."""
    done: dict[int, R] = {}
    if sys.platform == "linux" and in_command.get() and threading.active_count() == 1:
        forks = int(min(current.get().threads - 1, len(pieces) - 1, spare_memory() / _PER_PROCESS))
        done = _shared(lambda number: function(pieces[number]), len(pieces), forks) if forks > 0 else {}
    # What a fork failed to do is done here, where any error reaches the user.
    return [done[number] if number in done else function(piece) for number, piece in enumerate(pieces)]


def _shared(function: Callable[[int], R], n_pieces: int, forks: int) -> dict[int, R]:
    """This process and its forks each take the next piece's number from a pipe, until it is empty."""

    def work() -> dict[int, R]:
        return {number: function(number) for (number,) in iter(lambda: queue.read(1), b"")}

    with ExitStack() as stack:
        queue, filling = _pipe(stack)
        with filling:
            filling.write(bytes(range(min(n_pieces, 256))))
        answers = []
        with suppress(OSError):
            for _ in range(forks):
                answers.append(_fork(work, stack))
        done = work()
        for answer in answers:
            with suppress(EOFError, pickle.UnpicklingError):
                done |= pickle.loads(answer.read())
        return done


def _fork(work: Callable[[], object], stack: ExitStack) -> IO[bytes]:
    """Start ``work`` in a process that ends with ``stack``, and return the pipe that its pickled result comes by."""
    answer, answering = _pipe(stack)
    parent = os.getpid()
    try:
        # Python also counts Arrow's threads, which are idle, and which Arrow replaces in a fork.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            answer.close()
            answering.write(pickle.dumps(work()))
    finally:
        # However a fork ends, it must not go on to run, or to clean up after, the rest of the command.
        if os.getpid() != parent:
            os._exit(0)
    stack.callback(_end, child)
    answering.close()
    return answer


def _end(child: int) -> None:
    # Where the command was started with SIGCHLD ignored, the system has removed a finished process already.
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _pipe(stack: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return stack.enter_context(os.fdopen(reading, "rb", 0)), stack.enter_context(os.fdopen(writing, "wb", 0))
