"""Beta values as mixtures of unknown profiles: betas ≈ profiles × proportionsᵀ (Houseman et al. 2016).

The matrix has no missing values. Profiles lie in [0, 1]; proportions are non-negative and sum to at most 1.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats, Integers


class Mixture(NamedTuple):
    """A fitted factorisation."""

    profiles: Floats
    """(cpgs, types)."""
    proportions: Floats
    """(samples, types)."""
    iterations: int
    converged: bool


def clusters(gram: Floats, count: int) -> Integers:
    """Each sample's cluster, numbered by first appearance, by Ward's update on unsquared distances."""
    from scipy.cluster import hierarchy

    squares = (np.diag(gram)[:, None] + np.diag(gram) - 2 * gram)[np.triu_indices(len(gram), 1)]
    return hierarchy.cut_tree(hierarchy.linkage(np.maximum(squares, 0.0) ** 0.25, "ward"), count)[:, 0]


def cluster_means(matrix: BlockMatrix, labels: Integers) -> Floats:
    """Each CpG's mean in each cluster: (cpgs, clusters). A sample labelled −1 is in none."""
    members = labels[:, None] == np.arange(labels.max() + 1)
    shares = members / members.sum(axis=0)
    return matrix.stack(lambda block: block @ shares)


def fit_mixture(
    matrix: BlockMatrix, start: Floats, iterations: int, tolerance: float = 0.0, copies: Integers | None = None
) -> Mixture:
    """Solve for proportions and profiles in turn, from ``start`` profiles, in one pass an iteration.

    It stops early once an iteration removes less than ``tolerance`` of the residual sum of squares.
    ``copies`` says how often each sample counts.
    """
    weights = np.ones((matrix.shape[1], 1)) if copies is None else copies[:, None]
    total = matrix.sum(lambda block: float(np.square(block).sum(axis=0) @ weights[:, 0])) if tolerance else 0.0
    profiles, moments, rss = start, _moments(matrix, start), np.inf
    proportions: Floats = np.ones(moments.shape)
    for done in range(1, iterations + 1):
        proportions = _proportions(profiles, moments, proportions)
        weighted = proportions * weights
        gram = proportions.T @ weighted
        profiles, parts = matrix.stack(partial(_update_profiles, weighted=weighted, gram=gram), profiles)
        moments = parts.sum(axis=0)
        previous, rss = rss, total - 2 * np.vdot(moments, weighted) + np.vdot(profiles.T @ profiles, gram)
        if tolerance and previous - rss <= tolerance * rss:
            return Mixture(profiles, proportions, done, True)
    return Mixture(profiles, proportions, iterations, False)


def held_out_errors(matrix: BlockMatrix, start: Floats, copies: Integers, iterations: int) -> Floats:
    """Refit on a resample. Returns each CpG's mean squared error (cpgs, 2) within it, and in the samples it lacks."""
    fit, out = fit_mixture(matrix, start, iterations, copies=copies), copies == 0
    proportions = np.where(out[:, None], _proportions(fit.profiles, _moments(matrix, fit.profiles)), fit.proportions)
    weights = np.column_stack([copies / copies.sum(), out / out.sum()])
    return matrix.stack(lambda block, profiles: np.square(profiles @ proportions.T - block) @ weights, fit.profiles)


def _moments(matrix: BlockMatrix, profiles: Floats) -> Floats:
    return matrix.sum(lambda block, part: part.T @ block, profiles).T


def _proportions(profiles: Floats, moments: Floats, start: Floats | None = None) -> Floats:
    from cytowas.numerics.constrained import solve_nonnegative

    return solve_nonnegative((profiles.T @ profiles)[None], moments, "at_most_one", start)


def _update_profiles(block: Floats, previous: Floats, weighted: Floats, gram: Floats) -> tuple[Floats, Floats]:
    """The block's new profiles, and its part of the moments (1, samples, types) for the next proportions."""
    from cytowas.association.corrections.reffree_cellmix.unit_box import solve_in_unit_box

    profiles = solve_in_unit_box(gram, block @ weighted, previous)
    return profiles, (profiles.T @ block).T[None]
