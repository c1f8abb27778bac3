"""RefFreeEWAS: effects less their projection on latent loadings, with bootstrap standard errors."""

import numpy as np

from cytowas import journal
from cytowas.association.corrections.reffree_ewas.projection import Projection
from cytowas.association.declaration import BOOTSTRAPS, Correction
from cytowas.association.published_factors.covariates import as_covariates, gram_memory
from cytowas.association.published_factors.number_of_factors import COUNT, choose_count
from cytowas.association.study import Adjustment, Study
from cytowas.association.tests_from_estimates import tests_from_estimates
from cytowas.design.name_order import name_order
from cytowas.errors import counted
from cytowas.inference.linear import fit_linear
from cytowas.methods import Citation, Statement

_HOUSEMAN = Citation(
    "Houseman et al. 2014",
    "Houseman EA, Molitor J, Marsit CJ. Reference-free cell mixture adjustments in analysis of DNA methylation "
    "data. Bioinformatics 2014;30:1431–9.",
)
_BOOTSTRAPS = 50
DECLARATION = Correction(options=("factors",), settings=(COUNT, BOOTSTRAPS), beside_fractions=True, memory=gram_memory)


def correct(study: Study) -> Adjustment:
    """Test every CpG by its adjusted effect over that effect's bootstrap SD."""
    variation, design = study.variation, study.design
    count, bootstraps = choose_count(study, variation, "random-matrix"), BOOTSTRAPS.of(study) or _BOOTSTRAPS
    fit, n_samples = fit_linear(variation.observed, design, label=""), len(design.samples)
    # The projection needs every coefficient, not only the exposure's.
    usable = np.flatnonzero(fit.n - fit.df == design.columns.shape[1])
    journal.count("cpgs_filtered_out", left_out := len(study.matrix.cpgs) - len(usable))
    if left_out:
        journal.note(
            f"RefFreeEWAS does not test {counted(left_out, 'CpG')}: constant, over half missing, or without the "
            "values to estimate every coefficient."
        )
    n, df = fit.n[usable], fit.df[usable] * 1.0
    projection = Projection(variation.observed.select_rows(usable).held(), design, count.n)
    effect = projection.estimate(skip_incomplete=bool(np.mean(n == n_samples) >= 0.5))

    by_name, as_given = name_order(design.samples)
    resamples = by_name[np.random.default_rng(study.seed).integers(n_samples, size=(bootstraps, n_samples))]
    se = projection.bootstrap(resamples[:, as_given])[1]
    # The bootstrap sees gaps as residuals of 0 in a full design, and both make its SD too small.
    se *= fit.unscaled_se[usable] * design.triangle[-1, -1] * np.sqrt(n_samples / n)
    if study.p_values == "auto":
        left = np.maximum(df - count.n, 1)
        se, df = se * np.sqrt(n / left), 1 / (1 / left + 1 / (bootstraps - 1))
    nearest = design.adjusted_for(as_covariates(study, variation.residual_vectors(count.n), "dimension"))
    tests = tests_from_estimates(study, nearest, variation.rows[usable], effect, se, df)

    found = f"RefFreeEWAS with {counted(count.n, 'latent dimension')} and {bootstraps:,} bootstrap resamples"
    methods = Statement(f"Effects and standard errors were estimated by {found}", (_HOUSEMAN,)), *count.methods
    nothing = as_covariates(study, np.empty((n_samples, 0)), "")
    return Adjustment(nothing, f"Tested by {found}.", methods, tests=tests, factors=count.n)
