"""Samples whose methylation contradicts their label, as a man recorded as a woman does."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import special

from cytowas import journal
from cytowas.design.model_matrix import Design
from cytowas.errors import counted, listing
from cytowas.inference.projection import fit_matrix
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats
from cytowas.numerics.least_squares import filled_residuals
from cytowas.numerics.significance import benjamini_hochberg, two_sided_p

# One genotype or outlier must not decide; nor must a median of one or two samples.
_FEWEST_CPGS, _FEWEST_SAMPLES = 10, 4
# In robust SDs. Groups whose midpoint lies nearer than this overlap by nature, as smokers and others do.
_CLEAR = 4.0


def warn_of_contradicted_labels(
    betas: BlockMatrix, design: Design, names: pd.Index, already: Collection[str] = ()
) -> set[str]:
    """For each two-valued column in ``names``, name the samples not ``already`` named that look like the other value.

    The CpGs that differ by the column give each sample a score, by which the two groups lie one unit apart. A sample
    is named if, left out of the fit, it lies nearer the other group, and far outside the spread of either.
    """
    values, basis = design.columns.to_numpy(float), design.basis
    two_valued = [at for at in np.flatnonzero(design.columns.columns.isin(names)) if _splits_in_two(values[:, at])]
    if not two_valued:
        return set()
    fits = fit_matrix(betas, basis)
    usable = (fits.rss > 0) & (fits.df > 0)
    to_coefficients = np.linalg.inv(design.triangle)[two_valued] * np.ptp(values[:, two_valued], axis=0)[:, None]
    effects, precision = (
        fits.coordinates @ to_coefficients.T,
        np.divide(fits.df, fits.rss, out=0 * fits.rss, where=usable),
    )
    t = effects * np.sqrt(precision)[:, None] / np.linalg.norm(to_coefficients, axis=1)
    differ = np.column_stack([benjamini_hochberg(two_sided_p(each, np.maximum(fits.df, 1))) < 0.05 for each in t.T])
    differ &= differ.sum(axis=0) >= _FEWEST_CPGS
    rows = np.flatnonzero(differ.any(axis=1))
    if not len(rows):
        return set()

    weights = (effects * precision[:, None] * differ)[rows]
    sums = betas.select_rows(rows).sum(lambda block, part: part.T @ filled_residuals(block, basis), weights)
    lengths = np.maximum((weights * effects[rows]).sum(axis=0), 1e-300)
    shifts = sums / lengths[:, None] / np.maximum(1 - np.vecdot(basis, basis), 1e-8)
    named: set[str] = set()
    for column, shift, n_cpgs in zip(two_valued, shifts, differ.sum(axis=0), strict=True):
        upper = values[:, column] == values[:, column].max()
        if len(odd := design.samples[_like_the_other_group(shift, upper)].difference([*named, *already])):
            named.update(odd)
            journal.warn(
                f"The methylation of {counted(len(odd), 'sample')} contradicts the label in "
                f"{design.columns.columns[column]}: {listing(odd, 20)}. At the {n_cpgs:,} CpGs that differ by it, the "
                "profile is the other group's. Check for a mix-up, and correct the label or leave the sample out."
            )
    journal.count("samples_contradicting_labels", len(named))
    return named


def _splits_in_two(values: Floats) -> bool:
    counts = np.unique(values.round(9), return_counts=True)[1]
    return len(counts) == 2 and counts.min() >= _FEWEST_SAMPLES


def _like_the_other_group(shifts: Floats, upper: np.ndarray) -> np.ndarray:
    centred = shifts - np.where(upper, np.median(shifts[upper]), np.median(shifts[~upper]))
    spread = max(np.median(np.abs(centred[group])) for group in (upper, ~upper)) / special.ndtri(0.75)
    return np.where(upper, -centred, centred) > max(0.5, _CLEAR * spread)
