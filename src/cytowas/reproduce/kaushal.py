"""Runs the simulations behind Table 3 and Figure 2 of Kaushal et al. (2017)."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

from cytowas import defaults
from cytowas.association.analysis import FDR
from cytowas.errors import InputError, listing
from cytowas.evaluation.checkpoint import Checkpoint, Job, Record, run_jobs
from cytowas.matrix.resources import current, require_memory
from cytowas.numerics import Flags, Floats
from cytowas.numerics.significance import benjamini_hochberg
from cytowas.options import check_count
from cytowas.reproduce.kaushal_calls import CALLS, Trial
from cytowas.simulation.latent import simulate_latent

METHODS = tuple(dict.fromkeys(name.partition("/")[0] for name in CALLS))
FALSE_POSITIVE_RATES = np.r_[0.0, 0.001, 0.0025, 0.005, 0.01, 0.025, np.linspace(0.05, 1, 20)].round(4)
"""Where each ROC curve is read."""
_ROC_CALLS = ("sva/paper", "reffree-ewas/paper", "auto/cytowas")
_ROC_EFFECTS = (0.01, 0.3)
# Measured: the copies that the methods make of a data set, and their matrices of samples × samples.
_BYTES_PER_VALUE, _BYTES_PER_PAIR = 80, 100


@dataclass(frozen=True)
class Plan:
    """The settings and sizes of the experiment. The defaults are the paper's."""

    important: tuple[int, ...] = (50, 100, 150)
    rho: tuple[float, ...] = (0.0, 0.3, 0.7)
    datasets: int = 100
    roc: int = 100
    """Data sets for the ROC curves, each with its own effect."""
    limits: Mapping[str, int] = field(default_factory=dict)
    """Fewer data sets for some methods."""
    n_samples: int = defaults.KAUSHAL_SAMPLES
    n_cpgs: int = defaults.KAUSHAL_CPGS
    effect: float = defaults.KAUSHAL_EFFECT
    seed: int = defaults.SEED

    def __post_init__(self) -> None:
        for name, least in (("datasets", 1), ("roc", 0), ("n_samples", 20)):
            check_count(name, getattr(self, name), least)
        for important in self.important:
            check_count("important", important, 1)
        check_count("n_cpgs", self.n_cpgs, max(self.important) + 20)
        if unknown := [name for name in self.limits if name not in METHODS]:
            raise InputError(f"There is no method {listing(unknown)} to limit; choose from {', '.join(METHODS)}.")
        for name, most in self.limits.items():
            check_count(f"The limit of {name}", most, 0)
        if not self.calls(1):
            raise InputError("Every method is limited to 0 data sets, so there is nothing to run.")
        for rho in self.rho:
            simulate_latent(2, n_cpgs=1, important=0, rho=rho, effect=self.effect)

    def calls(self, dataset: int) -> list[str]:
        """Those that analyse the data set of this number, counting from 1."""
        return [name for name in CALLS if dataset <= self.limits.get(name.partition("/")[0], dataset)]

    def case(self, dataset: int, important: int, rho: float, effect: float) -> Record:
        """All that determines one data set."""
        sizes = {"n_samples": int(self.n_samples), "n_cpgs": int(self.n_cpgs), "seed": int(self.seed)}
        return {"important": int(important), "rho": float(rho), "effect": float(effect), "dataset": dataset, **sizes}


def run_table(plan: Plan, checkpoint: Checkpoint) -> pd.DataFrame:
    """Every call on every data set. Settings take turns, so that an interrupted run has as many of each."""
    each = plan.n_samples * (_BYTES_PER_VALUE * plan.n_cpgs + _BYTES_PER_PAIR * plan.n_samples)
    require_memory(current.get().threads * each, "Analysing a data set on each thread")
    cases = product(range(1, plan.datasets + 1), plan.important, plan.rho)
    jobs: list[Job] = [(plan.case(*case, plan.effect), plan.calls(case[0])) for case in cases]
    return _tidy(run_jobs(jobs, _analyse, checkpoint, "Table 3")).drop(columns="curve")


def run_roc(plan: Plan, checkpoint: Checkpoint) -> pd.DataFrame | None:
    """Scenario 1 over evenly spaced effects. Each row's ``curve`` is its sensitivity at the false-positive rates."""
    names, important = [name for name in plan.calls(1) if name in _ROC_CALLS], sorted(plan.important)
    if not (names and plan.roc):
        return None
    effects = enumerate(np.linspace(*_ROC_EFFECTS, plan.roc).round(6), 1)
    jobs: list[Job] = [(plan.case(i, important[len(important) // 2], 0.0, effect), names) for i, effect in effects]
    return _tidy(run_jobs(jobs, _analyse, checkpoint, "ROC curves"))


def score(p: Floats, important: Flags) -> Record:
    """Sensitivity and specificity at FDR 0.05, and the ROC curve of the ranking. An untested CpG ranks last."""
    hits, ranked = benjamini_hochberg(p) < FDR, np.nan_to_num(p, nan=2.0)
    null = np.sort(ranked[~important])
    # The share of null CpGs that rank above each important one, counting ties as half.
    above = np.mean([np.searchsorted(null, ranked[important], side) for side in ("left", "right")], axis=0) / len(null)
    return {
        "sensitivity": hits[important].mean(),
        "specificity": 1 - hits[~important].mean(),
        "auc": 1 - above.mean(),
        "curve": (above <= FALSE_POSITIVE_RATES[:, None]).mean(axis=1).tolist(),
    }


def _analyse(case: Record, names: Sequence[str]) -> list[Record]:
    """A method that refuses a data set finds nothing in it."""
    options = {name: case[name] for name in ("n_samples", "n_cpgs", "important", "rho", "effect")}
    entropy = [case["seed"], case["dataset"], case["important"], round(1000 * (1 + case["rho"]))]
    trial, records = Trial(simulate_latent(**options, seed=entropy), case["seed"] + case["dataset"]), []
    important = np.arange(case["n_cpgs"]) < case["important"]
    for name in names:
        start, refusal = time.thread_time(), None
        try:
            p = CALLS[name].p_values(trial)
        except InputError as error:
            p, refusal = np.full(len(important), np.nan), str(error)
        records.append({**score(p, important), "cpu_seconds": time.thread_time() - start, "refusal": refusal})
    return [*records]


def _tidy(rows: pd.DataFrame) -> pd.DataFrame:
    names = rows["analysis"].str.split("/", expand=True).set_axis(["method", "call"], axis=1)
    return names.join(rows.drop(columns=["analysis", "n_samples", "n_cpgs", "seed"]))
