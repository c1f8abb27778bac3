"""Fits samples to some of a panel's markers, using all that is known about the noise."""

from typing import TYPE_CHECKING

import numpy as np

from cytowas.deconvolution.estimators import ESTIMATORS, HOUSEMAN_2012, shares
from cytowas.deconvolution.panel import Panel
from cytowas.methods import Statement
from cytowas.numerics import Floats, Integers
from cytowas.options import Method

if TYPE_CHECKING:
    from cytowas.numerics.generalised import GeneralisedFit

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
    from cytowas.numerics.generalised import fit_generalised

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
        from cytowas.numerics.generalised import fit_generalised

        added = None if depth is None else self.sampling_variance(fractions, depth)
        if self._noise is not None:
            return fit_with_noise(betas, self.means, self._noise, added, rounds=0).share_errors()
        variance = np.full(len(self.means), _PANEL_ERROR**2)
        return fit_generalised(betas, self.means, variance, self.means[:, :0], added).share_errors()

    def sampling_variance(self, fractions: Floats, depth: Floats) -> Floats:
        """The binomial variance of each value."""
        expected = np.clip(fractions @ self.means.T, 0.02, 0.98)
        return expected * (1 - expected) / np.fmax(depth, 1e-3)

    def _first_fit(self, betas: Floats, depth: Floats) -> Floats:
        return ESTIMATORS["nnls"].estimate(betas, self.means, np.fmin(np.nan_to_num(depth), 100.0))
