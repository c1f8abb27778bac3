"""The tests of methylation as a predictor."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas.design.model_matrix import Design, Outcome
from cytowas.errors import InputError
from cytowas.inference.estimates import Tests, t_tests
from cytowas.inference.linear import LinearFit
from cytowas.inference.outcomes import PredictedByCovariatesError
from cytowas.inference.sandwich import group_totals
from cytowas.inference.tails import protected_tests
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.grouped import Groups
from cytowas.numerics.least_squares import filled_residuals
from cytowas.numerics.significance import two_sided_p, z_scores
from cytowas.options import PValues

STATUS = pd.CategoricalDtype(["fitted", "not tested", "separation", "not converged", "discriminant"])
"""What became of a CpG's fit, beginning with the codes in :mod:`cytowas.inference.outcomes.newton`."""
_SMALL_P = 0.05
# For Cox, r* errs by a bounded factor: 6 at worst in simulations with outliers and 20 events. A larger gap to the
# permutation test is that test's own loss of power against a strong effect.
_MOST_RAISED = 10


class _Fits(NamedTuple):
    """Per CpG."""

    status: Integers
    effect: Floats
    se: Floats
    z: Floats
    """The size of the default test's statistic, as a normal deviate."""
    sandwich: Floats
    """(CpGs, 3): the sandwich error of independent samples, that of the groups, and its degrees of freedom."""


def outcome_tests(
    matrix: BlockMatrix, design: Design, outcome: Outcome, reverse: LinearFit, p_values: PValues, seed: int
) -> Tests:
    """Regress the outcome on each CpG and the design's covariates, and give each CpG's :data:`STATUS`.

    ``reverse`` is the least-squares fit of the CpGs on the design, whose last column stands for the outcome.
    """
    matrix, with_sandwich = matrix.select_samples(design.samples), p_values == "sandwich" or design.groups is not None
    if outcome.kind == "linear":
        fits, df = _linear(matrix, design, reverse, p_values == "auto", with_sandwich, seed), reverse.df * 1.0
    else:
        try:
            fits, df = _by_likelihood(matrix, design, outcome, p_values == "auto", with_sandwich), np.inf
        except PredictedByCovariatesError:
            if outcome.kind != "logistic" or p_values != "auto" or design.groups is not None:
                raise
            return _discriminant(protected_tests(matrix, design, reverse, seed), reverse)
    if not (fits.status != STATUS.categories.get_loc("not tested")).any():
        raise InputError("No CpG can be tested: each is constant, or has too few values for this model.")
    status = pd.Categorical.from_codes(fits.status, dtype=STATUS)
    independent, grouped, group_df = fits.sandwich.T
    df = df if design.groups is None else group_df
    if p_values == "sandwich":
        se = independent if design.groups is None else grouped
        return replace(t_tests(fits.effect, se, df, reverse.n), status=status)

    # Estimated covariates widen the error by the same share as in the linear model. Groups widen it by their design
    # effect, a ratio of sandwich errors that is steadier than either when events are few.
    with np.errstate(divide="ignore", invalid="ignore"):
        widening = np.sqrt(1 + np.nan_to_num(reverse.covariate_variance / (reverse.unscaled_se**2 * reverse.variance)))
        widening *= 1.0 if design.groups is None else _design_effect(grouped / independent)
    wald = replace(t_tests(fits.effect, fits.se * widening, df, reverse.n), status=status)
    if p_values != "auto":
        return wald
    df = np.inf if design.grouping is None else np.nan_to_num(group_df, nan=len(design.grouping.sizes) - 1)
    p = two_sided_p(fits.z / widening, df)
    marked = wald.with_p_at_least(rows := np.flatnonzero(wald.p < _SMALL_P), p[rows])
    return marked if outcome.kind == "linear" else replace(marked, p=p)


def _discriminant(linear: Tests, reverse: LinearFit) -> Tests:
    """Log odds ratios from the ``linear`` model's tests, for covariates that leave the likelihood no information.

    If a CpG is normal with variance σ² given the covariates, and δ higher in cases, Bayes' rule gives it the log odds
    ratio δ / σ², whatever the covariates do. That is 0 just when δ is, so the linear model's p-value stands.
    """
    # The reciprocal of a variance estimate is too large by df / (df − 2), and has the relative variance 2 / df.
    df = np.where((reverse.df > 2) & (reverse.variance > 0), reverse.df, np.nan)
    precision = (df - 2) / (df * reverse.variance)
    se = precision * np.sqrt(linear.se**2 + 2 * linear.effect**2 / df)
    status = pd.Categorical(np.where(np.isnan(se), "not tested", "discriminant"), dtype=STATUS)
    return replace(linear, effect=linear.effect * precision, se=se, p=linear.p + 0 * se, status=status)


