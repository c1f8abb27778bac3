"""How a real sample differs from a mixture of a panel's profiles, and the default estimator that follows.

At marker j, with weights w on the profiles m, the model is

    beta[j] = Σₖ w[k] m[j, k] + offset + curves[j] + replicates' factors[j] + e[j].

The weights' sum is the sample's scale, so the fractions are the weights as shares of their sum. Offset and scale
move the two ends of the beta scale. Those moves, the curves and the factors are normal random effects, and e has
Student's t distribution.

Real residuals are correlated, so many markers say little more about a distortion than few do, and least squares
would mistake the sample's own cells for one. The priors of the ends and curves therefore tighten in step with
the number of markers.

The constants were set on pairs of adult blood panels and on development splits of sorted cells.
``docs/deconvolution.md`` says which of its figures come from other data.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from cytowas.deconvolution.generalised import GeneralisedFit, fit_generalised
from cytowas.deconvolution.panel import Panel
from cytowas.numerics import Floats, Integers
from cytowas.numerics.weighted import robust_scale, split_missing

MARKER_SD = 0.025
"""The usual SD of e for a panel of means alone: what is left between two laboratories' mixtures after the curves."""
# Prior SDs at this many markers. Between published panels, each end differs by about 0.03.
_PRIOR_MARKERS, _END_SD = 100, 0.03
_PANEL_CURVE_SDS, _SAMPLE_CURVE_SDS = (0.015, 0.015), (0.0075, 0.0075)
# The variance of a fully methylated or unmethylated CpG, as a share of the extra that a half-methylated one has.
_VARIANCE_FLOOR = 0.25
# What a few replicates do not show of new donors: noise at markers that were chosen for having little, and a shift in
# all of a type's half-methylated CpGs.
_UNSEEN_SD = 0.03
# The factors describe single sorts, of which a mixture averages about four: that halves their SD. It is halved again
# because residuals are correlated, and say less about the factors than their number suggests.
_FACTOR_SCALE = 0.25
# Keeps the variance of a CpG that is the same in all types finite.
_SMALLEST_RANGE = 0.02
# Past this multiple of the stated noise, a sample has foreign cells, which move its ends too: the priors widen with it.
_USUAL_MISFIT = 2.0
_TAIL_DF = 4.0
_ROUNDS = 3


class Mixture(NamedTuple):
    """Samples as mixtures of a panel's types."""

    fractions: Floats
    """(samples, types). Missing where no weight is positive."""
    profile_shares: Floats
    """(samples, profiles): the same by subtype, with equal shares in place of missing ones."""


def shares(coefficients: Floats) -> Floats:
    """Clip at 0 and scale to sum to 1. A sample with no positive coefficient has no fractions."""
    positive = np.maximum(coefficients, 0.0)
    total = positive.sum(axis=1, keepdims=True)
    return positive / np.where(total > 1e-9, total, np.nan)


