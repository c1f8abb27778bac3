"""Which factors ``p`` is adjusted for. ``p_strict`` is adjusted for all of them.

Regressing the CpGs' effects on a factor's loadings gives its slope on the exposure only if the true effects are
unrelated to the loadings. Real effects are not: people differ in how strongly they show them, which makes a factor of
the effects themselves. A slope is therefore believed only where other evidence, or its size, speaks for confounding.
"""

from collections.abc import Callable
from dataclasses import dataclass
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
        rss = self.rss + np.square(self.loadings[:, ~kept]).sum(axis=1)
        return type(self)(self.effects, self.loadings[:, kept], rss, self.df + (~kept).sum(), self.redundancy)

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
        return max(1.0, *(inflation(each[benjamini_hochberg(each) > 0.05]) for each in p))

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
    strength: Floats


def decide(full: FactorFit, confounding: Callable[[Floats], Flags], may_leave_out: bool) -> Decision:
    """Leave factors out, and estimate the others' slopes afresh, until all that remain earn their place.

    ``confounding`` says, of given slopes, which ones evidence puts down to cell composition, a batch or the like.
    """
    squares, n_factors, n_columns = full.scaled_loadings**2, full.loadings.shape[1], full.effects.shape[1]
    mean, typical = squares.mean(axis=0), np.median(squares, axis=0) / special.chdtri(1, 0.5)
    signal, strength = _without_overfit(mean, full), _without_overfit(typical, full)
    # The same variance where the factor is at work: each CpG weighs as its loading's square.
    peak = signal * np.square(squares).mean(axis=0) / (3 * mean**2)
    strong, slight = strength > STRONG, (strength <= STRONG) | (strength < MOST * signal)
    # The squared slope of a factor that is unrelated to the exposure is chi-squared times this.
    by_chance = 1 / (full.df.max() + 1)
    kept, own, fit = np.ones(n_factors, bool), np.zeros(n_factors, bool), full
    confounded = np.square(full.slopes).sum() > by_chance * special.chdtri(n_columns * n_factors, LEVEL)
    limit, spread = CLOSE_ODDS, _spread_of_effects(full)

    while may_leave_out and kept.any():
        slopes = np.zeros((n_columns, n_factors))
        slopes[:, kept] = fit.slopes
        # A squared slope is the odds of the factor's R² with the exposure.
        odds, unwanted = np.square(slopes).sum(axis=0), confounding(slopes)
        associated = odds > by_chance * special.chdtri(n_columns, LEVEL / n_factors)
        unexplained = (odds - n_columns * by_chance) * (kept & ~unwanted)
        close = slight & (unexplained > 1 / CLOSE_ODDS)
        if close.any() or unexplained.sum() > limit:
            # Once the exposure is known to have an axis of its own, the rest are held to the lower odds.
            limit, confounded = 1 / CLOSE_ODDS, False
            leaving = close if close.any() else (associated & ~unwanted) | (unexplained == unexplained.max())
            own |= leaving
        else:
            suspect = kept & (associated | confounded)
            # Slight factors are many, and their shifts add up.
            shift = np.where(slight, (odds * peak)[suspect & slight].sum(), odds * signal)
            confounds = suspect & (unwanted | (shift > spread))
            leaving = kept & ~confounds & (associated | ~strong)
            own |= leaving & associated
        if not leaving.any():
            break
        kept &= ~leaving
        fit = full.with_only(kept)
    return Decision(list(np.select([kept, own], [ADJUSTED, OWN], WEAK)), fit, strength)


def _without_overfit(variance: Floats, fit: FactorFit) -> Floats:
    """The true variance τ² of the loadings: a principal component shows (1 + τ²)(1 + γ / τ²) (Paul 2007).

    γ is the ratio of samples to independent CpGs.
    """
    ratio = min(fit.redundancy * fit.df.max() / len(fit.df), 1.0)
    half = np.maximum(variance - 1 - ratio, 0.0) / 2
    return half + np.sqrt(np.maximum(half**2 - ratio, 0.0))


def _spread_of_effects(fit: FactorFit) -> float:
    """The variance that a factor must remove from the effects to be taken for a confounder, in units of the noise.

    Where most CpGs keep a small effect of variance v, a factor may line up with as much again by their nature alone.
    Adjusting then removes v of real effects, and pays only if the factor accounts for 2v. A shift as large as the
    noise itself is never tolerated.
    """
    return float(min(2 * (fit.null_variance - 1) * (1 + np.square(fit.slopes).sum(axis=1).max()), 1.0))
