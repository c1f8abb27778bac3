"""Iteratively reweighted surrogate variable analysis, the default of R's ``sva``."""

from itertools import islice

from cytowas.association.corrections.sva.surrogates import reweighted
from cytowas.association.declaration import ITERATIONS, Correction
from cytowas.association.published_factors.covariates import adjust_for_factors, as_covariates, gram_memory
from cytowas.association.published_factors.number_of_factors import COUNT, choose_count
from cytowas.association.study import Adjustment, Study
from cytowas.methods import Citation
from cytowas.progress import track

_LEEK = Citation(
    "Leek and Storey 2008",
    "Leek JT, Storey JD. A general framework for multiple testing dependence. Proceedings of the National "
    "Academy of Sciences 2008;105:18718–23.",
)
_ROUNDS = 5
DECLARATION = Correction(
    options=("factors", "robust"), settings=(COUNT, ITERATIONS), beside_fractions=True, memory=gram_memory
)


def correct(study: Study) -> Adjustment:
    """Add the surrogate variables to the model."""
    variation, rounds = study.variation, ITERATIONS.of(study) or _ROUNDS
    count = choose_count(study, variation, "permutation")
    vectors = variation.residual_vectors(0)
    if count.n:
        for step in track(islice(reweighted(variation, count.n), rounds), "Finding surrogate variables", rounds):
            vectors = step.vectors
    covariates = as_covariates(study, vectors, "sv")
    return adjust_for_factors(covariates, variation, count, "surrogate variable", "iteratively reweighted SVA", _LEEK)
