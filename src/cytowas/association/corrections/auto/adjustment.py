"""Adjusts for robust latent factors, without a reference."""

from cytowas.association.corrections.auto.factors import robust_factors
from cytowas.association.study import Adjustment, Study
from cytowas.errors import counted
from cytowas.methods import Citation, Statement

GAGNON_BARTSCH = Citation(
    "Gagnon-Bartsch et al. 2013",
    "Gagnon-Bartsch JA, Jacob L, Speed TP. Removing unwanted variation from high dimensional data with "
    "negative controls. Technical Report 820, Department of Statistics, UC Berkeley, 2013.",
)


def correct(study: Study) -> Adjustment:
    """Add the factors to the model."""
    factors = robust_factors(study.outcome, study.design, study.factors)
    found = counted(len(factors), "latent factor")
    rule = "as requested" if study.factors is not None else "the number above a fitted Marchenko–Pastur edge"
    if not len(factors):
        text = (
            "No latent factor stood out from noise in the residuals"
            if study.factors is None
            else "No latent factor was used"
        )
        return Adjustment(factors.covariates, f"{text}.", (Statement(text),))
    statement = Statement(
        f"The model was adjusted for {found} ({rule}) from the noise-scaled residuals of {factors.n_cpgs:,} CpGs; "
        "their association with the exposure was estimated as in RUV-4, with a robust regression across CpGs in "
        "place of control CpGs",
        (GAGNON_BARTSCH,),
    )
    return Adjustment(factors.covariates, f"Adjusted for {found}.", (statement,))
