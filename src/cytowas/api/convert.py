"""``cytowas.convert``."""

import os
from dataclasses import replace
from pathlib import Path

from cytowas import defaults, journal
from cytowas.api.result import verb
from cytowas.errors import counted, listing
from cytowas.io import Source, as_path
from cytowas.io.matrices.betas import read_betas
from cytowas.io.matrices.writing import KEEP_SHEET, check_destination, write_matrix
from cytowas.io.output import reserved
from cytowas.io.sheets.sample_sheet import sheet_for
from cytowas.matrix.scales import on_scale, record_clipping
from cytowas.options import Memory, Missing, Scale, Scheduler, Values, check_choice


@verb("convert")
def convert(
    source: Source,
    destination: str | os.PathLike[str],
    *,
    values: Values = defaults.VALUES,
    scale: Scale | None = None,
    samples: Source | None = None,
    annotation: Source | None = None,
    min_depth: int = defaults.MIN_DEPTH,
    missing: Missing = None,
    threads: int | None = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> Path:
    """Write a matrix in another format, and return its path. Nothing is overwritten.

    Parameters
    ----------
    source
        Any matrix that cytowas reads.
    destination
        Its ending names the format: ``.zarr``, ``.csv``, ``.csv.gz``, ``.parquet``, ``.h5ad`` or ``.rds``.
    values
        What ``source`` holds: ``"beta"``, ``"m"`` or ``"percent"``.
    scale
        What to write: ``"beta"`` or ``"m"``. By default, what was read.
    samples
        A sample sheet, for a ``.zarr`` or ``.h5ad`` to carry. Only the samples that it lists are written.
    annotation
        Positions and genes, for a ``.zarr`` or ``.h5ad`` to carry. It also names sequenced CpGs.
    min_depth
        For sequencing, the fewest reads behind a value.
    missing
        Codes for missing values in the sample sheet, as ``[-9, 888]``, or for one column ``{"bmi": 888}``.
    threads, memory
        The most that the process may use, such as 8 and ``"4G"``; by default all available.
    scheduler
        A Dask scheduler's address or a client, whose workers share this machine's files.
    """
    path = as_path(destination)
    check_destination(path)
    if scale is not None:
        check_choice("scale", scale, Scale)
    with reserved(path):
        matrix = read_betas(source, values=values, annotation=annotation, min_depth=min_depth)
        if samples is not None or missing is not None:
            sheet = sheet_for(matrix, samples, missing=missing)
            matrix = replace(matrix.select_samples(sheet.index), sheet=sheet)
        if scale is not None:
            record_clipping(matrix, scale)
            matrix = on_scale(matrix, scale)
        write_matrix(matrix, path)
    journal.note(f"Wrote {counted(len(matrix.cpgs), 'CpG')} × {counted(len(matrix.samples), 'sample')} to {path}.")
    extras = {"sample sheet": matrix.sheet, "annotation": matrix.annotation, "read depths": matrix.depth}
    lost = [name for name, extra in extras.items() if extra is not None]
    if lost and path.suffix.lower() not in KEEP_SHEET:
        journal.note(f"This format holds the values alone; .zarr would also keep the {' and '.join(lost)}.")
    elif samples is None and matrix.sheet is not None:
        journal.note(f"Its sample sheet has the columns {listing(matrix.sheet.columns, 40)}.")
    return path
