"""R's ``.rds`` and ``.rda`` files."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.io.annotation.cpg_ids import look_like_cpgs
from cytowas.io.text.lines import unpacked_pieces
from cytowas.matrix.resources import require_memory, spare_memory

R_ENDINGS = (".rds", ".rda", ".rdata")
# Measured: the parser holds up to four copies of the unpacked bytes, and makes Python objects of every string.
_COPIES, _PER_STRING = 4.2, 700
# How a string in ASCII or UTF-8 starts.
_STRING_MARKS = (b"\x00\x04\x00\x09", b"\x00\x00\x80\x09")


def read_r_table(path: Path, of_cpgs: bool) -> pd.DataFrame:
    """The file's matrix or data frame. Of several, the one with betas, or without ``of_cpgs`` the sheet."""
    from rdata.parser import parse_data

    from cytowas.io.matrices.r_objects import tables_in

    try:
        with warnings.catch_warnings():
            # The parser warns that unpacked bytes have no file ending, and of text with no stated encoding.
            warnings.simplefilter("ignore")
            found = list(tables_in(parse_data(_unpacked(path)).object, path.stem))
    except (MemoryError, InputError):
        raise
    except Exception as error:  # The parser lets through whatever a damaged file makes it raise.
        raise InputError(f"{path} cannot be read as an R data file ({error!r:.200}).") from error
    if not found:
        example = 'getBeta(x), "betas.rds"' if of_cpgs else 'as.data.frame(pData(x)), "samples.rds"'
        raise InputError(
            f"{path} holds no data frame, and no matrix with row and column names. In R, save that alone, as in "
            f"saveRDS({example})."
        )
    fitting = [entry for entry in found if len(found) == 1 or _has_cpgs(entry[1]) == of_cpgs]
    if len(fitting) > 1:
        fitting = [entry for entry in fitting if (_holds_betas(entry[1]) if of_cpgs else entry[2])]
    if len(fitting) != 1:
        names = listing(name for name, _, _ in fitting or found)
        raise InputError(f"{path} holds several tables ({names}). Save the one you mean with saveRDS.")
    if len(found) > 1:
        journal.note(f"Read {fitting[0][0]} from {path}.")
    return fitting[0][1]


def write_rds(frame: pd.DataFrame, path: Path) -> None:
    """Write an R data frame with row names."""
    import rdata

    plain = frame.set_axis(frame.index.astype(object), axis=0).set_axis(frame.columns.astype(object), axis=1)
    rdata.write_rds(path, plain, compression=None)


def _unpacked(path: Path) -> bytes:
    """The file's bytes, if there is memory to parse them. If not, they are only counted, to say how much would do."""
    unpacked, needed, room = io.BytesIO(), 0.0, spare_memory()
    for piece in unpacked_pieces(path, 2**23):
        needed += _COPIES * len(piece) + _PER_STRING * sum(map(piece.count, _STRING_MARKS))
        if needed <= room:
            unpacked.write(piece)
    if needed > room:
        unpacked.close()
        require_memory(needed + spare_memory() - room, f"Reading {path}, a format that is read whole,")
    return unpacked.getvalue()


def _holds_betas(table: pd.DataFrame) -> bool:
    """Unlike the intensities, M-values, detection p-values, annotation or results that may be saved beside them."""
    values = table.iloc[:: len(table) // 500 + 1].select_dtypes("number").to_numpy(float)
    seen = values[~np.isnan(values)]
    mostly_numbers = seen.size and 2 * values.shape[1] >= table.shape[1]
    return bool(mostly_numbers and seen.min() >= 0 and seen.max() <= 1 and np.median(seen) > 0.01)


def _has_cpgs(table: pd.DataFrame) -> bool:
    return any(
        look_like_cpgs(list(map(str, names[:200])))
        for names in (table.index, table.columns, *table.iloc[:200, :1].T.to_numpy())
    )
