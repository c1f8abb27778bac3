"""Faults of the study itself, which no correction mends: repeated people, wrong labels and confounded batches."""

from dataclasses import replace

from cytowas.association.study import Study
from cytowas.association.study_checks.batches import batch_means, warn_of_confounded_batches
from cytowas.association.study_checks.labels import warn_of_contradicted_labels
from cytowas.association.study_checks.repeats import group_repeats
from cytowas.association.study_checks.sex import warn_of_wrong_sex
from cytowas.design.model_matrix import Covariates
from cytowas.matrix.reuse import reused
from cytowas.matrix.sampling import held_sample

# Enough for a few hundred CpGs on the sex chromosomes, and as many that follow common genotypes.
_CPGS = 20_000


def checked(study: Study, can_group: bool) -> Study:
    """Name each fault. Samples of one person become a group, if the correction ``can_group``.

    A published test, asked for by ``--p-values``, is run as it stands, and the matrix is not read for it.
    """
    betas = reused(held_sample, study.betas, _CPGS) if study.p_values == "auto" else None
    # It is on the tested scale that correlated samples do harm.
    tested = betas if betas is None or study.scale == "beta" else reused(held_sample, study.outcome, _CPGS)
    study = replace(study, design=group_repeats(study.design, study.sheet, tested, can_group and betas is not None))
    warn_of_confounded_batches(study.design, study.sheet)
    if betas is not None:
        # A sample on the other group's plate has that plate's profile, and no wrong label.
        within_batches = study.design
        for means in batch_means(study.design, study.sheet):
            within_batches = within_batches.adjusted_for(Covariates(means))
        named = warn_of_wrong_sex(study, betas, within_batches)
        warn_of_contradicted_labels(betas, within_batches, study.design.columns.columns, named)
    return study
