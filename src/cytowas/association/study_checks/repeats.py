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
from cytowas.numerics import Floats, Integers
from cytowas.numerics.grouped import Groups
from cytowas.numerics.least_squares import filled_residuals

# The most variable CpGs mostly follow genotypes. With fewer than the least, chance correlations near the limit.
_FEWEST_CPGS, _MOST_CPGS = 100, 1000
# Parents, children and siblings share half of their genotypes, so their correlation stays under this.
_SAME_PERSON = 0.6
# A pattern that this many samples share is a factor, such as a cell type or chip, and not a person. A study too
# small to scale down three such patterns has samples that are alike by chance.
_SAMPLES_PER_FACTOR, _FEWEST_FACTORS, _MOST_FACTORS = 5, 3, 50
# A label held by a larger share of the samples names a kind of people, or stands for an unknown one.
_LARGEST_PERSON = 0.25


def group_repeats(design: Design, sheet: pd.DataFrame, values: BlockMatrix | None, can_group: bool) -> Design:
    """The design with a random intercept for each person, if the sheet or the ``values`` show repeats."""
    residuals = None if values is None else _standard_residuals(values, design)
    by_source = {
        f"column {name}": _sharing(labels, residuals) for name, labels in people(sheet.reindex(design.samples)).items()
    }
    if residuals is not None:
        by_source["their methylation"] = _alike(residuals, design.residual_df)
    if groups := design.grouping:
        by_source = {source: pairs[np.not_equal(*groups.codes[pairs.T])] for source, pairs in by_source.items()}
    by_source = {source: pairs for source, pairs in by_source.items() if len(pairs)}
    if not by_source:
        return design

    pairs, samples = np.concatenate(list(by_source.values())), design.samples
    codes = _linked_sets(pairs, len(samples))
    person = samples.to_series().groupby(codes).transform("min").rename("person")
    try:
        grouped = replace(design, groups=person).checked()
    except InputError:
        # The model's own terms already account for the repeats.
        return design
    sets = [" = ".join(sorted(names)) for names in person.groupby(person).groups.values() if len(names) > 1]
    journal.count("samples_repeating_a_person", len(samples) - person.nunique())
    found = (
        f"By {' and '.join(by_source)}, {counted(len(sets), 'set')} of samples come from one person or the same DNA "
        f"(or from identical twins): {listing(sets)}."
    )
    # With q the unit exposure, a correlation of 1 adds Σ qᵢ qⱼ, over pairs i ≠ j of repeats, to an effect's variance.
    exposure = design.basis[:, -design.n_tested :].T
    added, at_most = (np.square(Groups(codes).sums(q)).sum() / len(q) - 1 for q in (exposure, np.abs(exposure)))
    if at_most < NEGLIGIBLE:
        journal.warn(f"{found} They change standard errors by under {at_most / 2 + 0.005:.0%}, and stay as they are.")
    elif design.groups is None and can_group:
        journal.warn(f"{found} Each set is a group, with a random intercept. To group them otherwise, give --group.")
        return grouped
    elif added < NEGLIGIBLE:
        journal.warn(f"{found} This test takes them for independent, which loses the power of pairing them.")
    elif design.groups is not None and can_group:
        raise InputError(
            f"{found} They lie in different groups of {design.groups.name}, and would give false hits. Keep one of "
            f"each, or give --group a column that names the person and put {design.groups.name} in the model."
        )
    else:
        journal.warn(f"{found} This test takes them for independent, which gives false hits. Keep one, or use --group.")
    return design


def _sharing(labels: pd.Series, residuals: Floats | None) -> Integers:
    """Pairs (pairs, 2) of positions with one label, unless the ``residuals`` show that they have nothing in common."""
    labels = labels.where(labels.map(labels.value_counts()) <= max(_LARGEST_PERSON * len(labels), 2))
    first = pd.Series(np.arange(len(labels))).groupby(labels.to_numpy()).transform("min").dropna().astype(int)
    pairs = np.column_stack([first.index, first])[first.index != first]
    if residuals is None or not len(pairs):
        return pairs
    left, right = _unit_columns(residuals).T[pairs.T]
    return pairs if np.vecdot(left, right).mean() > NEGLIGIBLE else pairs[:0]


def _standard_residuals(values: BlockMatrix, design: Design) -> Floats | None:
    """Of the most variable CpGs, each at unit length; ``None`` if the study is too small to show who is alike."""
    fits = fit_matrix(values, design.basis)
    rss = np.where(2 * fits.n > len(design.samples), fits.rss, 0.0)
    count = min(int((rss > 0).sum()) // 2, _MOST_CPGS)
    if count < _FEWEST_CPGS or design.residual_df < _SAMPLES_PER_FACTOR * _FEWEST_FACTORS:
        return None
    rows = np.sort(np.argpartition(-rss, count)[:count])
    return filled_residuals(values.read(rows), design.basis) / np.sqrt(rss[rows])[:, None]


def _alike(residuals: Floats, df: int) -> Integers:
    """Pairs (pairs, 2) of samples whose residuals correlate, once the patterns that many share are scaled down."""
    wide = residuals.shape[1] > len(residuals)
    variances, vectors = np.linalg.eigh(residuals @ residuals.T if wide else residuals.T @ residuals)
    n_factors = min(min(df, len(residuals)) // _SAMPLES_PER_FACTOR, _MOST_FACTORS)
    vectors, excess = vectors[:, -n_factors:], 1 - np.sqrt(np.abs(variances[-n_factors - 1]) / variances[-n_factors:])
    shared = (vectors * excess) @ (vectors.T @ residuals) if wide else (residuals @ vectors) @ (vectors * excess).T
    unit = _unit_columns(residuals - shared).astype(np.float32)

    def among_earlier(start: int) -> Integers:
        later, earlier = np.nonzero(unit[:, start : start + 1024].T @ unit[:, : start + 1024] > _SAME_PERSON)
        return np.column_stack([later + start, earlier])[earlier < later + start]

    pairs = np.concatenate(list(map_in_order(among_earlier, range(0, unit.shape[1], 1024))))
    if not len(pairs):
        return pairs
    # A pattern that many share can also be non-linear, as when samples saturate at 0 or 1, and so survive the scaling.
    sets = _linked_sets(pairs, unit.shape[1])
    return pairs[np.bincount(sets)[sets[pairs[:, 0]]] <= _SAMPLES_PER_FACTOR]


def _linked_sets(pairs: Integers, n_samples: int) -> Integers:
    """Each sample's connected component."""
    from scipy.sparse import coo_array, csgraph

    return csgraph.connected_components(coo_array((np.ones(len(pairs)), pairs.T), (n_samples, n_samples)))[1]


def _unit_columns(residuals: Floats) -> Floats:
    """A sample that the model fits exactly has no residuals to compare, and stays near zero."""
    lengths = np.linalg.norm(residuals, axis=0)
    return residuals / np.maximum(lengths, 1e-3 * lengths.max())
