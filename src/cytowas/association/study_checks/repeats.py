"""The same person or DNA more than once. Tested as if independent, repeats give false hits."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.corrections.auto.constants import NEGLIGIBLE
from cytowas.association.study_checks.recorded import people
from cytowas.design.model_matrix import Design
from cytowas.errors import InputError, counted, listing
from cytowas.inference.projection import fit_matrix
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Integers
from cytowas.numerics.least_squares import filled_residuals

# The most variable CpGs mostly follow genotypes. With fewer than the least, chance correlations near the limit.
_FEWEST_CPGS, _MOST_CPGS = 100, 1000
# Parents, children and siblings share half of their genotypes, so their correlation stays under this.
_SAME_PERSON = 0.6
# A pattern that this many samples share is a factor, such as a cell type or chip, and not a person.
_SAMPLES_PER_FACTOR, _MOST_FACTORS = 5, 50


def group_repeats(design: Design, sheet: pd.DataFrame, betas: BlockMatrix | None, can_group: bool) -> Design:
    """The design with a random intercept for each person, if the sheet or the ``betas`` show repeats."""
    if design.groups is not None:
        return design
    by_source = {f"column {name}": _sharing(labels) for name, labels in people(sheet.reindex(design.samples)).items()}
    if betas is not None:
        by_source["their methylation"] = _alike(betas, design)
    by_source = {source: pairs for source, pairs in by_source.items() if len(pairs)}
    if not by_source:
        return design

    from scipy.sparse import coo_array, csgraph

    pairs, samples = np.concatenate(list(by_source.values())), design.samples
    codes = csgraph.connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(samples),) * 2))[1]
    person = samples.to_series().groupby(codes).transform("min").rename("person")
    try:
        grouped = replace(design, groups=person).checked()
    except InputError:
        # The model's own terms already account for the repeats.
        return design
    sets = [" = ".join(sorted(names)) for names in person.groupby(person).groups.values() if len(names) > 1]
    journal.count("samples_repeating_a_person", len(samples) - person.nunique())
    # With q the unit exposure, a correlation of at most 1 changes an effect's variance by at most Σ |qᵢ qⱼ|, i ≠ j.
    sizes = np.linalg.norm(design.basis[:, -design.n_tested :], axis=1) / np.sqrt(design.n_tested)
    design_effect = np.square(np.bincount(codes, sizes)).sum() - 1
    if design_effect < NEGLIGIBLE:
        remedy = f"They change standard errors by under {design_effect / 2 + 0.005:.0%}, and are analysed as they are."
    elif can_group:
        remedy = "Each set is a group, with a random intercept. To group the samples otherwise, give --group."
    else:
        remedy = "This test takes them for independent, which gives false hits. Keep one of each, or use --group."
    journal.warn(
        f"By {' and '.join(by_source)}, {counted(len(sets), 'set')} of samples come from one person or the same DNA "
        f"(or from identical twins): {listing(sets)}. {remedy}"
    )
    return grouped if can_group and design_effect >= NEGLIGIBLE else design


def _sharing(labels: pd.Series) -> Integers:
    """Pairs (pairs, 2) of positions with one label. A few labels for many samples name kinds of people, not people."""
    positions = pd.Series(np.arange(len(labels))).groupby(labels.to_numpy()).transform("min").dropna().astype(int)
    pairs = np.column_stack([positions.index, positions])
    return pairs[(pairs[:, 0] != pairs[:, 1]) & (labels.nunique() > 2)]


def _alike(betas: BlockMatrix, design: Design) -> Integers:
    """Pairs (pairs, 2) of samples whose residuals correlate, once the patterns that many share are scaled down."""
    fits = fit_matrix(betas, design.basis)
    rss = np.where(2 * fits.n > len(design.samples), fits.rss, 0.0)
    count = min(int((rss > 0).sum()) // 2, _MOST_CPGS)
    if count < _FEWEST_CPGS or design.residual_df < _SAMPLES_PER_FACTOR:
        return np.empty((0, 2), int)
    rows = np.sort(np.argpartition(-rss, count)[:count])
    residuals = filled_residuals(betas.read(rows), design.basis) / np.sqrt(rss[rows])[:, None]

    wide = residuals.shape[1] > count
    variances, vectors = np.linalg.eigh(residuals @ residuals.T if wide else residuals.T @ residuals)
    n_factors = min(design.residual_df // _SAMPLES_PER_FACTOR, count // _SAMPLES_PER_FACTOR, _MOST_FACTORS)
    vectors, excess = vectors[:, -n_factors:], 1 - np.sqrt(np.abs(variances[-n_factors - 1]) / variances[-n_factors:])
    residuals -= (vectors * excess) @ (vectors.T @ residuals) if wide else (residuals @ vectors) @ (vectors * excess).T
    # A sample that the model fits exactly has no residuals to compare.
    lengths = np.linalg.norm(residuals, axis=0)
    unit = (residuals / np.maximum(lengths, 1e-3 * lengths.max())).astype(np.float32)

    def among_earlier(start: int) -> Integers:
        later, earlier = np.nonzero(unit[:, start : start + 1024].T @ unit[:, : start + 1024] > _SAME_PERSON)
        return np.column_stack([later + start, earlier])[earlier < later + start]

    return np.concatenate(list(map_in_order(among_earlier, range(0, unit.shape[1], 1024))))
