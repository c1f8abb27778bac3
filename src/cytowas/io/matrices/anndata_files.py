"""AnnData objects, and the ``.h5ad`` and Zarr files that other programs save them in."""

from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from cytowas.errors import InputError
from cytowas.io.annotation.cpg_ids import look_like_cpgs
from cytowas.io.annotation.positions import COLUMNS, read_annotation
from cytowas.matrix.blocks import BlockMatrix
from cytowas.options import Values

_PLAIN_NUMBER = r"(?:-?(?:0|[1-9][0-9]{0,8})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|NA|)"


def is_anndata(source: object) -> bool:
    """Whether this is an AnnData object, without importing the package."""
    return not isinstance(source, pd.DataFrame) and all(hasattr(source, name) for name in ("obs", "var", "X"))


def read_anndata(source: Any, name: str, scale: Values) -> BlockMatrix:
    """The matrix in ``X``, with the samples' table as its sheet and any positions and genes as its annotation."""
    data = _load(source) if isinstance(source, Path) else source
    if data.X is None or 0 in data.shape:
        raise InputError(f"{name} has no values in X.")
    values = data.X[:]
    values = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    cpgs_in_obs = look_like_cpgs(data.obs_names)
    probes, sheet, values = (data.obs, data.var, values) if cpgs_in_obs else (data.var, data.obs, values.T)
    cpgs, samples = pd.Index(probes.index, dtype=str, name="cpg"), pd.Index(sheet.index, dtype=str, name="sample")
    matrix = BlockMatrix(cpgs, samples, values, scale, sheet=sheet.set_axis(samples) if sheet.shape[1] else None)
    if {"chr", "pos"} <= set(probes.columns) or "gene" in probes:
        table = probes.filter(COLUMNS).set_axis(cpgs)
        table.attrs["build"] = data.uns.get("build")
        return replace(matrix, annotation=read_annotation(table))
    return matrix


def write_h5ad(matrix: BlockMatrix, path: Path) -> None:
    """Write samples × CpGs as float32, with the sheet and annotation."""
    sheet = pd.DataFrame(index=matrix.samples) if matrix.sheet is None else matrix.sheet.reindex(matrix.samples)
    probes = pd.DataFrame(index=matrix.cpgs) if matrix.annotation is None else matrix.annotation.reindex(matrix.cpgs)
    layers = {"depth": _single(matrix.depth)} if matrix.depth else None
    notes = {"build": build} if (build := probes.attrs.get("build")) else None
    _anndata().AnnData(_single(matrix), _plain(sheet), _plain(probes), notes, layers=layers).write_h5ad(path)


def _anndata() -> ModuleType:
    try:
        import anndata
    except ImportError as error:
        raise InputError("This format needs the anndata package: pip install 'cytowas[anndata]'.") from error
    return anndata


def _load(path: Path) -> Any:
    anndata = _anndata()
    try:
        return anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} cannot be read as AnnData ({error}).") from error


def _single(matrix: BlockMatrix) -> np.ndarray:
    return matrix.stack(lambda block: block.astype(np.float32)).T


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    """anndata writes text only as Python objects and floats only as NumPy's, and a slash in a name would nest it."""
    columns = {}
    for label, column in frame.items():
        # Ages read from text must not come back as groups. Zero-padded and long IDs stay text.
        if (
            pd.api.types.is_string_dtype(column.dtype)
            and column.dropna().astype(str).str.fullmatch(_PLAIN_NUMBER).all()
        ):
            column = pd.to_numeric(column, errors="coerce")
        if pd.api.types.is_float_dtype(column):
            column = column.astype(float)
        elif not pd.api.types.is_numeric_dtype(column):
            codes, levels = pd.factorize(column.astype(str))
            column = pd.Series(pd.Categorical.from_codes(codes, levels.astype(object)))
        columns[str(label).replace("/", "_")] = column.array
    return pd.DataFrame(columns, frame.index.astype(object).rename(None))
