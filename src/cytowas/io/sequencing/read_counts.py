"""One sample's bisulfite or nanopore read counts: a Bismark coverage file or a bedMethyl file."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from cytowas.errors import InputError
from cytowas.io.annotation.genome import as_chromosomes, loci
from cytowas.io.text.lines import DAMAGE, unpacked_pieces
from cytowas.numerics import Integers

ENDING = re.compile(r"(\.bismark)?(?P<zero>\.zero)?\.(?P<kind>cov|bed|bedmethyl)(\.txt)?(\.gz)?$", re.IGNORECASE)
_BATCH_BYTES = 2**24
_FAULTS: tuple[type[Exception], ...] = (ValueError, KeyError, OSError, *DAMAGE)
_PREAMBLE = re.compile(rb"\A(?:\xef\xbb\xbf)?(?:(?:(?:#|track|browser|chrom\b|chr\s).*|[ \t\r]*)\n)*+")


class Counts(NamedTuple):
    """Reads at each position, in genome order."""

    sites: Integers
    """As :func:`cytowas.io.annotation.genome.loci`, without repeats."""
    methylated: Integers
    depth: Integers
    stranded: bool
    """Whether both strands are already counted at the C. If not, the reverse strand's reads are at the G."""


def read_counts(path: Path) -> Counts:
    """Read a file whose name matches :data:`ENDING`. Unplaced contigs are left out."""
    ending = ENDING.search(path.name)
    is_bed = bool(ending and ending["kind"].lower() != "cov")
    try:
        parts = [
            _bed(batch) if is_bed else _coverage(batch, bool(ending and ending["zero"])) for batch in _batches(path)
        ]
        sites, methylated, depth = (np.concatenate([part[field] for part in parts]) for field in range(3))
    except InputError:
        raise
    except _FAULTS as error:
        layout = "bedMethyl (11 columns or more)" if is_bed else "Bismark coverage (6 columns)"
        raise InputError(f"{path} is cut short, or is not {layout}: {error!s:.200}") from error
    if ((methylated < 0) | (methylated > depth)).any():
        raise InputError(f"{path} has rows whose methylated reads are negative or more than all their reads.")
    kept = np.flatnonzero((sites >= 0) & (depth > 0))
    if not len(kept):
        raise InputError(f"{path} has no reads on chromosomes named like 1 or chr1.")
    order = kept[np.argsort(sites[kept], kind="stable")]
    starts = np.flatnonzero(np.diff(sites[order], prepend=-1))
    totals = (np.add.reduceat(reads[order], starts, dtype=np.int32) for reads in (methylated, depth))
    return Counts(sites[order[starts]], next(totals), next(totals), all(part.stranded for part in parts))


def _batches(path: Path) -> Iterator[pd.DataFrame]:
    pieces = unpacked_pieces(path, _BATCH_BYTES)
    for data in chain([_PREAMBLE.sub(b"", next(pieces, b""), count=1)], pieces):
        # Some versions of modkit separate the last columns with spaces.
        options = csv.ReadOptions(autogenerate_column_names=True, use_threads=False, block_size=len(data) + 1)
        table = csv.read_csv(pa.py_buffer(data.replace(b" ", b"\t")), options, csv.ParseOptions(delimiter="\t"))
        yield table.select(range(min(table.num_columns, 11))).to_pandas()


def _integers(column: pd.Series) -> Integers:
    if not pd.api.types.is_integer_dtype(column):
        raise ValueError(f"column {int(str(column.name)[1:]) + 1} does not hold whole numbers")
    return column.to_numpy(np.int64)


def _coverage(rows: pd.DataFrame, from_zero: bool) -> Counts:
    if rows.shape[1] != 6:
        raise ValueError(f"it has {rows.shape[1]} columns")
    start, end, methylated, unmethylated = (_integers(rows[f"f{i}"]) for i in (1, 2, 4, 5))
    # After coverage2cytosine --merge_CpG, a row spans both bases.
    merged = bool((end - start == 1 + from_zero).all())
    return Counts(loci(as_chromosomes(rows["f0"]), start + from_zero), methylated, methylated + unmethylated, merged)


def _bed(rows: pd.DataFrame) -> Counts:
    if rows.shape[1] < 11:
        raise ValueError(f"it has {rows.shape[1]} columns")
    # modkit writes a row for each kind of modification; 5mC is "m", and "C" is any on a cytosine.
    other = rows["f3"].astype(str).str.fullmatch(r"([abcefghno]|\d{5,})(,.*)?")
    rows = rows[~other]
    depth = _integers(rows["f9"])
    methylated = np.rint(depth * rows["f10"].to_numpy(float, na_value=-100) / 100).astype(np.int64)
    sites = loci(as_chromosomes(rows["f0"]), _integers(rows["f1"]) + 1 - (rows["f5"] == "-").to_numpy())
    return Counts(sites, methylated, depth, True)
