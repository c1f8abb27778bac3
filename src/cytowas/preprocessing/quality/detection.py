"""Whether each probe's signal stands out from background."""

import numpy as np
from scipy import special

from cytowas.numerics import Flags, Floats
from cytowas.options import Detection
from cytowas.preprocessing.signals import GREEN, LEVELS, RED, Signals

CHANNELS_READ = np.array([[2, 0], [0, 2], [1, 1]])
"""How many green and red readings make up the total signal of each kind of probe."""
# With no more background readings than this, sesame takes the background to be 1, 2, ..., 1000.
_FEWEST_READINGS, _STAND_IN = 100, np.arange(1, 1001)


def detection_p(signals: Signals, method: Detection) -> Floats:
    """The chance that background alone gives each probe's signal: minfi's ``detectionP``, or sesame's ``pOOBAH``."""
    if method == "poobah":
        return _poobah(signals)
    mean, sd = (by_kind[signals.layout.kinds] for by_kind in _background(signals))
    return special.ndtr((mean - signals.total) / sd)


def undetected(signals: Signals, method: Detection, threshold: float) -> Flags:
    """Where :func:`detection_p` is above the threshold."""
    if method == "poobah":
        return _poobah(signals) > threshold
    mean, sd = _background(signals)
    least = np.clip(np.ceil(mean - sd * special.ndtri(threshold)), 1, 2**20).astype(np.int32)
    green, red, second = (
        (signals.total < limit) & own for limit, own in zip(least, signals.layout.is_kind, strict=True)
    )
    return green | red | second


def _background(signals: Signals) -> tuple[Floats, Floats]:
    """The mean and SD of a total from background alone, for each kind of probe. As in minfi, SDs add."""
    level, sd = signals.background
    return CHANNELS_READ @ level, np.maximum(CHANNELS_READ @ sd, 1e-9)


def _poobah(signals: Signals) -> Floats:
    """The share of background readings above a probe's brightest address, in the channel where that share is less.

    The background is the out-of-band readings and the negative controls (Zhou et al. 2018).
    """
    brightest = np.array([signals.methylated, signals.unmethylated])
    for colour in (GREEN, RED):
        rows, other = signals.layout.by_kind[colour], 1 - colour
        brightest[colour, rows] = np.maximum(signals.methylated[rows], signals.unmethylated[rows])
        brightest[other, rows] = signals.out_of_band[other].reshape(2, -1).max(axis=0)
    shares = []
    for channel in (GREEN, RED):
        parts = signals.out_of_band[channel], signals.snps_out_of_band[channel], signals.negatives[channel]
        readings = np.concatenate(parts, dtype=np.intp, casting="unsafe")
        reached = np.bincount(readings if len(readings) > _FEWEST_READINGS else _STAND_IN, minlength=LEVELS).cumsum()
        shares.append(((reached[-1] - reached) / reached[-1]).take(brightest[channel]))
    return np.minimum(*shares)
