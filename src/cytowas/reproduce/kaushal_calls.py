"""Each method of Kaushal et al. (2017), as that paper seems to have called it and as cytowas runs it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cytowas.association.analysis import associate
from cytowas.association.corrections.reffree_ewas.projection import Projection
from cytowas.association.study import Adjustment, Study
from cytowas.design.model_matrix import Covariates, Design
from cytowas.errors import InputError
from cytowas.evaluation.attempts import Failure, Success, attempt
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats
from cytowas.numerics.significance import two_sided_p
from cytowas.options import Correct
from cytowas.simulation.latent import LatentStudy

_LATENTS, _BOOTSTRAPS, _CLIP = 5, 50, 1e-5


class Trial:
    """One simulated data set. Each way of analysing it gives a p-value for every CpG."""

    def __init__(self, data: LatentStudy, seed: int) -> None:
        matrix = BlockMatrix(data.values.index, data.values.columns, data.values.to_numpy(), "m")
        design = Design(data.samples.assign(Intercept=1.0)[["Intercept", "exposure"]])
        self._plain = Study(matrix, design, scale="m", p_values="limma", seed=seed)
        self._latents = data.latents

    def run(self, name: Correct, known: Adjustment | None = None, **options: Any) -> Floats:
        """A correction, or a ``known`` adjustment, on the M-values with limma's test unless ``options`` differ."""
        return _attempted(replace(self._plain, **options), name, known).association.table["p"].to_numpy()

    def default(self, name: Correct) -> Floats:
        """As ``ewas --values m --scale m`` runs it."""
        return self.run(name, self.surrogates(name) if name in ("sva", "sva-two-step") else None, p_values="auto")

    def surrogates(self, name: Correct) -> Adjustment:
        """The forms of SVA share one count of the factors, which is most of their cost."""
        return _attempted(self._plain, name).adjustment

    def with_latents(self) -> Floats:
        """Adjusted for the true latent variables."""
        return associate(self._plain, self._plain.design.adjusted_for(Covariates(self._latents))).table["p"].to_numpy()

    def all_proportions(self) -> Floats:
        """RefFreeCellMix, with all five of its proportions as covariates."""
        study = replace(self._plain, factors=_LATENTS, settings={"iterations": 10})
        found = _attempted(study, "reffree-cellmix").adjustment
        return self.run("reffree-cellmix", replace(found, covariates=Covariates(found.tables["proportions"])))

    def bootstrap_mean(self) -> Floats:
        """RefFreeEWAS on beta values, testing the mean of its bootstrap estimates rather than the estimate."""
        study, n_samples = self._plain, len(self._latents)
        count = study.variation.count("random-matrix")
        resamples = np.random.default_rng(study.seed).integers(n_samples, size=(_BOOTSTRAPS, n_samples))
        mean, sd = _Unguarded(study.betas, study.design, count).bootstrap(resamples)
        return two_sided_p(mean / sd, study.design.residual_df - count)


class _Unguarded(Projection):
    """The original's bootstrap, which magnifies a residual up to 158-fold where its fitted value leaves (0, 1)."""

    def spread(self, fitted: Floats) -> Floats | float:
        clipped = np.clip(fitted, _CLIP, 1 - _CLIP)
        return np.sqrt(clipped * (1 - clipped))


def _attempted(study: Study, name: Correct, known: Adjustment | None = None) -> Success:
    if isinstance(result := attempt(study, name, known), Failure):
        raise InputError(result.reason)
    return result


class Call(NamedTuple):
    """One row of the table."""

    p_values: Callable[[Trial], Floats]
    how: str


def _default(name: Correct) -> Call:
    return Call(lambda trial: trial.default(name), f"--correct {name}")


_REFACTOR = {"min-sd": "5%", "residualise": "model"}
CALLS = {
    "none/paper": Call(lambda trial: trial.run("none"), "limma's moderated test"),
    "none/cytowas": _default("none"),
    "sva/paper": Call(
        lambda trial: trial.run("sva-two-step", trial.surrogates("sva-two-step"), robust=True),
        "The two-step form, then limma's robust fit",
    ),
    "sva/cytowas": _default("sva"),
    "sva-two-step/cytowas": _default("sva-two-step"),
    "refactor/paper": Call(
        lambda trial: trial.run("refactor", factors=_LATENTS, settings=_REFACTOR),
        "Five components, with the exposure regressed out first and the least variable 5% of CpGs dropped",
    ),
    "refactor/cytowas": _default("refactor"),
    "reffree-ewas/paper": Call(
        Trial.bootstrap_mean, "On beta values, with magnified residuals, testing the bootstrap mean"
    ),
    "reffree-ewas/cytowas": _default("reffree-ewas"),
    "reffree-cellmix/paper": Call(
        Trial.all_proportions, "Five types and ten iterations on beta values; all five adjust the M-values"
    ),
    "reffree-cellmix/cytowas": _default("reffree-cellmix"),
    "ewasher/paper": Call(lambda trial: trial.run("ewasher", scale="beta"), "On beta values"),
    "ewasher/cytowas": _default("ewasher"),
    "auto/cytowas": _default("auto"),
    "true-latents/oracle": Call(Trial.with_latents, "limma, adjusted for the five simulated latent variables"),
}
"""By ``method/call``."""
