"""SmartSVA: iterative SVA with a gentler first round, run until its weights settle."""

from itertools import islice

import numpy as np

from cytowas import journal
from cytowas.association.corrections.sva.surrogates import reweighted
from cytowas.association.declaration import ITERATIONS, Correction
from cytowas.association.published_factors.covariates import adjust_for_factors, as_covariates, gram_memory
from cytowas.association.published_factors.number_of_factors import COUNT, choose_count
from cytowas.association.published_factors.variation import Variation
from cytowas.association.study import Adjustment, Study
from cytowas.methods import Citation
from cytowas.numerics import Floats
from cytowas.numerics.quantile import average_ranks
from cytowas.progress import track

_CHEN = Citation(
    "Chen et al. 2017",
    "Chen J et al. Fast and robust adjustment of cell mixtures in epigenome-wide association studies with "
    "SmartSVA. BMC Genomics 2017;18:413.",
)
_FIRST_POWER, _SETTLED, _MOST_ROUNDS = 0.25, 0.999, 100
DECLARATION = Correction(
    options=("factors", "robust"), settings=(COUNT, ITERATIONS), beside_fractions=True, memory=gram_memory
)


def correct(study: Study) -> Adjustment:
    """Add the surrogate variables to the model."""
    variation = study.variation
    count = choose_count(study, variation, "random-matrix", spare=int(COUNT.of(study) in (None, "random-matrix")))
    vectors = _settle(variation, count.n, ITERATIONS.of(study)) if count.n else variation.residual_vectors(0)
    covariates = as_covariates(study, vectors, "sv")
    return adjust_for_factors(covariates, variation, count, "surrogate variable", "SmartSVA", _CHEN)


def _settle(variation: Variation, count: int, rounds: int | None) -> Floats:
    """Stop when successive weights have nearly the same ranks, unless the ``rounds`` are given."""
    steps = islice(reweighted(variation, count, _FIRST_POWER), rounds or _MOST_ROUNDS)
    previous: Floats = np.zeros(len(variation.rows))
    for done, step in enumerate(track(steps, "Finding surrogate variables", rounds), 1):  # noqa: B007
        ranks = _standard_ranks(step.weights)
        if rounds is None and (ranks @ previous >= _SETTLED or not ranks.any()):
            break
        previous = ranks
    else:
        if rounds is None:
            journal.warn(f"SmartSVA's weights had not settled after {_MOST_ROUNDS} rounds; the last round is used.")
    journal.count("iterations", done)
    return step.vectors


def _standard_ranks(values: Floats) -> Floats:
    """Mid-ranks, centred and of unit length, so that their products are Spearman's correlations."""
    ranks = average_ranks(values) - (len(values) - 1) / 2
    return ranks / (np.linalg.norm(ranks) or 1.0)
