"""Corrections of background and dye bias: noob, and Illumina's own.

Each is a function of intensity alone within a channel, so it is worked out for the 65,536 possible
intensities and looked up for the probes.
"""

import numpy as np
from scipy import special

from cytowas.numerics import Floats, Integers
from cytowas.preprocessing.layout import GREEN, LEVELS, RED, Signals, UnusableSampleError
from cytowas.preprocessing.tallies import Tally

BACKGROUND_RANK = 31
"""GenomeStudio's background is this smallest negative control: the 5th percentile of the 450K array's."""
_OFFSET = 15
_LEAST_SIGNAL_MEAN = 10
# This many SDs above the background, the normal correction is below the rounding error.
_CLEAR = 9.0


def noob(signals: Signals) -> tuple[Floats, Floats]:
    """Methylated and unmethylated signal after minfi's single-sample noob.

    The background is normal, fitted to out-of-band readings, and the signal exponential. Red is then scaled to green.
    """
    in_band = signals.counts.sum(axis=0)
    table = np.array([_expected_signal(in_band[c], signals.out_of_band[c]) for c in (GREEN, RED)])
    green, red = (table[c, signals.normalisation[c]].mean() for c in (GREEN, RED))
    table[RED] *= green / red
    return signals.corrected(table)


def control_level(signals: Signals) -> float:
    """The mean of the two channels' normalisation controls."""
    return float(np.mean([controls.mean() for controls in signals.normalisation]))


def illumina(signals: Signals, level: float) -> tuple[Floats, Floats]:
    """The two signals after scaling each channel's controls to ``level`` and subtracting its background."""
    table = np.empty((2, LEVELS))
    for channel, (controls, negatives) in enumerate(zip(signals.normalisation, signals.negatives, strict=True)):
        if not controls.any():
            raise UnusableSampleError("its normalisation controls read zero")
        scaled = np.arange(LEVELS) * (level / controls.mean())
        table[channel] = np.maximum(scaled - scaled[np.sort(negatives)[BACKGROUND_RANK - 1]], 0)
    return signals.corrected(table)


def _expected_signal(in_band: Integers, out_of_band: Integers) -> Floats:
    """The mean signal given each intensity. ``in_band`` counts the intensities; 0 is read as 1."""
    counts = in_band.copy()
    counts[:2] = 0, counts[:2].sum()
    mean, sd = Tally.from_counts(np.bincount(out_of_band)).huber()
    if sd == 0:
        raise UnusableSampleError("its background does not vary")
    signal_mean = max(Tally.from_counts(counts).huber()[0] - mean, _LEAST_SIGNAL_MEAN)
    signal = np.arange(LEVELS) - (mean + sd**2 / signal_mean)
    near = signal[: np.searchsorted(signal, _CLEAR * sd)]
    # φ(z) / Φ(z), by the scaled error function, which is accurate far below the background.
    near += sd * np.sqrt(2 / np.pi) / special.erfcx(-near / (sd * np.sqrt(2)))
    signal[0] = signal[1]
    return np.maximum(signal, 1e-6) + _OFFSET
