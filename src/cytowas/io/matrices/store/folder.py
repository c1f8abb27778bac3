"""The files of a store, in Zarr format 2, each checked against its checksum as it is read.

Zarr's own library reads a lost chunk as its fill value, and has no place to check a file before decoding it.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from cytowas.io.matrices.anndata_layout import CHUNK_ROWS, Column, Element

_COMPRESSOR = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0}
# Version 1 left the choice to Zarr. Other codecs are never loaded, since one of them would run code.
_COMPRESSORS = ("blosc", "zstd")
_TEXT = "|O"


def as_json(value: Any) -> bytes:
    """A metadata file's bytes, which are always the same for the same value."""
    return json.dumps(value, indent=1).encode()


@dataclass(frozen=True)
class FolderWriter:
    """Writes files and collects their checksums, by path within the folder."""

    path: Path
    checksums: dict[str, str] = field(default_factory=dict)

    def add(self, element: Element) -> None:
        """Write a group, or a compressed array of one dimension."""
        import numcodecs

        name, attributes, values = element
        if values is None:
            self._write(f"{name}/.zgroup", as_json({"zarr_format": 2}))
            self._write(f"{name}/.zattrs", as_json(attributes))
            return
        is_text, rows = isinstance(values, pd.Index), min(max(len(values), 1), CHUNK_ROWS)
        filters = [{"id": "vlen-utf8"}] if is_text else None
        dtype, fill = (_TEXT, "") if is_text else (values.dtype.str, None)
        layout = {"shape": [len(values)], "chunks": [rows], "dtype": dtype, "fill_value": fill, "order": "C"}
        self.describe_array(name, attributes, layout | {"filters": filters, "compressor": _COMPRESSOR})
        for number, start in enumerate(range(0, len(values), rows)):
            # Zarr pads the last chunk to the length of the others.
            chunk = np.resize(np.asarray(values[start : start + rows]), rows)
            plain = numcodecs.VLenUTF8().encode(chunk) if is_text else chunk
            self._write(f"{name}/{number}", numcodecs.get_codec(_COMPRESSOR).encode(plain))

    def describe_array(self, name: str, attributes: dict[str, Any], layout: dict[str, Any]) -> None:
        """Write an array's metadata."""
        self._write(f"{name}/.zarray", as_json({"zarr_format": 2, "filters": None, "compressor": None} | layout))
        self._write(f"{name}/.zattrs", as_json(attributes))

    def _write(self, name: str, data: bytes) -> None:
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_bytes(data)
        self.checksums[name] = xxh3_64_hexdigest(data)


@dataclass(frozen=True)
class FolderReader:
    """Reads files, raising ``ValueError`` for one that is not as it was written."""

    path: Path
    checksums: dict[str, str] | None
    """``None`` for format version 1."""

    def has(self, name: str) -> bool:
        """Whether the store was written with this file."""
        return (self.path / name).exists() if self.checksums is None else name in self.checksums

    def read(self, name: str) -> bytes:
        data = (self.path / name).read_bytes()
        if self.checksums is not None and xxh3_64_hexdigest(data) != self.checksums[name]:
            raise ValueError(f"{name} does not match its checksum")
        return data

    def metadata(self, name: str) -> Any:
        return json.loads(self.read(name))

    def array(self, name: str) -> Column:
        """An array of one dimension."""
        import numcodecs

        layout = self.metadata(f"{name}/.zarray")
        (length,), (rows,), dtype = layout["shape"], layout["chunks"], layout["dtype"]
        if layout["compressor"]["id"] not in _COMPRESSORS:
            raise ValueError(f"{name} is not compressed as it was written")
        codec = numcodecs.get_codec(layout["compressor"])
        chunks = (codec.decode(self.read(f"{name}/{number}")) for number in range(-(-length // rows)))
        if dtype == _TEXT:
            text = [pa.array(numcodecs.VLenUTF8().decode(chunk), pa.large_string()) for chunk in chunks]
            values = pd.Index(pa.chunked_array(text, pa.large_string())[:length], dtype=str)
        else:
            values = np.empty(length, dtype)
            for start, chunk in zip(range(0, length, rows), chunks, strict=True):
                values[start : start + rows] = np.frombuffer(chunk, dtype)[: length - start]
        return values
