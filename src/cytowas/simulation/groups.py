"""The null simulation of Koestler et al. (2016): two groups that differ only in their cell composition."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytowas.errors import InputError
from cytowas.numerics import Floats
from cytowas.options import check_count
from cytowas.simulation.names import sample_names

_MOST_DISSIMILAR = 0.5
_CONCENTRATION, _EDGE = 40.0, 1e-4
_DISPERSIONS = (1.0, 1e6)


@dataclass(frozen=True, eq=False)
class NullStudy:
    """A simulated study in which no CpG differs between the groups within any cell type."""

    betas: pd.DataFrame
    """CpGs × samples."""
    samples: pd.DataFrame
    """``group``, 0 or 1."""
    fractions: pd.DataFrame
    """The true cell fractions."""


def dispersions(betas: pd.DataFrame) -> pd.Series:
    """Each CpG's φ by the method of moments, where a beta distribution has variance μ(1 − μ) / (1 + φ)."""
    mean = betas.mean(axis=1)
    return (mean * (1 - mean) / betas.var(axis=1).clip(lower=1e-12) - 1).clip(*_DISPERSIONS)


def check_dissimilarity(dissimilarity: float) -> None:
    """Refuse a distance that some compositions have no room for."""
    if not 0 <= dissimilarity <= _MOST_DISSIMILAR:
        raise InputError(f"dissimilarity is {dissimilarity}; give a distance from 0 to {_MOST_DISSIMILAR}.")


def simulate_groups(
    means: pd.DataFrame,
    dispersion: pd.Series,
    usual: pd.Series,
    *,
    per_group: int = 100,
    dissimilarity: float = 0.1,
    seed: int | np.random.Generator = 0,
) -> NullStudy:
    """Simulate beta-distributed values about each sample's mixture of the cell types' means.

    The paper gives all samples of a group the same fractions, which aliases them with the group. Here each
    sample's are drawn from a Dirichlet distribution about its group's, with a concentration of 40.

    Parameters
    ----------
    means : CpGs × cell types
    dispersion : each CpG's φ, as from :func:`dispersions`
    usual : by cell type, the fractions about which the first group's are drawn
    dissimilarity : the Euclidean distance, in a random direction, from the first group's fractions to the second's
    """
    check_count("per_group", per_group, 2)
    check_dissimilarity(dissimilarity)
    rng, centre = np.random.default_rng(seed), usual[means.columns].to_numpy(float) + _EDGE
    first = rng.dirichlet(_CONCENTRATION * centre / centre.sum())
    # Moving part of the way to another composition keeps every fraction positive. Some pure type is far enough.
    ways = np.vstack([rng.dirichlet(np.ones(len(first)), 100), np.eye(len(first))]) - first
    way = ways[np.argmax(np.linalg.norm(ways, axis=1) > dissimilarity)]
    second = first + way * dissimilarity / np.linalg.norm(way)
    fractions = np.vstack([rng.dirichlet(_CONCENTRATION * group + _EDGE, per_group) for group in (first, second)])

    samples, phi = sample_names(len(fractions)), dispersion[means.index].to_numpy()[:, None]
    betas: Floats = np.clip(means.to_numpy() @ fractions.T, _EDGE, 1 - _EDGE) * phi
    return NullStudy(
        pd.DataFrame(rng.beta(betas, phi - betas), means.index, samples, copy=False),
        pd.DataFrame({"group": np.repeat([0.0, 1.0], per_group)}, samples),
        pd.DataFrame(fractions, samples, means.columns),
    )
