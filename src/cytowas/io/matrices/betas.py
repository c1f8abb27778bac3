"""The one way in for a matrix of methylation values: a study, purified samples or a panel."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cytowas import journal
from cytowas.defaults import MIN_DEPTH
from cytowas.errors import InputError, listing
from cytowas.io import Source, as_path, describe
from cytowas.io.annotation.cpg_ids import base_names, look_like_cpgs, positions_in
from cytowas.io.annotation.positions import rows_for
from cytowas.io.annotation.sources import load_annotation
from cytowas.io.matrices.anndata_files import is_anndata, read_anndata
from cytowas.io.matrices.columns import Columns, check_cpg_names, check_sample_names, only_beta_column
from cytowas.io.matrices.companions import samples_only
from cytowas.io.matrices.frames import read_frame, read_parquet
from cytowas.io.matrices.geo import read_signals, series_sheet
from cytowas.io.matrices.headers import with_one_header
from cytowas.io.matrices.r_files import R_ENDINGS, read_r_table
from cytowas.io.matrices.sample_files import read_sample_files, sample_name
from cytowas.io.matrices.store import is_store, read_store
from cytowas.io.matrices.text_body import Chunk, RowFilter, read_text
from cytowas.io.output import unguarded
from cytowas.io.sequencing.files import count_files
from cytowas.io.sheets.tables import PARQUET_ENDINGS, existing_file
from cytowas.io.sheets.value_labels import LABELLED_FORMATS, read_labelled
from cytowas.io.text.delimited import open_table
from cytowas.io.text.excel import EXCEL_ENDINGS, excel_as_text
from cytowas.matrix.blocks import BlockMatrix, Rows
from cytowas.matrix.resources import current, require_memory
from cytowas.matrix.scales import on_scale, with_scale_check
from cytowas.matrix.spool import Spool
from cytowas.numerics import Flags
from cytowas.options import Values, check_choice, check_count

_EXAMPLE_ROWS = 5
_MANY_NAMES = 2**25
"""Bytes: more than the names of any array take."""
_SUMMARY_ROW = r"(?i)((grand )?totals?|sum|mean|average|median):?"


def read_betas(
    source: Source,
    *,
    values: Values | None = "beta",
    only: pd.Index | None = None,
    role: str = "the beta matrix",
    annotation: Source | None = None,
    min_depth: int = MIN_DEPTH,
) -> BlockMatrix:
    """Open a matrix as CpGs × samples, whichever way round it was saved.

    Parameters
    ----------
    source : a data frame or an AnnData; or the path of a store, delimited text (compressed too), a GEO series
        matrix or signal table, Parquet, R data, Excel, ``.h5ad``, a sequencing file, or a folder with a file for
        each sample
    values : the scale that the user stated; ``None`` for an input that must hold beta values. A store and
        sequencing files know their own.
    only : base names of the CpGs that are needed. Other rows may be skipped.
    role : what to call a data frame in messages
    annotation : positions and genes, in place of any that came with the values. It names sequenced CpGs.
    min_depth : for sequencing, the fewest reads behind a value
    """
    check_choice("values", values or "beta", Values)
    check_count("min_depth", min_depth, 1)
    name = describe(source, role)
    given = None if annotation is None else load_annotation(annotation)
    matrix = _open(source, role, values, only, given, min_depth)
    check_sample_names(matrix.samples, name)
    if values and current.get().client is not None and not matrix.in_shared_files:
        journal.warn(
            f"Workers can read only a store, so {name} is analysed on this machine. Convert it to .zarr first."
        )
    if given is not None:
        matrix = replace(matrix, annotation=rows_for(given, matrix.cpgs))
    # The values of a store, or of another verb's result, were checked on their way in.
    if isinstance(source, BlockMatrix) or is_store(source):
        return matrix
    try:
        return with_scale_check(matrix, name, has_option=values is not None)
    except InputError as error:
        if look_like_cpgs(matrix.cpgs):
            raise
        raise InputError(
            f"{error} Or is it not {role} at all? Its rows are {listing(matrix.cpgs[:3])}, which are not CpG IDs."
        ) from error


def cpgs_in(source: Source, role: str) -> pd.Index:
    """The CpGs of a matrix, whatever the scale of its values."""
    return _open(source, role).cpgs


def _open(
    source: Source,
    role: str,
    values: Values | None = None,
    only: pd.Index | None = None,
    annotation: pd.DataFrame | None = None,
    min_depth: int = MIN_DEPTH,
) -> BlockMatrix:
    name, path = describe(source, role), as_path(source) if isinstance(source, str | os.PathLike) else None
    if path and not is_store(source) and (files := count_files(path)):
        from cytowas.io.sequencing.merging import read_sequencing

        return _on_own_scale(read_sequencing(files, annotation, min_depth, only), values, name)
    if min_depth != MIN_DEPTH:
        raise InputError(f"--min-depth applies to files of sequencing counts, not to {name}.")
    if isinstance(source, BlockMatrix) or is_store(source):
        return _on_own_scale(source if isinstance(source, BlockMatrix) else read_store(source), values, name)
    if is_anndata(source) or (path and path.exists() and path.suffix.lower() in (".h5ad", ".zarr")):
        return read_anndata(path or source, name, values or "beta")
    if isinstance(source, pd.DataFrame):
        return _assemble(*read_frame(source, name), name, values, in_memory=True, may_be_numbered=True)
    if path and path.is_dir():
        if matrix := read_sample_files(path, lambda file: _read_file(file, only, values)):
            return matrix
        inner = path / "betas.zarr"
        remedy = f"Did you mean {inner}?" if is_store(inner) else "IDATs need preprocess first."
        raise InputError(
            f"{path} is not a file, a store, or a folder with a file for each sample; it was given as {role}. {remedy}"
        )
    return _read_file(existing_file(source, role), only, values)


def _on_own_scale(matrix: BlockMatrix, values: Values | None, name: str) -> BlockMatrix:
    if values not in (None, "beta", matrix.scale):
        raise InputError(f"{name} is known to hold {matrix.scale} values, not {values}. Leave --values out.")
    return matrix if values else on_scale(matrix, "beta")


def _read_file(path: Path, only: pd.Index | None, values: Values | None) -> BlockMatrix:
    ending, name, keep = path.suffix.lower(), str(path), None if only is None else _row_filter(only)
    if ending in PARQUET_ENDINGS:
        columns, chunks = read_parquet(path)
        return _assemble(columns, chunks if columns.samples_in_rows else _filter(chunks, keep), name, values)
    if ending in R_ENDINGS:
        return _assemble(*read_frame(read_r_table(path, of_cpgs=True), name), name, values, in_memory=True)
    if ending in EXCEL_ENDINGS:
        with excel_as_text(path) as text:
            return _read_text(text, path, keep, values)
    if ending in LABELLED_FORMATS:
        return _assemble(*read_frame(read_labelled(path), name), name, values, in_memory=True)
    return _read_text(path, path, keep, values)


def _read_text(text: Path, path: Path, keep: RowFilter | None, values: Values | None) -> BlockMatrix:
    """``path`` is the user's file, of which ``text`` may be a copy."""
    sheet, name = series_sheet(text), str(path)
    try:
        with open_table(text, streamed=True) as opened:
            table = with_one_header(replace(opened, path=path))
            matrix = _assemble(*(read_signals(table, keep) or read_text(table, keep)), name, values)
    except InputError as error:
        if sheet is None or "no rows of data" not in str(error):
            raise
        raise InputError(
            f"{path} has the phenotypes of a GEO series but no values. Get those from the series' supplementary "
            "files, and pass this file as --samples."
        ) from error
    if len(matrix.samples) == 1 and only_beta_column(matrix.samples) is not None:
        matrix = replace(matrix, samples=pd.Index([sample_name(path)], name="sample"))
    return replace(matrix, sheet=None if sheet is None else sheet.rename_axis("sample"))


