"""How a real sample differs from a mixture of a panel's profiles, and the default estimator that follows.

At marker j, with weights w on the profiles m, the model is

    beta[j] = Σₖ w[k] m[j, k] + offset + curves[j] + replicates' factors[j] + e[j].

The weights' sum is the sample's scale, so the fractions are the weights as shares of their sum. Offset and scale
move the two ends of the beta scale. Those moves, the curves and the factors are normal random effects, and e has
Student's t distribution. Each of the replicates' factors belongs to one type, and its SD follows that type's share.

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

from cytowas.deconvolution.generalised import Generalised, GeneralisedFit
from cytowas.deconvolution.panel import Panel
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.weighted import robust_scale, split_missing

MARKER_SD = 0.025
"""The usual SD of e for a panel of means alone: what is left between two laboratories' mixtures after the curves."""
# Prior SDs at this many markers or fewer. Between published panels, each end differs by about 0.03.
_PRIOR_MARKERS, _END_SD = 100, 0.03
# The curves: a bow, an S and the partial marks of the panel's profiles, and a bow in the sample's mixture.
_PROFILE_CURVE_SDS, _MIXTURE_BOW_SD = (0.015, 0.015, 0.03), 0.015
# The variance of a fully methylated or unmethylated CpG, as a share of the extra that a half-methylated one has.
_VARIANCE_FLOOR = 0.25
# What a few replicates do not show of new donors: noise at markers that were chosen for having little, and a shift in
# all of a type's half-methylated CpGs.
_UNSEEN_SD = 0.03
# The SD of a factor whose type a folder does not record: that of one type in a mixture of four.
_POOLED_SD = 0.25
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
    factor_types: Integers | None = None
    """The type whose cells each factor of ``noise`` describes."""

    @classmethod
    def of(cls, panel: Panel, positions: Integers) -> Self:
        """The model at these rows of a panel."""
        noise, table = None if panel.noise is None else panel.noise.to_numpy()[positions], panel.subtypes
        found = None if table is None else (table.to_numpy()[positions], panel.means.columns.get_indexer(table.columns))
        types = None if panel.factor_types is None else np.array(panel.factor_types, int)
        return cls(panel.means.to_numpy()[positions], noise, found, panel.means.to_numpy(), types)

    @property
    def profiles(self) -> Floats:
        """(markers, profiles): the subtypes if there are any, and otherwise the means."""
        return self.means if self.subtypes is None else self.subtypes[0]

    def variance(self, profile_shares: Floats) -> Floats:
        """The variance of e (samples, markers), which follows the levels of the sample's own cells."""
        return profile_shares @ self._variances.T

    def equations(self, precision: Floats, looseness: Floats, own: Floats | None = None) -> Generalised:
        """Those of generalised least squares, for values of this ``precision`` (samples or 1, markers).

        ``looseness`` (rows of ``precision``, 1) multiplies the prior SDs. With ``own``, each sample's shares of
        the profiles, they include the curves; without them the types count equally.
        """
        # The priors of the ends are two imaginary markers, at which every profile and the sample are 0 and 1.
        precision = np.hstack([precision, np.tile((_END_SD * looseness) ** -2, 2)])
        if own is None:
            return Generalised(self._design, precision, self._factors, None, self._score_sds.mean(axis=0))
        sds = self._by_type(own) @ self._score_sds
        return Generalised(self._design, precision, self._factors, self._curve_factors(own, looseness), sds)

    def regress(self, values: Floats, equations: Generalised, start: Floats | None = None) -> GeneralisedFit:
        """Fit ``values`` (samples, markers) once."""
        values = np.hstack([values, np.broadcast_to([0.0, 1.0], (len(values), 2))])
        # A sample has few of the subtypes and most of the types, so these starts are the nearest.
        start = np.full(self.profiles.shape[1], float(self.subtypes is None)) if start is None else start
        weights, residuals = equations.fit(values, start)
        return GeneralisedFit(weights, residuals[:, :-2])

    def fit(self, betas: Floats, added: Floats | None = None, rough: bool = False) -> Mixture:
        """Fit ``betas`` (samples, markers). ``added``, of the same shape, is further variance of single values.

        The first fit, which is all that ``rough`` asks for, is not robust. It and the next few know nothing of a
        sample's own cells, so they share one set of equations. The last has their own variances and curves.
        """
        values, observed = split_missing(betas)
        extra = 0.0 if added is None else added
        variance = self._variances.mean(axis=1)[None] * self._inflation + extra
        counted = observed[:1] if observed.all() and added is None else observed
        looseness = np.sqrt(_PRIOR_MARKERS / np.maximum(counted.sum(axis=1, keepdims=True), _PRIOR_MARKERS))
        equations = self.equations(counted / variance, looseness)
        weights, residuals = self.regress(values, equations)
        if rough:
            return self._mixture(weights)
        for _ in range(_ROUNDS):
            # Scaling each residual by its t weight has the fixed point of reweighting, and keeps the equations.
            outlying = residuals * (1 - _tail_weights(residuals, variance, observed)[0])
            weights, residuals = self.regress(values - outlying, equations, weights)
            residuals += outlying
        own = self._mixture(weights).profile_shares
        variance = self.variance(own) * self._inflation + extra
        robust, misfit = _tail_weights(residuals, variance, observed)
        # The worse a sample fits, the less its residuals say about the random effects.
        precision = robust * observed / (variance * np.square(np.minimum(misfit, _USUAL_MISFIT)))
        equations = self.equations(precision, np.broadcast_to(looseness, misfit.shape), own)
        return self._mixture(self.regress(values, equations, weights).weights)

    def _mixture(self, weights: Floats) -> Mixture:
        found = shares(weights)
        return Mixture(self._by_type(found), np.where(np.isnan(found), 1 / found.shape[1], found))

    def _by_type(self, profile_shares: Floats) -> Floats:
        return (
            profile_shares if self.subtypes is None else profile_shares @ np.eye(self.means.shape[1])[self.subtypes[1]]
        )

    def _curve_factors(self, profile_shares: Floats, looseness: Floats) -> Floats:
        """(samples, 4, markers + 2). The panel's preprocessing bent each profile, and the sample's their mixture."""
        factors = np.empty((len(profile_shares), 4, len(self._design)))
        for i, (sd, curve) in enumerate(zip(_PROFILE_CURVE_SDS, self._profile_curves, strict=True)):
            np.matmul(sd * looseness * profile_shares, curve.T, out=factors[:, i])
        mixture = profile_shares @ self._design.T
        np.multiply(4 * _MIXTURE_BOW_SD * looseness * mixture, 1 - mixture, out=factors[:, 3])
        return factors

    @cached_property
    def _design(self) -> Floats:
        return np.vstack([self.profiles, np.outer([0.0, 1.0], np.ones(self.profiles.shape[1]))])

    @cached_property
    def _profile_curves(self) -> tuple[Floats, Floats, Floats]:
        """A bow, an S, and partial marks.

        A type that is half methylated where the others are not owes that to a subset of its cells, such as memory
        cells. The subset's size varies between donors, which moves all such markers to or from the others' level.
        """
        bow, s_curve = curves(self._design)
        usual = np.append(np.median(self.means, axis=1), [0.0, 1.0])[:, None]
        return bow, s_curve, bow * (self._design - usual)

    @cached_property
    def _factors(self) -> Floats:
        """The offset, which only the priors of the ends hold back, the replicates' factors, and a bow in each type."""
        replicates = self.means[:, :0] if self.noise is None else np.hstack([self.noise[:, 1:], curves(self.means)[0]])
        return np.column_stack([np.ones(len(self._design)), np.pad(replicates, ((0, 2), (0, 0)))])

    @cached_property
    def _score_sds(self) -> Floats:
        """(types, factors): their SDs in each pure type. A type's variation enters a mixture times its share."""
        each = np.eye(self.means.shape[1])
        offset = np.ones((len(each), 1))
        if self.noise is None:
            return offset
        pooled = np.full((len(each), self.noise.shape[1] - 1), _POOLED_SD)
        # The loadings give the covariance averaged over the types, so a type's own is that many times its part.
        replicates = pooled if self.factor_types is None else np.sqrt(len(each)) * each[:, self.factor_types]
        return np.hstack([offset, replicates, _UNSEEN_SD * each])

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


def _tail_weights(residuals: Floats, variance: Floats, observed: Flags) -> tuple[Floats, Floats]:
    """Student's t weights, and each sample's misfit as a multiple of the stated noise."""
    standardised = residuals / np.sqrt(variance)
    # The floor keeps rounding errors from setting the weights of an exact mixture.
    misfit = np.maximum(robust_scale(standardised, observed), 0.01)
    return (_TAIL_DF + 1) / (_TAIL_DF + np.square(standardised / misfit)), misfit
