"""Runs one correction among many: quietly, and with its failure as a result."""

import logging
import threading
import time
from dataclasses import dataclass

import numpy as np

from cytowas import journal
from cytowas.association.analysis import Association, associate_adjusted
from cytowas.association.corrections import apply_correction
from cytowas.association.study import Adjustment, Study
from cytowas.errors import InputError
from cytowas.options import Correct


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
    start, thread = time.perf_counter(), threading.get_ident()

    def from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    journal.logger.addFilter(from_elsewhere)
    try:
        with journal.recording() as entries:
            adjustment = known or apply_correction(name, study)
            return Success(adjustment, associate_adjusted(study, adjustment), time.perf_counter() - start, entries)
    except (InputError, OSError, np.linalg.LinAlgError) as error:
        return Failure(str(error))
    finally:
        journal.logger.removeFilter(from_elsewhere)
