"""What one sample's raw signals say about it: detection of each probe, brightness and sex."""

from typing import NamedTuple

import numpy as np
from scipy import special

from cytowas.numerics import Flags, Floats
from cytowas.preprocessing.layout import Signals
from cytowas.preprocessing.tallies import Tally

DIM = 10.5
"""minfi's limit for the mean of the two log2 median signals."""
FEMALE_BELOW = -2.0
"""Of the log2 median signal on Y less that on X."""
DENSITY_BINS = 50
_DENSITY_PROBES = 50_000


class Measures(NamedTuple):
    """The columns of ``qc.csv`` that come from one sample alone. Medians are of log2 raw signal."""

    failed_share: float
    """Of the probes that are not on Y."""
    m_median: float
    u_median: float
    x_median: float
    y_median: float


def detection_p(signals: Signals) -> Floats:
    """The chance that background alone gives each probe's total signal, as minfi's ``detectionP``."""
    mean, sd = (by_kind[signals.layout.kinds] for by_kind in _background(signals))
    return special.ndtr((mean - _total(signals)) / sd)


def undetected(signals: Signals, threshold: float) -> Flags:
    """Where :func:`detection_p` is above the threshold, found without working it out."""
    mean, sd = _background(signals)
    least = np.clip(np.ceil(mean - sd * special.ndtri(threshold)), 1, 2**20).astype(np.int32)
    return _total(signals) < least.take(signals.layout.kinds)


def measure(signals: Signals, failed: Flags) -> Measures:
    """Summarise a sample."""
    on_x, on_y = signals.layout.sex_probes
    # Women have no signal on Y.
    failed_share = (np.count_nonzero(failed) - failed[on_y].sum()) / max(len(failed) - len(on_y), 1)
    medians = [np.log2(max(Tally.from_counts(counts.sum(axis=0)).median(), 1)) for counts in signals.counts]
    for rows in (on_x, on_y):
        totals = np.maximum(signals.methylated[rows].astype(float) + signals.unmethylated[rows], 1)
        medians.append(np.median(np.log2(totals)) if len(rows) else np.nan)
    return Measures(failed_share, *medians)


def density(betas: Floats) -> Floats:
    """A histogram of beta values that integrates to 1, from evenly spaced probes."""
    some = betas[:: len(betas) // _DENSITY_PROBES + 1]
    bins = np.minimum(some[~np.isnan(some)] * DENSITY_BINS, DENSITY_BINS - 1).astype(np.intp)
    return np.bincount(bins, minlength=DENSITY_BINS) * (DENSITY_BINS / max(len(bins), 1))


def _total(signals: Signals) -> np.ndarray:
    # The sum can pass 65,535.
    return np.add(signals.methylated, signals.unmethylated, dtype=np.int32)


def _background(signals: Signals) -> tuple[Floats, Floats]:
    """The mean and SD of a total from background alone, for each kind of probe. As in minfi, SDs add."""
    tallies = [Tally.from_counts(np.bincount(negatives)) for negatives in signals.negatives]
    readings = np.array([[2, 0], [0, 2], [1, 1]])
    return readings @ [t.median() for t in tallies], np.maximum(readings @ [t.mad() for t in tallies], 1e-9)
