"""Checks the sheet's sex against beta values alone, whether or not the model has it.

With positions, X inactivation decides: CpG islands on X are unmethylated in men and half methylated in women. That
needs no labels, so it also works in a study of one sex, or with a shuffled sheet.
"""

from contextlib import suppress

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.study import Study
from cytowas.association.study_checks.labels import warn_of_contradicted_labels
from cytowas.design.model_matrix import Covariates, Design
from cytowas.design.variables import as_groups
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_list import among
from cytowas.io.annotation.positions import rows_for
from cytowas.io.annotation.sources import annotation_of
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Flags
from cytowas.preprocessing.quality.sex import as_sexes, sex_column

_FEWEST_ON_X = 100
_MAN_BELOW, _WOMAN_ABOVE = 0.55, 0.75
"""Of the CpGs on X under 0.6, the share over 0.2: about 0.3 in men and 0.9 in women. Dim arrays fall between."""


def warn_of_wrong_sex(study: Study, betas: BlockMatrix, design: Design) -> set[str]:
    """Name, and give, the samples whose methylation is the other sex's. ``betas`` are a sample of the study's CpGs."""
    if (column := sex_column(study.sheet)) is None:
        return set()
    cells = study.sheet[column]
    if (wrong := _by_x_inactivation(study, betas, as_sexes(cells))) is not None:
        journal.count("sex_mismatches", wrong.sum())
        if wrong.any():
            journal.warn(
                f"The X chromosome of {counted(wrong.sum(), 'sample')} contradicts the column {column}: "
                f"{listing(betas.samples[wrong], 20)}. Check for a mix-up, and correct the sex or leave the sample out."
            )
        return set(betas.samples[wrong])
    # If the model has sex already, adding it is refused, and it is checked with the model's own columns.
    with suppress(InputError):
        # Codes such as 1 and 2 do not say which sex is which, and need not.
        labels = as_sexes(cells) if as_sexes(cells).notna().any() else as_groups(cells).astype(str)
        coded = labels.eq(labels.dropna().min()).astype(float).where(labels.notna()).to_frame(column)
        with_sex = design.adjusted_for(Covariates(coded))
        added = with_sex.columns.columns.difference(design.columns.columns)
        return warn_of_contradicted_labels(betas.select_samples(with_sex.samples), with_sex, added)
    return set()


def _by_x_inactivation(study: Study, betas: BlockMatrix, stated: pd.Series) -> Flags | None:
    if stated.isna().all() or (annotation := annotation_of(study.matrix)) is None or "chr" not in annotation:
        return None
    cpgs = study.matrix.cpgs
    rows = np.flatnonzero(among(betas.cpgs, cpgs[rows_for(annotation[["chr"]], cpgs)["chr"].array == "chrX"]))
    if len(rows) < _FEWEST_ON_X:
        return None
    low, under = betas.select_rows(rows).sum(lambda block: ((block < 0.2).sum(axis=0), (block < 0.6).sum(axis=0)))
    half = 1 - low / np.where(under >= _FEWEST_ON_X / 4, under, np.nan)
    men, women = half < _MAN_BELOW, half > _WOMAN_ABOVE
    wrong = (men & (stated == "F").to_numpy()) | (women & (stated == "M").to_numpy())
    # If a study of both sexes seems to be of one, these CpGs are not a fair sample of X.
    return wrong if (men.any() and women.any()) or wrong.mean() < 0.25 else None
