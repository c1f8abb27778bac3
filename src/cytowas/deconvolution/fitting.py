"""Fits samples to some of a panel's markers, using all that is known about the noise."""

from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from cytowas.deconvolution.estimators import ESTIMATORS, HOUSEMAN_2012, shares
from cytowas.deconvolution.panel import Panel
from cytowas.methods import Statement
from cytowas.numerics import Floats, Integers
from cytowas.numerics.weighted import row_means
from cytowas.options import Method

if TYPE_CHECKING:
    from cytowas.deconvolution.generalised import GeneralisedFit

LEVEL = 0.9
"""The share of true fractions that intervals are meant to cover."""
_NORMAL_MULTIPLE = NormalDist().inv_cdf((1 + LEVEL) / 2)
# The SD of a fraction f that a mismatch with the panel causes, per unit of misfit at a marker and of √(f(1 − f)).
_MISMATCH = 2.0
_PANEL_ERROR = 0.05
_DISTORTION = 0.03
_ROBUST_ROUNDS = 3
_COMMON_ERROR = 0.1
_GENERALISED = Statement(
    "Cell fractions were estimated by robust non-negative generalised least squares with the covariance of the "
    "reference's replicates, an extension of constrained projection",
    (HOUSEMAN_2012,),
)


def fit_with_noise(
    betas: Floats, means: Floats, noise: Floats, added: Floats | None = None, rounds: int = _ROBUST_ROUNDS
) -> "GeneralisedFit":
    """Generalised least squares with a panel's ``noise`` (markers, 1 + factors).

    The replicates cannot show how a study's preprocessing will differ from theirs. So an offset, and a
    bend in each type's scale of beta values, are further factors; and the weights' sum is left free.
    """
    from cytowas.deconvolution.generalised import fit_generalised

    distortions = _DISTORTION * np.column_stack([np.ones(len(means)), 4 * means * (1 - means)])
    return fit_generalised(betas, means, noise[:, 0], np.hstack([noise[:, 1:], distortions]), added, rounds)


def error_units(standard_errors: Floats, fractions: Floats) -> Floats:
    """What a panel's calibration multiplies. A type's own donor adds to its error, the more so the more there is."""
    return standard_errors * np.sqrt(fractions + _COMMON_ERROR)


def statement(panel: Panel, method: Method) -> Statement:
    """How a methods paragraph describes the fit."""
    return _GENERALISED if method == "auto" and panel.noise is not None else ESTIMATORS[method].statement


class Fitter:
    """A method at some rows of a panel. ``betas`` and ``depth`` (reads, for sequencing) are (samples, markers)."""

    def __init__(self, panel: Panel, positions: Integers, method: Method) -> None:
        self.means: Floats = panel.means.to_numpy()[positions]
        self._noise = panel.noise.to_numpy()[positions] if method == "auto" and panel.noise is not None else None
        self._method = method
        self._multiples = panel.multiples(method)

    def fractions(self, betas: Floats, depth: Floats | None = None) -> Floats:
        """(samples, types). With ``depth``, a value's variance is the panel's error plus the binomial variance."""
        # The binomial variance comes from a first fit: taken from the value itself, it would be 0 for 0 of 3 reads.
        added = None if depth is None else self.sampling_variance(self._first_fit(betas, depth), depth)
        if self._noise is not None:
            return shares(fit_with_noise(betas, self.means, self._noise, added).weights)
        precision = None if added is None else 1 / (1 + added / _PANEL_ERROR**2)
        return ESTIMATORS[self._method].estimate(betas, self.means, precision)

    def standard_errors(self, betas: Floats, fractions: Floats, depth: Floats | None = None) -> Floats:
        """(samples, types): what each sample's own misfit implies, if the noise has the pattern assumed."""
        added = None if depth is None else self.sampling_variance(fractions, depth)
        if self._noise is not None:
            return fit_with_noise(betas, self.means, self._noise, added, rounds=0).share_errors()
        return self._plain_fit(betas, added).share_errors()

    def margins(self, betas: Floats, fractions: Floats, depth: Floats | None = None) -> Floats:
        """(samples, types): half the width of each interval.

        A sample's cells differ from the panel's. The part of that difference which imitates other fractions
        leaves no residual, and does not average out over markers. Without cross-validation to measure it, it is
        taken to be in proportion to the part that does show: the misfit beyond what few reads explain.
        """
        if self._multiples is not None:
            return self._multiples * error_units(self.standard_errors(betas, fractions, depth), fractions)
        added = None if depth is None else self.sampling_variance(fractions, depth)
        fit, assumed = self._plain_fit(betas, added), _PANEL_ERROR**2
        typical = assumed if added is None else 1 / row_means(np.where(np.isnan(betas), np.nan, 1 / (assumed + added)))
        misfit = np.maximum(assumed + (fit.dispersion[:, None] - 1) * typical, 0.0)
        mismatch = _MISMATCH**2 * misfit * np.maximum(fractions * (1 - fractions), 0.0)
        return _NORMAL_MULTIPLE * np.sqrt(fit.share_errors() ** 2 + mismatch)

    def sampling_variance(self, fractions: Floats, depth: Floats) -> Floats:
        """The binomial variance of each value."""
        expected = np.clip(fractions @ self.means.T, 0.02, 0.98)
        return expected * (1 - expected) / np.fmax(depth, 1e-3)

    def _plain_fit(self, betas: Floats, added: Floats | None) -> "GeneralisedFit":
        from cytowas.deconvolution.generalised import fit_generalised

        return fit_generalised(betas, self.means, np.full(len(self.means), _PANEL_ERROR**2), self.means[:, :0], added)

    def _first_fit(self, betas: Floats, depth: Floats) -> Floats:
        return ESTIMATORS["nnls"].estimate(betas, self.means, np.fmin(np.nan_to_num(depth), 100.0))
