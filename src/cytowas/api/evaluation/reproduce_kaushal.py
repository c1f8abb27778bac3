"""``cytowas.reproduce_kaushal``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cytowas import defaults, journal
from cytowas.api.result import Result, current_run, verb
from cytowas.evaluation.checkpoint import Checkpoint
from cytowas.options import Memory
from cytowas.reproduce.kaushal import FALSE_POSITIVE_RATES, Plan, run_roc, run_table
from cytowas.reproduce.kaushal_table import READING, summarise

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page

_QUICK = Plan(
    (100,),
    (0.0, 0.7),
    3,
    2,
    {"reffree-ewas": 1, "reffree-cellmix": 1, "ewasher": 1, "refactor": 1, "sva": 2, "sva-two-step": 2},
)


@dataclass(frozen=True, eq=False, repr=False)
class KaushalResult(Result):
    """The simulations of Kaushal et al. (2017), rerun."""

    table: pd.DataFrame
    """By ``method``, ``call``, ``important``, ``rho`` and ``measure``: our ``median``, and the paper's."""
    replicates: pd.DataFrame
    """Each call's ``sensitivity`` and ``specificity`` on each data set, or its ``refusal``."""
    _roc: pd.DataFrame | None
    _plan: Plan

    @property
    def outside(self) -> pd.DataFrame:
        """The rows of ``table`` whose median lies outside the published interval, each with its ``cause``."""
        return self.table[self.table["outside"]]

    @property
    def roc(self) -> pd.DataFrame | None:
        """As ``replicates``, in Scenario 1 with effects from 0.01 to 0.3."""
        return None if self._roc is None else self._roc.drop(columns="curve")

    @property
    def roc_curves(self) -> pd.DataFrame | None:
        """By call and ``effect``: the ``sensitivity`` of the p-values' ranking at each ``false_positive_rate``."""
        if self._roc is None:
            return None
        curves = self._roc[["method", "call", "effect", "curve"]].explode("curve", ignore_index=True)
        sensitivity = curves.pop("curve").astype(float)
        return curves.assign(false_positive_rate=np.tile(FALSE_POSITIVE_RATES, len(self._roc)), sensitivity=sensitivity)

    def plot_medians(self, measure: str = "specificity", ax: "Axes | None" = None) -> "Axes":
        """Each call's median and interval, beside the paper's, in the most confounded setting."""
        from cytowas.report import style
        from cytowas.report.papers import kaushal

        return kaushal.plot_medians(style.axes(ax), self.table, measure)

    def _tables(self) -> dict[str, pd.DataFrame]:
        names = ("table", "outside", "replicates", "roc", "roc_curves")
        return {f"{name}.csv": table for name in names if (table := getattr(self, name)) is not None}

    def _summary(self) -> dict[str, Any]:
        return {
            "datasets": self.table.groupby("method", sort=False)["datasets"].min().to_dict(),
            "cells_compared": int(self.table["published"].count()),
            "cells_outside": len(self.outside),
        }

    def _page(self) -> "Page":
        from cytowas.report.papers.kaushal import kaushal_page

        return kaushal_page(self._plan, self.table, self.roc, self.roc_curves)


@verb("reproduce kaushal")
def reproduce_kaushal(
    *,
    quick: bool = False,
    important: Sequence[int] | None = None,
    rho: Sequence[float] | None = None,
    datasets: int | None = None,
    roc: int | None = None,
    limits: Mapping[str, int] | None = None,
    n_samples: int = defaults.KAUSHAL_SAMPLES,
    n_cpgs: int = defaults.KAUSHAL_CPGS,
    effect: float = defaults.KAUSHAL_EFFECT,
    checkpoint: Checkpoint = None,
    seed: int = defaults.SEED,
    threads: int | None = None,
    memory: Memory = None,
) -> KaushalResult:
    """Rerun the simulated comparison of corrections behind Table 3 and Figure 2 of Kaushal et al. (2017).

    Each method runs as the paper seems to have called it, and as cytowas does. The simulation is
    :func:`cytowas.simulation.latent.simulate_latent`, an inferred reading of the paper.

    Parameters
    ----------
    quick
        A few data sets in two settings, in place of the next five defaults: enough to see the pattern.
    important, rho
        The settings: numbers of affected CpGs (50, 100, 150), and strengths of confounding (0, 0.3, 0.7).
    datasets, roc
        Data sets in each setting (100), and for the ROC curves (100).
    limits
        Fewer data sets for some methods, as in ``{"reffree-cellmix": 10}``; 0 leaves one out.
    checkpoint
        A file that keeps each finished analysis. A later call with it repeats none, and may ask for more.
    """
    base = _QUICK if quick else Plan()
    plan = Plan(
        tuple(dict.fromkeys(important or base.important)),
        tuple(dict.fromkeys(rho or base.rho)),
        base.datasets if datasets is None else datasets,
        base.roc if roc is None else roc,
        {**base.limits, **(limits or {})},
        n_samples,
        n_cpgs,
        effect,
        seed,
    )
    journal.note(f"The data are simulated. {READING}")
    replicates = run_table(plan, checkpoint)
    table = summarise(replicates, plan)
    if (counts := table["datasets"]).min() < Plan.datasets:
        span = " to ".join(map(str, sorted({counts.min(), counts.max()})))
        journal.warn(f"This is not the full experiment: rows rest on {span} data sets, the paper's on {Plan.datasets}.")
    return KaushalResult(current_run(), table, replicates, run_roc(plan, checkpoint), plan)