def _design_effect(ratios: Floats) -> Floats:
    """A CpG without an estimate has no ratio of its own, and takes the largest of the others'."""
    return np.where(np.isnan(ratios), np.fmax.reduce(ratios, initial=1.0), ratios)


def _linear(
    matrix: BlockMatrix, design: Design, reverse: LinearFit, protect: bool, with_sandwich: bool, seed: int
) -> _Fits:
    """Both directions of a linear regression test one partial correlation, so the reverse fit is all it takes."""
    variance = np.where(reverse.variance > 0, reverse.variance, np.nan)
    outcome_squares = reverse.unscaled_se**-2
    cpg_squares = variance * reverse.df + reverse.effect**2 * outcome_squares
    effect, se = reverse.effect * outcome_squares / cpg_squares, np.sqrt(outcome_squares * variance) / cpg_squares
    z, sandwich = np.zeros(len(se)), np.full((len(se), 3), np.nan)
    if protect:
        known = replace(reverse, covariate_variance=np.zeros(len(se)))
        protected = protected_tests(matrix, replace(design, groups=None), known, seed)
        z = np.where(protected.raised, z_scores(protected.p, 1.0), np.inf)
    if with_sandwich:
        basis, y, groups = design.null_basis, design.exposure, design.grouping

        def errors(block: Floats, slopes: Floats) -> Floats:
            present = ~np.isnan(block)
            cpg, residuals = filled_residuals(block, basis), filled_residuals(np.where(present, y, np.nan), basis)
            return _sandwich(cpg * (residuals - slopes[:, None] * cpg), present, groups)

        sandwich = matrix.stack(errors, effect, label="Sandwich errors")
        sandwich[:, :2] /= cpg_squares[:, None]
    return _Fits(np.isnan(effect).astype(np.int8), effect, se, z, sandwich)


def _by_likelihood(matrix: BlockMatrix, design: Design, outcome: Outcome, protect: bool, with_sandwich: bool) -> _Fits:
    from cytowas.inference.outcomes.fitting import NullModel

    observed, time, strata = (
        None if column is None else column[design.samples].to_numpy()
        for column in (outcome.values, outcome.time, outcome.strata)
    )
    null = NullModel(design.columns.to_numpy(float)[:, :-1], np.asarray(observed), time, strata)
    groups = None if design.grouping is None else Groups(pd.factorize(design.grouping.codes[null.samples])[0])

    def fit(block: Floats) -> _Fits:
        fits = null.fit(block, with_sandwich)
        z = np.abs(fits.modified_root)
        if protect:
            # r* is the exact test's approximation only for logistic likelihoods, and needs a maximum.
            doubtful = (z > z_scores(np.array(_SMALL_P), 1.0)) & (outcome.kind == "Cox")
            if len(rows := np.flatnonzero(doubtful | fits.no_maximum)):
                p = two_sided_p(z[rows], np.inf)
                p = np.fmin(null.permutation_p(block[rows], p), _MOST_RAISED * p)
                z[rows] = np.where(p > 0, z_scores(p, 1.0), z[rows])
        sandwich = np.full((len(block), 3), np.nan)
        if with_sandwich:
            sandwich = _sandwich(fits.influence, ~np.isnan(block[:, null.samples]), groups)
        return _Fits(fits.status, fits.effect, fits.se, z, sandwich)

    return matrix.stack(fit, label=f"Fitting the {outcome.kind} model")


def _sandwich(influence: Floats, present: Flags, groups: Groups | None) -> Floats:
    """From each sample's ``influence`` (CpGs, samples) on the estimate, the columns of :attr:`_Fits.sandwich`."""
    columns = np.full((len(influence), 3), np.nan)
    columns[:, 0] = np.linalg.norm(influence, axis=1)
    if groups is not None:
        totals, columns[:, 2] = group_totals(influence[:, None], present, groups)
        columns[:, 1] = np.linalg.norm(totals[:, 0], axis=1)
    return columns
