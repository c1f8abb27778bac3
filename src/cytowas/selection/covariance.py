"""The default panel: markers together with the covariance of their replicates.

Purified samples differ from their type's mean along a few shared directions (donor, laboratory, chip).
Generalised least squares discounts those directions, so that many more markers become useful. A type whose
replicates vary widely is also divided into subtypes, since its samples often fall into clusters and not about one mean.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas.deconvolution.error_model import ErrorModel
from cytowas.deconvolution.panel import Panel
from cytowas.numerics import Floats, Integers
from cytowas.numerics.one_way import OneWay
from cytowas.selection.folds import held_out
from cytowas.selection.purified import Purified
from cytowas.selection.ranked import largest, marker_betas, scan
from cytowas.simulation.mixtures import NOISE, mix

_SIZES, _USUAL_SIZE = (200, 500, 1000, 2000), 1000
_SHRINKAGES, _USUAL_SHRINKAGE = (0.05, 0.25, 0.75), 0.25
_MOST_FACTORS = 48
# On development splits, more subtypes than six, or clusters of under two samples on average, gained nothing.
_MOST_SUBTYPES, _SAMPLES_PER_SUBTYPE = 6, 2
# Replicates that spread by under this share of the distance to the nearest type differ mainly in their purity.
_LEAST_SPREAD = 0.2
# Limits on all types' subtypes together: the fit's time grows with their square, and each needs markers of its own.
_MOST_PROFILES, _MARKERS_PER_PROFILE = 64, 10
_PRIOR_DF = 20
_RANKING_FLOOR = 0.02**2
_TUNING_FOLDS, _TUNING_MIXTURES = 4, 50
# Tuning errors rest on few samples: following gains below this share raised the error on new donors.
_CLEAR_GAIN = 0.1


class Replicates(NamedTuple):
    """How the replicates vary about their means at some markers."""

    variance: Floats
    """(markers,), each drawn towards the mean of all."""
    factors: Floats
    """(markers, factors): the leading directions of the residuals, each within one type. Covariances are averaged over
    the types."""
    types: Integers
    """(factors,): that type."""
    rest: Floats
    """(markers,): the variance that the factors leave."""

    def noise(self, shrinkage: float) -> Floats:
        """As :attr:`Panel.noise`, with the covariance shrunk towards its diagonal."""
        own = shrinkage * self.variance + (1 - shrinkage) * self.rest + NOISE**2
        return np.column_stack([own, np.sqrt(1 - shrinkage) * self.factors])


def replicates(betas: Floats, codes: Integers, centres: Floats, clusters: Integers) -> Replicates:
    """Summarise ``betas`` (markers, samples) about the ``centres`` of their ``clusters``, which lie within types.

    A missing value counts as its centre.
    """
    sizes = np.bincount(clusters)[clusters]
    own_df, df = np.maximum(np.bincount(codes, 1 - 1 / sizes), 1), max(len(codes) - centres.shape[1], 1)
    residuals = np.nan_to_num(betas - centres[:, clusters])
    total = np.vecdot(residuals, residuals) / df

    def moderated(variance: Floats) -> Floats:
        return (df * variance + _PRIOR_DF * variance.mean()) / (df + _PRIOR_DF)

    # Each type has its own principal components, and the largest of them all are kept.
    scaled = residuals / np.sqrt(np.outer(moderated(total) + 1e-12, own_df[codes]))
    scores = np.linalg.eigh(scaled.T @ scaled * (codes[:, None] == codes))[1][:, ::-1][:, : min(df, _MOST_FACTORS)]
    factors, types = residuals @ scores, codes[np.abs(scores).argmax(axis=0)]
    rest = np.maximum(total - np.vecdot(factors, factors) / df, 0.0)
    return Replicates(moderated(total), factors / np.sqrt(len(own_df) * own_df[types]), types, moderated(rest))


def subtypes(betas: Floats, codes: Integers, means: Floats) -> tuple[Floats, Integers, Integers]:
    """Ward's clusters within each type: their means (markers, clusters), their types, and each sample's cluster."""
    from scipy.cluster.hierarchy import fcluster, linkage

    filled, clusters = np.where(np.isnan(betas), means[:, codes], betas), np.zeros(len(codes), int)
    most = min(_MOST_SUBTYPES, min(_MOST_PROFILES, len(betas) // _MARKERS_PER_PROFILE) // means.shape[1])
    owners: list[int] = []
    for code in range(means.shape[1]):
        own = codes == code
        spread = np.square(filled[:, own] - means[:, [code]]).mean()
        nearest = np.delete(np.square(means - means[:, [code]]).mean(axis=0), code).min()
        n = min(own.sum() // _SAMPLES_PER_SUBTYPE, most) if spread > _LEAST_SPREAD**2 * nearest else 1
        found = fcluster(linkage(filled[:, own].T, "ward"), n, "maxclust") - 1 if n > 1 else np.zeros(own.sum(), int)
        clusters[own] = len(owners) + found
        owners += [code] * (found.max() + 1)
    return filled @ (np.eye(len(owners))[clusters] / np.bincount(clusters)), np.array(owners), clusters


def covariance_panel(
    purified: Purified, sizes: tuple[int, ...] = (), tune: bool = True, seed: int = 0
) -> tuple[Panel, pd.DataFrame | None]:
    """The panel, and the error at each ``size`` and ``shrinkage`` tried if there were samples enough to ``tune``."""
    longest = max(sizes or _SIZES)
    # Twice the markers needed, so that each tuning fold has a real choice.
    pool = marker_betas(purified, _in_turn(scan(purified, _separation), 2 * longest))
    betas, codes, rng = pool.to_numpy(), purified.codes, np.random.default_rng(seed)
    options = sorted({min(size, len(pool)) for size in sizes or _SIZES})
    size, shrinkage = min(options, key=lambda option: abs(option - _USUAL_SIZE)), _USUAL_SHRINKAGE
    tuning = _tuning_errors(betas, codes, purified.donor_codes, options, rng) if tune else None
    if tuning is not None:
        if tuning.min() < (1 - _CLEAR_GAIN) * tuning[size, shrinkage]:
            size, shrinkage = tuning.idxmin()
        tuning = tuning.to_frame("tuning_rmse").assign(chosen=tuning.index.isin([(size, shrinkage)])).reset_index()

    rows, means = _ranked(betas, codes, size)
    profiles, owners, clusters = subtypes(betas[rows], codes, means)
    found = replicates(betas[rows], codes, profiles, clusters)
    noise, types = found.noise(shrinkage), tuple(found.types.tolist())
    panel = Panel.from_means("the panel", pd.DataFrame(means, pool.index[rows], purified.cell_types))
    columns = ["variance", *(f"factor{number}" for number in range(1, noise.shape[1]))]
    divided = pd.DataFrame(profiles, panel.means.index, panel.means.columns[owners])
    panel = replace(panel, noise=pd.DataFrame(noise, panel.means.index, columns), factor_types=types)
    return replace(panel, subtypes=divided if len(owners) > means.shape[1] else None), tuning


def _separation(groups: OneWay) -> Floats:
    """(CpGs, 2 × types), in SDs: each type's distance from the mean of the rest, and from the nearest other type.

    The first alone would fill a T-cell subset's share with markers of all T cells.
    """
    means = groups.means
    nearest = np.full(means.shape, np.inf)
    for own in range(1, len(means)):
        gaps = np.abs(means[:own] - means[own])
        np.minimum(nearest[:own], gaps, out=nearest[:own])
        nearest[own] = gaps.min(axis=0)
    spread = np.where(np.isnan(groups.f), np.nan, np.sqrt(groups.variance + _RANKING_FLOOR))
    return (np.vstack([np.abs(groups.differences), nearest]) / spread).T


def _in_turn(scores: Floats, n: int) -> Integers:
    """The first ``n`` distinct rows when the columns take turns to name their best."""
    return pd.unique(np.column_stack([largest(column, n) for column in scores.T]).ravel())[:n]


def _ranked(betas: Floats, codes: Integers, n: int) -> tuple[Integers, Floats]:
    groups = OneWay(betas, np.eye(codes.max() + 1)[codes].T)
    rows = _in_turn(_separation(groups), n)
    return rows, groups.means.T[rows]


def _tuning_errors(
    betas: Floats, codes: Integers, donors: Integers | None, sizes: list[int], rng: np.random.Generator
) -> pd.Series | None:
    """The mean RMSE of each setting on mixtures of held-out samples. For speed, by the first fit alone."""
    squares = []
    for held in held_out(codes, donors, _TUNING_FOLDS, rng):
        rows, means = _ranked(betas[:, ~held], codes[~held], sizes[-1])
        if len(rows) < means.shape[1]:
            return None
        markers = betas[rows]
        mixed, truth = mix(
            markers[:, held], codes[held], means, _TUNING_MIXTURES, rng, None if donors is None else donors[held]
        )
        for size in sizes:
            found = replicates(markers[:size, ~held], codes[~held], means[:size], codes[~held])
            for shrinkage in _SHRINKAGES:
                model = ErrorModel(means[:size], found.noise(shrinkage), factor_types=found.types)
                fit = model.fit(mixed[:, :size], rough=True)
                squares.append(np.mean(np.square(np.nan_to_num(fit.fractions) - truth), axis=0))
    if not squares:
        return None
    settings = pd.MultiIndex.from_product([sizes, _SHRINKAGES], names=["size", "shrinkage"])
    by_fold = np.reshape(squares, (-1, len(settings), codes.max() + 1))
    return pd.Series(np.sqrt(by_fold.mean(axis=0)).mean(axis=1), settings)
