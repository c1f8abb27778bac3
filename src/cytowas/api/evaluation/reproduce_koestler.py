"""``cytowas.reproduce_koestler``."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from cytowas import defaults, journal
from cytowas.api.build_panel import read_training
from cytowas.api.evaluate_panel import PanelEvaluation, load_panels
from cytowas.api.result import Result, current_run, verb
from cytowas.deconvolution.accuracy import common_types, read_truth, summed
from cytowas.deconvolution.catalogue import PanelSource
from cytowas.errors import InputError, listing
from cytowas.evaluation.checkpoint import Checkpoint
from cytowas.io import Source
from cytowas.io.sheets.tables import read_table
from cytowas.options import Memory, Values, check_count
from cytowas.reproduce import koestler_files, koestler_null
from cytowas.reproduce.koestler_panels import Validated, validate
from cytowas.selection.purified import read_purified
from cytowas.simulation.groups import check_dissimilarity
from cytowas.simulation.leukocytes import CELL_TYPES, simulate_leukocytes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page

_SMALLEST_LIBRARY, _SMALLEST_GROUP = 20, 20
Number = TypeVar("Number", int, float)


@dataclass(frozen=True, eq=False, repr=False)
class KoestlerResult(Result):
    """The experiments of Koestler et al. (2016), rerun."""

    simulated: bool
    """Whether the purified samples and the mixtures were simulated. The null studies always are."""
    studies: pd.DataFrame
    """Each null study's ``false_positive_rate`` under each ``adjustment``."""
    _validated: Validated

    @property
    def evaluation(self) -> PanelEvaluation:
        """The panels' accuracy on the held-out sets, their DSC and their overlap."""
        return PanelEvaluation(self.run, self._validated.assessment)

    @property
    def errors(self) -> pd.DataFrame:
        """Panels × sets, the training set first: the mean of the cell types' RMSEs."""
        return self._validated.errors

    @property
    def sizes(self) -> pd.DataFrame:
        """IDOL's training and held-out error at each library size."""
        return self._validated.sizes

    @property
    def false_positives(self) -> pd.DataFrame:
        """The mean ``false_positive_rate`` and its ``se`` by ``per_group``, ``dissimilarity`` and ``adjustment``."""
        return koestler_null.summarise(self.studies)

    def plot_false_positives(self, ax: "Axes | None" = None) -> "Axes":
        """The false-positive rate against dissimilarity, in the largest studies."""
        from cytowas.report import style
        from cytowas.report.papers import koestler

        table = self.false_positives
        return koestler.plot_false_positives(style.axes(ax), table[table["per_group"] == table["per_group"].max()])

    def _tables(self) -> dict[str, pd.DataFrame]:
        names = ("errors", "sizes", "false_positives", "studies")
        markers = {panel.name: panel.means for panel in self._validated.assessment.panels}
        tables = {f"{name}.csv": getattr(self, name) for name in names} | self.evaluation._tables()
        tables["panels.csv"] = pd.concat(markers, names=["panel", "cpg"]).reset_index()
        return {f"{'simulated_' * self.simulated}{name}": table for name, table in tables.items()}

    def _summary(self) -> dict[str, Any]:
        chosen = int(self.sizes["chosen"].idxmax())
        return {"simulated": self.simulated, "panels": list(self.errors.index), "idol_size": chosen}

    def _page(self) -> "Page":
        from cytowas.report.papers.koestler import koestler_page

        return koestler_page(self._validated, self.false_positives, self.simulated)


