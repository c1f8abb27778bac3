"""The table of regions, and its BED file."""

from pathlib import Path

import numpy as np
import pandas as pd

from cytowas.association.regions.layout import Layout
from cytowas.io.annotation.genome import positions_of
from cytowas.io.annotation.positions import build_of, join_lists
from cytowas.numerics import Integers

LEVEL = 0.05
"""A region is significant when its ``fdr`` is under this."""
_COLUMNS = ["chr", "start", "end", "n_cpgs", "effect", "p", "p_familywise", "fdr", "gene", "delta_beta", "se", "z"]


def members(starts: Integers, stops: Integers) -> tuple[Integers, Integers]:
    """Every place in some runs, and the run that it belongs to."""
    sizes = stops - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(owners)) + (stops - np.cumsum(sizes))[owners], owners


def tabulate(runs: pd.DataFrame, layout: Layout, results: pd.DataFrame) -> pd.DataFrame:
    """Runs ``start:stop`` of places as regions, strongest first.

    ``start`` and ``end`` become the positions of the first and last CpG. ``delta_beta``, and ``effect`` unless the runs
    have their own, are the means over the CpGs in ``results``.
    """
    starts, stops = runs["start"].to_numpy(np.int64), runs["stop"].to_numpy(np.int64)
    first, last = positions_of(layout.sites[starts]), positions_of(layout.sites[stops - 1])
    table = runs.reset_index(drop=True).assign(
        chr=first["chr"], start=first["pos"], end=last["pos"], n_cpgs=stops - starts
    )
    places, owners = members(starts, stops)
    inside = results.filter(["effect", "delta_beta", "gene"]).reset_index(drop=True).iloc[layout.rows[places]]
    for name in inside.columns.difference([*table.columns, "gene"]):
        table[name] = inside[name].groupby(owners).mean()
    if "gene" in inside:
        table["gene"] = join_lists(inside["gene"].fillna(""), owners, len(table))
    table = table.filter(_COLUMNS).sort_values(["p", "p_familywise", "chr", "start"], ignore_index=True)
    table.attrs["build"] = build_of(results)
    return table


def significant(regions: pd.DataFrame) -> pd.DataFrame:
    return regions[regions["fdr"] < LEVEL]


def region_names(regions: pd.DataFrame) -> pd.Series:
    """Such as ``chr6:31650735-31651362``, which genome browsers take."""
    return regions["chr"].astype(str) + ":" + regions["start"].astype(str) + "-" + regions["end"].astype(str)


def write_bed(regions: pd.DataFrame, path: Path) -> None:
    """The significant regions in genome order as BED6, counted from 0. The score is −10 log₁₀ FDR, up to 1,000."""
    called = significant(regions).sort_values(["chr", "start"])
    score = (-10 * np.log10(called["fdr"].clip(lower=1e-100))).round().astype(int)
    bed = called[["chr", "start", "end"]].assign(
        start=called["start"] - 1, name=region_names(called), score=score, strand="."
    )
    bed.to_csv(path, sep="\t", header=False, index=False, lineterminator="\n")
