"""ReFACTor: principal components of the CpGs that a few components describe best."""

import numpy as np

from cytowas import journal
from cytowas.association.declaration import MARKERS, Correction, Setting
from cytowas.association.published_factors.covariates import adjust_for_factors, as_covariates, gram_memory
from cytowas.association.published_factors.number_of_factors import COUNT, choose_count
from cytowas.association.study import Adjustment, Study
from cytowas.errors import InputError, counted
from cytowas.matrix.blocks import BlockMatrix
from cytowas.methods import Citation
from cytowas.numerics import Floats, Integers
from cytowas.numerics.eigen import leading_vectors
from cytowas.numerics.least_squares import residualise

_RAHMANI = Citation(
    "Rahmani et al. 2016",
    "Rahmani E et al. Sparse PCA corrects for cell type heterogeneity in epigenome-wide association studies. "
    "Nature Methods 2016;13:443–5.",
)
_MARKERS, _LEAST_SD = 500, "0.02"
_MIN_SD = Setting("min-sd", str, r"0|0?\.\d+|\d\d?(\.\d+)?%", "an SD such as 0.02, or a percentile such as 5%")
_RESIDUALISE = Setting("residualise", str, "covariates|none|model", "one of covariates, none, model")
DECLARATION = Correction(
    options=("factors", "robust"),
    settings=(COUNT, MARKERS, _MIN_SD, _RESIDUALISE),
    beside_fractions=True,
    memory=gram_memory,
)


def correct(study: Study) -> Adjustment:
    """Add the components to the model. They come from beta values, whichever scale is tested."""
    count = choose_count(study, study.beta_variation, "fitted-edge")
    matrix, markers = standardised(study), MARKERS.of(study) or _MARKERS
    if len(matrix.cpgs) <= max(count.n, 1):
        raise InputError(
            f"Only {counted(len(matrix.cpgs), 'CpG')} pass ReFACTor's filter on the SD, "
            f"too few for {counted(count.n, 'component')}. Lower it, as in --set min-sd=5%."
        )
    if len(matrix.cpgs) < markers:
        journal.warn(
            f"Only {counted(len(matrix.cpgs), 'CpG')} pass ReFACTor's filter on the SD, so it uses all of them "
            f"instead of the best {markers:,}."
        )
    if _RESIDUALISE.of(study) == "model":
        journal.warn("With the exposure regressed out, ReFACTor's components cannot adjust for confounding.")

    best = matrix.read(np.sort(ranking(matrix, count.n)[:markers]))
    vectors = leading_vectors(best.T @ best, count.n)
    covariates = as_covariates(study, vectors * np.linalg.norm(best @ vectors, axis=0), "component")
    source = f"ReFACTor, on {len(best):,} of {len(matrix.cpgs):,} variable CpGs"
    return adjust_for_factors(covariates, study.beta_variation, count, "component", source, _RAHMANI)


def standardised(study: Study) -> BlockMatrix:
    """The CpGs that pass the filter on the SD, as residuals with unit variance."""
    centred, least, known = study.beta_variation.centred, _MIN_SD.of(study) or _LEAST_SD, study.design.basis
    basis = known[:, : {"none": 1, "covariates": -1, "model": None}[_RESIDUALISE.of(study) or "covariates"]]

    def sd(block: Floats) -> Floats:
        return np.sqrt(np.vecdot(block, block) / (block.shape[1] - 1))

    def standardise(block: Floats) -> Floats:
        residuals = residualise(block, basis)
        residuals /= sd(residuals)[:, None]
        return residuals

    sds = centred.stack(sd)
    threshold = np.percentile(sds, float(least[:-1])) if least.endswith("%") else float(least)
    return centred.select_rows(np.flatnonzero(sds >= threshold)).transform(standardise).held()


def ranking(matrix: BlockMatrix, count: int) -> Integers:
    """The standardised rows, from the one that ``count`` principal components describe best."""
    vectors = leading_vectors(matrix.sum(lambda block: block.T @ block, label="Ranking CpGs"), count)
    return np.argsort(-matrix.stack(lambda block: np.square(block @ vectors).sum(axis=1)), kind="stable")
