"""The share of cytosines that bisulfite left unconverted, from the conversion controls.

Each control has one reading for converted DNA and one for unconverted: two addresses in one channel for type I, red
and green at one address for type II. Above background, the second over their sum estimates the share, whatever the
array's brightness. Illumina's ratios keep the background and take the worst control, so they fail dim arrays.

Stray hybridisation raises single controls, and poor conversion raises them all. So each set of controls (type I green,
type I red, type II) gives its lowest estimate, and the result is the highest of the three.
"""

import numpy as np

from cytowas.numerics import Floats
from cytowas.preprocessing.quality.controls import ControlIndex
from cytowas.preprocessing.signals import GREEN, RED, Signals

# A control is used if its two readings together are this many background SDs up, so that noise moves its estimate
# by about 0.1 at most.
_LEAST_SIGNAL = 10


def unconverted_share(signals: Signals, index: ControlIndex) -> float:
    """From 0 to 1; missing if no set has two controls with signal."""
    level, sd = signals.background
    above = np.where(signals.control_has_beads, signals.controls, np.nan) - level[:, None]
    above, noise = np.maximum(above, 0) * signals.gains[:, None], sd * signals.gains
    second_type = index["BISULFITE CONVERSION II: .*"]
    sets = [(above[RED, second_type], above[GREEN, second_type], noise.max())]
    pairs = [(index[f"CONVERSION(?: I)?[ -]C{n}"], index[f"CONVERSION(?: I)?[ -]U{n}"]) for n in range(1, 7)]
    if pairs := [(converted[0], left[0]) for converted, left in pairs if len(converted) and len(left)]:
        converted, left = (above[:, rows] for rows in np.transpose(pairs))
        # Arrays differ in which numbers are green, so each pair is read where it is brighter.
        channels = np.nan_to_num(converted + left).argmax(axis=0)
        sets += [(converted[c, channels == c], left[c, channels == c], noise[c]) for c in (GREEN, RED)]
    return float(np.fmax.reduce([_lowest(*readings) for readings in sets]))


def _lowest(converted: Floats, left: Floats, noise: float) -> float:
    total = converted + left
    used = total > _LEAST_SIGNAL * noise
    return float((left[used] / total[used]).min()) if used.sum() > 1 else np.nan