def curves(levels: Floats) -> tuple[Floats, Floats]:
    """Two distortions of the beta scale that keep its ends, each with a largest value near 1: a bow and an S."""
    bow = 4 * levels * (1 - levels)
    return bow, 2.5 * bow * (1 - 2 * levels)


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The model at some markers."""

    means: Floats
    """(markers, types)"""
    noise: Floats | None = None
    """(markers, 1 + factors), as :attr:`Panel.noise`."""
    subtypes: tuple[Floats, Integers] | None = None
    """Profiles (markers, subtypes) to fit in place of the means, and the type of each."""
    whole: Floats | None = None
    """The means at all the panel's markers. They set the scale of the variances, whichever markers a study has."""

    @classmethod
    def of(cls, panel: Panel, positions: Integers) -> Self:
        """The model at these rows of a panel."""
        noise, table = None if panel.noise is None else panel.noise.to_numpy()[positions], panel.subtypes
        found = None if table is None else (table.to_numpy()[positions], panel.means.columns.get_indexer(table.columns))
        return cls(panel.means.to_numpy()[positions], noise, found, panel.means.to_numpy())

    @property
    def profiles(self) -> Floats:
        """(markers, profiles): the subtypes if there are any, and otherwise the means."""
        return self.means if self.subtypes is None else self.subtypes[0]

    def variance(self, profile_shares: Floats) -> Floats:
        """The variance of e (samples, markers), which follows the levels of the sample's own cells."""
        return profile_shares @ self._variances.T

    def regress(
        self,
        values: Floats,
        precision: Floats,
        looseness: Floats,
        start: Floats | None = None,
        curved: Floats | None = None,
    ) -> GeneralisedFit:
        """One generalised least-squares fit of ``values`` (samples, markers).

        ``looseness`` (rows of ``precision``, 1) multiplies the prior SDs. With ``curved``, each sample's shares of
        the profiles, the fit includes the curves.
        """
        # The priors of the ends are two imaginary markers, at which every profile and the sample are 0 and 1.
        values = np.hstack([values, np.broadcast_to([0.0, 1.0], (len(values), 2))])
        precision = np.hstack([precision, np.tile((_END_SD * looseness) ** -2, 2)])
        own_factors = None if curved is None else self._curve_factors(curved, looseness)
        # A sample has few of the subtypes and most of the types, so these starts are the nearest.
        start = np.full(self.profiles.shape[1], float(self.subtypes is None)) if start is None else start
        weights, residuals = fit_generalised(values, self._design, precision, self._factors, own_factors, start)
        return GeneralisedFit(weights, residuals[:, :-2])

    def fit(self, betas: Floats, added: Floats | None = None, rounds: int = _ROUNDS) -> Mixture:
        """Fit ``betas`` (samples, markers) by iteratively reweighted least squares.

        ``added`` (samples, markers) is further variance of single values. The first fit, which is all that
        ``rounds=0`` does, knows nothing of a sample's own cells: it has no curves and is not robust.
        """
        values, observed = split_missing(betas)
        extra = 0.0 if added is None else added
        variance = self._variances.mean(axis=1)[None] * self._inflation + extra
        counted = observed[:1] if observed.all() and added is None else observed
        looseness = np.sqrt(_PRIOR_MARKERS / counted.sum(axis=1, keepdims=True))
        fit = self.regress(values, counted / variance, looseness)
        for _ in range(rounds):
            own = self._mixture(fit).profile_shares
            variance = self.variance(own) * self._inflation + extra
            standardised = fit.residuals / np.sqrt(variance)
            # The floor keeps rounding errors from setting the weights of an exact mixture.
            misfit = np.maximum(robust_scale(standardised, observed), 0.01)
            precision = (_TAIL_DF + 1) * observed / ((_TAIL_DF + np.square(standardised / misfit)) * variance)
            # The worse a sample fits, the less its residuals say about the random effects.
            precision /= np.square(np.minimum(misfit, _USUAL_MISFIT))
            fit = self.regress(values, precision, np.broadcast_to(looseness, misfit.shape), fit.weights, own)
        return self._mixture(fit)

    def _mixture(self, fit: GeneralisedFit) -> Mixture:
        found = shares(fit.weights)
        fractions = found if self.subtypes is None else found @ np.eye(self.means.shape[1])[self.subtypes[1]]
        return Mixture(fractions, np.nan_to_num(found, nan=1 / found.shape[1]))

    def _curve_factors(self, profile_shares: Floats, looseness: Floats) -> Floats:
        """(samples, 4, markers + 2). The panel's preprocessing bent each profile, and the sample's their mixture."""
        factors = np.empty((len(profile_shares), 4, len(self._design)))
        for i, (sd, curve) in enumerate(zip(_PANEL_CURVE_SDS, self._profile_curves, strict=True)):
            factors[:, i] = (sd * looseness * profile_shares) @ curve.T
        for i, (sd, curve) in enumerate(zip(_SAMPLE_CURVE_SDS, curves(profile_shares @ self._design.T), strict=True)):
            np.multiply(sd * looseness, curve, out=factors[:, 2 + i])
        return factors

    @cached_property
    def _design(self) -> Floats:
        return np.vstack([self.profiles, np.outer([0.0, 1.0], np.ones(self.profiles.shape[1]))])

    @cached_property
    def _profile_curves(self) -> tuple[Floats, Floats]:
        return curves(self._design)

    @cached_property
    def _factors(self) -> Floats:
        """The offset, which only the priors of the ends hold back, the replicates' factors, and a bow in each type."""
        replicates = self.means[:, :0]
        if self.noise is not None:
            replicates = np.hstack([_FACTOR_SCALE * self.noise[:, 1:], _UNSEEN_SD * curves(self.means)[0]])
        return np.column_stack([np.ones(len(self._design)), np.pad(replicates, ((0, 2), (0, 0)))])

    @cached_property
    def _variances(self) -> Floats:
        """(markers, profiles). A half-methylated CpG differs among the cells of a type, and so among donors."""
        trend, usual = _trend(self.profiles), _trend(self._whole).mean()
        if self.noise is None:
            return MARKER_SD**2 * trend / usual
        return trend * (self.noise[:, :1] / trend.mean(axis=1, keepdims=True) + _UNSEEN_SD**2 / usual)

    @cached_property
    def _inflation(self) -> Floats:
        """(markers,). The smaller a marker's range over the types, the more of it is the panel's own error."""
        return (np.ptp(self._whole, axis=1).mean() + _SMALLEST_RANGE) / (np.ptp(self.means, axis=1) + _SMALLEST_RANGE)

    @property
    def _whole(self) -> Floats:
        return self.means if self.whole is None else self.whole


def _trend(levels: Floats) -> Floats:
    return np.square(np.maximum(curves(levels)[0], 0.0)) + _VARIANCE_FLOOR
