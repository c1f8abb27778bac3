"""Builds a panel by any of the selections, and cross-validates the whole procedure."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from cytowas import defaults, journal
from cytowas.deconvolution.panel import Panel
from cytowas.errors import InputError, counted, listing
from cytowas.methods import Statement
from cytowas.options import Select, check_choice, check_count
from cytowas.selection.covariance import covariance_panel
from cytowas.selection.idol import Sweep, Training, idol_panel
from cytowas.selection.purified import Purified
from cytowas.selection.ranked import anova_panel, minfi_panel
from cytowas.selection.validation import Validation, cross_validate

_MANY_MISSING = 0.1
_FOR_IDOL = ("iterations", "delta", "tolerance", "candidates")
_HOW = {
    "auto": "by taking each type's best-separated CpGs in turn, and kept with a shrunken estimate of their covariance "
    "among replicates",
    "anova": "by their one-way F statistics",
    "minfi": "as the largest and smallest differences of each type from the rest, among CpGs with p < 1e-8",
    "idol": "by IDOL, with exact constrained leave-one-out refits",
}


@dataclass(frozen=True)
class Recipe:
    """The options of :func:`cytowas.build_panel` that say how to select."""

    select: Select = defaults.SELECT
    sizes: tuple[int, ...] = ()
    folds: int = defaults.FOLDS
    iterations: int = defaults.IDOL_ITERATIONS
    delta: float = defaults.IDOL_DELTA
    tolerance: float = defaults.IDOL_TOLERANCE
    candidates: int = defaults.IDOL_CANDIDATES
    seed: int = defaults.SEED

    def __post_init__(self) -> None:
        check_choice("select", self.select, Select)
        for size in self.sizes:
            check_count("size", size, 1)
        if len(self.sizes) > 1 and self.select in ("anova", "minfi"):
            raise InputError(f"{self.select} takes one --size; only auto and idol choose among several.")
        check_count("iterations", self.iterations, 1)
        check_count("candidates", self.candidates, 4)
        check_count("folds", self.folds, 0)
        if self.folds == 1:
            raise InputError("folds is 1; give at least 2, or 0 for no cross-validation.")
        if not (0 <= self.delta <= 1 and self.tolerance >= 0):
            raise InputError("delta must lie between 0 and 1, and tolerance cannot be negative.")

    @property
    def unused(self) -> list[str]:
        """The options that were changed from their defaults, but mean nothing to this selection."""
        changed = [name for name in _FOR_IDOL if getattr(self, name) != getattr(Recipe, name)]
        return [] if self.select == "idol" else changed


class Selected(NamedTuple):
    """A panel, and how its selection came to it."""

    panel: Panel
    sweep: Sweep | None = None
    tuning: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class Build:
    """A finished panel and its evidence."""

    recipe: Recipe
    selected: Selected
    validation: Validation | None
    labels: pd.Series
    """The cell type of each purified sample."""
    betas: pd.DataFrame
    """Markers × purified samples."""
    by_donor: bool

    @property
    def methods(self) -> list[Statement]:
        """What was done, for a methods paragraph."""
        panel = self.selected.panel
        chosen = f"From {counted(len(self.labels), 'purified sample')}, {len(panel.means):,} markers were chosen"
        statements = [Statement(f"{chosen} {_HOW[self.recipe.select]}", panel.citations)]
        if self.validation:
            text = (
                f"Error was estimated by {self.validation.folds.max()}-fold cross-validation over "
                f"{'donors' if self.by_donor else 'samples'}, with the whole selection repeated in each fold, on "
                "simulated mixtures of the held-out samples (uniform Dirichlet fractions, noise SD 0.01), with and "
                "without simulated differences between laboratories"
            )
            statements.append(Statement(text))
        return statements


def select(purified: Purified, training: Training | None, recipe: Recipe, warn: bool = True) -> Selected:
    """Choose a panel's markers. Only IDOL learns from ``training``."""
    if recipe.select == "auto":
        tune = recipe.folds > 0 or len(recipe.sizes) > 1
        panel, tuning = covariance_panel(purified, recipe.sizes, tune, recipe.seed)
        return Selected(panel, tuning=tuning)
    if recipe.select == "idol":
        options = {name: getattr(recipe, name) for name in ("sizes", "iterations", "delta", "tolerance", "seed")}
        return Selected(*idol_panel(purified, training, per_tail=recipe.candidates // 2, **options))
    size = recipe.sizes[0] if recipe.sizes else None
    return Selected(anova_panel(purified, size) if recipe.select == "anova" else minfi_panel(purified, size, warn))


def build(purified: Purified, training: Training | None, recipe: Recipe) -> Build:
    """Select from all the samples, then repeat the selection in each fold to measure error and calibrate intervals."""
    n_types = len(purified.cell_types)
    if min(recipe.sizes, default=n_types + 1) <= n_types:
        raise InputError(f"A panel of {n_types} cell types needs a --size of more than {n_types}.")
    if unused := [f"--{name}" for name in recipe.unused]:
        journal.warn(f"Only --select idol uses {listing(unused)}, and the selection here is {recipe.select}.")
    selected = select(purified, training, recipe)
    journal.note(f"Chose {len(selected.panel.means):,} markers for {n_types} cell types.")

    validation = None
    if recipe.folds:
        in_fold = partial(select, recipe=recipe, warn=False)
        validation = cross_validate(purified, training, lambda *data: in_fold(*data).panel, recipe.folds, recipe.seed)
    panel = replace(
        selected.panel,
        name=f"the {recipe.select} panel",
        description=f"Built by the selection {recipe.select} from {counted(len(purified.labels), 'purified sample')}",
    )
    if validation:
        panel = replace(panel, calibration=validation.calibration, unexplained_limit=validation.unexplained_limit)
    betas = purified.at(panel.means.index)
    journal.count("purified_marker_values_missing", betas.isna().sum(axis=None))
    if len(sparse := betas.columns[betas.isna().mean() > _MANY_MISSING]):
        journal.warn(
            f"Over {_MANY_MISSING:.0%} of the markers are missing in {counted(len(sparse), 'purified sample')} "
            f"({listing(sparse)}). Their type's means stand in, which flatters the cross-validated error."
        )
    return Build(
        recipe, selected._replace(panel=panel), validation, purified.labels, betas, purified.donors is not None
    )
