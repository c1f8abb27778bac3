"""Which factors ``p`` is adjusted for. ``p_strict`` is adjusted for all of them.

Regressing the CpGs' effects on a factor's loadings gives its slope on the exposure only if the true effects are
unrelated to the loadings. Real effects are not: people differ in how strongly they show them, which makes a factor of
the effects themselves. A slope is therefore believed only where other evidence, or its size, speaks for confounding.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from cytowas.association.corrections.auto.constants import CLOSE_ODDS, LEVEL, MOST, STRONG
from cytowas.association.corrections.auto.slopes import Slopes, estimate_slopes
from cytowas.inference.moderation import fit_prior, moderate
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.significance import benjamini_hochberg, inflation, two_sided_p

ADJUSTED, OWN, WEAK = "adjusted", "exposure's own", "weak"
Confounding = Callable[[Floats], Flags]
"""Says, of given slopes, which ones evidence puts down to cell composition, a batch or the like."""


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

    def unaffected_axes(self) -> Floats:
        """The principal axes of the CpGs that do not follow the exposure, on which its own axis comes last."""
        plain = self.with_only(np.zeros(self.loadings.shape[1], bool))
        noise, df = plain._noise
        p = special.fdtrc(self.effects.shape[1], df, np.square(self.effects).mean(axis=1) / noise**2)
        loadings = self.scaled_loadings[benjamini_hochberg(p) > LEVEL]
        return np.linalg.eigh(loadings.T @ loadings)[1][:, ::-1]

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
        (noise, df), loadings = self._noise, self.scaled_loadings
        error = np.vecdot(loadings @ self.slope_covariance, loadings)[:, None]
        adjusted = self.effects / noise[:, None] - loadings @ self.slopes.T
        t = adjusted / np.sqrt(1 + np.square(self.slopes).sum(axis=1) + error)
        p = [two_sided_p(column, df) for column in t.T]
        return max(1.0, *(inflation(each[benjamini_hochberg(each) > LEVEL]) for each in p))

    @cached_property
    def _noise(self) -> tuple[Floats, Floats]:
        variances, df = moderate(self.rss / self.df, self.df, fit_prior(self.rss / self.df, self.df))
        return np.sqrt(variances), df

    @cached_property
    def _fitted(self) -> list[Slopes]:
        if not self.loadings.shape[1]:
            return [Slopes(np.empty(0), *np.empty((2, 0, 0)))] * self.effects.shape[1]
        return [estimate_slopes(column, self.scaled_loadings) for column in self.effects.T / self._noise[0]]


class Decision(NamedTuple):
    """Each factor's role, and the fit with only the adjusted ones."""

    roles: list[str]
    fit: FactorFit


def strength(fit: FactorFit) -> Floats:
    """τ² at the typical CpG: the variance of each factor's loadings, from their median size."""
    return _without_overfit(np.median(fit.scaled_loadings**2, axis=0) / special.chdtri(1, 0.5), fit)


def has_own_axis(fit: FactorFit, confounding: Confounding) -> bool:
    """Whether factors that nothing marks as unwanted follow the exposure closely, together or a slight one alone."""
    unexplained = _unexplained_odds(fit.slopes, confounding, fit)
    return bool(unexplained.sum() > CLOSE_ODDS or (unexplained[_slight(fit)] > 1 / CLOSE_ODDS).any())


def without_own_axis(full: FactorFit, confounding: Confounding) -> Decision:
    """Leave out the factors that make up the exposure's own axis, and then those that do not pay.

    Its effects are known to line up with factors here, so the rest may explain only a third of it. Their slopes are
    estimated afresh after each step, as the effects then count as outliers and no longer as loadings.
    """
    strong, slight = strength(full) > STRONG, _slight(full)
    kept, own, fit = np.ones(len(strong), bool), np.zeros(len(strong), bool), full
    while kept.any():
        slopes = np.zeros((len(fit.slopes), len(kept)))
        slopes[:, kept] = fit.slopes
        associated, unwanted = _associated(slopes, full), confounding(slopes)
        unexplained = _unexplained_odds(slopes, confounding, full) * kept
        leaving = unexplained > 1 / CLOSE_ODDS
        if not leaving.any() and unexplained.sum() > 1 / CLOSE_ODDS:
            leaving = (associated & ~unwanted) | (unexplained == unexplained.max())
        if not leaving.any():
            leaving = associated & slight & ~unwanted
        own |= leaving
        if not leaving.any() and not (leaving := kept & ~associated & ~strong).any():
            break
        kept &= ~leaving
        fit = full.with_only(kept)
    return Decision(list(np.select([kept, own], [ADJUSTED, OWN], WEAK)), fit)


def worth_adjusting(full: FactorFit, confounding: Confounding) -> Decision:
    """Strong factors, which add precision; and those that confound, if that outweighs what they take of the effects."""
    squares, odds = full.scaled_loadings**2, np.square(full.slopes).sum(axis=0)
    associated = _associated(full.slopes, full)
    confounded = odds.sum() > special.chdtri(full.slopes.size, LEVEL) / (full.df.max() + 1)
    suspect, strong = associated | confounded, strength(full) > STRONG
    # A factor adds a²τ² to the effects' variance. Weighting CpGs by their squared loadings gives that where it acts.
    shift = odds * _without_overfit(squares.mean(axis=0), full) * np.square(squares).mean(axis=0)
    shift /= 3 * squares.mean(axis=0) ** 2
    kept = strong | (suspect & (confounding(full.slopes) | (shift[suspect & ~strong].sum() > _spread_of_effects(full))))
    return Decision(list(np.select([kept, associated], [ADJUSTED, OWN], WEAK)), full.with_only(kept))


def _slight(fit: FactorFit) -> Flags:
    """The factors that are weak, or sparse: the typical CpG has under half of their mean signal."""
    return strength(fit) <= np.maximum(
        STRONG, MOST * _without_overfit(np.square(fit.scaled_loadings).mean(axis=0), fit)
    )


def _associated(slopes: Floats, fit: FactorFit) -> Flags:
    """The squared slopes of a factor that is unrelated to the exposure sum to chi-squared over the residual df."""
    return np.square(slopes).sum(axis=0) * (fit.df.max() + 1) > special.chdtri(len(slopes), LEVEL / slopes.shape[1])


def _unexplained_odds(slopes: Floats, confounding: Confounding, fit: FactorFit) -> Floats:
    """A squared slope is the odds of a factor's R² with the exposure. This is its excess over chance, if unmarked."""
    return (np.square(slopes) - 1 / (fit.df.max() + 1)).sum(axis=0) * ~confounding(slopes)


def _without_overfit(variance: Floats, fit: FactorFit) -> Floats:
    """The true variance τ² of the loadings: a principal component shows (1 + τ²)(1 + γ / τ²) (Paul 2007).

    γ is the ratio of samples to independent CpGs.
    """
    ratio = min(fit.redundancy * fit.df.max() / len(fit.df), 1.0)
    half = np.maximum(variance - 1 - ratio, 0.0) / 2
    return half + np.sqrt(np.maximum(half**2 - ratio, 0.0))


def _spread_of_effects(fit: FactorFit) -> float:
    """The variance that weak factors must remove from the effects to be taken for confounders, in units of the noise.

    Where most CpGs keep a small effect of variance v, factors may line up with as much again by their nature alone.
    Adjusting then removes v of real effects, and pays only if the factors account for 2v. A shift as large as the
    noise itself is never tolerated.
    """
    return float(min(2 * (fit.null_variance - 1) * (1 + np.square(fit.slopes).sum(axis=1).max()), 1.0))
