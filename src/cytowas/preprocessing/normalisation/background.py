"""Corrections of background and dye bias: noob, and Illumina's own.

Each is a function of intensity alone within a channel, so it is worked out for the 65,536 possible
intensities and looked up for the probes.
"""

import numpy as np
from scipy import special

from cytowas.numerics import Floats, Integers
from cytowas.preprocessing.signals import GREEN, LEVELS, RED, Signals, UnusableSampleError
from cytowas.preprocessing.tallies import Tally

BACKGROUND_RANK = 31
"""GenomeStudio's background is this smallest negative control: the 5th percentile of the 450K array's."""
_OFFSET = 15
_LEAST_SIGNAL_MEAN = 10
# This many SDs above the background, the normal correction is below the rounding error.
_CLEAR = 9.0


def fit_noob(signals: Signals) -> Floats:
    """minfi's single-sample noob: normal background, fitted to out-of-band readings, plus exponential signal.

    A row for each channel: the background's mean and SD, the signal's mean, and the factor that scales it to green.
    """
    in_band, fit = signals.counts[0] + signals.counts[1], np.ones((2, 4))
    # An intensity of 0 is read as 1.
    in_band[:, 1] += in_band[:, 0]
    in_band[:, 0] = 0
    for channel in (GREEN, RED):
        mean, sd = signals.out_of_band_tallies[channel].huber()
        if sd == 0:
            raise UnusableSampleError("its background does not vary")
        fit[channel, :3] = mean, sd, max(Tally.from_counts(in_band[channel]).huber()[0] - mean, _LEAST_SIGNAL_MEAN)
    green, red = (_expected_signal(signals.normalisation[c], *fit[c]).mean() for c in (GREEN, RED))
    fit[RED, 3] = green / red
    return fit


def noob_table(fit: Floats) -> Floats:
    """The corrected signal for every intensity: (channels, LEVELS)."""
    return np.array([_expected_signal(np.arange(LEVELS), *channel) for channel in fit])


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
        table[channel] = np.maximum(scaled - scaled[int(np.sort(negatives)[BACKGROUND_RANK - 1])], 0)
    return signals.corrected(table)


def _expected_signal(intensities: Floats | Integers, mean: float, sd: float, signal_mean: float, dye: float) -> Floats:
    """The mean signal given each intensity."""
    signal = np.maximum(intensities, 1) - (mean + sd**2 / signal_mean)
    near = signal < _CLEAR * sd
    # φ(z) / Φ(z), by the scaled error function, which is accurate far below the background.
    signal[near] += sd * np.sqrt(2 / np.pi) / special.erfcx(-signal[near] / (sd * np.sqrt(2)))
    return (np.maximum(signal, 1e-6) + _OFFSET) * dye
