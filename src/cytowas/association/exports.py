"""A study's results in the forms that other programs take."""

from pathlib import Path

import numpy as np
import pandas as pd

from cytowas.association.analysis import Analysis
from cytowas.association.regions.neighbours import NEIGHBOURS, write_neighbours
from cytowas.association.study import Study
from cytowas.inference.estimates import meta_analysis_se
from cytowas.io.matrices.writing import write_matrix
from cytowas.io.output import write_csv
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats
from cytowas.numerics.least_squares import fit_rows
from cytowas.options import Export


def metal_table(analysis: Analysis) -> pd.DataFrame:
    """The tested CpGs, with the columns that EWAS consortia give to METAL."""
    names = {"effect": "BETA", "se": "SE", "p": "P_VAL", "n": "N"}
    table = analysis.adjusted.table
    return table.assign(se=meta_analysis_se(table))[list(names)].dropna().rename(columns=names).rename_axis("probeID")


def catalog_table(analysis: Analysis) -> pd.DataFrame:
    """The tested CpGs, with the columns of the EWAS Catalog's results file."""
    table = metal_table(analysis).drop(columns="N").set_axis(["Beta", "SE", "P"], axis=1)
    return table.assign(Details=analysis.adjusted.design.tested_in_words).rename_axis("CpG")


def adjusted_betas(study: Study, analysis: Analysis) -> BlockMatrix:
    """The beta values as if the correction's covariates were at their means in every sample, within 0 and 1.

    The covariates' slopes come from the full model, so the effects of the user's terms stay in.
    """
    design = analysis.adjusted.design
    added = ~design.columns.columns.isin(study.design.columns.columns)
    covariates = design.columns.loc[:, added].to_numpy(float)
    removed = np.linalg.inv(design.triangle)[added].T @ (covariates - covariates.mean(axis=0)).T

    def adjust(block: Floats) -> Floats:
        return np.clip(block - fit_rows(block, design.basis).coordinates @ removed, 0.0, 1.0)

    return study.betas.select_samples(design.samples).transform(adjust)


def write(export: Export, study: Study, analysis: Analysis, folder: Path) -> None:
    """Write one export into the folder."""
    if export == "betas":
        write_matrix(adjusted_betas(study, analysis), folder / "adjusted_betas.csv")
    elif export == "neighbours":
        table = analysis.adjusted.table
        values = study.of_tested_cpgs().outcome.select_samples(analysis.adjusted.design.samples)
        write_neighbours(values, table.assign(se=meta_analysis_se(table)), folder / NEIGHBOURS)
    elif export == "catalog":
        with (folder / "ewas_catalog.csv").open("wb") as stream:
            write_csv(catalog_table(analysis), stream)
    else:
        # METAL splits columns at white space.
        with (folder / "metal.txt").open("wb") as stream:
            write_csv(metal_table(analysis), stream, delimiter="\t")
