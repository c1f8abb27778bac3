"""Logistic or Cox regression of one outcome on each CpG of a block."""

from typing import NamedTuple

import numpy as np

from cytowas.errors import InputError
from cytowas.inference.outcomes import PredictedByCovariatesError, newton
from cytowas.inference.outcomes.likelihood import Response, State, new_state
from cytowas.inference.saddlepoint import PermutationTest
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.least_squares import filled_residuals, independent_columns, orthonormalise
from cytowas.numerics.significance import two_sided_p

# A sample whose variance under the covariates is below this has its outcome determined by them.
_DETERMINED = 1e-9
# One sample on the wrong side would leave a total variance of order 1; complete separation leaves about 1e-8.
_NO_VARIANCE = 1e-4


class LikelihoodFits(NamedTuple):
    """Per CpG. All but ``status`` are NaN where the likelihood has no maximum."""

    status: Integers
    """One of the codes in :mod:`cytowas.inference.outcomes.newton`."""
    effect: Floats
    """The log odds ratio or log hazard ratio per unit of the CpG."""
    se: Floats
    """From the observed information."""
    modified_root: Floats
    """r*: the signed root of the likelihood ratio statistic, corrected to be normal far into its tails."""
    influence: Floats
    """If asked for, (CpGs, ``NullModel.samples``): how far each sample moves the effect, to first order."""

    @property
    def no_maximum(self) -> Flags:
        return (self.status == newton.SEPARATED) | (self.status == newton.NOT_CONVERGED)


class NullModel:
    """The fit of the covariates alone, from which every CpG starts.

    ``covariates`` (samples, terms) has the intercept first, and ``observed`` is 0 or 1. With ``time`` the model is
    Cox's, within any ``strata`` (whole numbers), and without it logistic.
    """

    def __init__(
        self, covariates: Floats, observed: Floats, time: Floats | None = None, strata: Integers | None = None
    ) -> None:
        strata = np.zeros(len(observed), int) if strata is None else strata
        self.samples = np.arange(len(observed)) if time is None else np.lexsort((observed, -time, strata))
        """The positions of the samples that carry information, in the order in which they are fitted."""
        # The baseline hazard of each stratum stands in for an intercept.
        absorbed = np.empty((len(observed), 0)) if time is None else np.equal.outer(strata, np.unique(strata))
        weights: Floats = np.full(len(observed), observed.mean())
        eta: Floats = np.zeros(len(observed))
        # The first fit finds the samples to leave out, such as a chip without cases, and the weights for the basis.
        for _ in range(2):
            kept = weights > _DETERMINED
            self.samples, eta, weights = self.samples[kept], eta[kept], weights[kept]
            if weights.sum() < _NO_VARIANCE:
                raise PredictedByCovariatesError(
                    "The covariates alone predict the outcome perfectly, which leaves methylation nothing to explain. "
                    "Adjust for fewer of them, as with --correct none, or make methylation the outcome of the model."
                )
            self._response = _response(self.samples, observed, time, strata)
            self._basis, self._n_strata = _weighted_basis(absorbed[self.samples], covariates[self.samples], weights)
            self._start = newton.Start(self.samples.astype(np.uint64), eta, weights)
            # A constant CpG leaves the state at the fit of the covariates.
            maxima, state, _ = self._maximise(np.zeros((1, len(observed))), False)
            if maxima.status[0] == newton.NOT_CONVERGED:
                raise InputError("The outcome's model does not converge even without methylation. Remove covariates.")
            eta, weights = state.eta, state.weights
        self._start, self._weights, self._residuals = self._start._replace(eta=eta), weights, state.residuals
        self._unweighted_basis = orthonormalise(self._basis.T)[0]
        self._permutation = PermutationTest(self._residuals - self._residuals.mean())

    def fit(self, block: Floats, with_influence: bool = False) -> LikelihoodFits:
        """Fit each row of ``block`` (CpGs, samples) on the samples that it has."""
        maxima, _, influence = self._maximise(np.ascontiguousarray(block), with_influence)
        return LikelihoodFits(maxima.status.astype(np.int8), maxima.estimate, maxima.se, _r_star(maxima), influence)

    def permutation_p(self, block: Floats, at_least: Floats) -> Floats:
        """The score test's p-values, with the outcome's residuals permuted against the CpG's, if above ``at_least``.

        The test needs no maximum, and an outlier cannot make its p-value smaller than that sample's own outcome is
        rare. Permuting ignores that samples differ in risk, so where ``at_least`` is NaN, the model's variance is
        used if it is the larger.
        """
        cpgs = filled_residuals(block.take(self.samples, axis=1), self._unweighted_basis)
        scores, squares = cpgs @ self._residuals, cpgs * cpgs
        variance = np.maximum(
            np.isnan(at_least) * (squares @ self._weights), squares.sum(axis=1) * self._residuals.var(ddof=1)
        )
        normal = np.fmax(two_sided_p(scores / np.sqrt(variance), np.inf), at_least)
        return self._permutation.p_values(cpgs, scores, normal)

    def _maximise(self, block: Floats, with_influence: bool) -> tuple[newton.Maxima, State, Floats]:
        basis = np.vstack([self._basis, np.zeros(len(self.samples))])
        terms, maxima = len(basis) - self._n_strata, newton.Maxima(*np.full((5, len(block)), np.nan))
        influence = np.full((len(block) * with_influence, len(self.samples)), np.nan)
        state, search = new_state(self._response, terms), newton.new_search(terms, self._n_strata)
        # Numba would compile a second time for blocks that are writable.
        block = np.broadcast_to(block, block.shape)
        newton.fit_each(block, self._start, basis, self._response, state, search, maxima, influence)
        return maxima, state, influence


