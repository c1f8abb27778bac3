"""How a panel's error in the cell fractions becomes false positives (Koestler et al. 2016, Figure 4d)."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.deconvolution.accuracy import common_types, paired, scores, summed
from cytowas.design.model_matrix import Covariates, Design
from cytowas.errors import listing
from cytowas.evaluation.checkpoint import Checkpoint, Job, Record, run_jobs
from cytowas.inference.linear import fit_linear, ordinary_tests
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import current, require_memory
from cytowas.reproduce.koestler_panels import Validated
from cytowas.selection.purified import Purified
from cytowas.simulation.groups import dispersions, simulate_groups

LEVEL = 0.05
UNADJUSTED, TRUE = "no adjustment", "true fractions"
DEPARTURE = (
    "As printed, all samples of a group share one set of fractions, which aliases them with the group term. Here "
    "each sample's fractions are drawn about its group's."
)
_CPGS = 10_000
# Measured: a simulated study with the arrays that it is drawn from.
_BYTES_PER_VALUE = 32


@dataclass(frozen=True, eq=False)
class NullModel:
    """What the simulation takes from the arrays."""

    means: pd.DataFrame
    """CpGs × cell types."""
    dispersion: pd.Series
    usual: pd.Series
    """By cell type, the mean fraction in the training set."""
    errors: pd.DataFrame
    """Panels × cell types: the RMSE on held-out mixtures."""

    @property
    def fingerprint(self) -> str:
        """Tells one model's results from another's in a checkpoint."""
        parts = (part.round(8).to_csv() for part in (self.means, self.dispersion, self.usual, self.errors))
        return hashlib.sha256("".join(parts).encode()).hexdigest()


def fit_null_model(purified: Purified, validated: Validated, seed: int) -> NullModel:
    """Steps 1 and 2: random CpGs, their types' means, and their dispersion within the held-out mixtures."""
    rng, measured = np.random.default_rng(seed), validated.training.truth.fractions
    rows = rng.choice(len(purified.matrix.cpgs), min(_CPGS, len(purified.matrix.cpgs)), replace=False)
    means = purified.means(purified.betas(rows)).dropna()
    parts, measures = common_types(purified.cell_types, list(measured))
    # Types that were counted together are simulated as one.
    means = means @ (parts / parts.sum())
    truth = summed(validated.held_out.truth.fractions, measures)
    rmse = {
        found.panel.name: scores(paired(found.fractions, truth))["rmse"] for found in validated.assessment.compositions
    }
    errors = pd.DataFrame(rmse).reindex(means.columns).T
    if len(partial := errors.index[errors.isna().any(axis=1)]):
        journal.warn(f"Left {listing(partial)} out of the null studies: it does not give every measured cell type.")
    dispersion = dispersions(validated.held_out.betas.loc[means.index])
    return NullModel(means, dispersion, summed(measured, measures).mean(), errors.dropna())


def run_null(
    model: NullModel,
    per_group: Sequence[int],
    dissimilarities: Sequence[float],
    repeats: int,
    seed: int,
    checkpoint: Checkpoint,
) -> pd.DataFrame:
    """Steps 3 to 8: for each simulated study and ``adjustment``, the share of CpGs with p < 0.05."""
    each = _BYTES_PER_VALUE * len(model.means) * 2 * max(per_group)
    require_memory(current.get().threads * each, "Simulating a study on each thread")
    names, fixed = [UNADJUSTED, TRUE, *model.errors.index], {"seed": int(seed), "model": model.fingerprint}
    jobs: list[Job] = [
        ({"per_group": int(size), "dissimilarity": float(distance), "study": study, **fixed}, names)
        for study, size, distance in product(range(1, repeats + 1), per_group, dissimilarities)
    ]
    rows = run_jobs(jobs, lambda case, todo: _analyse(model, case, todo), checkpoint, "False positives")
    return rows.drop(columns=list(fixed)).rename(columns={"analysis": "adjustment"})


def summarise(studies: pd.DataFrame) -> pd.DataFrame:
    """By size, dissimilarity and adjustment: the mean rate, and its ``excess`` over that with true fractions."""
    setting, rate = ["per_group", "dissimilarity"], studies["false_positive_rate"]
    with_truth = studies.assign(true=rate.where(studies["adjustment"] == TRUE)).groupby([*setting, "study"])["true"]
    cells = studies.assign(excess=rate - with_truth.transform("max")).groupby([*setting, "adjustment"], sort=False)
    rates = cells["false_positive_rate"].agg(studies="size", false_positive_rate="mean", se="sem")
    return rates.join(cells["excess"].agg(excess="mean", excess_se="sem")).reset_index()


def _analyse(model: NullModel, case: Record, names: Sequence[str]) -> list[Record]:
    size, distance = case["per_group"], case["dissimilarity"]
    rng = np.random.default_rng([case["seed"], case["study"], size, round(1e6 * distance)])
    study = simulate_groups(
        model.means, model.dispersion, model.usual, per_group=size, dissimilarity=distance, seed=rng
    )
    matrix = BlockMatrix(study.betas.index, study.betas.columns, study.betas.to_numpy())
    design = Design(study.samples.assign(Intercept=1.0)[["Intercept", "group"]])
    # All panels scale the same draws, so their difference owes nothing to chance.
    noise = rng.standard_normal(study.fractions.shape)
    estimates = {name: study.fractions + noise * rmse.to_numpy() for name, rmse in model.errors.iterrows()}
    estimates[TRUE] = study.fractions

    def rate(name: str) -> Record:
        adjusted = design
        if name != UNADJUSTED:
            adjusted = design.adjusted_for(Covariates(estimates[name].drop(columns=model.usual.idxmax())))
        p = ordinary_tests(fit_linear(matrix, adjusted, label="")).p
        return {"false_positive_rate": np.mean(p[~np.isnan(p)] < LEVEL)}

    return [rate(name) for name in names]
