"""ComBat's empirical Bayes step: each row's shift and variance in one batch, shrunk towards the other rows'."""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats

_TOLERANCE = 1e-4
_MOST_ROUNDS = 1000


class BatchMoments(NamedTuple):
    """Of each row's standardised values in a batch: all that the priors and posteriors depend on."""

    mean: Floats
    squares: Floats
    """The sum of squares about the mean."""
    n: Floats

    @property
    def variance(self) -> Floats:
        """NaN for a row with one value."""
        return self.squares / np.where(self.n > 1, self.n - 1, np.nan)


def shrink_means(batch: BatchMoments) -> Floats:
    """The shifts under a normal prior, with variances held at 1.

    As in R's sva, every batch is shrunk as if it had one sample, so part of a large batch's shift is left in.
    """
    spread = batch.mean.var(ddof=1)
    return (spread * batch.mean + batch.mean.mean()) / (spread + 1)


def shrink(batch: BatchMoments) -> tuple[Floats, Floats]:
    """Each row's posterior shift γ and variance δ (Johnson et al. 2007).

    The priors, γ ~ Normal(centre, spread) and δ ~ InverseGamma(shape, rate), match the mean and variance
    of the rows' own estimates. Each posterior mean depends on the other, so the two are updated in turn.
    """
    centre, spread, observed = batch.mean.mean(), batch.mean.var(ddof=1), batch.variance
    known = observed[~np.isnan(observed)]
    if len(known) < 2 or not known.any():
        return shrink_means(batch), np.ones(len(observed))
    shape = 2 + known.mean() ** 2 / max(known.var(ddof=1), 1e-100)
    rate = known.mean() * (shape - 1)
    shift, variance = batch.mean, np.where(observed > 0, observed, known.mean())
    for _ in range(_MOST_ROUNDS):
        new_shift = (batch.n * spread * batch.mean + variance * centre) / (batch.n * spread + variance)
        squares = batch.squares + batch.n * np.square(batch.mean - new_shift)
        new_variance = (rate + squares / 2) / (batch.n / 2 + shape - 1)
        # R divides by the signed shift, so negative ones never delay it. Stopping where it does gives its values.
        settled = ((abs(new_shift - shift) <= _TOLERANCE * shift) | (shift <= 0)).all()
        settled &= (abs(new_variance - variance) <= _TOLERANCE * variance).all()
        shift, variance = new_shift, new_variance
        if settled:
            break
    return shift, variance


def average_of_others(rows: BatchMoments, means: Floats, variances: Floats, own: np.ndarray) -> Floats:
    """Shifts and variances (rows, 2): those of other rows, weighted by the likelihood of each row's values.

    ``own`` is each row's position among ``means`` and ``variances``, or -1.
    """
    # The log likelihood is bilinear in three features of a row and three of a candidate.
    features = np.column_stack([rows.squares + rows.n * rows.mean**2, rows.n * rows.mean, rows.n])
    weights = features @ np.array(
        [-0.5 / variances, means / variances, -0.5 * (means**2 / variances + np.log(variances))]
    )
    among = np.flatnonzero(own >= 0)
    weights[among, own[among]] = -np.inf
    weights -= weights.max(axis=1, keepdims=True)
    sums = np.exp(weights, out=weights) @ np.column_stack([means, variances, np.ones(len(means))])
    return sums[:, :2] / sums[:, 2:]
