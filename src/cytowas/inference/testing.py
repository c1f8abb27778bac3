"""Chooses the fit and the test that a design and the options call for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cytowas.design.model_matrix import Design
from cytowas.inference.descriptives import cases_in, describe_matrix, describe_rows
from cytowas.inference.estimates import Tests
from cytowas.inference.linear import Fitter, LinearFit, Model, fit_linear, fit_together, moderated_tests, ordinary_tests
from cytowas.inference.outcomes.testing import outcome_tests
from cytowas.inference.robust import fit_robust_rows, pseudo_observations
from cytowas.inference.sandwich import fit_sandwich_rows
from cytowas.inference.tails import protected_tests
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.reuse import is_shared, of_samples
from cytowas.numerics import Floats
from cytowas.numerics.grouped import fit_grouped_rows
from cytowas.numerics.least_squares import fit_rows
from cytowas.options import PValues


def fit_design(
    matrix: BlockMatrix,
    design: Design,
    p_values: PValues = "auto",
    robust: bool = False,
    label: str = "Fitting",
    slope_covariance: Floats | None = None,
    describe: bool = False,
) -> tuple[BlockMatrix, LinearFit]:
    """Fit by least squares, robustly, or with the design's random intercept.

    Also returns the values that were fitted. limma's robust fit understates its errors and knows no
    groups, so it serves only where limma's own results are asked for; otherwise outliers are pulled
    in first. Only the default p-values allow for the ``slope_covariance`` of estimated covariates.
    The fit for an outcome is least squares, and only prepares its tests. With ``describe``, the fit is ``described``
    by :func:`~cytowas.inference.descriptives.describe_rows`.
    """
    given = matrix = of_samples(matrix, design.samples)
    groups, n_tested = design.grouping, design.n_tested
    fitter: Fitter = fit_rows
    if design.outcome is None and p_values == "sandwich":
        fitter = partial(fit_sandwich_rows, n_tested=n_tested, robust=robust, groups=groups)
    elif robust and p_values == "limma" and groups is None:
        fitter = fit_robust_rows
    elif design.outcome is None:
        matrix = matrix.transform(partial(pseudo_observations, basis=design.basis)) if robust else matrix
        if groups is not None:
            fitter = partial(fit_grouped_rows, groups=groups, n_tested=n_tested, as_lme4=p_values != "auto")
    summary = partial(describe_rows, cases=cases_in(design)) if describe else None
    error = slope_covariance if p_values == "auto" else None
    in_one_pass = matrix is given and not is_shared(given)
    fit = fit_linear(matrix, design, label, fitter, error, summary if in_one_pass else None)
    if describe and not in_one_pass:
        fit = replace(fit, described=describe_matrix(given, cases_in(design)))
    if robust and p_values == "sandwich" and groups is None and n_tested == 1:
        # R gives Huber's fit no degrees of freedom, and so a z-test.
        fit = replace(fit, df=np.full(len(fit.df), np.inf))
    return matrix, fit


def fit_models(
    matrix: BlockMatrix, models: Sequence[Model], p_values: PValues, robust: bool, describe: bool
) -> Iterator[tuple[BlockMatrix, LinearFit]]:
    """:func:`fit_design` for each of a study's models, of which only the first is described.

    Least squares takes little longer than reading the matrix, so such fits share one pass.
    """
    design = models[0].design
    plain = design.outcome is not None or not (robust or p_values == "sandwich" or design.groups is not None)
    if plain and not is_shared(matrix) and all(model.design.samples.equals(matrix.samples) for model in models):
        summary = partial(describe_rows, cases=cases_in(design)) if describe else None
        fits = fit_together(matrix, models if p_values == "auto" else [Model(each) for each, _ in models], summary)
        while fits:
            yield matrix, fits.pop(0)
    else:
        for position, (each, covariance) in enumerate(models):
            yield fit_design(matrix, each, p_values, robust, "Fitting", covariance, describe and not position)


def run_tests(fitted: BlockMatrix, design: Design, fit: LinearFit, p_values: PValues, seed: int) -> Tests:
    """Test what :func:`fit_design` returned. The mixed model's variances are not moderated."""
    if design.outcome is not None:
        return outcome_tests(fitted, design, design.outcome, fit, p_values, seed)
    if p_values == "auto":
        return protected_tests(fitted, design, fit, seed)
    return moderated_tests(fit) if p_values == "limma" and design.groups is None else ordinary_tests(fit)


def pools_cpgs(design: Design, p_values: PValues) -> bool:
    """Whether a CpG's test may depend on the others, through moderated variances or a pooled null distribution."""
    if design.outcome is not None:
        return design.outcome.kind == "linear" and p_values == "auto"
    return p_values in ("auto", "limma")
