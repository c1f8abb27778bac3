"""``cytowas.build_panel``."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas import defaults, journal
from cytowas.api.result import Result, current_run, verb
from cytowas.deconvolution.accuracy import read_truth
from cytowas.deconvolution.folder import write_folder
from cytowas.deconvolution.panel import Panel
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, describe
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import CpgSource, read_cpg_table
from cytowas.io.matrices.betas import cpgs_in, read_betas
from cytowas.matrix.scales import on_scale
from cytowas.options import Memory, Missing, Select, Values
from cytowas.selection.building import Build, Recipe, build
from cytowas.selection.idol import FEWEST_TRAINING, Sweep, Training
from cytowas.selection.purified import Purified, read_purified
from cytowas.selection.validation import ELSEWHERE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page


@dataclass(frozen=True, eq=False, repr=False)
class PanelBuild(Result):
    """A built panel and its cross-validated error. The folder that :meth:`save` writes works as a panel."""

    _build: Build

    @property
    def panel(self) -> Panel:
        """What to pass to :func:`cytowas.deconvolve`."""
        return self._build.selected.panel

    @property
    def cross_validation(self) -> pd.DataFrame | None:
        """Held-out ``r2``, ``rmse`` and ``bias``, by ``mixtures``, ``method`` and type.

        The mixtures are ``simulated`` or ``measured``. The simulated ones also have ``rmse_other_lab``, their
        error with simulated impurity and differences between arrays.
        """
        return self._build.validation and self._build.validation.scores

    @property
    def folds(self) -> pd.Series | None:
        """The fold that held out each purified sample."""
        return self._build.validation and self._build.validation.folds

    @property
    def sweep(self) -> Sweep | None:
        """For ``idol``: its ``sizes``, ``history`` and ``candidates``. These are training errors, not accuracy."""
        return self._build.selected.sweep

    @property
    def tuning(self) -> pd.DataFrame | None:
        """For ``auto``: the settings tried. The errors chose among them, and so flatter the one ``chosen``."""
        return self._build.selected.tuning

    def plot_markers(self, ax: "Axes | None" = None) -> "Axes":
        """A clustered heat map of the purified samples at the markers."""
        from cytowas.report import style
        from cytowas.report.panels import plots

        return plots.plot_heat_map(style.axes(ax), self._build.betas, self._build.labels)

    def plot_convergence(self, ax: "Axes | None" = None) -> "Axes":
        """IDOL's training error at each iteration."""
        from cytowas.report import style
        from cytowas.report.panels import plots

        if self.sweep is None:
            raise InputError("Only the selection idol iterates.")
        return plots.plot_convergence(style.axes(ax), self.sweep.history)

    def plot_sizes(self, ax: "Axes | None" = None) -> "Axes":
        """The error by which the panel's size was chosen."""
        from cytowas.report import style
        from cytowas.report.panels import plots

        table = self.sweep.sizes.reset_index() if self.sweep else self.tuning
        if table is None:
            raise InputError("This build compared no sizes.")
        return plots.plot_sizes(style.axes(ax), table)

    def _write(self, folder: Path) -> None:
        write_folder(self.panel, folder)
        super()._write(folder)

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"cross_validation.csv": self.cross_validation, "tuning.csv": self.tuning}
        if self.folds is not None:
            tables["folds.csv"] = pd.DataFrame({"cell_type": self._build.labels, "fold": self.folds})
        if sweep := self.sweep:
            tables |= {"sizes.csv": sweep.sizes, "convergence.csv": sweep.history, "candidates.csv": sweep.candidates}
        return {name: table for name, table in tables.items() if table is not None}

    def _summary(self) -> dict[str, Any]:
        validation = self._build.validation
        return {
            "select": self._build.recipe.select,
            "markers": len(self.panel.means),
            "cell_types": self.panel.cell_types,
            "cross_validated_rmse": validation and validation.rmse,
        }

    def _page(self) -> "Page":
        from cytowas.report.panels.build import build_page

        return build_page(self._build)


