"""Fits samples to some of a panel's markers, using all that is known about the noise."""

import numpy as np

from cytowas.deconvolution import intervals
from cytowas.deconvolution.error_model import ErrorModel
from cytowas.deconvolution.estimators import ESTIMATORS, HOUSEMAN_2012, nnls
from cytowas.deconvolution.panel import Panel
from cytowas.deconvolution.unexplained import Unexplained, estimate_unexplained
from cytowas.methods import Statement
from cytowas.numerics import Floats, Integers
from cytowas.options import Method

# The usual SD of an array's value about a fit that has no curves or factors.
_PANEL_ERROR = 0.05


def statement(panel: Panel, method: Method) -> Statement:
    """How a methods paragraph describes the fit."""
    if method != "auto":
        return ESTIMATORS[method].statement
    replicates = "" if panel.noise is None else " and the covariance of the reference's replicates"
    text = (
        "Cell fractions were estimated by robust non-negative generalised least squares, an extension of constrained "
        f"projection, with each sample's offset, scale and curvature as random effects{replicates}"
    )
    return Statement(text, (HOUSEMAN_2012,))


class Fitter:
    """A method at some rows of a panel. ``betas`` and ``depth`` (reads, for sequencing) are (samples, markers)."""

    def __init__(self, panel: Panel, positions: Integers, method: Method) -> None:
        self._model = ErrorModel.of(panel, positions)
        self.means = self._model.means
        self._method = method
        self._multiples, self._format = panel.multiples(method), panel.calibration_format

    def fractions(self, betas: Floats, depth: Floats | None = None) -> Floats:
        """(samples, types). With ``depth``, a value's variance is the panel's error plus the binomial variance."""
        added = self._added(betas, depth)
        if self._method == "auto":
            return self._model.fit(np.ascontiguousarray(betas), added).fractions
        precision = None if added is None else 1 / (1 + added / _PANEL_ERROR**2)
        return ESTIMATORS[self._method].estimate(betas, self.means, precision)

    def unexplained(self, betas: Floats, fractions: Floats, depth: Floats | None = None) -> Unexplained:
        """The share of unknown cells. It has a fit of its own, so that it is the same for every method."""
        return estimate_unexplained(self._model, betas, self._added(betas, depth))

    def margins(self, betas: Floats, fractions: Floats, depth: Floats | None = None) -> intervals.Margins:
        """Half the width of each interval, and each limit of detection."""
        added = np.zeros((1, 1)) if depth is None else self.sampling_variance(fractions, depth)
        if self._multiples is not None and self._format == 1:
            noise = self._model.noise if self._method == "auto" else None
            found = intervals.format_1_units(betas, fractions, self.means, noise)
        else:
            found = intervals.from_misfit(betas, fractions, self.means, added, 1 / (1 + added / _PANEL_ERROR**2))
        multiples = 1.0 if self._multiples is None else self._multiples
        return intervals.Margins(multiples * found.half_widths, multiples * found.detection_limits)

    def sampling_variance(self, fractions: Floats, depth: Floats) -> Floats:
        """The binomial variance of each value."""
        expected = np.clip(np.nan_to_num(fractions) @ self.means.T, 0.02, 0.98)
        return expected * (1 - expected) / np.fmax(depth, 1e-3)

    def _added(self, betas: Floats, depth: Floats | None) -> Floats | None:
        # The binomial variance comes from a first fit: taken from the value itself, it would be 0 for 0 of 3 reads.
        if depth is None:
            return None
        return self.sampling_variance(nnls(betas, self.means, np.fmin(np.nan_to_num(depth), 100.0)), depth)
