"""Simulated stand-ins for the arrays of Koestler et al. (2016): purified leukocytes, and mixtures of other donors'."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from cytowas.deconvolution.catalogue import load_panel
from cytowas.defaults import TRAINING_SET
from cytowas.errors import InputError, listing
from cytowas.numerics import Floats
from cytowas.options import check_count
from cytowas.simulation.names import invented_cpgs, sample_names

CELL_TYPES = ["CD4T", "CD8T", "NK", "Bcell", "Mono", "Gran"]
# The mean percentages that the paper gives for its three sets of six samples.
_SETS = {
    TRAINING_SET: [17.9, 9.7, 3.5, 4.9, 6.7, 57.4],
    "MethodA": [11.8, 20.8, 15.0, 16.0, 19.2, 17.2],
    "MethodB": [13.2, 6.0, 3.0, 2.7, 6.2, 69.0],
}
_PER_SET, _DONORS, _CONCENTRATION = 6, 6, 40.0
# Each branch of the lineage, and the share of CpGs that differ along it.
_BRANCHES = {
    ("Mono", "Gran"): 0.10,
    ("CD4T", "CD8T"): 0.02,
    ("CD8T", "NK"): 0.01,
    ("Gran",): 0.03,
    ("Bcell",): 0.03,
    ("Mono",): 0.01,
    ("NK",): 0.01,
    ("CD4T",): 0.005,
    ("CD8T",): 0.005,
}
# On the logit scale: the mean shift along a branch, and the SDs of a donor, its cells of one type, and a laboratory.
_SHIFT, _DONOR_SD, _CELLS_SD, _LABORATORY_SD = 1.2, 0.12, 0.15, 0.2
_IMPURITY, _ARRAY_SD, _FLOW_SD = 0.04, 0.03, 0.01


@dataclass(frozen=True, eq=False)
class Leukocytes:
    """Simulated inputs for :func:`cytowas.build_panel` and :func:`cytowas.evaluate_panel`."""

    sorted: pd.DataFrame
    """CpGs × purified samples: the markers of ``blood6-450k``, then invented CpGs."""
    samples: pd.DataFrame
    """Their ``cell_type`` and ``donor``."""
    mixtures: pd.DataFrame
    """CpGs × mixed samples."""
    truth: pd.DataFrame
    """Their ``set`` and measured fractions. The training set's have the error of flow cytometry."""


def simulate_leukocytes(n_cpgs: int = 50_000, *, truth: pd.DataFrame | None = None, seed: int = 0) -> Leukocytes:
    """Simulate six donors' purified cells, slightly impure, and mixtures that another laboratory measured.

    ``truth`` gives the mixtures' fractions of ``CELL_TYPES`` and their ``set``. By default, three sets
    of six are drawn about the paper's mean fractions.
    """
    markers = load_panel("blood6-450k").means.rename(columns={"Neu": "Gran"})[CELL_TYPES]
    check_count("n_cpgs", n_cpgs, len(markers))
    if truth is not None and (absent := [name for name in CELL_TYPES if name not in truth]):
        raise InputError(f"truth has no column {listing(absent)}; give the fractions of {listing(CELL_TYPES, 6)}.")
    rng, n_types = np.random.default_rng(seed), len(CELL_TYPES)
    logits = np.vstack([logit(markers.to_numpy()), _invented_logits(n_cpgs - len(markers), rng)])
    cpgs = markers.index.append(invented_cpgs(n_cpgs - len(markers)))
    variability = rng.lognormal(0, 0.5, (n_cpgs, 1))

    def arrays(logits: Floats, fractions: Floats) -> Floats:
        """Mixtures (samples, types) of one new donor's cells."""
        own = rng.normal(0, _DONOR_SD, (n_cpgs, 1)) + rng.normal(0, _CELLS_SD, logits.shape)
        betas = expit(logits + variability * own) @ fractions.T
        return np.clip(rng.normal(betas, _ARRAY_SD * np.sqrt(betas * (1 - betas))), 0.001, 0.999)

    def sorting() -> Floats:
        impure = rng.uniform(0, 2 * _IMPURITY, (n_types, 1))
        return (1 - impure) * np.eye(n_types) + impure * rng.dirichlet(np.ones(n_types), n_types)

    sheet = pd.MultiIndex.from_product([range(1, _DONORS + 1), CELL_TYPES], names=["donor", "cell_type"]).to_frame()
    sheet.index = pd.Index(sheet["cell_type"] + "_" + sheet["donor"].astype(str), name="sample")
    purified = pd.DataFrame(np.hstack([arrays(logits, sorting()) for _ in range(_DONORS)]), cpgs, sheet.index)

    measured = _draw_fractions(rng) if truth is None else truth
    fractions = measured[CELL_TYPES].to_numpy(float, copy=True)
    fractions /= fractions.sum(axis=1, keepdims=True)
    if truth is None:
        counted = (measured[["set"]] == TRAINING_SET).to_numpy()
        measured[CELL_TYPES] = np.maximum(rng.normal(fractions, _FLOW_SD * counted * np.sqrt(4 * fractions)), 0)
    elsewhere = logits + rng.normal(0, _LABORATORY_SD, (n_cpgs, 1))
    mixtures = np.hstack([arrays(elsewhere, row[None]) for row in fractions])
    return Leukocytes(purified, sheet, pd.DataFrame(mixtures, cpgs, measured.index), measured)


def _invented_logits(n: int, rng: np.random.Generator) -> Floats:
    """Mostly low or high. A CpG that differs along a branch of the lineage moves there towards the other extreme."""
    level = logit(0.04 + 0.92 * rng.beta(0.5, 0.5, (n, 1)))
    branches = np.array([np.isin(CELL_TYPES, branch) for branch in _BRANCHES], float)
    differs = rng.random((n, len(branches))) < list(_BRANCHES.values())
    return level - np.sign(level) * np.minimum((differs * rng.exponential(_SHIFT, differs.shape)) @ branches, 5.0)


def _draw_fractions(rng: np.random.Generator) -> pd.DataFrame:
    drawn = np.vstack([rng.dirichlet(_CONCENTRATION * np.array(mean) / 100, _PER_SET) for mean in _SETS.values()])
    return pd.DataFrame(drawn, sample_names(len(drawn)), CELL_TYPES).assign(set=np.repeat(list(_SETS), _PER_SET))
