"""The check on the user's own data: pseudo-exposures with spiked effects, and how each correction fares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.analysis import FDR
from cytowas.association.corrections import declared
from cytowas.association.study import Adjustment, Study
from cytowas.design.model_matrix import Covariates
from cytowas.design.name_order import name_order
from cytowas.errors import InputError, counted
from cytowas.evaluation.attempts import Failure, Success, attempt
from cytowas.evaluation.pseudo_exposure import draw_pseudo_exposure
from cytowas.evaluation.verdicts import Check
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.positions import rows_for
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.significance import benjamini_hochberg
from cytowas.options import Correct

_MOST_CPGS, _FEWEST_CPGS = 5_000, 500
# The kinds of effect that the rounds take in turn. Sparse ones, the sharpest test of false hits, come most often.
_KINDS = ("sparse", "varying", "sparse", "dense")
_SPIKED_SHARES = {"sparse": 0.02, "varying": 0.02, "dense": 0.2}
# Varying effects are multiplied, in each person, by a gamma variable with mean 1 and this SD.
_VARIATION = 0.5
# In standard errors: the best correction finds about three in four of these.
_SPIKE_SIZES = (2.5, 6.5)
_MOST_LIKE_HITS = 0.75
_LIKELY_REAL = 0.2
_TOO_ALIKE = 0.5


def spike_in_check(study: Study, runs: Mapping[Correct, Success], rounds: int) -> Check:
    """Score each correction of ``runs``, as it ran on the real study, over ``rounds`` pseudo-exposures."""
    guide = runs.get("auto") or attempt(study, "auto")
    if isinstance(guide, Failure) and isinstance(guide := attempt(study, "latent"), Failure):
        raise InputError(guide.reason)
    table = guide.association.table
    tested = np.flatnonzero(table["p"].notna())
    if len(tested) < _FEWEST_CPGS:
        raise InputError(f"It needs {_FEWEST_CPGS} CpGs, and the study has {len(tested):,}.")
    rng = np.random.default_rng(study.seed)
    scored = np.sort(rng.choice(tested, min(len(tested), _MOST_CPGS), replace=False))
    trial = _Trial(study, {name: run.adjustment for name, run in runs.items()}, table, scored)

    confounders = guide.adjustment.covariates.values
    basis = study.design.adjusted_for(Covariates(confounders.fillna(confounders.mean()))).basis[:, :-1]
    (by_name, as_given), real = name_order(study.design.samples), study.design.exposure
    drawn = [draw_pseudo_exposure(real[by_name], basis[by_name], rng)[as_given] for _ in range(rounds)]
    exposures = np.array([real, *drawn])
    residuals = exposures - exposures @ basis @ basis.T
    links = 1 - residuals.var(axis=1) / real.var()
    if (likeness := np.atleast_2d(np.corrcoef(residuals))[0, 1:].mean()) > _TOO_ALIKE:
        journal.warn(
            f"Composition and factors nearly determine {study.design.tested}, so the check's pseudo-exposures "
            f"resemble it (partial correlation {likeness:.2f}). The check says little here, and recommends nothing."
        )

    cases = list(zip(range(1, rounds + 1), drawn, rng.spawn(rounds), strict=True))
    scores = pd.concat(map_in_order(lambda case: trial.run(*case), cases, "Checking the corrections"))
    link = (
        f"The covariates and {counted(confounders.shape[1], 'estimated confounder')} explain {links[0]:.0%} of the "
        f"real exposure and {links[1:].mean():.0%} of the pseudo-exposures."
    )
    return Check(scores, len(scored), link, informative=not likeness > _TOO_ALIKE)


@dataclass(frozen=True, eq=False)
class _Trial:
    """A sample of the real CpGs in memory, with the markers that each correction needs beside them."""

    study: Study
    adjustments: Mapping[Correct, Adjustment]
    guide: pd.DataFrame
    """The default correction's results on the real study."""
    scored: Integers

    def run(self, number: int, exposure: Floats, rng: np.random.Generator) -> pd.DataFrame:
        """One round: each correction's ``true`` and ``false`` hits, missing if it failed."""
        study, (rows, cleaned, needs) = self.study, self._sample
        kind = _KINDS[(number - 1) % len(_KINDS)]
        spiked = rng.choice(len(self.scored), round(_SPIKED_SHARES[kind] * len(self.scored)), replace=False)
        sizes, dose = self._sizes(len(spiked), rng) * rng.choice([-1, 1], len(spiked)), exposure
        if kind == "varying":
            as_given = name_order(study.design.samples)[1]
            dose = (exposure - exposure.min()) * rng.gamma(_VARIATION**-2, _VARIATION**2, len(exposure))[as_given]
        values, where = cleaned.read().copy(), np.searchsorted(rows, self.scored)
        effects = sizes * self.guide["se"].to_numpy()[self.scored[spiked]]
        values[where[spiked]] = self._added(values[where[spiked]], effects, dose)
        columns = study.design.columns.copy()
        columns[study.design.tested] = exposure
        pseudo = replace(study, design=replace(study.design, columns=columns), seed=int(rng.integers(2**32)))

        counts = {}
        for name, real in self.adjustments.items():
            own = replace(
                pseudo,
                matrix=replace(cleaned, source=values).select_rows(np.flatnonzero(needs[name])),
                factors=study.factors if real.factors is None else real.factors,
                controls=real.controls,
                panel=real.composition.panel if real.composition else study.panel,
            )
            result = attempt(own, name, None if declared(name).depends_on_exposure else real)
            counts[name] = (np.nan, np.nan)
            if isinstance(result, Success):
                p = result.association.table["p"].to_numpy()[np.searchsorted(rows[needs[name]], self.scored)]
                hit = benjamini_hochberg(p) < FDR
                counts[name] = hit[spiked].sum(), hit.sum() - hit[spiked].sum()
        frame = pd.DataFrame.from_dict(counts, orient="index", columns=["true", "false"], dtype=float)
        frame = frame.assign(round=number, effects=kind, spiked=len(spiked))
        return frame.rename_axis("correction")[["round", "true", "false", "effects", "spiked"]]

    def _sizes(self, n_spiked: int, rng: np.random.Generator) -> Floats:
        """In standard errors. Most copy the study's own hits, as some corrections absorb only strong effects."""
        results = self.guide.iloc[self.scored]
        hits = results["t"][results["fdr"] < FDR].abs().to_numpy()
        real = hits[rng.permutation(len(hits))[: int(_MOST_LIKE_HITS * n_spiked)]]
        return np.append(real, rng.uniform(*_SPIKE_SIZES, n_spiked - len(real)))

    @cached_property
    def _sample(self) -> tuple[Integers, BlockMatrix, dict[Correct, Flags]]:
        """The rows; their values without the real exposure's likely effects; and which each correction sees."""
        matrix, names = self.study.outcome, base_names(self.study.matrix.cpgs)
        needs = {}
        for name, real in self.adjustments.items():
            markers = real.composition.panel.means.index if real.composition else real.controls
            needs[name] = names.isin([] if markers is None or not declared(name).depends_on_exposure else markers)
            needs[name][self.scored] = True
        rows = np.flatnonzero(np.any(list(needs.values()), axis=0))
        values, results = matrix.read(rows).copy(), self.guide.iloc[rows]
        real_hits = (results["fdr"] < _LIKELY_REAL).to_numpy()
        effects = results["effect"].to_numpy()[real_hits]
        values[real_hits] = self._added(values[real_hits], -effects, self.study.design.exposure)
        annotation = None if matrix.annotation is None else rows_for(matrix.annotation, matrix.cpgs[rows])
        cleaned = BlockMatrix(matrix.cpgs[rows], matrix.samples, values, matrix.scale, annotation=annotation)
        return rows, cleaned, {name: flags[rows] for name, flags in needs.items()}

    def _added(self, values: Floats, effects: Floats, exposure: Floats) -> Floats:
        shifted = values + np.outer(effects, exposure - exposure.mean())
        return np.clip(shifted, np.fmin(values, 0), np.fmax(values, 1)) if self.study.scale == "beta" else shifted
