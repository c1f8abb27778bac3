"""RUV: factors learnt from control CpGs, which the exposure is taken to affect only through those factors."""

from dataclasses import replace

import numpy as np

from cytowas import journal
from cytowas.association.corrections.auto.adjustment import GAGNON_BARTSCH
from cytowas.association.declaration import MARKERS, Correction, Setting
from cytowas.association.published_factors.covariates import adjust_for_factors, as_covariates, gram_memory
from cytowas.association.published_factors.number_of_factors import COUNT, capped, choose_count
from cytowas.association.published_factors.variation import Variation
from cytowas.association.study import Adjustment, Study
from cytowas.deconvolution.catalogue import candidates, choose
from cytowas.design.model_matrix import Covariates
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.methods import Citation
from cytowas.numerics import Integers
from cytowas.numerics.eigen import leading_vectors, project_out
from cytowas.selection.ranked import f_statistics, largest

_CONTROLS, _FEWEST_CONTROLS = 500, 20
_RUV2 = Citation(
    "Gagnon-Bartsch and Speed 2012",
    "Gagnon-Bartsch JA, Speed TP. Using control genes to correct for unwanted variation in microarray data. "
    "Biostatistics 2012;13:539–52.",
)
_VERSION = Setting("ruv", int, "[24]", "2 or 4")
DECLARATION = Correction(
    options=("factors", "panel", "sorted", "controls", "robust"),
    settings=(COUNT, _VERSION, replace(MARKERS, unless="controls")),
    beside_fractions=True,
    memory=gram_memory,
)


def correct(study: Study) -> Adjustment:
    """Add the factors to the model."""
    rows, origin = _controls(study)
    controls, version = Variation(study.outcome.select_rows(rows), study.design, study.seed), _VERSION.of(study) or 2
    count = choose_count(study, controls if version == 2 else study.variation, "fitted-edge")
    count = count._replace(n=capped(count.n, controls))
    if version == 2:
        vectors = leading_vectors(project_out(controls.gram, study.design.basis[:, :-1]), count.n)
        covariates, learnt_from, citation = as_covariates(study, vectors, "w"), controls, _RUV2
    else:
        covariates, learnt_from, citation = _ruv4(study, controls, count.n), study.variation, GAGNON_BARTSCH
    source = f"RUV-{version}, with {counted(len(controls.rows), 'control CpG')} {origin}"
    adjustment = adjust_for_factors(covariates, learnt_from, count, "factor", source, citation)
    return replace(adjustment, controls=base_names(controls.matrix.cpgs))


def _ruv4(study: Study, controls: Variation, count: int) -> Covariates:
    """The residual vectors of all CpGs, plus the exposure times slopes that are learnt from the controls."""
    vectors, exposure = study.variation.residual_vectors(count), study.design.basis[:, -1]
    loadings, effects = controls.centred.stack(lambda block: (block @ vectors, block @ exposure))
    solver = np.linalg.pinv(loadings)
    slopes = solver @ effects
    values = as_covariates(study, vectors + np.outer(exposure, slopes), "w").values
    influence = solver * (effects - loadings @ slopes) / study.design.triangle[-1, -1]
    error = influence @ influence.T * len(effects) / (len(effects) - count)
    return Covariates(values, error if count else None)


def _controls(study: Study) -> tuple[Integers, str]:
    """The rows of the user's controls, or else of the CpGs present that best mark cell types."""
    names = base_names(study.matrix.cpgs)
    if study.controls is not None:
        wanted, origin = study.controls, "given by the user"
    else:
        if study.purified is not None:
            scores, source = f_statistics(study.purified.limited_to(names)), "the purified samples"
        else:
            panel = choose(candidates(study.panel), names)
            scores, source = panel.means.var(axis=1), panel.name
        marks = base_names(scores.index)
        present = names.unique().get_indexer(marks) >= 0
        wanted = marks[largest(np.where(present, scores, np.nan), MARKERS.of(study) or _CONTROLS)]
        origin = f"that mark cell types in {source}"
    rows = np.flatnonzero(names.isin(wanted))
    journal.count("control_cpgs", len(rows))
    if len(rows) < _FEWEST_CONTROLS:
        raise InputError(
            f"The data have {counted(len(rows), 'CpG')} {origin}, and RUV needs at least {_FEWEST_CONTROLS} as "
            f"controls. The data's IDs look like {listing(names[:3])}. Pass --controls, or a --panel for this array."
        )
    return rows, origin
