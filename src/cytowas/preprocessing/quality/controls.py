"""The control probes by name, and Illumina's metrics of them as ewastools 1.8 computes them."""

import numpy as np
import pandas as pd

from cytowas.numerics import Floats, Integers
from cytowas.preprocessing.signals import GREEN, RED, Signals

THRESHOLDS = {
    "restoration": 0,
    "staining_green": 5,
    "staining_red": 5,
    "extension_green": 5,
    "extension_red": 5,
    "hybridization_high_medium": 1,
    "hybridization_medium_low": 1,
    "target_removal_1": 1,
    "target_removal_2": 1,
    "bisulfite_conversion_i_green": 1,
    "bisulfite_conversion_i_green_bkg": 1,
    "bisulfite_conversion_i_red": 1,
    "bisulfite_conversion_i_red_bkg": 1,
    "bisulfite_conversion_ii": 1,
    "bisulfite_conversion_ii_bkg": 1,
    "specificity_i_green": 1,
    "specificity_i_red": 1,
    "specificity_ii": 1,
    "specificity_ii_bkg": 1,
    "non_polymorphic_green": 5,
    "non_polymorphic_red": 5,
}
"""Each metric, and the value under which Illumina fails it."""
PROCESS_METRICS = [name for name in THRESHOLDS if name.startswith(("staining", "extension", "hybrid", "target"))]
"""The metrics that do not involve the sample's DNA. The others fall as an array dims, however sound it is."""
_BACKGROUND_ALLOWANCE = 3000


class ControlIndex:
    """Finds one kind of array's controls by pattern, and remembers them."""

    def __init__(self, controls: pd.DataFrame) -> None:
        self._labels = controls["type"] + ": " + controls["name"]
        self._found: dict[str, Integers] = {}

    def __getitem__(self, pattern: str) -> Integers:
        """The positions of the controls whose ``TYPE: NAME`` ends with a regular expression, in order of name."""
        if pattern not in self._found:
            matches = self._labels[self._labels.str.contains(f"(?:{pattern})$")]
            self._found[pattern] = matches.sort_values().index.to_numpy()
        return self._found[pattern]


def control_metrics(signals: Signals, index: ControlIndex) -> dict[str, float]:
    """Each is the dimmest of some controls that should be bright, over the brightest of some that should be dark.

    A metric is missing if the array lacks its controls, or one of them has no beads.
    """
    readings: Floats = np.where(signals.control_has_beads, signals.controls, np.nan)

    def least(channel: int, pattern: str) -> np.float64:
        return readings[channel, rows].min() if len(rows := index[pattern]) else np.float64(np.nan)

    def most(channel: int, pattern: str) -> np.float64:
        return readings[channel, rows].max() if len(rows := index[pattern]) else np.float64(np.nan)

    green_background = most(GREEN, r"EXTENSION \([AT]\)") + _BACKGROUND_ALLOWANCE
    red_background = most(RED, r"EXTENSION \([CG]\)") + _BACKGROUND_ALLOWANCE
    conversion, specificity = "BISULFITE CONVERSION II: .*", "SPECIFICITY II: .*"
    fractions = [
        (least(GREEN, "RESTORE"), green_background),
        (least(GREEN, r"BIOTIN \(HIGH\)"), most(GREEN, r"BIOTIN \((?:BKG|BGND)\)")),
        (least(RED, r"DNP \(HIGH\)"), most(RED, r"DNP \((?:BKG|BGND)\)")),
        (least(GREEN, r"EXTENSION \([CG]\)"), most(GREEN, r"EXTENSION \([AT]\)")),
        (least(RED, r"EXTENSION \([AT]\)"), most(RED, r"EXTENSION \([CG]\)")),
        (least(GREEN, r"HYB \(HIGH\)"), most(GREEN, r"HYB \(MEDIUM\)")),
        (least(GREEN, r"HYB \(MEDIUM\)"), most(GREEN, r"HYB \(LOW\)")),
        (green_background, most(GREEN, "TARGET REMOVAL(?: 1)?")),
        (green_background, most(GREEN, "TARGET REMOVAL 2")),
        (least(GREEN, " I[ -]C[12]"), most(GREEN, " I[ -]U[12]")),
        # As in ewastools, this one passes over the 450K's U1, whose name has no hyphen.
        (green_background, most(GREEN, " I-U[12]")),
        (least(RED, " I-C[45]"), most(RED, " I-U[45]")),
        (red_background, most(RED, " I-U[45]")),
        (least(RED, conversion), most(GREEN, conversion)),
        (green_background, most(GREEN, conversion)),
        (least(GREEN, r"MISMATCH [123] \(PM\)"), most(GREEN, r"MISMATCH [123] \(MM\)")),
        (least(RED, r"MISMATCH [456] \(PM\)"), most(RED, r"MISMATCH [456] \(MM\)")),
        (least(RED, specificity), most(GREEN, specificity)),
        (green_background, most(GREEN, specificity)),
        (least(GREEN, r"NP \([CG]\)"), most(GREEN, r"NP \([AT]\)")),
        (least(RED, r"NP \([AT]\)"), most(RED, r"NP \([CG]\)")),
    ]
    with np.errstate(divide="ignore", invalid="ignore"):
        return {name: bright / dark for name, (bright, dark) in zip(THRESHOLDS, fractions, strict=True)}
