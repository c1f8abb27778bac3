"""Lines the cohorts' results up by CpG."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.numerics import Floats, Integers
from cytowas.summaries.meta.pooling import Estimate
from cytowas.summaries.statistics import SummaryStatistics

# EPICv2 has replicate probes for under 1% of its CpGs. Far more repeats are several models or terms in one table.
_MOST_REPEATED = 0.1


@dataclass(frozen=True, eq=False)
class Cohorts:
    """Arrays are cohorts × CpGs, with NaN where a cohort has no result."""

    names: list[str]
    cpgs: pd.Index
    estimates: Estimate
    p: Floats
    """As each cohort reported it."""
    n: Floats


def line_up(studies: Mapping[str, SummaryStatistics]) -> Cohorts:
    """Match CpGs by ID, in order of first appearance. Unless every cohort has EPICv2's suffixes, they are dropped."""
    for study in studies.values():
        study.require("effect", "se", purpose="A meta-analysis")
    tables = {name: _usable(name, study.table) for name, study in studies.items()}
    ids = [table.index for table in tables.values()]
    if not all(index[:100].str.contains(r"_[TB][CO]\d+$").any() for index in ids):
        ids = [base_names(index) for index in ids]
    cpgs, positions = _union(ids)
    values = np.full((4, len(tables), len(cpgs)), np.nan)
    for row, ((name, table), position) in enumerate(zip(tables.items(), positions, strict=True)):
        columns = table.reindex(columns=["effect", "se", "p", "n"])
        if (repeats := np.bincount(position)[position] > 1).any():
            averaged = _averaged(name, columns[repeats], position[repeats], len(table))
            values[:, row, averaged.index] = averaged.to_numpy().T
            columns, position = columns[~repeats], position[~repeats]
        for target, (_, column) in zip(values[:, row], columns.items(), strict=True):
            target[position] = column.to_numpy()
    present = ~np.isnan(values[1])
    for name, index, shared in zip(tables, ids, (present & (present.sum(axis=0) > 1)).any(axis=1), strict=True):
        if not shared:
            raise InputError(
                f"{name} has no CpG in common with another cohort. Its IDs look like {listing(index[:2])}, and the "
                f"others' like {listing([other[0] for other in ids if other is not index], 3)}."
            )
    return Cohorts(list(tables), cpgs, Estimate(values[0], values[1]), values[2], values[3])


def _usable(name: str, table: pd.DataFrame) -> pd.DataFrame:
    effect, se = table["effect"].to_numpy(), table["se"].to_numpy()
    usable = np.isfinite(effect) & np.isfinite(se) & (se > 0)
    journal.count(f"cpgs_without_estimate_in_{name}", (~usable).sum())
    if not usable.any():
        raise InputError(f"{name} has no CpG with both an effect and a standard error above 0.")
    if rounded := ((se == 0) & (effect != 0)).sum():
        journal.warn(
            f"Left out {counted(rounded, 'CpG')} of {name} with a standard error of 0. If that comes from rounding, "
            "as in METAL's default of four decimals, ask for more digits."
        )
    return table if usable.all() else table[usable]


def _union(ids: list[pd.Index]) -> tuple[pd.Index, list[Integers]]:
    """All the IDs, and where each cohort's lie among them. Lists that are equal, as most are, are hashed once."""
    first = [next(i for i, other in enumerate(ids) if other is index or other.equals(index)) for index in ids]
    distinct = sorted(set(first))
    codes, cpgs = pd.factorize(ids[0].append([ids[i] for i in distinct[1:]]))
    positions = dict(zip(distinct, np.split(codes, np.cumsum([len(ids[i]) for i in distinct])), strict=False))
    return cpgs.rename("cpg"), [positions[i] for i in first]


def _averaged(name: str, rows: pd.DataFrame, positions: Integers, n_rows: int) -> pd.DataFrame:
    """One row for each CpG that has several.

    Replicate probes measure the same people, so they are not independent. The mean of their standard errors is
    the error of their mean effect if they are perfectly correlated, and an upper bound otherwise.
    """
    distinct = rows.reset_index().drop_duplicates()
    if len(differing := distinct["cpg"][distinct["cpg"].duplicated()]) > _MOST_REPEATED * n_rows:
        raise InputError(
            f"{name} has different results for the same CpG, at {listing(differing.unique(), 3)}. If it holds several "
            "models or terms, keep the rows of one."
        )
    averaged = rows.groupby(positions).mean().assign(p=np.nan)
    journal.count(f"cpgs_averaged_in_{name}", len(averaged))
    journal.note(f"Averaged the effects and errors of {counted(len(averaged), 'CpG')} with several rows in {name}.")
    return averaged
