"""Illumina's IDAT files: the mean intensity at each bead address, in one colour channel."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from cytowas.errors import InputError
from cytowas.io.text.lines import DAMAGE

_FAULTS: tuple[type[Exception], ...] = (*DAMAGE, struct.error)
_HEADER = struct.Struct("<4sqi")
_FIELD = struct.Struct("<Hq")
_COUNT, _ADDRESSES, _MEANS, _BEADS, _BARCODE, _POSITION = 1000, 102, 104, 107, 402, 404
_BYTES_PER_ADDRESS = {_ADDRESSES: 4, 103: 2, _MEANS: 2, _BEADS: 1, 200: 4}
# The largest array has 1.1 million addresses, in 14 MB. Nothing is read or allocated on a claim past these.
_MOST_FIELDS, _MOST_ADDRESSES, _MOST_BYTES = 256, 5_000_000, 2**27
_MOST_TRAILING_BYTES = 2**16


class Idat(NamedTuple):
    """One file's contents."""

    addresses: NDArray[np.int32]
    means: NDArray[np.uint16]
    """Widen these before adding them."""
    beads: NDArray[np.uint8] | None
    """The beads behind each mean, if the file counts them."""
    well: tuple[str, str]
    """The chip's barcode and the position on it, as the scanner recorded them; empty if it did not."""


class _Contents(NamedTuple):
    offsets: dict[int, int]
    n_addresses: int
    least_bytes: int


def count_addresses(path: Path) -> int:
    """Check that a file is a whole IDAT, normally from its header alone, and count its addresses."""
    with _opened(path) as (stream, stated_bytes):
        contents = _read_contents(stream, path)
        if not 0 <= stated_bytes - contents.least_bytes <= _MOST_TRAILING_BYTES:
            _read_to_end(stream, contents, path)
    return contents.n_addresses


def read_idat(path: Path) -> Idat:
    """Read a version 3 IDAT, gzipped or not."""
    with _opened(path) as (stream, _):
        contents = _read_contents(stream, path)
        fields = {}
        wanted = contents.offsets.keys() & {_ADDRESSES, _MEANS, _BEADS, _BARCODE, _POSITION}
        for code in sorted(wanted, key=contents.offsets.__getitem__):
            stream.seek(contents.offsets[code])
            size = contents.n_addresses * _BYTES_PER_ADDRESS[code] if code in _BYTES_PER_ADDRESS else _text_size(stream)
            fields[code] = stream.read(size)
        _read_to_end(stream, contents, path)
    chip, position = (fields.get(code, b"").decode("latin-1").strip() for code in (_BARCODE, _POSITION))
    addresses, means = np.frombuffer(fields[_ADDRESSES], "<i4"), np.frombuffer(fields[_MEANS], "<u2")
    # Programs that write IDATs from other formats leave the counts at zero.
    beads = np.frombuffer(fields.get(_BEADS, b""), np.uint8)
    return Idat(addresses, means, beads if beads.any() else None, (chip, position))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BufferedIOBase, int]]:
    """The file's bytes, and how many it says there are: a whole gzip file ends with that number."""
    with path.open("rb") as file:
        packed, size = file.read(2) == b"\x1f\x8b", file.seek(0, 2)
        if packed and size >= 4:
            file.seek(-4, 2)
            size = int.from_bytes(file.read(4), "little")
        file.seek(0)
        try:
            with igzip.GzipFile(fileobj=file) if packed else file as stream:
                yield stream, size
        except _FAULTS as error:
            raise InputError(f"{path} is cut short or damaged. Copy or download it again.") from error


def _read_contents(stream: BufferedIOBase, path: Path) -> _Contents:
    header = stream.read(_HEADER.size)
    if header[:4] != b"IDAT":
        raise InputError(f"{path} is not an IDAT file: it {f'starts {header[:12]!r}' if header else 'is empty'}.")
    _, version, n_fields = _HEADER.unpack(header)
    if version != 3:
        raise InputError(f"{path} is an IDAT of version {version}; methylation arrays write version 3.")
    if not 0 < n_fields <= _MOST_FIELDS:
        raise InputError(f"{path} is damaged: its header claims {n_fields:,} fields.")
    offsets = dict(_FIELD.unpack(stream.read(_FIELD.size)) for _ in range(n_fields))
    if not {_COUNT, _ADDRESSES, _MEANS} <= offsets.keys():
        raise InputError(f"{path} has no bead addresses or intensities, so it is not from a methylation array.")
    if wild := [offset for offset in offsets.values() if not 0 <= offset < _MOST_BYTES]:
        raise InputError(f"{path} is damaged: its header claims a field at byte {wild[0]:,}.")
    stream.seek(offsets[_COUNT])
    (n,) = struct.unpack("<i", stream.read(4))
    if not 0 < n <= _MOST_ADDRESSES:
        raise InputError(f"{path} is damaged: its header claims {n:,} bead addresses.")
    return _Contents(offsets, n, max(start + n * _BYTES_PER_ADDRESS.get(code, 0) for code, start in offsets.items()))


def _text_size(stream: BufferedIOBase) -> int:
    """Barcodes and positions are under 128 bytes, so their variable-length size is one byte."""
    return struct.unpack("B", stream.read(1))[0] % 128


def _read_to_end(stream: BufferedIOBase, contents: _Contents, path: Path) -> None:
    """Make sure that every field is there. Reaching the end also has gzip verify its checksum."""
    stream.seek(contents.least_bytes - 1)
    if not stream.read(_MOST_TRAILING_BYTES):
        raise InputError(
            f"{path} is cut short: its header describes {contents.n_addresses:,} addresses in "
            f"{contents.least_bytes:,} bytes. Copy or download it again."
        )
