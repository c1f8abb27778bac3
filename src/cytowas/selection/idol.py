"""IDOL (Koestler et al. 2016): a stochastic search for the library that best predicts known fractions.

This follows the paper where its R package differs: the fractions sum to at most 1, the error is the
mean of the types' RMSEs, and the result is the CpGs with the largest selection probabilities.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from cytowas.deconvolution.accuracy import Truth, common_types, summed
from cytowas.deconvolution.panel import Panel
from cytowas.errors import InputError, counted
from cytowas.matrix.executor import map_in_order
from cytowas.methods import Citation
from cytowas.numerics import Floats, Integers
from cytowas.selection.purified import Purified
from cytowas.selection.ranked import idol_candidates, largest
from cytowas.simulation.mixtures import mix

KOESTLER_2016 = Citation(
    "Koestler et al. 2016",
    "Koestler DC et al. Improving cell mixture deconvolution by identifying optimal DNA methylation libraries "
    "(IDOL). BMC Bioinformatics 2016;17:120.",
)
FEWEST_TRAINING = 3
_SWEEP = range(100, 801, 100)
_OWN_MIXTURES = 40


class Training(NamedTuple):
    """Mixed samples with measured fractions."""

    betas: pd.DataFrame
    """CpGs × samples, under the CpGs' base names."""
    truth: Truth

    def of(self, samples: pd.Index) -> "Training":
        """Some of the samples."""
        return Training(self.betas[samples], self.truth.of(samples))


class Problem(NamedTuple):
    """What the search works on. Nothing is missing."""

    means: Floats
    """(types, candidates)"""
    betas: Floats
    """(mixtures, candidates)"""
    parts: Floats
    """(types, measures): 1 where a type counts towards a measured fraction."""
    truth: Floats
    """(mixtures, measures)"""

    def scores(self, library: Integers, capped: bool = True) -> tuple[Floats, Floats]:
        """Steps 2 to 4: mean RMSE and mean R² without each CpG of the library, and last with all of them."""
        from cytowas.selection.leave_one_out import leave_one_out, mean_scores

        means, betas, parts, truth = (np.require(array, np.float64, ["C", "W"]) for array in self)
        return mean_scores(leave_one_out(means, betas, library, capped), parts, truth)


class Search(NamedTuple):
    """The end of one search."""

    library: Integers
    probabilities: Floats
    """(candidates,): of selection."""
    history: Floats
    """(iterations, 2): the training RMSE and R² of each sampled library."""


@dataclass(frozen=True, eq=False)
class Sweep:
    """How IDOL came to its panel. All figures are training errors, and say nothing of accuracy."""

    sizes: pd.DataFrame
    """By ``size``: ``training_rmse``, ``training_r2``, and whether it was ``chosen``."""
    history: pd.DataFrame
    """By ``iteration`` at the chosen size: the sampled library's ``training_rmse`` and ``training_r2``."""
    candidates: pd.DataFrame
    """By CpG: its final ``probability`` of selection, and whether it was ``chosen``."""


def increments(rmse: Floats, r2: Floats, delta: float) -> Floats:
    """Step 5's r cos(θ − π/4) for each CpG, from the results of :meth:`Problem.scores`."""
    u, v = ((score[:-1] - score[-1]) / max(_spread(score[:-1]), 1e-14) for score in (rmse, r2))
    across, up = delta * u, (delta - 1) * v
    return (across + up) * np.sqrt((across * u - up * v) / np.maximum(2 * (across**2 + up**2), 1e-300))


def _spread(values: Floats) -> float:
    centred = values - values.sum() / len(values)
    return float(centred @ centred / (len(values) - 1)) ** 0.5


def search(problem: Problem, size: int, iterations: int, delta: float, rng: np.random.Generator) -> Search:
    """Steps 1 to 6 at one library size."""
    problem = Problem(*(np.array(array, np.float64, order="C") for array in problem))
    # Logarithms, because the probabilities of a long search underflow.
    logs, history = np.zeros(problem.means.shape[1]), np.empty((iterations, 2))
    for iteration in range(iterations):
        # The first arrivals in a race of exponentials are a weighted sample without replacement.
        library = np.argpartition(np.log(rng.standard_exponential(len(logs))) - logs, size - 1)[:size]
        rmse, r2 = problem.scores(library)
        logs[library] += np.log(expit(increments(rmse, r2, delta)) + 0.5)
        history[iteration] = rmse[-1], r2[-1]
    weights = np.exp(logs - logs.max())
    return Search(largest(logs, size), weights / weights.sum(), history)


def idol_panel(
    purified: Purified,
    training: Training | None = None,
    *,
    sizes: tuple[int, ...] = (),
    iterations: int = 500,
    delta: float = 0.5,
    tolerance: float = 0.05,
    per_tail: int = 150,
    seed: int = 0,
) -> tuple[Panel, Sweep]:
    """Search at each size, and keep the smallest whose training RMSE is within ``tolerance`` (a share) of the best.

    By default the sizes are 100 to 800, up to half of the candidates. Without ``training``, the mixtures
    are simulated from the purified samples.
    """
    candidates = idol_candidates(purified, per_tail)
    means = purified.means(candidates)
    problem = _problem(purified, candidates, means, training, np.random.default_rng(seed))
    half = max(len(means) // 2, means.shape[1])
    sizes = tuple(sorted(set(sizes))) or tuple(size for size in _SWEEP if size <= half) or (half,)
    if sizes[-1] > len(means):
        raise InputError(
            f"A library of {sizes[-1]:,} cannot be drawn from {counted(len(means), 'candidate')}. Ask for a smaller "
            "--size, or more --candidates."
        )

    def at_size(size: int) -> Search:
        return search(problem, size, iterations, delta, np.random.default_rng([seed, size]))

    searches = list(map_in_order(at_size, list(sizes), "IDOL"))
    columns = ["training_rmse", "training_r2"]
    final = [[score[-1] for score in problem.scores(found.library)] for found in searches]
    table = pd.DataFrame(final, pd.Index(sizes, name="size"), columns)
    best = int(np.argmax(table["training_rmse"] <= (1 + tolerance) * table["training_rmse"].min()))
    library, probabilities, history = searches[best]
    sweep = Sweep(
        table.assign(chosen=table.index == sizes[best]),
        pd.DataFrame(history, pd.RangeIndex(1, iterations + 1, name="iteration"), columns),
        pd.DataFrame({"probability": probabilities, "chosen": np.isin(np.arange(len(means)), library)}, means.index),
    )
    return Panel.from_means("the IDOL library", means.iloc[library], (KOESTLER_2016,)), sweep


def _problem(
    purified: Purified,
    candidates: pd.DataFrame,
    means: pd.DataFrame,
    training: Training | None,
    rng: np.random.Generator,
) -> Problem:
    if training is None:
        betas, fractions = mix(
            candidates.to_numpy(), purified.codes, means.to_numpy(), _OWN_MIXTURES, rng, purified.donor_codes
        )
        return Problem(means.to_numpy().T, betas, np.eye(means.shape[1]), fractions)
    parts, measures = common_types(purified.cell_types, list(training.truth.fractions))
    truth = summed(training.truth.fractions, measures)
    betas = training.betas.loc[means.index, truth.index].to_numpy().T
    return Problem(means.to_numpy().T, betas, parts.to_numpy(), truth.to_numpy())
