"""Checks a sheet's sex against beta values alone, for data that did not come through ``preprocess``.

With positions, X inactivation decides: CpG islands on X are unmethylated in men and half methylated in women. Without
them, the CpGs that best separate the stated sexes are found first, and each sample is compared with the two groups.
"""

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import counted, listing
from cytowas.io.annotation.positions import rows_for
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats
from cytowas.preprocessing.quality.sex import as_sexes, sex_column
from cytowas.preprocessing.runs import spread_runs
from cytowas.preprocessing.tallies import MAD_TO_SD

_FEWEST_ON_X = 100
_MAN_BELOW, _WOMAN_ABOVE = 0.55, 0.75
"""Of the CpGs on X under 0.6, the share over 0.2: about 0.3 in men and 0.9 in women. Dim arrays fall between."""
# Runs of neighbouring rows are quick to read: how many, and how long. Genes that escape inactivation lie together, so
# X is sampled all along. Of unplaced CpGs a fortieth are on X, so those runs hold hundreds.
_RUNS_ON_X, _RUNS_ANYWHERE = (60, 10), (8, 2000)
_LEAST_DIFFERENCE, _LEAST_SDS, _FEWEST_MARKERS, _MOST_MARKERS = 0.15, 4, 10, 200
_LARGEST_DIFFERENCE = 0.6
"""Inactivation methylates one X of two. Markers that differ by much more show something else, such as tissue."""
_AGREEING = 0.8
"""The share of markers that must put a sample with the other sex."""
_FEWEST_OF_EACH = 3


def check_stated_sex(betas: BlockMatrix, sheet: pd.DataFrame, annotation: pd.DataFrame | None) -> pd.Index:
    """Warn of, and give, the samples whose methylation is that of the other sex. ``sheet`` has a row for each."""
    if (column := sex_column(sheet)) is None:
        return betas.samples[:0]
    cells = sheet.loc[betas.samples, column]
    stated = as_sexes(cells)
    wrong = None if annotation is None or stated.isna().all() else _by_x_inactivation(betas, stated, annotation)
    if wrong is None:
        # Codes such as 1 and 2 serve as well here.
        codes, levels = pd.factorize(stated if stated.notna().any() else cells.replace("", np.nan))
        wrong = _by_markers(betas, codes) if len(levels) == 2 else None
    if wrong is None:
        return betas.samples[:0]
    names = betas.samples[wrong]
    journal.count("sex_mismatches", len(names))
    if len(names):
        journal.warn(
            f"The methylation of {counted(len(names), 'sample')} is that of the other sex than the column {column} "
            f"says, which suggests a mix-up: {listing(names, 10)}. None was left out for this."
        )
    else:
        journal.note(f"No sample's methylation contradicts the column {column}.")
    return names


def _by_x_inactivation(betas: BlockMatrix, stated: pd.Series, annotation: pd.DataFrame) -> np.ndarray | None:
    if "chr" not in annotation:
        return None
    rows = np.flatnonzero(rows_for(annotation[["chr"]], betas.cpgs)["chr"].array == "chrX")
    if len(rows) < _FEWEST_ON_X:
        return None
    rows = rows[spread_runs(len(rows), *_RUNS_ON_X)]
    low, under = betas.select_rows(rows).sum(lambda block: ((block < 0.2).sum(axis=0), (block < 0.6).sum(axis=0)))
    half = 1 - low / np.where(under >= _FEWEST_ON_X / 4, under, np.nan)
    men, women = half < _MAN_BELOW, half > _WOMAN_ABOVE
    wrong = (men & (stated == "F").to_numpy()) | (women & (stated == "M").to_numpy())
    # If a study of both sexes seems to be of one, these CpGs are not a fair sample of X.
    return wrong if (men.any() and women.any()) or wrong.mean() < 0.25 else None


def _by_markers(betas: BlockMatrix, codes: np.ndarray) -> np.ndarray | None:
    groups = np.equal.outer(codes, [0, 1])
    if groups.sum(axis=0).min() < _FEWEST_OF_EACH:
        return None
    rows = spread_runs(len(betas.cpgs), *_RUNS_ANYWHERE)

    def difference(block: Floats) -> Floats:
        sizes = ~np.isnan(block) @ groups.astype(float)
        return np.abs(np.diff(np.nan_to_num(block) @ groups / np.where(sizes > 0, sizes, np.nan)))[:, 0]

    differences = np.nan_to_num(betas.select_rows(rows).stack(difference))
    strongest = np.argsort(-differences)[: min((differences > _LEAST_DIFFERENCE).sum(), _MOST_MARKERS)]
    if len(strongest) < _FEWEST_MARKERS:
        return None
    values = betas.read(np.sort(rows[strongest]))
    medians = np.array([np.nanmedian(values[:, group], axis=1) for group in groups.T]).T
    own, other = medians[:, codes], medians[:, 1 - codes.clip(0)]
    spread = MAD_TO_SD * np.nanmedian(np.abs(values - own)[:, codes >= 0], axis=1)
    markers = np.ptp(medians, axis=1) > _LEAST_SDS * spread
    if markers.sum() < _FEWEST_MARKERS or np.median(differences[strongest]) > _LARGEST_DIFFERENCE:
        return None
    votes = (np.abs(values - other) < np.abs(values - own))[markers].sum(axis=0)
    return (codes >= 0) & (votes > _AGREEING * np.maximum((~np.isnan(values[markers])).sum(axis=0), _FEWEST_MARKERS))
