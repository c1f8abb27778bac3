"""minfi's method: non-negative least squares on markers of each type, after a joint quantile normalisation."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.corrections import reference
from cytowas.association.declaration import LINEAR_MODEL_OPTIONS, Correction
from cytowas.association.study import Adjustment, Study
from cytowas.deconvolution.composition import estimate_composition
from cytowas.errors import InputError, listing
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.matrix.blocks import BlockMatrix
from cytowas.methods import Statement
from cytowas.numerics import Floats
from cytowas.numerics.quantile import quantile_normalise
from cytowas.selection.ranked import minfi_panel

_MOST_CPGS, _MOST_VALUES, _ENOUGH_CPGS = 50_000, 2**24, 5_000
DECLARATION = Correction(
    options=("panel", "sorted", *LINEAR_MODEL_OPTIONS), joint_tests=True, depends_on_exposure=False
)


def correct(study: Study) -> Adjustment:
    """Add the fractions to the model. The values that are tested stay as they were given."""
    if study.purified is None:
        composition = estimate_composition(study.betas, reference.panel_or(study, "minfi-600"), "nnls")
        return reference.adjust_for(composition, study.design)
    purified = study.purified.limited_to(study.matrix.cpgs)
    betas, sorted_betas = normalised_together(study.betas, purified.matrix.select_samples(purified.labels.index))
    panel = minfi_panel(replace(purified, matrix=sorted_betas))
    adjustment = reference.adjust_for(estimate_composition(betas, panel, "nnls"), study.design)
    statement = Statement("For deconvolution, the study and the purified samples were quantile-normalised together")
    return replace(adjustment, methods=(statement, *adjustment.methods))


def normalised_together(study: BlockMatrix, purified: BlockMatrix) -> tuple[BlockMatrix, BlockMatrix]:
    """Both matrices with one distribution in every sample, over the CpGs that they share.

    Each sample's mapping is learnt from up to 50,000 of those CpGs and then applied block by block.
    """
    names = [base_names(matrix.cpgs) for matrix in (study, purified)]
    shared = names[0].intersection(names[1]).sort_values()
    if shared.empty:
        raise InputError(f"The purified samples have none of the study's CpGs, such as {listing(study.cpgs[:3])}.")
    if len(shared) < _ENOUGH_CPGS:
        journal.warn(
            f"The study and the purified samples share only {len(shared):,} CpGs. If those were chosen as markers, "
            "quantile normalisation distorts the fractions: build a panel and pass it as --panel."
        )
    width = len(study.samples) + len(purified.samples)
    shared = shared[:: -(-len(shared) // min(_MOST_CPGS, max(_MOST_VALUES // width, _ENOUGH_CPGS)))]
    before = np.hstack([_values(matrix, own, shared) for matrix, own in zip((study, purified), names, strict=True)])
    # Normalising keeps each sample's order, so sorting both sides pairs every value with its image.
    after, before = np.sort(quantile_normalise(before).T), np.sort(before.T)
    first = len(study.samples)
    return (
        study.transform(partial(_mapped, before=before[:first], after=after[:first])),
        purified.transform(partial(_mapped, before=before[first:], after=after[first:])),
    )


def _values(matrix: BlockMatrix, names: pd.Index, wanted: pd.Index) -> Floats:
    return matrix.read(np.flatnonzero((wanted.get_indexer(names) >= 0) & ~names.duplicated()))


def _mapped(block: Floats, before: Floats, after: Floats) -> Floats:
    mapped = np.full(block.shape, np.nan)
    for sample, n in enumerate(np.isfinite(before).sum(axis=1)):
        if n > 1:
            mapped[:, sample] = np.interp(block[:, sample], before[sample, :n], after[sample, :n])
    return mapped
