"""The cell types and measured fractions in the headers of the GEO series that Koestler et al. (2016) used."""

import os

import numpy as np
import pandas as pd

from cytowas.deconvolution.cell_types import standard_name
from cytowas.defaults import TRAINING_SET
from cytowas.errors import InputError
from cytowas.io import Source, as_path, describe
from cytowas.io.matrices.geo import series_sheet
from cytowas.io.sheets.tables import existing_file
from cytowas.simulation.leukocytes import CELL_TYPES


def sorted_sheet(source: Source) -> pd.DataFrame | None:
    """The samples of the six purified types, if ``source`` is a series matrix laid out as GSE35069's."""
    if (sheet := _header(source, "the purified samples")) is None or "tissue/cell type" not in sheet:
        return None
    # "CD19+ B cells" is known by its first word, and so is "Granulocytes".
    types = sheet["tissue/cell type"].dropna().str.split().str[0].map(standard_name)
    return types[types.isin(CELL_TYPES)].to_frame("cell_type")


def mixture_truth(source: Source) -> pd.DataFrame:
    """The percentages and ``set`` of each sample of GSE77797.

    GEO does not name the sets. Of the reconstructed mixtures, MethodB's are those that are mostly granulocytes.
    """
    if (sheet := _header(source, "the mixtures")) is not None and "source_name" in sheet:
        truth = sheet.filter(like="(%)").rename(columns=lambda name: standard_name(name.removesuffix("(%)")))
        if set(CELL_TYPES) <= set(truth):
            method = np.where(pd.to_numeric(truth["Gran"], errors="coerce") > 50, "MethodB", "MethodA")
            reconstructed = sheet["source_name"].str.contains("reconstruct", case=False)
            return truth[CELL_TYPES].assign(set=np.where(reconstructed, method, TRAINING_SET))
    raise InputError(
        f"{describe(source, 'The mixtures')} is not the series matrix of GSE77797, so it needs --truth: a table of "
        "each mixture's fractions and its set."
    )


def _header(source: Source, role: str) -> pd.DataFrame | None:
    is_file = isinstance(source, str | os.PathLike) and not as_path(source).is_dir()
    return series_sheet(existing_file(source, role)) if is_file else None
