"""A folder with one table of beta values for each sample, as the GDC and methylprep write them."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import look_like_cpgs
from cytowas.io.matrices.columns import only_beta_column
from cytowas.io.matrices.headers import with_one_header
from cytowas.io.text.delimited import is_number, open_table
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.spool import Shelf, Turned
from cytowas.numerics import Floats

_TEXT = re.compile(r"(?i)([^.].*?)(?:_processed)?\.(?:txt|csv|tsv)(?:\.gz)?")


def sample_name(path: Path) -> str:
    """``S1`` for ``S1_processed.csv`` or ``S1.level3betas.txt``."""
    return _stem(path).partition(".")[0]


def read_sample_files(folder: Path, read: Callable[[Path], BlockMatrix]) -> BlockMatrix | None:
    """The samples' files at any depth, each ``read`` as a matrix and joined by CpG; ``None`` if there are none."""
    texts = sorted(path for path in folder.rglob("*") if _TEXT.fullmatch(path.name) and path.is_file())
    with journal.recording(logged=False):
        paths = list(filter(_is_one_sample, texts))
    if not paths:
        return None
    namings = (sample_name, _stem, lambda path: path.parent.name)
    names = next((names for name in namings if len(set(names := list(map(name, paths)))) == len(paths)), None)
    if names is None:
        repeated = [
            path for path, again in zip(paths, pd.Index(map(_stem, paths)).duplicated(False), strict=True) if again
        ]
        raise InputError(f"{listing(repeated, 4)} have the same names. Keep one file for each sample.")

    shelf, undetected = Shelf(), 0
    rows: list[pd.Index] = []
    for path in paths:
        with journal.recording(logged=False) as entries:
            matrix = read(path)
        if matrix.shape[1] != 1:
            raise InputError(f"{path} has {matrix.shape[1]} columns of values, where the other files have one.")
        undetected += entries.counts.get("values_not_detected", 0)
        shelf.put(matrix.read()[:, 0])
        rows.append(next((cpgs for cpgs in rows[-1:] if cpgs.equals(matrix.cpgs)), matrix.cpgs))
    cpgs = rows[0]
    for path, own in zip(paths, rows, strict=True):
        if own is not rows[0]:
            if own.has_duplicates or cpgs.has_duplicates:
                raise InputError(f"{path} has other CpGs than {paths[0]}, and one of them lists a CpG twice.")
            cpgs = cpgs.union(own, sort=False)

    def aligned() -> Iterator[Floats]:
        for number, own in enumerate(rows):
            values = np.full((1, len(cpgs)), np.nan)
            values[0, slice(None) if own is cpgs else cpgs.get_indexer(own)] = shelf.get(number)
            yield values

    failed = f"; {counted(undetected, 'value')} that failed detection became missing" if undetected else ""
    journal.count("values_not_detected", undetected)
    journal.note(f"Read {counted(len(paths), 'sample')} from {folder}, each named after its file{failed}.")
    if others := sorted(set(texts) - set(paths)):
        journal.warn(
            f"Left out {counted(len(others), 'file')} with no single sample: {listing(p.name for p in others)}."
        )
    if short := [name for name, own in zip(names, rows, strict=True) if len(own) < len(cpgs)]:
        journal.warn(f"The files of {listing(short)} lack some of the {len(cpgs):,} CpGs, which are missing for them.")
    return BlockMatrix(cpgs, pd.Index(names, name="sample"), Turned(aligned()), matrix.scale)


def _stem(path: Path) -> str:
    return match[1] if (match := _TEXT.fullmatch(path.name)) else path.stem


def _is_one_sample(path: Path) -> bool:
    """Judged by the first rows. A file that cannot be unpacked is an error, since it may be a sample's."""
    try:
        with open_table(path, streamed=True) as opened:
            table = with_one_header(opened)
    except InputError as error:
        if "cut short" in str(error):
            raise
        return False
    if not look_like_cpgs([row[0] for row in table.head]):
        return False
    values = [row[-1] for row in table.head]
    measured = len(table.names) == 2 and all(map(is_number, values)) and not all(map(str.isdigit, values))
    return measured or only_beta_column(pd.Index(table.names)) is not None
