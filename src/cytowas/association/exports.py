"""A study's results in the forms that other programs take."""

import shutil
from pathlib import Path

import numpy as np

from cytowas import journal
from cytowas.association.analysis import Analysis
from cytowas.association.disclosure import SHARE, reason_to_withhold, shareable_rows
from cytowas.association.regions.neighbours import NEIGHBOURS, write_neighbours
from cytowas.association.study import Study
from cytowas.design.model_matrix import Design
from cytowas.errors import listing
from cytowas.inference.estimates import meta_analysis_se
from cytowas.io.matrices.writing import write_matrix
from cytowas.io.output import write_csv
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats
from cytowas.numerics.least_squares import fit_rows
from cytowas.options import Export

_FILES = {"metal": "metal.txt", "catalog": "ewas_catalog.csv", "neighbours": NEIGHBOURS}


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


def allowed(exports: tuple[Export, ...], study: Study, design: Design, min_group: int) -> tuple[Export, ...]:
    """The exports that may be written. Those made to be sent are withheld if they would describe a few people."""
    sent = [_FILES[export] for export in exports if export in _FILES]
    if not (reason := sent and reason_to_withhold(design, min_group, ids=study.selection.everyone.index.tolist())):
        return exports
    journal.warn(
        f"Withheld {listing(sent)}: this analysis is not safe to share, because {reason}. results.csv is complete. If "
        "your cohort's rules allow smaller groups, lower --min-group."
    )
    return tuple(export for export in exports if export not in _FILES)


def write(export: Export, study: Study, analysis: Analysis, min_group: int, folder: Path) -> None:
    """Write one export into the folder. One that may leave the cohort also goes into ``share/``."""
    if export == "betas":
        write_matrix(adjusted_betas(study, analysis), folder / "adjusted_betas.csv")
        return
    table, design, path = analysis.adjusted.table, analysis.adjusted.design, folder / _FILES[export]
    values = study.of_tested_cpgs().outcome.select_samples(design.samples)
    kept = shareable_rows(table, design, values, min_group)
    table = table.assign(se=meta_analysis_se(table))[kept]
    if export == "neighbours":
        write_neighbours(values.select_rows(np.flatnonzero(kept)), table, path)
    else:
        estimates = table[["effect", "se", "p", "n"]].dropna()
        with path.open("wb") as stream:
            if export == "catalog":
                catalog = estimates.assign(n=design.tested_in_words).set_axis(["Beta", "SE", "P", "Details"], axis=1)
                write_csv(catalog.rename_axis("CpG"), stream)
            else:
                # The columns that EWAS consortia give to METAL, which splits them at white space.
                metal = estimates.set_axis(["BETA", "SE", "P_VAL", "N"], axis=1)
                write_csv(metal.rename_axis("probeID"), stream, delimiter="\t")
    (folder / SHARE).mkdir(exist_ok=True)
    shutil.copy(path, folder / SHARE)
