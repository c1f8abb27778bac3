"""The regression of every CpG on the exposure and the factors, and the statistics by which a factor is judged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from cytowas.association.corrections.auto.constants import LEVEL, OUTLIER, STRONG
from cytowas.association.corrections.auto.slopes import Slopes, estimate_slopes
from cytowas.inference.moderation import fit_prior, moderate
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.significance import benjamini_hochberg, inflation, two_sided_p


@dataclass(frozen=True, eq=False)
class FactorFit:
    """Each CpG's least-squares coordinates on the unit exposure and on orthonormal factors."""

    effects: Floats
    """(cpgs, tested columns)."""
    loadings: Floats
    """(cpgs, factors)."""
    rss: Floats
    df: Integers
    redundancy: float
    """How many CpGs count as one independent CpG."""

    def with_only(self, kept: Flags) -> Self:
        """The fit in which the other factors are part of the noise."""
        if kept.all():
            return self
        rss = self.rss + np.square(self.loadings[:, ~kept]).sum(axis=1)
        return replace(self, loadings=self.loadings[:, kept], rss=rss, df=self.df + (~kept).sum())

    def turned(self, axes: Floats) -> Self:
        """The same fit, on other orthonormal ``axes`` (factors, factors) of the same space."""
        return replace(self, loadings=self.loadings @ axes)

    def unaffected_axes(self, last: Floats | None = None) -> Floats:
        """The principal axes of the CpGs that do not follow the exposure, on which its own axis comes last.

        If that unit axis is known, give it as ``last``.
        """
        plain = self.with_only(np.zeros(self.loadings.shape[1], bool))
        noise, df = plain._noise
        p = special.fdtrc(self.effects.shape[1], df, np.square(self.effects).mean(axis=1) / noise**2)
        loadings = self.scaled_loadings[benjamini_hochberg(p) > LEVEL]
        last = np.zeros(loadings.shape[1]) if last is None else last
        loadings = loadings - np.outer(loadings @ last, last)
        return np.linalg.eigh(loadings.T @ loadings - np.outer(last, last))[1][:, ::-1]

    @cached_property
    def scaled_loadings(self) -> Floats:
        """In units of each CpG's noise."""
        return self.loadings / self._noise[0][:, None]

    @cached_property
    def slopes(self) -> Floats:
        """Of the factors on the tested columns: (columns, factors)."""
        return np.array([slopes.estimate for slopes in self._fitted])

    @cached_property
    def slope_covariance(self) -> Floats:
        """Of one column's slopes, with the noise that the factors absorb from the CpGs that they are learnt from."""
        return self.redundancy * np.mean([slopes.sampling + slopes.own_noise for slopes in self._fitted], axis=0)

    @cached_property
    def null_variance(self) -> float:
        """Genomic inflation λ, at least 1, of the adjusted tests that are not discoveries.

        It exceeds 1 when most CpGs have small effects, or when a confounder is too faint to show as a factor.
        """
        p = [two_sided_p(column, self._noise[1]) for column in self._adjusted_t.T]
        return max(1.0, *(inflation(each[benjamini_hochberg(each) > LEVEL]) for each in p))

    @cached_property
    def strength(self) -> Floats:
        """τ² at the typical CpG: the variance of each factor's loadings, from their median size."""
        return self._without_overfit(np.median(self.scaled_loadings**2, axis=0) / special.chdtri(1, 0.5))

    @cached_property
    def peak_strength(self) -> Floats:
        """τ² where each factor acts: every CpG weighs as its squared loading. For normal loadings that is τ² too."""
        squares = self.scaled_loadings**2
        mean = squares.mean(axis=0)
        return self._without_overfit(mean) * np.square(squares).mean(axis=0) / (3 * mean**2)

    @property
    def by_chance(self) -> float:
        """The variance of a slope if the factor is unrelated to the exposure."""
        return 1 / (self.df.max() + 1)

    @cached_property
    def strong(self) -> Flags:
        """The factors that gain a typical CpG more precision than they cost.

        The gain counts against the noise with the weak factors left in it, and the cost includes the slope's error.
        """
        candidates = self.with_only(self.strength > STRONG)
        noise = np.median(candidates.rss / candidates.df * self.df / self.rss)
        return self.strength / noise > STRONG * (1 + np.diag(self.slope_covariance) / self.by_chance)

    def follow_exposure(self, factors: Flags) -> bool:
        """Whether these factors together follow the exposure beyond chance and their slopes' error, by an F-test."""
        squares = (self.slopes**2 / (self.by_chance + np.diag(self.slope_covariance)))[:, factors]
        return bool(squares.size and special.fdtrc(squares.size, self.df.max(), squares.mean()) < LEVEL)

    def misfit(self, factors: Flags) -> tuple[float, float]:
        """The adjusted t's variance where these factors change an effect, over that everywhere; and the ratio's SE.

        A confounder accounts for its CpGs' effects exactly, and leaves them as null as any: the ratio is 1. Real
        effects that merely resemble the loadings scatter about them, most widely where both are large.
        """
        shifts = np.square(self.scaled_loadings[:, factors] @ self.slopes[:, factors].T).sum(axis=1)
        weights = np.minimum(shifts / shifts.mean(), OUTLIER**2)
        weights /= weights.sum()
        # Clipping at 3 SD keeps a few strong effects from deciding.
        squares = np.minimum(self._adjusted_t**2, 9.0).mean(axis=1)
        error = squares.std() * np.sqrt(self.redundancy * len(weights) * weights.var())
        return float(weights @ squares / squares.mean()), float(error / squares.mean())

    def _without_overfit(self, variance: Floats) -> Floats:
        """The true variance τ² of loadings that show (1 + τ²)(1 + γ / τ²), as a principal component's do (Paul 2007).

        γ is the ratio of samples to independent CpGs.
        """
        ratio = min(self.redundancy * self.df.max() / len(self.df), 1.0)
        half = np.maximum(variance - 1 - ratio, 0.0) / 2
        return half + np.sqrt(np.maximum(half**2 - ratio, 0.0))

    @cached_property
    def _adjusted_t(self) -> Floats:
        """(cpgs, tested columns)."""
        loadings = self.scaled_loadings
        error = np.vecdot(loadings @ self.slope_covariance, loadings)[:, None]
        adjusted = self.effects / self._noise[0][:, None] - loadings @ self.slopes.T
        return adjusted / np.sqrt(1 + np.square(self.slopes).sum(axis=1) + error)

    @cached_property
    def _noise(self) -> tuple[Floats, Floats]:
        variances, df = moderate(self.rss / self.df, self.df, fit_prior(self.rss / self.df, self.df))
        return np.sqrt(variances), df

    @cached_property
    def _fitted(self) -> list[Slopes]:
        if not self.loadings.shape[1]:
            return [Slopes(np.empty(0), *np.empty((2, 0, 0)))] * self.effects.shape[1]
        return [estimate_slopes(column, self.scaled_loadings) for column in self.effects.T / self._noise[0]]
