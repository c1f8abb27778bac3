"""Panels from the top of a ranking: TopANOVA, minfi's, and IDOL's candidates."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import special

from cytowas import journal
from cytowas.deconvolution.estimators import HOUSEMAN_2012
from cytowas.deconvolution.panel import Panel
from cytowas.errors import InputError, listing
from cytowas.methods import ARYEE_2014
from cytowas.numerics import Floats, Integers
from cytowas.numerics.one_way import OneWay
from cytowas.selection.purified import Purified

R = TypeVar("R")

_MINFI_P = 1e-8


def scan(purified: Purified, score: Callable[[OneWay], R]) -> R:
    """One pass over the CpGs. ``score`` returns arrays whose first axis is the block's CpGs."""
    membership = np.zeros((len(purified.cell_types), len(purified.matrix.samples)))
    membership[purified.codes, purified.columns] = 1.0
    return purified.matrix.stack(lambda block: score(OneWay(block, membership)), label="Ranking CpGs")


def largest(scores: Floats, n: int) -> Integers:
    """The positions of the ``n`` largest scores, best first. NaN is never chosen, and ties go to the earlier."""
    # The n-th best of every 16th score is no better than the n-th best of all, and excludes most of the rest.
    some = np.sort(-scores[::16])
    bar = -some[n - 1] if n <= len(some) and not np.isnan(some[n - 1]) else -np.inf
    passing = np.flatnonzero(scores >= bar)
    return passing[np.argsort(-scores[passing], kind="stable")[:n]]


def f_statistics(purified: Purified) -> pd.Series:
    """Each CpG's one-way F statistic for cell type; NaN where it is constant or mostly missing in a type."""
    return pd.Series(scan(purified, lambda groups: groups.f), purified.matrix.cpgs, name="F")


def anova_panel(purified: Purified, size: int | None = None) -> Panel:
    """TopANOVA: the CpGs with the largest F statistics, 600 by default."""
    betas = marker_betas(purified, largest(f_statistics(purified).to_numpy(), size or 600))
    return Panel.from_means("TopANOVA", purified.means(betas), citations=(HOUSEMAN_2012,))


def minfi_panel(purified: Purified, size: int | None = None, warn: bool = True) -> Panel:
    """minfi's choice: per type, the largest and smallest mean differences among CpGs with p < 1e-8.

    ``size`` is shared equally between the types and the two directions; the default is 100 a type. A CpG
    that marks two types counts once. Where too few pass, those with the next smallest p make up the number.
    """
    per_tail = max(size // (2 * len(purified.cell_types)), 1) if size else 50
    limits = -special.stdtrit(np.maximum(np.arange(len(purified.labels) + 1) - 2, 1), _MINFI_P / 2)

    def score(groups: OneWay) -> Floats:
        # One signed score ranks CpGs that pass by their difference, above those that do not by their t.
        t = groups.pooled_t / limits[np.nan_to_num(groups.total).astype(int)]
        return np.where(np.abs(t) > 1, groups.differences + np.sign(t), t).T

    scores = scan(purified, score)
    rows = _both_tails(scores, per_tail)
    passed = [(np.abs(scores[own, k]) > 1).sum() for k, own in enumerate(rows)]
    short = [f"{name} ({n})" for name, n in zip(purified.cell_types, passed, strict=True) if n < 2 * per_tail]
    if short and warn:
        journal.warn(
            f"Fewer than {2 * per_tail} markers reach p < {_MINFI_P:g} for {listing(short, 20)}. CpGs with the next "
            "smallest p made up the number."
        )
    betas = marker_betas(purified, np.concatenate(rows))
    return Panel.from_means("minfi's markers", purified.means(betas), citations=(ARYEE_2014,))


def idol_candidates(purified: Purified, per_tail: int = 150) -> pd.DataFrame:
    """IDOL's Step 0: the samples' betas at each type's largest and smallest Welch t statistics."""
    rows = _both_tails(scan(purified, lambda groups: groups.welch_t.T), per_tail)
    return marker_betas(purified, np.concatenate(rows))


def marker_betas(purified: Purified, rows: Integers) -> pd.DataFrame:
    """The samples' betas at the chosen rows, of which there must be at least one for each cell type."""
    betas = purified.betas(rows)
    if len(betas) < len(purified.cell_types):
        raise InputError(
            f"Only {len(betas)} of the {len(purified.matrix.cpgs):,} CpGs of {purified.name} could be chosen, for "
            f"{len(purified.cell_types)} cell types. A marker must vary, and have values in at least half the "
            "samples of every type."
        )
    return betas


def _both_tails(scores: Floats, n: int) -> list[Integers]:
    return [np.union1d(largest(column, n), largest(-column, n)) for column in scores.T]
