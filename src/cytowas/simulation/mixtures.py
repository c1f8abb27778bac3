"""Simulated mixtures of real purified samples, whose fractions are known."""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats, Integers

NOISE = 0.01
"""The SD of the measurement noise that is added, because averaging arrays removes some of theirs."""
# Another laboratory, about as published tables of the same blood cells differ. A sort holds up to this share of other
# types; each end of the beta scale is this far from ideal at most; and a fifth of probes are of the other design.
_MOST_IMPURITY, _MOST_COMPRESSION, _OTHER_DESIGN = 0.1, 0.08, 0.2
# SDs on the logit scale: the balance of the two colours, and each probe's own bias.
_DYE_SD, _PROBE_SD = 0.15, 0.15


class Mixtures(NamedTuple):
    """Simulated samples and their truth."""

    betas: Floats
    """(mixtures, CpGs)"""
    fractions: Floats
    """(mixtures, types)"""


def mix(
    betas: Floats,
    codes: Integers,
    means: Floats,
    n: int,
    rng: np.random.Generator,
    donors: Integers | None = None,
    noise: float = NOISE,
    elsewhere: bool = False,
) -> Mixtures:
    """Mix one sample of each type from ``betas`` (CpGs, samples), with all compositions equally likely.

    ``codes`` numbers each sample's type from 0, and ``means`` (CpGs, types) stand in for missing values.
    With ``donors``, a mixture is one donor's cells, as real tissue is, except for the types that the donor lacks.
    ``elsewhere`` has each mixture sorted and measured by a laboratory of its own.
    """
    fractions = rng.dirichlet(np.ones(codes.max() + 1), n)
    preference = rng.random((n, len(codes)))
    if donors is not None:
        preference += donors == rng.choice(donors, (n, 1))
    amounts = np.zeros(preference.shape)
    for code, share in enumerate((_with_impure_sorts(fractions, rng) if elsewhere else fractions).T):
        amounts[np.arange(n), np.where(codes == code, preference, -1).argmax(axis=1)] = share
    mixed: Floats = amounts @ np.where(np.isnan(betas), means[:, codes], betas).T
    mixed = _on_other_arrays(mixed, rng) if elsewhere else mixed
    return Mixtures(np.clip(mixed + noise * rng.standard_normal(mixed.shape), 0, 1), fractions)


def _with_impure_sorts(fractions: Floats, rng: np.random.Generator) -> Floats:
    """What the mixtures really hold, when each ingredient has a little of one other type."""
    n, n_types = fractions.shape
    strays = fractions * rng.uniform(0, _MOST_IMPURITY, fractions.shape)
    contaminants = (np.arange(n_types) + rng.integers(1, n_types, (n, n_types))) % n_types
    return fractions - strays + (strays[:, None] @ np.eye(n_types)[contaminants])[:, 0]


def _on_other_arrays(betas: Floats, rng: np.random.Generator) -> Floats:
    """Each row (mixtures, CpGs) with a dye bias, a bias at each probe, and a compression for each probe design."""
    odds = np.exp(rng.normal(0, _DYE_SD, (len(betas), 1)) + rng.normal(0, _PROBE_SD, betas.shape))
    biased, design = odds * betas / (odds * betas + 1 - betas), rng.binomial(1, _OTHER_DESIGN, betas.shape[1:])
    # The reference is compressed too, so only the difference between two laboratories shows.
    ends = np.subtract(*rng.uniform(0, _MOST_COMPRESSION, (2, 2, len(betas), 2)))
    low, high = ends[:, :, design]
    return low + (1 - high - low) * biased