@verb("reproduce koestler")
def reproduce_koestler(
    *,
    quick: bool = False,
    sorted: Source | None = None,
    samples: Source | None = None,
    mixtures: Source | None = None,
    truth: Source | None = None,
    train: str = defaults.TRAINING_SET,
    panel: PanelSource | list[PanelSource] | None = None,
    size: Sequence[int] | None = None,
    iterations: int | None = None,
    per_group: Sequence[int] | None = None,
    dissimilarity: Sequence[float] | None = None,
    repeats: int | None = None,
    values: Values = defaults.VALUES,
    checkpoint: Checkpoint = None,
    seed: int = defaults.SEED,
    threads: int | None = None,
    memory: Memory = None,
) -> KoestlerResult:
    """Build and validate the panels of Koestler et al. (2016), and rerun its simulation of false positives.

    Parameters
    ----------
    quick
        Smaller defaults for ``size``, ``iterations``, ``per_group``, ``dissimilarity`` and ``repeats``.
    sorted, samples
        Purified samples: the series matrix of GSE35069, or your own as for :func:`cytowas.build_panel`.
    mixtures, truth, train
        Mixed samples: the series matrix of GSE77797, or your own with their fractions and a column ``set``,
        in which ``train`` names the training set. Without ``sorted`` and ``mixtures``, both are simulated.
    panel
        Further panels to validate beside the paper's.
    size, iterations
        IDOL's library sizes (100 to 800), and its iterations at each (2,000).
    per_group, dissimilarity, repeats
        The null studies: samples in each group (50, 100, 250, 500), distances between the groups'
        fractions (0 to 0.3), and studies in each setting (20).
    checkpoint
        A file that keeps each finished null study. A later call with it repeats none, and may ask for more.
    """
    sizes = _distinct(size, (100, 300) if quick else range(100, 801, 100))
    groups = _distinct(per_group, (50, 250) if quick else (50, 100, 250, 500))
    distances = _distinct(dissimilarity, (0, 0.1, 0.3) if quick else (0, 0.05, 0.1, 0.15, 0.2, 0.3))
    _check(sizes, groups, distances, iterations, repeats)
    current_run().refuse_unused("samples values", sorted is not None, "--sorted")
    if (sorted is None) != (mixtures is None):
        raise InputError("Give both --sorted and --mixtures, or neither to use simulated arrays.")
    others = [] if panel is None else load_panels(panel)

    if simulated := sorted is None:
        journal.warn(
            "These arrays are simulated, so no figure here says how a panel does on real blood. For the paper's "
            "own, pass the series matrices of GSE35069 as --sorted and GSE77797 as --mixtures."
        )
        made = simulate_leukocytes(10_000 if quick else 50_000, truth=_fractions_to_mix(truth), seed=seed)
        sorted, samples, mixtures, truth, values = made.sorted, made.samples, made.mixtures, made.truth, "beta"
    truth = koestler_files.mixture_truth(mixtures) if truth is None else truth
    purified = read_purified(sorted, koestler_files.sorted_sheet(sorted) if samples is None else samples, values=values)
    mixed = read_training(mixtures, truth, purified.cell_types, values)
    purified = purified.limited_to(mixed.betas.index)
    if purified.matrix.shape[0] < _SMALLEST_LIBRARY:
        raise InputError(f"The purified samples and the mixtures share {purified.matrix.shape[0]} complete CpGs.")

    validated = validate(purified, mixed, train, others, sizes, iterations or (200 if quick else 2000), seed)
    model = koestler_null.fit_null_model(purified, validated, seed)
    journal.note(koestler_null.DEPARTURE)
    studies = koestler_null.run_null(model, groups, distances, repeats or (3 if quick else 20), seed, checkpoint)
    return KoestlerResult(current_run(), simulated, studies, validated)


def _distinct(given: Iterable[Number] | None, default: Iterable[Number]) -> tuple[Number, ...]:
    return tuple(dict.fromkeys(() if given is None else given)) or tuple(default)


def _check(
    sizes: Sequence[int], groups: Sequence[int], distances: Sequence[float], iterations: int | None, repeats: int | None
) -> None:
    check_count("iterations", iterations, 1)
    check_count("repeats", repeats, 1)
    for size in sizes:
        check_count("size", size, _SMALLEST_LIBRARY)
    for size in groups:
        check_count("per_group", size, _SMALLEST_GROUP)
    for distance in distances:
        check_dissimilarity(distance)


def _fractions_to_mix(truth: Source | None) -> pd.DataFrame | None:
    """The user's fractions for the simulated mixtures, whose IDs are in the first column or the index."""
    if truth is None:
        return None
    table = read_table(truth, "the fractions")
    measured = read_truth(table, pd.Index(table.iloc[:, 0].astype(str), name="sample"), CELL_TYPES)
    ours, theirs = common_types(CELL_TYPES, list(measured.fractions))
    if not (ours.shape[1] == len(CELL_TYPES) and measured.sets is not None):
        raise InputError(f"To be simulated, mixtures need a column set and the fractions of {listing(CELL_TYPES, 6)}.")
    fractions = summed(measured.fractions, theirs).set_axis(ours.idxmax(), axis=1)
    return fractions.assign(set=measured.sets).dropna()
