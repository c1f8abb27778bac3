"""For corrections that test the CpGs themselves: their results in the form of the linear model's."""

from dataclasses import replace

import numpy as np

from cytowas.association.study import Study
from cytowas.design.model_matrix import Design
from cytowas.inference.linear import Tests, fit_linear, moderated_tests
from cytowas.inference.tails import honest_tests
from cytowas.numerics import Floats, Integers
from cytowas.numerics.significance import two_sided_p


def tests_from_estimates(
    study: Study, nearest: Design, rows: Integers, effect: Floats, se: Floats, df: float | Floats
) -> Tests:
    """The t-tests of the CpGs at ``rows``; the others are left untested.

    Unless limma's p-values were asked for, each gains the excess of the permutation tail that its t
    would have in the ``nearest`` linear model, whose residuals show the CpG's outliers.
    """
    matrix, t = study.outcome.select_rows(rows), effect / se
    p = two_sided_p(t, df)
    if study.p_values == "auto":
        fit = fit_linear(matrix, nearest, label="")
        # An SE that missed an outlier must not carry t beyond what any permutation could reach.
        fit = replace(fit, effect=effect * np.minimum(fit.unscaled_se * np.sqrt(fit.variance) / se, 1.0))
        excess = honest_tests(matrix, nearest, fit, study.seed).p - moderated_tests(fit).p
        p = np.minimum(p + np.nan_to_num(excess), 1.0)
    columns = np.full((4, len(study.matrix.cpgs)), np.nan)
    columns[:, rows] = effect, se, t, p
    n = study.outcome.stack(lambda block: np.isfinite(block).sum(axis=1))
    return Tests(columns[0], columns[1], columns[2], columns[3], n)
