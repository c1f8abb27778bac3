"""Two-step surrogate variable analysis, the form that Kaushal et al. seem to have run."""

from cytowas import journal
from cytowas.association.corrections.sva.surrogates import two_step
from cytowas.association.declaration import Correction
from cytowas.association.published_factors.covariates import adjust_for_factors, as_covariates, gram_memory
from cytowas.association.published_factors.number_of_factors import COUNT, choose_count
from cytowas.association.study import Adjustment, Study
from cytowas.methods import Citation

_LEEK = Citation(
    "Leek and Storey 2007",
    "Leek JT, Storey JD. Capturing heterogeneity in gene expression studies by surrogate variable analysis. "
    "PLoS Genetics 2007;3:e161.",
)
DECLARATION = Correction(options=("factors", "robust"), settings=(COUNT,), beside_fractions=True, memory=gram_memory)


def correct(study: Study) -> Adjustment:
    """Add the surrogate variables to the model."""
    count = choose_count(study, study.variation, "permutation")
    vectors = two_step(study.variation, count.n)
    if dropped := count.n - vectors.shape[1]:
        (journal.warn if dropped == count.n else journal.note)(
            f"Dropped {dropped} of {count.n} surrogate variables: fewer CpGs than samples follow them, or they "
            "repeat another."
        )
    covariates = as_covariates(study, vectors, "sv")
    return adjust_for_factors(covariates, study.variation, count, "surrogate variable", "two-step SVA", _LEEK)
