"""Chooses the fit and the test that a design and the options call for."""

from functools import partial

from cytowas.design.model_matrix import Design
from cytowas.inference.estimates import Tests
from cytowas.inference.linear import Fitter, LinearFit, fit_linear, moderated_tests, ordinary_tests
from cytowas.inference.robust import fit_robust_rows, pseudo_observations
from cytowas.inference.tails import protected_tests
from cytowas.matrix.blocks import BlockMatrix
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
) -> tuple[BlockMatrix, LinearFit]:
    """Fit by least squares, robustly, or with the design's random intercept.

    Also returns the values that were fitted. limma's robust fit understates its errors and knows no
    groups, so it serves only where limma's own results are asked for; otherwise outliers are pulled
    in first. Only the default p-values allow for the ``slope_covariance`` of estimated covariates.
    """
    matrix, groups = matrix.select_samples(design.samples), design.grouping
    fitter: Fitter = (
        fit_rows
        if groups is None
        else partial(fit_grouped_rows, groups=groups, n_tested=design.n_tested, as_lme4=p_values == "limma")
    )
    if robust and p_values == "limma" and groups is None:
        fitter = fit_robust_rows
    elif robust:
        matrix = matrix.transform(partial(pseudo_observations, basis=design.basis))
    return matrix, fit_linear(matrix, design, label, fitter, slope_covariance if p_values == "auto" else None)


def run_tests(fitted: BlockMatrix, design: Design, fit: LinearFit, p_values: PValues, seed: int) -> Tests:
    """Test what :func:`fit_design` returned. The mixed model's variances are not moderated."""
    if p_values == "auto":
        return protected_tests(fitted, design, fit, seed)
    return moderated_tests(fit) if design.groups is None else ordinary_tests(fit)
