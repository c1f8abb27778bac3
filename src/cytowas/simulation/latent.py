"""The simulation of Kaushal et al. (2017): an exposure, and five latent variables that move every CpG."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytowas.errors import InputError
from cytowas.options import check_count
from cytowas.simulation.names import invented_cpgs, sample_names

_LATENT_MEANS = np.array([0.0, 3.0, 0.0, 2.0, 0.0])
_INTERCEPT, _LOADING_MEAN, _LOADING_SD = 0.5, 0.5, 0.01
# The important CpGs and this many more have the smaller of the two error variances.
_QUIET_CPGS, _VARIANCES = 100, (1.2, 2.0)


@dataclass(frozen=True, eq=False)
class LatentStudy:
    """Simulated M-values, and the truth behind them."""

    values: pd.DataFrame
    """CpGs × samples. The important CpGs come first."""
    samples: pd.DataFrame
    """``exposure``."""
    latents: pd.DataFrame
    """Samples × the five latent variables."""
    effects: pd.Series
    """Each CpG's true slope on the exposure."""


def simulate_latent(
    n_samples: int = 600,
    *,
    n_cpgs: int = 2000,
    important: int = 100,
    rho: float = 0.0,
    effect: float = 0.3,
    seed: int | Sequence[int] = 0,
) -> LatentStudy:
    """Simulate one data set of the paper's Scenario 1 (``rho`` = 0) or Scenario 2.

    The printed parameters do not give the paper's Table 3. This is the reading that comes closest, and
    it is inferred: the exposure and the latents have unit variance, and the loadings an SD of 0.01.

    Parameters
    ----------
    important : how many CpGs the exposure affects
    rho : variables i and j, of the exposure and then the five latents, have the correlation ``rho ** |i - j|``
    effect : the important CpGs' slope on the exposure
    """
    check_count("n_samples", n_samples, 2)
    check_count("important", important, 0)
    check_count("n_cpgs", n_cpgs, important + 1)
    if not (-1 < rho < 1 and np.isfinite(effect)):
        raise InputError(f"rho is {rho} and effect is {effect}; give a correlation between -1 and 1, and a number.")
    rng, order = np.random.default_rng(seed), np.arange(len(_LATENT_MEANS) + 1)
    root = np.linalg.cholesky(float(rho) ** np.abs(order[:, None] - order))
    variables = rng.standard_normal((n_samples, len(order))) @ root.T + np.r_[0.0, _LATENT_MEANS]

    position = np.arange(n_cpgs)
    effects = np.where(position < important, effect, 0.0)
    loadings = np.column_stack([effects, rng.normal(_LOADING_MEAN, _LOADING_SD, (n_cpgs, len(_LATENT_MEANS)))])
    values = rng.standard_normal((n_cpgs, n_samples))
    values *= np.sqrt(np.where(position < important + _QUIET_CPGS, *_VARIANCES))[:, None]
    values += _INTERCEPT + loadings @ variables.T

    samples, cpgs = sample_names(n_samples), invented_cpgs(n_cpgs)
    return LatentStudy(
        pd.DataFrame(values, cpgs, samples, copy=False),
        pd.DataFrame({"exposure": variables[:, 0]}, samples),
        pd.DataFrame(variables[:, 1:], samples, [f"latent{i}" for i in order[1:]]),
        pd.Series(effects, cpgs, name="effect"),
    )
