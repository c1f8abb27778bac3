"""The lines of a plain or compressed text file, within limits on its size."""

import gzip
import itertools
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes
from isal import isal_zlib
from xopen import xopen

from cytowas.errors import InputError

LONGEST_LINE = 2**26
"""Characters. A row with all the CpGs of the largest array at full precision is a third of this."""
LARGEST_TABLE = 2**30
"""Characters in a file that is read whole: a sheet, a list or gene sets. Matrices are streamed."""
# Methylation values pack to a quarter of their size, and a matrix that is nearly all missing to a thirtieth.
_MOST_UNPACKING, _ANY_UNPACKING = 200, 2**26
_USUAL_UNPACKING, _LINE_COST = 10, 40
"""The second is how many characters take as long to read as one more line."""
# In order of trust: almost any bytes pass as Windows-1252.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_BYTES = 2**16

DAMAGE: tuple[type[Exception], ...] = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error, isal_zlib.error)  # type: ignore[assignment]
"""What unpacking a damaged file raises."""
_FAULTS: tuple[type[Exception], ...] = (*DAMAGE, OSError)


@contextmanager
def open_lines(path: Path, streamed: bool = False) -> Iterator[Iterator[str]]:
    """The file's lines, with their endings. Only a file that is ``streamed`` may pass :data:`LARGEST_TABLE`."""
    try:
        with xopen(path, "rb", threads=0) as raw:
            head = raw.read(_HEAD_BYTES)
        # A head that ends inside a character would not pass as UTF-8.
        head = head if len(head) < _HEAD_BYTES else head.rpartition(b"\n")[0] or head
        matches = from_bytes(head, cp_isolation=_ENCODINGS, threshold=1, enable_fallback=False)
        match = min(matches, key=lambda found: _ENCODINGS.index(found.encoding), default=None)
        with xopen(path, "rt", encoding=match.encoding if match else "utf_8", threads=0) as stream:
            yield _within_limits(stream, path, streamed)
    except UnicodeError as error:
        raise InputError(f"{path} is not text that can be read. Save it as CSV in UTF-8.") from error
    except _FAULTS as error:
        # bzip2 reports damage as an OSError, but without the system's error number.
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{path} is cut short or damaged ({error}). Download or save it again.") from error


def check_unpacked(path: Path, size: int) -> None:
    """Refuse a compressed file that has given far more than data of its size could."""
    if size > max(_MOST_UNPACKING * path.stat().st_size, _ANY_UNPACKING):
        raise InputError(
            f"{path} unpacks to over {_MOST_UNPACKING} times its size, which is the limit. If it does hold data, "
            "save it as plain text."
        )


def unpacked_pieces(path: Path, size: int) -> Iterator[bytes]:
    """A plain or compressed file's bytes, in pieces of about ``size`` that end with a line if one ends near."""
    with xopen(path, "rb", threads=0) as stream:
        for count in itertools.count():
            check_unpacked(path, count * size)
            if not (piece := stream.read(size) + stream.readline(size)):
                return
            yield piece


def _within_limits(stream: IO[str], path: Path, streamed: bool) -> Iterator[str]:
    characters, next_check, stored, measured = 0, 0, path.stat().st_size, False
    for number, line in enumerate(iter(partial(stream.readline, LONGEST_LINE), "")):
        if len(line) >= LONGEST_LINE:
            raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters, which is the limit.")
        characters += len(line)
        if characters > next_check:
            next_check = characters + 2**20
            # Lines are slow to reach the limit, so a file that packs unusually well is measured at once, in bulk.
            if not measured and characters + _LINE_COST * number > _USUAL_UNPACKING * stored:
                measured = all(unpacked_pieces(path, 2**20))
            if not streamed and max(characters, stored) > LARGEST_TABLE:
                raise InputError(
                    f"{path} has over {LARGEST_TABLE:,} characters, which is the limit for anything but a matrix of "
                    "methylation values. Was it given in the wrong place?"
                )
        yield line.removeprefix("\ufeff")
