"""Regions pooled over cohorts, from the tables that ``ewas --export neighbours`` writes."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd
from scipy import special

from cytowas import journal
from cytowas.association.regions.dmrff import POOLED_METHOD, Cohort, pooled_dmrff
from cytowas.association.regions.layout import Layout
from cytowas.association.regions.neighbours import CORRELATIONS
from cytowas.association.regions.table import tabulate
from cytowas.errors import InputError, listing
from cytowas.io import Source, describe
from cytowas.io.annotation.genome import as_chromosomes, loci
from cytowas.io.sheets.tables import existing_file

POOLED_REGIONS = POOLED_METHOD
_ROLE = "a cohort's table of neighbours"
_NUMBERS = ["effect", "se", "sd", *CORRELATIONS]


def read_neighbours(source: Source) -> pd.DataFrame:
    """A cohort's table, checked: its correlations are with the following rows, so their order matters."""
    name, remedy = describe(source, _ROLE), "Give the file that ewas --export neighbours wrote, unchanged."
    try:
        table = source
        if not isinstance(table, pd.DataFrame):
            table = pd.read_csv(existing_file(source, _ROLE), engine="pyarrow", index_col=0)
        if missing := [column for column in ("chr", "pos", *_NUMBERS) if column not in table]:
            raise InputError(f"{name} lacks the columns {listing(missing)}. {remedy}")
        table = table.astype(dict.fromkeys(_NUMBERS, float) | {"pos": "Int64"}).assign(chr=as_chromosomes(table["chr"]))
    except InputError:
        raise
    except (ValueError, TypeError, OSError, EOFError) as error:
        raise InputError(f"{name} cannot be read ({error}). {remedy}") from error
    layout = Layout.of(table)
    in_order = np.array_equal(layout.rows, np.arange(len(table)))
    if not in_order or table[CORRELATIONS].notna().to_numpy()[layout.following[:, None] <= np.arange(20)].any():
        raise InputError(f"{name} has been sorted or filtered, so its correlations no longer match its rows. {remedy}")
    return table


def pool_regions(sources: Sequence[Source]) -> pd.DataFrame:
    """dmrff's meta-analysis: candidates from the CpGs that all cohorts have, and each run pooled by inverse variance.

    CpGs are matched by position, so arrays and sequencing can be pooled. Effects are in units of a CpG's SD.
    """
    tables = [read_neighbours(source) for source in sources]
    cohorts = [_standardised(table) for table in tables]
    _check_positions(tables, cohorts)
    sites = reduce(np.intersect1d, [cohort.sites for cohort in cohorts], cohorts[0].sites)
    precision, weighted = np.zeros((2, len(sites)))
    for cohort in cohorts:
        effect, se = (values[cohort.sites.searchsorted(sites)] for values in (cohort.effect, cohort.se))
        known = np.isfinite(effect * se) & (se > 0)
        precision[known] += se[known] ** -2
        weighted[known] += effect[known] / se[known] ** 2
    if not precision.any():
        raise InputError("The cohorts have no tested CpG position in common, so no region can be pooled.")
    precision[precision == 0] = np.nan
    journal.count("cpgs_in_all_cohorts", len(sites))
    runs = pooled_dmrff(cohorts, sites, weighted / precision, 2 * special.ndtr(-abs(weighted) / np.sqrt(precision)))
    named = next((i for i, table in enumerate(tables) if "gene" in table), 0)
    return tabulate(runs, Layout(cohorts[named].sites.searchsorted(sites), sites), tables[named].filter(["gene"]))


def _standardised(table: pd.DataFrame) -> Cohort:
    sd = table["sd"].where(table["sd"] > 0)
    effect, se = ((table[column] / sd).to_numpy() for column in ("effect", "se"))
    return Cohort(loci(table["chr"], table["pos"]), effect, se, np.array(table[CORRELATIONS], order="C"))


def _check_positions(tables: Sequence[pd.DataFrame], cohorts: Sequence[Cohort]) -> None:
    first, *others = (
        pd.Series(c.sites, table.index).groupby(level=0, sort=False).first()
        for c, table in zip(cohorts, tables, strict=True)
    )
    for number, sites in enumerate(others, 2):
        here, there = first.align(sites, join="inner")
        if (here != there).mean() > 0.5:
            raise InputError(
                f"Cohorts 1 and {number} give the same CpGs different positions, as for {(here != there).idxmax()}. "
                "Regions can be pooled only on one genome build: rerun one of them with the other's --annotation."
            )