@verb("panel build")
def build_panel(
    sorted: Source,
    samples: Source | None = None,
    *,
    cell_type: str = defaults.CELL_TYPE,
    donor: str | None = None,
    select: Select = defaults.SELECT,
    size: int | Iterable[int] | None = None,
    probes: CpgSource | None = None,
    shared_with: Source | None = None,
    train: Source | None = None,
    truth: Source | None = None,
    iterations: int = defaults.IDOL_ITERATIONS,
    delta: float = defaults.IDOL_DELTA,
    tolerance: float = defaults.IDOL_TOLERANCE,
    candidates: int = defaults.IDOL_CANDIDATES,
    folds: int = defaults.FOLDS,
    values: Values = defaults.VALUES,
    seed: int = defaults.SEED,
    missing: Missing = None,
    threads: int | None = None,
    memory: Memory = None,
) -> PanelBuild:
    """Build a panel from purified samples, and cross-validate it.

    Parameters
    ----------
    sorted, samples
        CpGs × purified samples and their sheet; or a folder that has ``betas.*`` and ``samples.*``.
    cell_type, donor
        Columns of the sheet. A donor's samples stay in one fold. By default the donors are in the column
        called donor, subject, individual or patient, if there is one.
    select
        ``"auto"`` keeps the replicates' covariance, for generalised least squares. ``"anova"``, ``"minfi"``
        and ``"idol"`` are the published selections.
    size
        The number of markers; for ``auto`` and ``idol``, also several to choose among.
    probes, shared_with
        Choose only among these CpGs, and among those that this study's matrix has.
    train, truth
        Mixed samples and their measured fractions or percentages, which may be coarse (``Lymphocytes``).
        ``idol`` trains on them, and every selection is scored on them.
    iterations, delta, tolerance, candidates
        For ``idol``: iterations at each size; the weight of RMSE against R²; the share by which a smaller
        library's RMSE may exceed the best; and candidates for each type, half from each tail.
    folds
        At most this many folds of cross-validation; 0 for none.
    missing
        Codes for missing values in the sheet and in ``truth``, as ``[-9, 888]`` or ``{"donor": 999}``.
    values
        What all the matrices hold: ``"beta"``, ``"m"`` or ``"percent"``.
    """
    sizes = () if size is None else tuple(size) if isinstance(size, Iterable) else (size,)
    recipe = Recipe(select, sizes, folds, iterations, delta, tolerance, candidates, seed)
    if (train is None) != (truth is None):
        raise InputError("--train and --truth go together: mixed samples, and their measured fractions.")
    purified = read_purified(sorted, samples, cell_type=cell_type, donor=donor, values=values, missing=missing)
    if probes is not None:
        purified = _limit(purified, read_cpg_table(probes, "the probe list").index, describe(probes, "the probe list"))
    if shared_with is not None:
        purified = _limit(purified, cpgs_in(shared_with, "the study"), describe(shared_with, "the study"))
    training = None
    if train is not None and truth is not None:
        training = read_training(train, truth, purified.cell_types, values, missing)
        purified = _limit(purified, training.betas.index, f"{describe(train, 'the mixtures')} with no value missing")
    built = build(purified, training, recipe)
    if built.validation:
        for mixtures, rmse in built.validation.rmse.items():
            on = "the same, as if from another laboratory" if mixtures == ELSEWHERE else f"{mixtures} mixtures"
            journal.note(f"Cross-validated RMSE on {on}: {100 * rmse:.2f} percentage points.")
    return PanelBuild(current_run(), built)


def _limit(purified: Purified, cpgs: pd.Index, name: str) -> Purified:
    limited, before = purified.limited_to(cpgs), purified.matrix.cpgs
    if len(limited.matrix.cpgs) <= len(purified.cell_types):
        raise InputError(
            f"Only {len(limited.matrix.cpgs)} of the CpGs of {purified.name} ({listing(before, 3)}) are in {name} "
            f"({listing(cpgs, 3)}): too few for a panel."
        )
    journal.note(f"Kept the {len(limited.matrix.cpgs):,} of {len(before):,} CpGs that are in {name}.")
    return limited


def read_training(
    train: Source, truth: Source, cell_types: list[str], values: Values, missing: Missing = None
) -> Training:
    """The mixtures that have every measured fraction, at the CpGs that they all have."""
    matrix = on_scale(read_betas(train, values=values, role="the training mixtures"), "beta")
    measured = read_truth(truth, matrix.samples, cell_types, missing=missing)
    if len(empty := measured.fractions.columns[measured.fractions.isna().all()]):
        journal.note(f"Left out {listing(empty, 12)} of {describe(truth, 'the measured fractions')}: no values.")
        measured = replace(measured, fractions=measured.fractions.drop(columns=empty))
    complete = measured.fractions.dropna().index
    journal.count("training_samples_incomplete", len(measured.fractions) - len(complete))
    if len(lacking := measured.fractions.index.difference(complete)):
        journal.warn(f"Left out {counted(len(lacking), 'mixture')} with a missing fraction: {listing(lacking)}.")
    if len(complete) < FEWEST_TRAINING:
        raise InputError(f"Training needs {FEWEST_TRAINING} mixtures with measured fractions, not {len(complete)}.")
    betas = matrix.select_samples(complete).to_frame().set_axis(base_names(matrix.cpgs))
    betas = betas.groupby(level=0, sort=False).mean() if betas.index.has_duplicates else betas
    journal.count("training_cpgs_incomplete", betas.isna().any(axis=1).sum())
    return Training(betas.dropna(), measured.of(complete))