def _row_filter(only: pd.Index) -> RowFilter:
    """Keeps the wanted rows, and the file's first few so that a message can show what its IDs look like."""
    examples = [_EXAMPLE_ROWS]

    def keep(cpgs: pd.Index) -> Flags:
        wanted = positions_in(only, base_names(cpgs)) >= 0
        wanted[: examples.pop() if examples else 0] = True
        return wanted

    return keep


def _filter(chunks: Iterable[Chunk], keep: RowFilter | None) -> Iterable[Chunk]:
    for ids, numbers in chunks:
        wanted = keep(ids) if keep else slice(None)
        yield ids[wanted], numbers[wanted]


def _assemble(
    columns: Columns,
    chunks: Iterable[Chunk],
    name: str,
    values: Values | None,
    in_memory: bool = False,
    may_be_numbered: bool = False,
) -> BlockMatrix:
    spool = Spool(len(columns.values), np.inf if in_memory else None)
    parts, name_bytes = [], 0
    for ids, numbers in chunks:
        while len(ids) and re.fullmatch(_SUMMARY_ROW, ids[-1]):
            journal.note(f"Left out the row {ids[-1]} of {name}.")
            ids, numbers = ids[:-1], numbers[:-1]
        parts.append(ids)
        spool.append(numbers)
        # The values may go to disk, but the names stay in memory, and are copied when they are joined and matched.
        if (name_bytes := name_bytes + ids.nbytes) > _MANY_NAMES:
            require_memory(2 * name_bytes, f"Holding the names of the rows of {name} that are read so far")
    # Arrow keeps what it has freed, which would count against the run's memory.
    pa.default_memory_pool().release_unused()
    row_names, column_names = parts[0].append(parts[1:]), columns.names
    if row_names.empty:
        raise InputError(f"{name} has no rows of data under a header.")
    if not columns.samples_in_rows:
        check_cpg_names(row_names, len(column_names), name, may_be_numbered)
    if (unnamed := np.flatnonzero(row_names == "")).size:
        after = f"the one after {row_names[unnamed[0] - 1]}" if unnamed[0] else "the first"
        raise InputError(f"{name} has a row with values but no ID: {after}. Name it or delete it.")
    rows: Rows = spool
    if columns.samples_in_rows:
        cpgs, samples, rows = column_names, row_names, spool[:].T if in_memory else spool.turned()
    else:
        cpgs, samples = row_names, column_names
    return samples_only(
        BlockMatrix(cpgs.rename("cpg"), unguarded(samples).rename("sample"), rows, values or "beta"), name
    )
