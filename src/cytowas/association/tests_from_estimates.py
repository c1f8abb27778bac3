"""For corrections that test the CpGs themselves: their results in the form of the linear model's."""

from dataclasses import replace

import numpy as np

from cytowas.association.study import Study
from cytowas.design.model_matrix import Design
from cytowas.inference.estimates import Tests, t_tests
from cytowas.inference.linear import fit_linear, moderated_tests
from cytowas.inference.tails import protected_tests
from cytowas.numerics import Floats, Integers


def tests_from_estimates(
    study: Study, nearest: Design, rows: Integers, effect: Floats, se: Floats, df: float | Floats
) -> Tests:
    """The t-tests of the CpGs at ``rows``; the others are left untested.

    Unless limma's p-values were asked for, each gains the excess of the permutation tail that its t
    would have in the ``nearest`` linear model, whose residuals show the CpG's outliers.
    """
    columns = np.full((3, len(study.matrix.cpgs)), np.nan)
    columns[0, rows], columns[1, rows], columns[2, rows] = effect, se, df
    n = study.outcome.stack(lambda block: np.isfinite(block).sum(axis=1))
    tests = t_tests(columns[0], columns[1], columns[2], n)
    if study.p_values != "auto":
        return tests
    matrix = study.outcome.select_rows(rows)
    fit = fit_linear(matrix, nearest, label="")
    # An SE that missed an outlier must not carry t beyond what any permutation could reach.
    fit = replace(fit, effect=effect * np.minimum(fit.unscaled_se * np.sqrt(fit.variance) / se, 1.0))
    excess = protected_tests(matrix, nearest, fit, study.seed).p - moderated_tests(fit).p
    return tests.with_p_at_least(rows, tests.p[rows] + excess)
