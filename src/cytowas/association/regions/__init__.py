"""Differentially methylated regions, under the model and correction of the CpGs' own tests."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.regions.layout import MAX_GAP, Layout
from cytowas.association.regions.table import LEVEL, significant, tabulate
from cytowas.design.model_matrix import Design
from cytowas.errors import InputError, counted
from cytowas.inference.estimates import meta_analysis_se
from cytowas.matrix.blocks import BlockMatrix
from cytowas.methods import Statement
from cytowas.options import RegionMethod


@dataclass(frozen=True, eq=False)
class Regions:
    """Every candidate region of a study."""

    table: pd.DataFrame
    method: RegionMethod
    methods: tuple[Statement, ...]


def find_regions(
    matrix: BlockMatrix, design: Design, results: pd.DataFrame, method: RegionMethod = "scan", seed: int = 0
) -> Regions:
    """The regions of a study.

    ``matrix`` holds the values that were tested, ``design`` includes the correction's covariates, and ``results`` has
    the CpGs' tests and positions in the matrix's order.
    """
    layout, matrix = Layout.of(results, results["p"].notna().to_numpy()), matrix.select_samples(design.samples)
    if method == "dmrff":
        from cytowas.association.regions import dmrff

        se = meta_analysis_se(results) if "p_raised" in results else results["se"]
        tests = (column.to_numpy(float)[layout.rows] for column in (results["effect"], se, results["p"]))
        runs, statement = dmrff.dmrff(matrix, layout, *tests), dmrff.METHOD
    else:
        from cytowas.association.regions.scan import scan

        # Replicate probes of one CpG are not a region.
        layout = layout[np.diff(layout.sites, prepend=-1) > 0]
        layout = layout[layout.has_neighbour]
        if not len(layout):
            raise InputError(
                f"No two tested CpGs lie within {MAX_GAP} bases of each other, so there can be no region. "
                "Check the positions, or leave out --regions."
            )
        journal.count("cpgs_with_a_neighbour", len(layout))
        hits = np.where(results["fdr"] < LEVEL, np.sign(results["effect"]), 0.0)
        found = scan(matrix, design, layout, hits[layout.rows], LEVEL, seed)
        runs, statement = found.runs, found.method
    table = tabulate(runs, layout, results)
    rule = "a Bonferroni-adjusted p" if method == "dmrff" else "a false discovery rate"
    findings = Statement(f"{counted(len(significant(table)), 'region')} had {rule} under {LEVEL}")
    return Regions(table, method, (statement, findings))
