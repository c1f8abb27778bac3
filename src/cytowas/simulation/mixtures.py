"""Simulated mixtures of real purified samples, whose fractions are known."""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats, Integers

NOISE = 0.01
"""The SD of the measurement noise that is added, because averaging arrays removes some of theirs."""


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
) -> Mixtures:
    """Mix one sample of each type from ``betas`` (CpGs, samples), with all compositions equally likely.

    ``codes`` numbers each sample's type from 0, and ``means`` (CpGs, types) stand in for missing values.
    With ``donors``, a mixture is one donor's cells, as real tissue is, except for the types that the donor lacks.
    """
    fractions = rng.dirichlet(np.ones(codes.max() + 1), n)
    preference = rng.random((n, len(codes)))
    if donors is not None:
        preference += donors == rng.choice(donors, (n, 1))
    amounts = np.zeros(preference.shape)
    for code, share in enumerate(fractions.T):
        amounts[np.arange(n), np.where(codes == code, preference, -1).argmax(axis=1)] = share
    mixed = amounts @ np.where(np.isnan(betas), means[:, codes], betas).T + noise * rng.standard_normal((n, len(betas)))
    return Mixtures(np.clip(mixed, 0, 1), fractions)
