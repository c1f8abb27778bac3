"""A simulated whole-blood study whose truth is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytowas.deconvolution.catalogue import PanelSource, load_panel
from cytowas.errors import InputError
from cytowas.numerics import Floats
from cytowas.options import check_count
from cytowas.simulation.names import invented_cpgs, sample_names

_ADULT_BLOOD = {"Neu": 0.58, "Gran": 0.58, "CD4T": 0.15, "CD8T": 0.09, "Mono": 0.07, "NK": 0.06, "Bcell": 0.05}
_CONCENTRATION = 40.0


@dataclass(frozen=True, eq=False)
class SimulatedStudy:
    """Simulated inputs for :func:`cytowas.ewas`, and the truth behind them."""

    betas: pd.DataFrame
    """CpGs × samples: the panel's markers, then invented CpGs named ``sim0000001`` onwards."""
    samples: pd.DataFrame
    """``case``, ``age`` and ``sex``. Only ``case`` has any effect.

    Repeated measures add ``person`` and ``visit``.
    """
    fractions: pd.DataFrame
    """The true cell fractions."""
    batch: pd.Series
    """The hidden batch score."""
    effects: pd.Series
    """Each CpG's true effect of ``case``, in beta values."""


def simulate_blood(
    n_samples: int = 200,
    *,
    n_cpgs: int = 20_000,
    affected: float = 0.01,
    effect: float = 0.02,
    cell_shift: float = 0.07,
    batch_shift: float = 1.0,
    batch_sd: float = 0.01,
    n_people: int | None = None,
    icc: float = 0.5,
    panel: PanelSource = "blood6-450k",
    seed: int = 0,
) -> SimulatedStudy:
    """Simulate a case-control study confounded by cell composition and a hidden batch.

    Parameters
    ----------
    n_samples : half are cases
    n_cpgs : all CpGs, including the panel's markers
    affected : the share of CpGs, markers too, that truly differ in cases
    effect : their mean absolute difference, in beta values
    cell_shift : how much larger the commonest type's fraction is in cases
    batch_shift : how far cases' batch scores are shifted, in standard deviations
    batch_sd : the typical effect of one standard deviation of batch; 0 for no batch
    n_people : for repeated measures, how many people the samples come from, each giving at least one
    icc : the share of each CpG's noise that a person's samples have in common
    panel : supplies the real cell-type means that are mixed
    """
    reference, rng = load_panel(panel).means, np.random.default_rng(seed)
    check_count("n_samples", n_samples, 2)
    check_count("n_cpgs", n_cpgs, len(reference))
    usual = np.array([_ADULT_BLOOD.get(name, 0.1) for name in reference.columns])
    usual /= usual.sum()
    if not (0 <= affected <= 1 and -usual.max() < cell_shift < 1 - usual.max()):
        raise InputError("affected must lie between 0 and 1, and so must the fraction that cell_shift moves.")
    if n_people is not None and not (2 <= n_people <= n_samples and 0 <= icc < 1):
        raise InputError("n_people must lie between 2 and n_samples, and icc between 0 and 1.")

    people = n_people or n_samples
    person = np.sort(np.r_[np.arange(people), rng.integers(people, size=n_samples - people)])
    case = rng.permutation(np.arange(people) % 2)[person]
    towards = np.eye(len(usual))[usual.argmax()] - usual
    fractions = rng.gamma(_CONCENTRATION * (usual + np.outer(case, towards) * cell_shift / (1 - usual.max())))
    fractions /= fractions.sum(axis=1, keepdims=True)
    batch = rng.normal(batch_shift * case)

    means = np.vstack([reference, _other_cpgs(reference.to_numpy(), n_cpgs - len(reference), rng)])
    level = means @ usual
    # Arrays are noisiest at intermediate methylation.
    spread = 0.4 + 1.2 * np.sqrt(np.clip(level * (1 - level), 0, None))
    noise = 0.02 * spread * rng.lognormal(0, 0.3, n_cpgs)
    effects = np.zeros(n_cpgs)
    hit = rng.choice(n_cpgs, round(affected * n_cpgs), replace=False)
    effects[hit] = effect * rng.uniform(0.5, 1.5, len(hit)) * rng.choice([-1, 1], len(hit))

    betas = rng.standard_normal((n_cpgs, n_samples))
    if n_people:
        betas = np.sqrt(1 - icc) * betas + np.sqrt(icc) * rng.standard_normal((n_cpgs, people))[:, person]
    betas *= noise[:, None]
    loadings = np.column_stack([means, effects, batch_sd * spread * rng.standard_normal(n_cpgs)])
    betas += loadings @ np.column_stack([fractions, case, batch - batch.mean()]).T

    samples, cpgs = (
        sample_names(n_samples),
        reference.index.append(invented_cpgs(n_cpgs - len(reference))).rename("cpg"),
    )
    sheet = {"case": case, "age": rng.integers(30, 76, people)[person], "sex": rng.choice(["F", "M"], people)[person]}
    if n_people:
        sheet |= {
            "person": [f"P{i + 1:04d}" for i in person],
            "visit": np.arange(n_samples) - np.searchsorted(person, person) + 1,
        }
    return SimulatedStudy(
        pd.DataFrame(np.clip(betas, 0.001, 0.999, out=betas), cpgs, samples, copy=False),
        pd.DataFrame(sheet, samples),
        pd.DataFrame(fractions, samples, reference.columns),
        pd.Series(batch, samples, name="batch"),
        pd.Series(effects, cpgs, name="effect"),
    )


def _other_cpgs(markers: Floats, n: int, rng: np.random.Generator) -> Floats:
    """Cell-type means of ordinary CpGs: mostly low or high, with a faint copy of some marker's pattern."""
    level = 0.08 + 0.84 * rng.beta(0.6, 0.6, (n, 1))
    patterns = markers[rng.integers(len(markers), size=n)]
    strength = rng.laplace(0, 0.6, (n, 1))
    return 1 / (1 + (1 - level) / level * np.exp(-strength * (patterns - patterns.mean(axis=1, keepdims=True))))
