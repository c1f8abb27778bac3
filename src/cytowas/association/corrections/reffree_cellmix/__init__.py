"""RefFreeCellMix: proportions of putative cell types, from a constrained factorisation of the beta values."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.corrections.reffree_cellmix.factorisation import (
    cluster_means,
    clusters,
    fit_mixture,
    held_out_errors,
)
from cytowas.association.declaration import BOOTSTRAPS, ITERATIONS, Correction
from cytowas.association.published_factors.covariates import adjust_for_factors, gram_memory, numbered
from cytowas.association.published_factors.number_of_factors import Count, capped
from cytowas.association.published_factors.variation import Variation
from cytowas.association.study import Adjustment, Study
from cytowas.design.model_matrix import Covariates
from cytowas.design.name_order import name_order
from cytowas.errors import InputError
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.sampling import sample_cpgs
from cytowas.methods import Citation, Statement
from cytowas.numerics import Integers
from cytowas.numerics.least_squares import independent_columns
from cytowas.progress import track

_HOUSEMAN = Citation(
    "Houseman et al. 2016",
    "Houseman EA et al. Reference-free deconvolution of DNA methylation data and mediation by cell composition "
    "effects. BMC Bioinformatics 2016;17:259.",
)
_TOLERANCE, _MOST_ITERATIONS = 1e-5, 200
# Iterations on each resample: the original's 10 before resampling plus its 5 after. Fewer would favour a larger K.
_REFITTING = 15
_BOOTSTRAPS, _MOST_TYPES, _PATIENCE, _CHOOSING_CPGS = 5, 12, 2, 10_000
# If the proportions' sum has a smaller SD, it is collinear with the intercept and the last type is left out as the
# baseline. Otherwise the remainder, 1 minus that sum, varies like a cell type and is the baseline.
_STEADY_SUM = 0.02
# Its proportions stand in for cell fractions, so it does not go beside them.
DECLARATION = Correction(
    options=("factors", "robust"), settings=(ITERATIONS, replace(BOOTSTRAPS, unless="factors")), memory=gram_memory
)


def correct(study: Study) -> Adjustment:
    """Add the proportions to the model. They come from beta values, whichever scale is tested."""
    if study.factors == 0:
        raise InputError("For reffree-cellmix, --factors is the number of cell types, so it must be at least 1.")
    variation, iterations = study.beta_variation, ITERATIONS.of(study)
    if study.factors is None:
        text = "The number of cell types was chosen by the deviance of samples left out of bootstrap resamples"
        count = Count(_choose_types(variation, BOOTSTRAPS.of(study) or _BOOTSTRAPS), (Statement(text),))
    else:
        count = Count(capped(study.factors - 1, variation) + 1)
    matrix = variation.filled.held()
    start = cluster_means(matrix, clusters(variation.gram, count.n))
    fit = fit_mixture(matrix, start, iterations or _MOST_ITERATIONS, 0.0 if iterations else _TOLERANCE)
    journal.count("iterations", fit.iterations)
    if not (fit.converged or iterations):
        journal.warn(f"RefFreeCellMix had not converged after {fit.iterations} iterations; the last is used.")

    names = numbered("type", count.n)
    proportions = pd.DataFrame(fit.proportions, study.design.samples, names)
    others = proportions.loc[:, proportions.any()]
    if proportions.sum(axis=1).std() < _STEADY_SUM:
        others = others.iloc[:, :-1]
    distinct = independent_columns(np.column_stack([np.ones(len(others)), others]))[1:]
    covariates = Covariates(others.iloc[:, [position - 1 for position in distinct]])
    source = f"RefFreeCellMix with K = {count.n}"
    adjustment = adjust_for_factors(covariates, variation, count, "proportion", source, _HOUSEMAN)
    profiles = pd.DataFrame(fit.profiles, matrix.cpgs, names)
    return replace(adjustment, tables={"profiles": profiles, "proportions": proportions})


def _choose_types(variation: Variation, bootstraps: int) -> int:
    """The K of least mean deviance. All K share the resamples, and no start has seen the samples it is scored on.

    All CpGs have one error variance, as the least-squares factorisation assumes. The original gives each its own, so
    that the many quiet CpGs which do not differ between cell types decide, and real blood can get K = 1.
    """
    matrix, (_, as_given) = sample_cpgs(variation.filled, _CHOOSING_CPGS).held(), name_order(variation.design.samples)
    n_samples, rng = len(as_given), np.random.default_rng(variation.seed)
    drawn = rng.multinomial(n_samples, np.full(n_samples, 1 / n_samples), bootstraps)[:, as_given]
    resamples = [copies for copies in drawn if not copies.all()]
    most = min(_MOST_TYPES, variation.design.residual_df // 3, int((drawn > 0).sum(axis=1).min()))

    def deviance(case: tuple[int, Integers]) -> float:
        count, copies = case
        inside, labels = copies > 0, np.full(n_samples, -1)
        labels[inside] = clusters(variation.gram[np.ix_(inside, inside)], count)
        errors = held_out_errors(matrix, cluster_means(matrix, labels), copies, _REFITTING)
        in_bag, held_out = np.maximum(errors.mean(axis=0), 1e-300)
        return float(np.log(in_bag) + held_out / in_bag)

    scores: list[float] = []
    for count in track(range(1, most + 1), "Choosing the number of cell types", most):
        scores.append(sum(map_in_order(deviance, [(count, copies) for copies in resamples])))
        if count - 1 - np.argmin(scores) >= _PATIENCE:
            break
    best = int(np.argmin(scores)) + 1 if scores else 1
    if best == 1:
        journal.warn("RefFreeCellMix finds only one cell type, so it adjusts for nothing. --factors can set more.")
    if best == _MOST_TYPES:
        journal.warn(f"The deviance was still falling at {best} cell types, the most tried. --factors can set more.")
    return best
