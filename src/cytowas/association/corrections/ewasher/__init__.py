"""FaST-LMM-EWASher: a mixed model with a kinship of CpGs, and principal components until λ is controlled."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.corrections.ewasher.kinship import WINDOW, MixedTests, choose_kinship, draw_folds, mixed_tests
from cytowas.association.declaration import Correction
from cytowas.association.published_factors.covariates import as_covariates, gram_memory
from cytowas.association.published_factors.number_of_factors import capped
from cytowas.association.study import Adjustment, Study
from cytowas.association.tests_from_estimates import tests_from_estimates
from cytowas.design.model_matrix import Covariates
from cytowas.design.name_order import name_order
from cytowas.errors import InputError, counted
from cytowas.io.annotation.positions import rows_for
from cytowas.matrix.blocks import BlockMatrix
from cytowas.methods import Citation, Statement
from cytowas.numerics import Floats, Integers
from cytowas.numerics.eigen import leading_vectors
from cytowas.numerics.significance import inflation, two_sided_p
from cytowas.numerics.weighted import filled_deviations
from cytowas.progress import track

_ZOU = Citation(
    "Zou et al. 2014",
    "Zou J et al. Epigenome-wide association studies without the need for cell-type composition. Nature Methods "
    "2014;11:309–11.",
)
_MEANS = (0.2, 0.8)
_MOST_COMPONENTS, _FEWEST_CPGS, _FEWEST_DF = 10, 20, 10
# The standard error of λ from m independent null tests is this over √m.
_LAMBDA_ERROR = 2.33
_CHROMOSOME_SPAN = 2**40
_KINSHIP_CPGS = 10_000
DECLARATION = Correction(
    options=("factors",),
    beside_fractions=True,
    memory=lambda size: gram_memory(size, extra=8 * 3 * size.samples * min(size.cpgs, _KINSHIP_CPGS)),
)


class _Attempt(NamedTuple):
    inflation: float
    components: Covariates
    n_kinship: int
    tests: MixedTests
    df: int


def correct(study: Study) -> Adjustment:
    """Test the CpGs that pass EWASher's filter by its mixed model."""
    room = study.design.residual_df - len(study.design.samples) // 5 - _FEWEST_DF
    if room < 0:
        raise InputError(
            f"{counted(len(study.design.samples), 'sample')} are too few for EWASher to cross-validate this model; "
            f"it needs at least {-room} more."
        )
    rows, places = _filter(study)
    observed = study.outcome.select_rows(rows)
    matrix = observed.transform(_standardise).held()
    if study.factors is None:
        counts = range(min(_MOST_COMPONENTS, room, len(rows) // 2) + 1)
    else:
        counts = range(wanted := capped(study.factors, study.variation, min(room, len(rows) // 2)), wanted + 1)
    best = _search(study, matrix, places, counts)

    # Filling with the mean shrinks a CpG's slope by the share of its values that are missing.
    units = observed.stack(lambda block: np.nanstd(block, axis=1) / np.sqrt(np.isfinite(block).mean(axis=1)))
    effect, t = best.tests.reverse_slope * units, best.tests.t
    nearest = study.design.adjusted_for(best.components)
    tests = tests_from_estimates(study, nearest, rows, effect, effect / np.where(t == 0, np.nan, t), best.df)
    n_components = best.components.values.shape[1]
    model = (
        f"EWASher's mixed model, with a kinship of {counted(best.n_kinship, 'CpG')} and "
        f"{counted(n_components, 'principal component')}"
    )
    statement = Statement(f"CpGs with mean methylation from {_MEANS[0]} to {_MEANS[1]} were tested by {model}", (_ZOU,))
    summary = f"Tested {len(rows):,} of {len(study.matrix.cpgs):,} CpGs by {model}."
    return Adjustment(best.components, summary, (statement,), tests=tests, factors=n_components)


def _filter(study: Study) -> tuple[Integers, Integers]:
    """The rows that are tested, and their places on one line. Without positions, no two are neighbours."""
    variation, annotation = study.beta_variation, study.matrix.annotation
    cpgs, means = variation.observed.cpgs, variation.observed.stack(lambda block: np.nanmean(block, axis=1))
    kept = (means >= _MEANS[0]) & (means <= _MEANS[1]) & ~cpgs.str.match(r"rs\d|ch\.")
    if annotation is not None and "pos" in annotation:
        where = rows_for(annotation, cpgs)
        kept &= where["pos"].notna().to_numpy()
        places = pd.factorize(where["chr"])[0] * _CHROMOSOME_SPAN + where["pos"].fillna(0).to_numpy(np.int64)
    else:
        journal.note("Without --annotation, EWASher takes each CpG out of the kinship, but not its neighbours.")
        places = np.arange(len(cpgs)) * (WINDOW + 1)
    journal.count("cpgs_filtered_out", len(study.matrix.cpgs) - kept.sum())
    if kept.sum() < _FEWEST_CPGS:
        raise InputError(
            f"EWASher's filter leaves {kept.sum()} of {counted(len(study.matrix.cpgs), 'CpG')}. It tests only those "
            f"with a mean from {_MEANS[0]} to {_MEANS[1]} and, given an annotation, a position."
        )
    return variation.rows[kept], places[kept]


def _search(study: Study, matrix: BlockMatrix, places: Integers, counts: range) -> _Attempt:
    """The first number of components whose λ is within sampling error of 1, or else the one with the least."""
    design, limit = study.design, 1 + _LAMBDA_ERROR / np.sqrt(len(matrix.cpgs))
    by_name, as_given = name_order(design.samples)
    folds = draw_folds(design.exposure[by_name], np.random.default_rng(study.seed))[as_given]
    vectors = leading_vectors(matrix.sum(_gram_of_ranges), counts[-1])
    attempts = []
    for count in track(counts, "Fitting mixed models", len(counts)):
        components = as_covariates(study, vectors[:, :count], "pc")
        adjusted = design.adjusted_for(components)
        covariates, df = adjusted.basis[:, :-1], adjusted.residual_df
        kinship = choose_kinship(matrix, design.exposure, covariates, folds)
        tests = mixed_tests(matrix, design.exposure, covariates, kinship, places)
        attempts.append(_Attempt(inflation(two_sided_p(tests.t, df)), components, len(kinship), tests, df))
        if attempts[-1].inflation <= limit:
            return attempts[-1]
    best = min(attempts, key=lambda attempt: attempt.inflation)
    if len(attempts) > 1:
        journal.warn(f"EWASher could not bring λ below {best.inflation:.2f} with up to {counts[-1]} components.")
    return best


def _standardise(block: Floats) -> Floats:
    """Missing values take the mean: a prediction from the exposure would leak the response into a predictor."""
    centred = filled_deviations(block)
    return centred / np.sqrt(np.vecdot(centred, centred) / block.shape[1])[:, None]


def _gram_of_ranges(block: Floats) -> Floats:
    """The components come from CpGs scaled to one range."""
    scaled = block / np.ptp(block, axis=1, keepdims=True)
    return scaled.T @ scaled
