"""Builds the panels of Koestler et al. (2016) on a training set, and validates them on the other sets."""

from dataclasses import dataclass, replace

import pandas as pd

from cytowas import journal
from cytowas.deconvolution.accuracy import paired, scores
from cytowas.deconvolution.composition import estimate_composition, fit_markers
from cytowas.deconvolution.markers import find_markers
from cytowas.deconvolution.panel import Panel
from cytowas.errors import InputError, counted, listing
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.options import Method
from cytowas.selection.assessment import Assessment, assess, separability
from cytowas.selection.covariance import covariance_panel
from cytowas.selection.idol import FEWEST_TRAINING, Training, idol_panel
from cytowas.selection.purified import Purified
from cytowas.selection.ranked import anova_panel, idol_candidates, minfi_panel

PUBLISHED_RMSE = {"AdultMixed": 0.0115, "MethodA": 0.0214, "MethodB": 0.0168}
"""Of the paper's IDOL library of 300 CpGs, on the real arrays."""
_PERMUTATIONS = 9999


@dataclass(frozen=True, eq=False)
class Validated:
    """The panels, and how they fare."""

    assessment: Assessment
    """Its accuracy is that on the held-out sets."""
    errors: pd.DataFrame
    """Panels × sets, the training set first: the mean of the types' RMSEs."""
    sizes: pd.DataFrame
    """By IDOL's ``size``: ``training_rmse``, ``training_r2``, ``held_out_rmse``, and whether it was ``chosen``."""
    training: Training
    held_out: Training


def validate(
    purified: Purified,
    mixtures: Training,
    train: str,
    others: list[Panel],
    sizes: tuple[int, ...],
    iterations: int,
    seed: int,
) -> Validated:
    """TopANOVA, minfi's and IDOL's panels, each with its own estimator; then cytowas's default and any ``others``."""
    training, held_out = _split(mixtures, train)
    idol, sweep = _sweep(purified, training, held_out, sizes, iterations, seed)
    built: dict[str, tuple[Panel, Method]] = {
        "TopANOVA": (anova_panel(purified), "houseman"),
        "minfi": (minfi_panel(purified), "nnls"),
        "IDOL": (idol, "houseman"),
        "auto": (covariance_panel(purified, (), True, seed)[0], "auto"),
    }
    for number, panel in enumerate(others, 1):
        built[f"{panel.name} ({number})" if panel.name in built else panel.name] = panel, "auto"
    panels = [(replace(panel, name=name), method) for name, (panel, method) in built.items()]

    listed, compositions = (
        [panel for panel, _ in panels],
        [estimate_composition(_matrix(held_out), *pair) for pair in panels],
    )
    assessment = assess(listed, compositions, held_out.truth, separability(listed, purified, _PERMUTATIONS, seed))
    sets = {train: training, **{name: mixtures.of(rows) for name, rows in _sets(held_out).items()}}
    errors = {label: [_error(part, *pair) for pair in panels] for label, part in sets.items()}
    return Validated(assessment, pd.DataFrame(errors, pd.Index(built, name="panel")), sweep, training, held_out)


def _sets(mixtures: Training) -> dict[str, pd.Index]:
    sets = mixtures.truth.sets
    return {} if sets is None else dict(sets.groupby(sets, sort=False).groups)


def _split(mixtures: Training, train: str) -> tuple[Training, Training]:
    sets = _sets(mixtures)
    inside = sets.get(train, pd.Index([]))
    outside = mixtures.betas.columns.difference(inside, sort=False)
    if min(len(inside), len(outside)) < FEWEST_TRAINING:
        raise InputError(
            f"The truth's column set must put at least {FEWEST_TRAINING} mixtures in the training set, {train}, and "
            f"as many in others. Its sets: {listing(f'{name} ({len(rows)})' for name, rows in sets.items())}. "
            "--train names the training set."
        )
    return mixtures.of(inside), mixtures.of(outside)


def _sweep(
    purified: Purified, training: Training, held_out: Training, sizes: tuple[int, ...], iterations: int, seed: int
) -> tuple[Panel, pd.DataFrame]:
    """As in the paper, the size is the one with the least training error. The held-out sets have no say."""
    n_candidates = len(idol_candidates(purified))
    fitting = sorted({size for size in sizes if size < n_candidates}) or [n_candidates // 2]
    if len(fitting) < len(set(sizes)) or fitting[0] not in sizes:
        journal.note(f"IDOL has only {counted(n_candidates, 'candidate')}, so its sizes are {listing(fitting, 9)}.")

    def at_size(size: int) -> tuple[Panel, pd.DataFrame]:
        panel, sweep = idol_panel(purified, training, sizes=(size,), iterations=iterations, seed=seed)
        return panel, sweep.sizes.assign(held_out_rmse=_error(held_out, panel, "houseman"))

    panels, rows = zip(*map_in_order(at_size, fitting, "IDOL"), strict=True)
    table = pd.concat(rows).drop(columns="chosen")
    best = int(table["training_rmse"].argmin())
    return panels[best], table.assign(chosen=table.index == fitting[best])


def _matrix(mixtures: Training) -> BlockMatrix:
    return BlockMatrix(mixtures.betas.index, mixtures.betas.columns, mixtures.betas.to_numpy())


def _error(mixtures: Training, panel: Panel, method: Method) -> float:
    matrix = _matrix(mixtures)
    estimated = fit_markers(matrix, find_markers(matrix, panel), None, panel, method)[0].fractions
    return scores(paired(estimated, mixtures.truth.fractions))["rmse"].mean()
