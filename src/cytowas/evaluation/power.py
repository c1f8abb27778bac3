"""How many samples a study needs, from the variation that each correction leaves in a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cytowas.association.corrections import declared
from cytowas.association.study import Study
from cytowas.deconvolution.composition import Composition
from cytowas.deconvolution.panel import Panel
from cytowas.errors import InputError
from cytowas.evaluation.attempts import Failure, Success, attempt_each
from cytowas.evaluation.sample_size import samples_per_group
from cytowas.inference.linear import fit_linear
from cytowas.numerics import Floats
from cytowas.options import Correct, check_count

_BINS = 1000


@dataclass(frozen=True)
class Goal:
    """What the planned comparison of two equal groups should detect."""

    differences: tuple[float, ...]
    power: float
    alpha: float
    tests: int
    price: float

    def __post_init__(self) -> None:
        check_count("tests", self.tests, 1)
        if not (self.differences and all(1e-4 <= difference < 1 for difference in self.differences)):
            raise InputError(
                "Give each difference in beta values, from 0.0001 to below 1: 0.02 for 2 percentage points."
            )
        if not 0 < self.alpha < self.power < 1:
            raise InputError(
                f"power is {self.power}; give a chance below 1 and above --alpha {self.alpha}, itself above 0."
            )
        if not 0 <= self.price < np.inf:
            raise InputError(f"price is {self.price}; give the cost of one sample.")

    @property
    def level(self) -> float:
        """Bonferroni's level for one test."""
        return self.alpha / self.tests


@dataclass(frozen=True, eq=False)
class Residuals:
    """What the corrections leave of a cohort's variation."""

    sds: pd.DataFrame
    """CpGs × corrections."""
    corrections: pd.DataFrame
    """By correction: ``covariates`` added, the exposure's variance inflation ``vif``, or the ``reason`` it failed."""
    compositions: list[Composition]
    """One for each panel that gave fractions."""

    @property
    def overview(self) -> pd.DataFrame:
        """By correction that ran: the ``cpgs`` that it tests, ``covariates``, ``vif`` and ``median_sd``."""
        ran = self.corrections.loc[self.sds.columns, ["covariates", "vif"]]
        return pd.concat([self.sds.count().rename("cpgs"), ran, self.sds.median().rename("median_sd")], axis=1)


def residual_sds(study: Study, names: Sequence[Correct], panels: Sequence[Panel]) -> Residuals:
    """Apply each correction, once for each of several ``panels`` if it uses one."""
    plans: dict[str, tuple[Study, Correct]] = {}
    for name in names:
        if "panel" in declared(name).options and len(panels) > 1:
            plans |= {f"{name} ({panel.name})": (replace(study, panel=panel), name) for panel in panels}
        else:
            plans[name] = study, name
    sds = {}
    rows: dict[str, tuple[int | None, float, str | None]] = {}
    compositions: dict[str, Composition] = {}
    for label, run in attempt_each(plans):
        if isinstance(run, Failure):
            rows[label] = None, np.nan, run.reason
            continue
        sds[label], inflation = _noise(study, run)
        rows[label] = run.adjustment.covariates.values.shape[1], inflation, None
        if found := run.adjustment.composition:
            compositions.setdefault(found.panel.name, found)
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="correction"), ["covariates", "vif", "reason"])
    table = table.astype({"covariates": "Int64", "reason": "str"})
    return Residuals(pd.DataFrame(sds, study.matrix.cpgs.rename("cpg")), table, list(compositions.values()))


def _noise(study: Study, run: Success) -> tuple[Floats, float]:
    """Each CpG's residual SD, and the factor by which the covariates raise the exposure's variance.

    For a correction with its own test, the SD is the one that would give the plain model the same standard error,
    so it includes that factor already.
    """
    if (tests := run.adjustment.tests) is not None:
        return tests.se / fit_linear(study.outcome, study.design, label="").unscaled_se, 1.0
    variance = fit_linear(study.outcome, run.association.design, label="").variance
    inflation = (study.design.triangle[-1, -1] / run.association.design.triangle[-1, -1]) ** 2
    return np.sqrt(np.where(variance > 0, variance, np.nan)), inflation


def sample_sizes(sds: pd.DataFrame, goal: Goal) -> pd.DataFrame:
    """By column of ``sds`` and difference: the group size over CpGs, and the samples and cost for its mean."""
    parts = {name: _sizes(np.sort(column.dropna()), goal) for name, column in sds.items()}
    table = pd.concat(parts, names=["correction"]).reset_index()
    table["samples"] = 2 * np.ceil(table["per_group_mean"]).astype(int)
    table["cost"] = table["samples"] * goal.price
    table["extra_samples"] = table["samples"] - table.groupby("difference")["samples"].transform("min")
    return table.assign(extra_cost=table["extra_samples"] * goal.price)


def _sizes(ordered: Floats, goal: Goal) -> pd.DataFrame:
    """The size is all but linear in the variance, so the mean variances of narrow bins give its mean."""
    starts = np.unique(np.arange(_BINS) * len(ordered) // _BINS)
    counts = np.diff(starts, append=len(ordered))
    sds = np.r_[np.quantile(ordered, [0.5, 0.9]), np.sqrt(np.add.reduceat(ordered**2, starts) / counts)]
    sizes = samples_per_group(np.array(goal.differences)[:, None] / sds, goal.power, goal.level)
    columns = {
        "median_sd": sds[0],
        "per_group_median": sizes[:, 0],
        "per_group_90": sizes[:, 1],
        "per_group_mean": np.average(sizes[:, 2:], axis=1, weights=counts),
    }
    return pd.DataFrame(columns, pd.Index(goal.differences, name="difference"))