def _r_star(maxima: newton.Maxima) -> Floats:
    """r + log(u / r) / r, where u is Wald's statistic times the root of the ratio of the covariates' information.

    For logistic regression this is the double saddlepoint approximation (Skovgaard 1987) to the exact test, which
    conditions on the methylation values, outliers and all, and on the covariates' sufficient statistics.
    """
    root = np.sqrt(np.maximum(maxima.deviance, 1e-300))
    wald = np.maximum(np.abs(maxima.estimate) / maxima.se, 1e-300)
    # Near 0 the correction is a ratio of rounding errors, and the p-value is 1 with or without it.
    correction = np.where(root > 0.01, (np.log(wald / root) + maxima.log_volume) / root, 0.0)
    return np.sign(maxima.estimate) * (root + correction)


def _weighted_basis(absorbed: Floats, covariates: Floats, weights: Floats) -> tuple[Floats, int]:
    """A basis (terms, samples) that is orthonormal under the weights, and how many of its vectors span ``absorbed``."""
    columns = np.column_stack([absorbed, covariates])
    weighted = columns * np.sqrt(weights)[:, None]
    kept = independent_columns(weighted)
    basis = orthonormalise(weighted[:, kept])[0].T / np.sqrt(weights)
    return np.ascontiguousarray(basis), sum(position < absorbed.shape[1] for position in kept)


def _response(samples: Integers, observed: Floats, time: Floats | None, strata: Integers) -> Response:
    observed, strata = observed[samples].astype(float), strata[samples]
    continues = (np.diff(strata, prepend=-1) == 0) * 1.0
    if time is None:
        none = np.empty(0, np.uint64)
        return Response(observed, continues, none, none, none, np.empty((2, 0)), np.zeros(len(samples), np.uint64))
    events = np.flatnonzero(observed)
    same_stratum = np.diff(strata[events], append=-1) == 0
    tied = same_stratum & (np.diff(time[samples][events], append=-1) == 0)
    ties = np.cumsum(~tied) - ~tied
    first = np.searchsorted(ties, ties)
    before = events[first] * continues[events[first]]
    # Each sample's next event in this order, which is in its own stratum unless it outlasts none of them.
    following = np.searchsorted(events, np.arange(len(samples)))
    at_risk = np.append(strata[events], -1)[following] == strata
    latest = 2 * np.where(at_risk, np.append(first, 0)[following], len(events)) + observed
    positions = np.array([events, events[first] + np.bincount(ties)[ties], before], np.uint64)
    goes_on = np.array([same_stratum, tied], float)
    return Response(observed, continues, positions[0], positions[1], positions[2], goes_on, latest.astype(np.uint64))
