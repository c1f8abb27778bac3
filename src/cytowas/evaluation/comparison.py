"""Runs several corrections on one study, and tabulates how they differ (Kaushal et al. 2017)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.analysis import FDR, Association
from cytowas.association.study import Study
from cytowas.design.model_matrix import Design
from cytowas.errors import InputError
from cytowas.evaluation.attempts import Failure, Success, attempt_each
from cytowas.evaluation.overlap import overlap_table
from cytowas.evaluation.spike_in import spike_in_check
from cytowas.evaluation.verdicts import Check
from cytowas.inference.linear import fit_linear
from cytowas.io.annotation.positions import annotate
from cytowas.io.annotation.sources import annotation_of
from cytowas.numerics import Floats
from cytowas.options import Correct

_CHANGED = 0.1


@dataclass(frozen=True, eq=False)
class Comparison:
    """Every correction's outcome, in the order asked for."""

    design: Design
    outcomes: Mapping[Correct, Success | Failure]
    against: Correct
    unadjusted_effects: Floats
    check: Check | None
    places: pd.DataFrame
    """Each CpG's ``chr``, ``pos`` and ``gene``, as far as they are known."""

    @cached_property
    def associations(self) -> dict[str, Association]:
        """The tests of the corrections that ran."""
        return {name: run.association for name, run in _successes(self.outcomes).items()}

    @cached_property
    def overlap(self) -> pd.DataFrame:
        return overlap_table({name: tests.table["fdr"] for name, tests in self.associations.items()})

    @cached_property
    def called(self) -> pd.DataFrame:
        """CpGs that are a hit under any correction × whether they are under each."""
        called = pd.DataFrame({name: tests.table["fdr"] < FDR for name, tests in self.associations.items()})
        return called[called.any(axis=1).to_numpy()]

    @cached_property
    def hits(self) -> pd.DataFrame:
        """``called``, with how many ``corrections`` found each CpG and which one it is ``unique_to``."""
        count = self.called.sum(axis=1).to_numpy()
        only = np.where(count == 1, self.called.columns[self.called.to_numpy().argmax(axis=1)], None)
        hits = self.called.assign(corrections=count, unique_to=pd.array(only, dtype="str"))
        return hits.sort_values("corrections", ascending=False, kind="stable")

    @property
    def common(self) -> pd.Index:
        """The hits of every correction that ran."""
        return self.called.index[self.called.all(axis=1)]

    @cached_property
    def effect_correlations(self) -> pd.DataFrame:
        """Between corrections, over the CpGs that both tested."""
        return pd.DataFrame({name: tests.table["effect"] for name, tests in self.associations.items()}).corr()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row a correction. That of a failure has only its ``reason``."""
        rows = pd.DataFrame.from_dict(
            {name: self._row(run) for name, run in _successes(self.outcomes).items()}, "index"
        )
        names = {"both": "overlap", "percent": "overlap_percent", "p": "overlap_p", "jaccard": "jaccard"}
        shared = self.overlap.loc[self.overlap["other"] == self.against, list(names)].rename(columns=names)
        unique = self.called[self.called.sum(axis=1) == 1].sum().rename("unique")
        parts = [
            rows.iloc[:, :4],
            shared.astype(float),
            unique,
            rows.iloc[:, 4:],
            *([self.check.scores] if self.check else []),
        ]
        table = pd.concat(parts, axis=1).reindex(pd.Index(list(self.outcomes), name="correction"))
        reasons = [outcome.reason if isinstance(outcome, Failure) else None for outcome in self.outcomes.values()]
        whole = dict.fromkeys(["hits", "tested", "covariates", "overlap", "unique"], "Int64")
        return table.astype(whole).assign(reason=pd.array(reasons, dtype="str"))

    def _row(self, run: Success) -> dict[str, float]:
        tests, before = run.association, self.unadjusted_effects
        usable = tests.table["p"].notna().to_numpy() & (np.abs(before) > 0)
        change = np.abs(tests.table["effect"].to_numpy()[usable] / before[usable] - 1)
        return {
            "hits": tests.n_hits,
            "lambda": tests.inflation,
            "tested": tests.n_tested,
            "covariates": run.adjustment.covariates.values.shape[1],
            "effects_changed": float(np.mean(change > _CHANGED)),
            "median_change": float(np.median(change)),
            "seconds": run.seconds,
        }


def compare_corrections(study: Study, names: Sequence[Correct], against: Correct | None, rounds: int) -> Comparison:
    """Run each correction, and then ``rounds`` of the check. Overlaps are by default with ``sva``, as in the paper."""
    places = annotate(pd.DataFrame(index=study.matrix.cpgs), annotation_of(study.matrix))
    outcomes = dict(attempt_each({name: (study, name) for name in names}))
    runs = _successes(outcomes)
    journal.note("Hits: " + "; ".join(f"{name} {run.association.n_hits:,}" for name, run in runs.items()) + ".")
    preferred: list[Correct | None] = [against, "sva", "auto", *runs]
    chosen = next(name for name in preferred if name is not None and name in runs)
    if against not in (None, chosen):
        journal.warn(f"Overlaps are with {chosen}, because {against} could not run.")
    check = None
    if rounds:
        try:
            check = spike_in_check(study, runs, rounds)
        except InputError as error:
            journal.warn(f"The check could not run. {error}")
    return Comparison(study.design, outcomes, chosen, fit_linear(study.outcome, study.design).effect, check, places)


def _successes(outcomes: Mapping[Correct, Success | Failure]) -> dict[Correct, Success]:
    return {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Success)}
