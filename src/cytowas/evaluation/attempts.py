"""Runs corrections side by side, so that the failure of one is a result and the others go on."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from cytowas import journal
from cytowas.association.analysis import Association, associate_adjusted
from cytowas.association.corrections import apply_correction
from cytowas.association.study import Adjustment, Study
from cytowas.errors import InputError
from cytowas.option_names import as_written
from cytowas.options import Correct
from cytowas.progress import track

Label = TypeVar("Label", bound=str)


@dataclass(frozen=True, eq=False)
class Success:
    """A correction that ran."""

    adjustment: Adjustment
    association: Association
    seconds: float
    journal: journal.Journal


@dataclass(frozen=True)
class Failure:
    """A correction that could not run."""

    reason: str


def attempt(study: Study, name: Correct, known: Adjustment | None = None) -> Success | Failure:
    """Apply a correction, unless its adjustment is ``known``, and test every CpG. Nothing is logged."""
    start = time.perf_counter()
    try:
        with journal.recording(logged=False) as entries:
            adjustment = known or apply_correction(name, study)
            return Success(adjustment, associate_adjusted(study, adjustment), time.perf_counter() - start, entries)
    except (InputError, OSError, np.linalg.LinAlgError) as error:
        return Failure(as_written(str(error)))


def attempt_each(plans: Mapping[Label, tuple[Study, Correct]]) -> Iterator[tuple[Label, Success | Failure]]:
    """Run each plan, and write its entries to the journal under its label. It is an error if none can run."""
    reasons: list[str] = []
    said: set[str] = set()
    for label in track(plans, "Running the corrections", len(plans)):
        if isinstance(outcome := attempt(*plans[label]), Failure):
            journal.warn(f"{label} could not run. {outcome.reason}")
            reasons.append(f"{label}: {outcome.reason}")
        else:
            _relay(label, outcome, said)
        yield label, outcome
    if len(reasons) == len(plans):
        raise InputError(f"No correction could run. {' '.join(reasons)}")


def _relay(label: str, run: Success, said: set[str]) -> None:
    """Pass on a correction's entries, without those that an earlier one has ``said``."""
    journal.note(f"{label}: {run.adjustment.summary}")
    for write, texts in ((journal.warn, run.journal.warnings), (journal.note, run.journal.notes)):
        for text in texts:
            if text not in said:
                write(f"{label}: {text}")
                said.add(text)
    for what, n in run.journal.counts.items():
        journal.count(f"{label}.{what}", n)
