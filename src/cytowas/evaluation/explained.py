"""How much of each CpG's variance a panel's fractions explain, and whether one panel explains more."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.deconvolution.accuracy import common_types, summed
from cytowas.deconvolution.composition import Composition
from cytowas.errors import counted
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.scales import on_scale
from cytowas.numerics import Flags, Floats
from cytowas.numerics.least_squares import filled_residuals, fit_rows, independent_columns, orthonormalise
from cytowas.selection.assessment import all_markers

MOST_SWAPS = 999
_TESTED_CPGS, _FEWEST_CPGS, _SPARE_SAMPLES = 5_000, 20, 3
# A matrix of markers alone is taken for an extract, not a cohort, below this many CpGs.
_EXTRACT = 1_000
_TIE = 1e-10


@dataclass(frozen=True, eq=False)
class Explained:
    """The variance that each panel's fractions explain in one cohort."""

    r2: pd.DataFrame
    """CpGs × panels. Missing for a CpG that is constant or has too few values."""
    comparisons: pd.DataFrame | None
    """By ``first`` and ``second`` panel: the ``share`` of ``cpgs`` where the first explains more, and its ``p``."""
    swaps: int

    @property
    def summary(self) -> pd.DataFrame:
        """By panel: the number of CpGs, and the mean and the 25th, 50th, 75th and 95th percentiles of their R²."""
        percentiles = {f"{q}th percentile": self.r2.quantile(q / 100) for q in (25, 50, 75, 95)}
        return pd.DataFrame({"CpGs": self.r2.count(), "Mean": self.r2.mean(), **percentiles})


def explained_variance(
    matrix: BlockMatrix, compositions: list[Composition], permutations: int, seed: int
) -> Explained | None:
    """Regress every CpG on each panel's fractions, less the commonest type. ``None`` if the cohort is too small."""
    if not compositions:
        return None
    names = base_names(matrix.cpgs)
    if len(names) < _EXTRACT and names.isin(all_markers([found.panel for found in compositions])).all():
        journal.note("The matrix has only the panels' markers, so the variance that they explain was not measured.")
        return None
    complete = np.all([found.fractions.notna().all(axis=1) for found in compositions], axis=0)
    # In the order of their names, so that the swaps do not depend on the columns' order.
    samples = compositions[0].fractions.index[complete].sort_values()
    if len(samples) < max(len(found.panel.cell_types) for found in compositions) + _SPARE_SAMPLES:
        journal.note(f"{counted(len(samples), 'sample')} are too few to measure the variance that fractions explain.")
        return None
    betas, swaps = on_scale(matrix, "beta").select_samples(samples), min(permutations, MOST_SWAPS)
    fractions = {found.panel.name: found.fractions.loc[samples] for found in compositions}
    r2 = _r2(betas, [own.drop(columns=own.mean().idxmax()).to_numpy() for own in fractions.values()])

    rng, rows = np.random.default_rng(seed), {}
    for a, b in combinations(compositions, 2):
        pair_names, varying = f"{a.panel.name} and {b.panel.name}", np.isfinite(r2).all(axis=1)
        sides = fractions[a.panel.name], fractions[b.panel.name]
        first, second = map(summed, sides, common_types(*(list(side) for side in sides)))
        if varying.sum() < _FEWEST_CPGS or first.shape[1] < 2:
            journal.note(f"Did not compare what {pair_names} explain: they share too few cell types or CpGs.")
            continue
        others = np.flatnonzero(varying & ~names.isin(all_markers([a.panel, b.panel])))
        if len(others) < _FEWEST_CPGS:
            journal.warn(f"The variance that {pair_names} explain was compared at their markers, which each fits best.")
            others = np.flatnonzero(varying)
        kept = first.columns.drop((first + second).mean().idxmax())
        pair = first[kept].to_numpy(), second[kept].to_numpy()
        rows[a.panel.name, b.panel.name] = _compare(betas.select_rows(others), *pair, swaps, rng)
    comparisons = pd.DataFrame.from_dict(rows, "index", columns=["cpgs", "share", "mean_difference", "p"])
    return Explained(
        pd.DataFrame(r2, matrix.cpgs.rename("cpg"), list(fractions)),
        comparisons.set_axis(pd.MultiIndex.from_tuples(rows, names=["first", "second"])).reset_index()
        if rows
        else None,
        swaps,
    )


def _basis(fractions: Floats) -> Floats:
    design = np.column_stack([np.ones(len(fractions)), fractions.round(12)])
    return orthonormalise(design[:, independent_columns(design)])[0]


def _r2(betas: BlockMatrix, fractions: list[Floats]) -> Floats:
    bases = [_basis(own) for own in fractions]

    def of_block(block: Floats) -> Floats:
        total = fit_rows(block, np.ascontiguousarray(bases[0][:, :1])).rss
        fits = [fit_rows(block, basis) for basis in bases]
        return np.column_stack([1 - fit.rss / np.where((total > 0) & (fit.df > 0), total, np.nan) for fit in fits])

    return betas.stack(of_block, label="Variance explained")


def _share(differences: Floats) -> float:
    """Of CpGs where the first explains more. Ties count as half."""
    return 0.5 + float(np.mean(np.sign(differences) * (np.abs(differences) > _TIE))) / 2


def _compare(
    betas: BlockMatrix, first: Floats, second: Floats, swaps: int, rng: np.random.Generator
) -> tuple[int, float, float, float]:
    """The share on all CpGs, and its two-sided p from swapping each sample's two sets of fractions at random."""
    differences = np.subtract(*_r2(betas, [first, second]).T)
    differences = differences[np.isfinite(differences)]
    centred = filled_residuals(betas.thinned(_TESTED_CPGS).read(), _basis(first[:, :0]))
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)

    def distance(swapped: Flags) -> float:
        one, other = (_basis(np.where(swapped[:, None], *pair)) for pair in ((second, first), (first, second)))
        signs = np.repeat([1.0, -1.0], [one.shape[1], other.shape[1]])
        return abs(_share(np.square(centred @ np.hstack([one, other])) @ signs) - 0.5)

    observed, *null = map_in_order(distance, [np.zeros(len(first), bool), *(rng.random((swaps, len(first))) < 0.5)])
    p = (1 + np.sum(np.array(null) >= observed - _TIE)) / (1 + swaps)
    return len(differences), _share(differences), differences.mean(), p
