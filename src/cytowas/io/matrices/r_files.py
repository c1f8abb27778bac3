"""R's ``.rds`` and ``.rda`` files."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.io.annotation.cpg_ids import look_like_cpgs
from cytowas.io.text.lines import unpacked_pieces

R_ENDINGS = (".rds", ".rda", ".rdata")


def read_r_table(path: Path, of_cpgs: bool) -> pd.DataFrame:
    """The file's matrix or data frame. Of several, the one that has CpG IDs, or without ``of_cpgs`` has none."""
    import rdata

    try:
        with warnings.catch_warnings():
            # The reader warns of each R class that it does not know, and of text with no stated encoding.
            warnings.simplefilter("ignore")
            read = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
            unpacked = io.BytesIO()
            unpacked.writelines(unpacked_pieces(path, 2**23))
            unpacked.seek(0)
            contents = read(unpacked, default_encoding="utf-8")
    except (MemoryError, InputError):
        raise
    except Exception as error:  # The parser lets through whatever a damaged file makes it raise.
        raise InputError(f"{path} cannot be read as an R data file ({error!r:.200}).") from error
    objects = contents if isinstance(contents, dict) else {path.stem: contents}
    tables = {str(name): table for name, value in objects.items() if (table := _as_table(value)) is not None}
    if not tables:
        raise InputError(
            f"{path} holds no data frame, and no matrix with row and column names. In R, save the values alone, as in "
            'saveRDS(getBeta(x), "betas.rds").'
        )
    fitting = [name for name, table in tables.items() if len(tables) == 1 or _has_cpgs(table) == of_cpgs]
    if len(fitting) != 1:
        raise InputError(f"{path} holds several tables ({listing(tables)}). Save the one you mean with saveRDS.")
    if len(tables) > 1:
        journal.note(f"Read {fitting[0]} from {path}.")
    return tables[fitting[0]]


def write_rds(frame: pd.DataFrame, path: Path) -> None:
    """Write an R data frame with row names."""
    import rdata

    plain = frame.set_axis(frame.index.astype(object), axis=0).set_axis(frame.columns.astype(object), axis=1)
    rdata.write_rds(path, plain, compression=None)


def _as_table(value: Any) -> pd.DataFrame | None:
    if isinstance(value, pd.DataFrame):
        numbered = pd.api.types.is_integer_dtype(value.index)
        return value.reset_index(drop=True) if numbered else value
    if getattr(value, "ndim", None) == 2 and len(getattr(value, "coords", ())) == 2:
        return pd.DataFrame(np.asarray(value), *(pd.Index(value[axis].to_numpy(), dtype=str) for axis in value.dims))
    return None


def _has_cpgs(table: pd.DataFrame) -> bool:
    return any(
        look_like_cpgs(list(map(str, names[:200])))
        for names in (table.index, table.columns, *table.iloc[:200, :1].T.to_numpy())
    )
