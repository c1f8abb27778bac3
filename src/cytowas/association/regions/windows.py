"""The score of a window: a run of neighbouring CpGs, summed into one row and tested as one CpG would be.

Each CpG's residuals, without the exposure, are divided by their moderated SD. For a window's sum v and the exposure u
at unit length, r² = (v·u)² / (‖v‖² + d₀s₀²), and the score −(d + d₀ − 1.5) log(1 − r²) is about chi-squared (Bartlett's
form of the likelihood ratio). ‖v‖² holds the CpGs' correlation, so none has to be estimated. The prior (d₀, s₀²) is
limma's, fitted for each length of window.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from cytowas.association.regions.kernels import window_squares, windows_over
from cytowas.association.regions.weighting import Weighting
from cytowas.inference.moderation import VariancePrior, fit_prior
from cytowas.numerics import Floats, Integers

LONGEST = 20
"""The most CpGs in a window. Longer regions are made of several windows."""
CANDIDATE_P = 0.01
"""Windows with a larger nominal p-value are not followed up."""

# Two CpGs must have a one-sided p under 0.05, so that one strong CpG does not make a region of its neighbours.
_SUPPORT = special.ndtri(0.95)
_FEWEST_FOR_A_PRIOR = 30
# A finite stand-in for a prior that leaves the data no say.
_MOST_PRIOR_DF = 1000.0


class Standardised(NamedTuple):
    """CpGs in units of their moderated SD."""

    rows: Any
    """(rows, coordinates), float32."""
    precision: Floats
    """The reciprocal of the variance that each was divided by."""
    discount: Floats
    """As from :meth:`Weighting.rows`."""


class Candidates(NamedTuple):
    """Scored windows ``start:stop``, each for the exposure in one lane."""

    start: Integers
    stop: Integers
    lane: Integers
    score: Floats


@dataclass(frozen=True, eq=False)
class Windows:
    """All windows of some rows in genome order, by start and then by length."""

    cpgs: Standardised
    lengths: Integers
    """The longest window that starts at each row; 1 for none."""

    @cached_property
    def start(self) -> Integers:
        return np.repeat(np.arange(len(self.lengths)), self.lengths - 1)

    @cached_property
    def length(self) -> Integers:
        return np.arange(len(self.start)) - (np.cumsum(self.lengths - 1) - self.lengths - 1)[self.start]

    @cached_property
    def squares(self) -> Floats:
        return window_squares(self.cpgs.rows, self.lengths)

    @cached_property
    def scale(self) -> Floats:
        """What the prior variance is proportional to. A strong effect shrinks it as it shrinks the noise in v."""
        return self.total(self.cpgs.precision)

    def total(self, values: Any) -> Floats:
        """The sum over each window of a value for each row."""
        running = np.concatenate([[0], np.cumsum(values)])
        return running[self.start + self.length] - running[self.start]


@dataclass(frozen=True, eq=False)
class Scorer:
    """The weights and priors of a study."""

    weighting: Weighting
    cpg_prior: VariancePrior
    prior_df: Floats
    """By window length."""
    prior_variance: Floats

    @classmethod
    def estimate(cls, weighting: Weighting, pilot: Floats, lengths: Integers) -> Self:
        """Fit the priors to some CpGs (rows, samples) in genome order, with ``lengths`` as in :class:`Windows`."""
        rows, df, _ = weighting.rows(pilot)
        scorer = cls(weighting, _prior(np.vecdot(rows, rows) / df, df), *np.zeros((2, LONGEST + 1)))
        windows = Windows(scorer.standardise(pilot), lengths)
        variances = windows.squares / windows.scale / weighting.df
        for length in range(2, LONGEST + 1):
            alike = variances[windows.length == length]
            scorer.prior_df[length], scorer.prior_variance[length] = _prior(alike, np.full(len(alike), weighting.df))
        return scorer

    def standardise(self, block: Floats) -> Standardised:
        rows, df, discount = self.weighting.rows(block)
        prior = self.cpg_prior
        variances = (np.vecdot(rows, rows) + prior.df * prior.variance) / (df + prior.df)
        precision = np.divide(1, variances, out=np.zeros(len(rows)), where=variances > 0)
        rows *= np.sqrt(precision, dtype=np.float32)[:, None]
        return Standardised(rows, precision, discount)

    def candidates(self, windows: Windows, products: Any, among: Any = True) -> Candidates:
        """The windows ``among`` all that pass ``CANDIDATE_P``, given the rows' products with the exposures."""
        n_tested, prior_df = products.shape[1], self.prior_df[windows.length]
        squares = windows.squares + prior_df * self.prior_variance[windows.length] * windows.scale
        df = np.maximum(self.weighting.df + prior_df - 1 - n_tested / 2, 0.5)
        limits = np.where(among, -np.expm1(-special.chdtri(n_tested, CANDIDATE_P) / df) * squares, np.inf)
        room = int(2 * CANDIDATE_P * len(limits) * products.shape[2])
        while True:
            found, lanes, explained = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
            if (count := windows_over(products, windows.lengths, limits, _SUPPORT, found, lanes, explained)) <= room:
                break
            room = count
        found, start = found[:count], windows.start[found[:count]]
        # Beyond this share, single precision cannot tell what is left.
        share = np.minimum(explained[:count] / squares[found], 1 - 1e-6)
        return Candidates(start, start + windows.length[found], lanes[:count], -df[found] * np.log1p(-share))


def _prior(variances: Floats, df: Floats) -> VariancePrior:
    if len(variances) < _FEWEST_FOR_A_PRIOR:
        return VariancePrior(0.0, 0.0)
    prior = fit_prior(variances.astype(float), np.ceil(df - 1e-6).astype(int))
    return prior._replace(df=min(prior.df, _MOST_PRIOR_DF))
