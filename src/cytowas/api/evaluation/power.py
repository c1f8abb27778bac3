"""``cytowas.power``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cytowas import defaults, journal
from cytowas.api.evaluate_panel import load_panels
from cytowas.api.result import Result, current_run, verb
from cytowas.association.corrections import Name
from cytowas.association.memory import require_room
from cytowas.association.option_checks import check_options
from cytowas.association.options import StudyOptions
from cytowas.association.study import Study
from cytowas.deconvolution.catalogue import PanelSource
from cytowas.design.formula import build_design
from cytowas.design.model_matrix import Design
from cytowas.errors import InputError
from cytowas.evaluation.explained import MOST_SWAPS, Explained, explained_variance
from cytowas.evaluation.power import Goal, Residuals, residual_sds, sample_sizes
from cytowas.io import Source
from cytowas.io.matrices.betas import read_betas
from cytowas.io.sheets.sample_sheet import sheet_for
from cytowas.matrix.blocks import BlockMatrix
from cytowas.options import Memory, Missing, Scheduler, Values, check_choices, is_auto

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page

_ARRAY_TESTS = 400_000


@dataclass(frozen=True, eq=False, repr=False)
class PowerResult(Result):
    """The samples that a study needs under each correction."""

    sizes: pd.DataFrame
    """By ``correction`` and ``difference``: a group's size over CpGs, the ``samples`` in all and their ``cost``."""
    _goal: Goal
    _residuals: Residuals | None
    _explained: Explained | None

    @property
    def residual_sd(self) -> pd.DataFrame | None:
        """CpGs × corrections, in beta values."""
        return self._residuals and self._residuals.sds

    @property
    def corrections(self) -> pd.DataFrame | None:
        """By correction: its ``covariates``, the exposure's variance inflation ``vif``, or the ``reason`` it failed."""
        return self._residuals and self._residuals.corrections

    @property
    def explained(self) -> pd.DataFrame | None:
        """As in :class:`~cytowas.api.evaluate_panel.PanelEvaluation`, for the panels that gave fractions."""
        return self._explained and self._explained.r2

    @property
    def explained_tests(self) -> pd.DataFrame | None:
        """Likewise."""
        return self._explained and self._explained.comparisons

    def plot_samples(self, ax: "Axes | None" = None) -> "Axes":
        """The samples that each correction needs, against the difference."""
        from cytowas.report import style
        from cytowas.report.evaluation import power

        return power.plot_samples(style.axes(ax), self.sizes)

    def _tables(self) -> dict[str, pd.DataFrame]:
        names = ("sizes", "corrections", "residual_sd", "explained", "explained_tests")
        return {f"{name}.csv": table for name in names if (table := getattr(self, name)) is not None}

    def _summary(self) -> dict[str, Any]:
        return {
            "corrections": list(self.sizes["correction"].unique()),
            "tests": self._goal.tests,
            "level": self._goal.level,
        }

    def _page(self) -> "Page":
        from cytowas.report.evaluation.power import power_page

        return power_page(self._goal, self.sizes, self._residuals, self._explained)


@verb("power")
def power(
    betas: Source | None = None,
    samples: Source | None = None,
    model: str | None = None,
    *,
    sd: float | None = None,
    difference: float | Sequence[float] = (0.01, 0.02, 0.03, 0.04, 0.05),
    power: float = defaults.POWER,
    alpha: float = defaults.ALPHA,
    tests: int | None = None,
    price: float = defaults.PRICE,
    correct: str | Sequence[Name] = defaults.POWER_CORRECTIONS,
    panel: PanelSource | list[PanelSource] = defaults.PANEL,
    values: Values = defaults.VALUES,
    seed: int = defaults.SEED,
    missing: Missing = None,
    threads: int | None = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> PowerResult:
    """Plan a comparison of two equal groups, from the variation that each correction leaves in a cohort like yours.

    Parameters
    ----------
    betas, samples, model, missing
        The cohort, as for :func:`ewas`. What the model's terms explain does not count as noise. Without a
        model, the corrections run beside two random groups.
    sd
        In place of a cohort, the residual SD of the beta values.
    difference
        Between the groups' mean beta values.
    power, alpha, tests
        Each test runs at Bonferroni's level, ``alpha / tests``. By default there are 400,000 tests, or as
        many as the cohort has CpGs if that is more.
    price
        Of one sample, in any currency.
    correct, panel
        The corrections. With a list of panels, each that uses a panel runs with each.
    """
    if isinstance(panel, list | tuple) and len(panel) == 1:
        panel = panel[0]
    if (betas is None) == (sd is None):
        raise InputError("Give either a cohort's BETAS, with --samples and --model if you like, or else --sd.")
    current_run().refuse_unused(
        "samples missing model panel correct values", betas is not None, "BETAS, in place of --sd"
    )
    current_run().refuse_unused("samples missing", model, "--model, to say which of its columns to allow for")
    differences = tuple(np.unique(np.asarray(difference, float)).tolist())
    goal = Goal(differences, power, alpha, _ARRAY_TESTS if tests is None else tests, price)
    if sd is not None:
        if not 1e-6 <= sd <= 0.5:
            raise InputError(f"sd is {sd}; give the SD of beta values, from 0.000001 to 0.5.")
        return PowerResult(current_run(), sample_sizes(pd.DataFrame({"given SD": [sd]}), goal), goal, None, None)

    if not (names := check_choices("correct", correct, Name)):
        raise InputError("Name at least one correction.")
    panels = [] if is_auto(panel) else load_panels(panel)
    check_options(StudyOptions(panel=panels[0] if panels else defaults.PANEL), names)
    matrix = read_betas(betas, values=values)
    design = (
        _random_groups(matrix, seed) if model is None else _design(sheet_for(matrix, samples, missing=missing), model)
    )
    require_room(matrix.shape, design.columns.shape[1], names)
    if tests is None:
        goal = replace(goal, tests=max(_ARRAY_TESTS, len(matrix.cpgs)))
    journal.note(f"Each of {goal.tests:,} tests runs at the level {goal.level:.3g}.")
    study = Study(
        matrix.select_samples(design.samples),
        design,
        panel=panels[0] if panels else defaults.PANEL,
        p_values="limma",
        seed=seed,
    )
    residuals = residual_sds(study, names, panels)
    explained = explained_variance(study.matrix, residuals.compositions, MOST_SWAPS, seed)
    return PowerResult(current_run(), sample_sizes(residuals.sds, goal), goal, residuals, explained)


def _design(sheet: pd.DataFrame, model: str) -> Design:
    design = build_design(model, sheet)
    if design.n_tested > 1:
        raise InputError(
            f"The model's first term, {design.tested}, has {design.n_tested} coefficients. Put first a number, or a "
            "factor with two levels."
        )
    return design


def _random_groups(matrix: BlockMatrix, seed: int) -> Design:
    """The corrections need an exposure. One that is random takes nothing but its degree of freedom."""
    groups = np.random.default_rng(seed).permutation(np.arange(len(matrix.samples)) % 2)
    columns = pd.DataFrame({"Intercept": 1.0, "a random group": groups}, matrix.samples.sort_values(), dtype=float)
    return Design(columns.loc[matrix.samples]).checked()
