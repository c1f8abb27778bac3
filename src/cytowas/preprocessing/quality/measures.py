"""The columns of ``qc.csv`` that come from one sample alone."""

import numpy as np

from cytowas.numerics import Flags
from cytowas.preprocessing.quality.contamination import Alleles, contamination
from cytowas.preprocessing.quality.controls import THRESHOLDS, ControlIndex, control_metrics
from cytowas.preprocessing.quality.conversion import unconverted_share
from cytowas.preprocessing.quality.detection import CHANNELS_READ, undetected
from cytowas.preprocessing.quality.snp_outliers import SCORES, outlier_scores
from cytowas.preprocessing.signals import Signals
from cytowas.preprocessing.tallies import Tally

SAMPLE_DETECTION_P = 0.01
"""Samples are judged at meffil's detection p, whichever test and limit decide about single values."""
MEASURES = [
    *("failed_share", "undetected_share", "low_bead_share", "unconverted", "contamination", "contamination_p"),
    *("m_median", "u_median", "x_median", "y_median", "y_signal", *SCORES, *THRESHOLDS),
]


def measure(signals: Signals, failed: Flags, alleles: Alleles, index: ControlIndex) -> list[float]:
    """One sample's :data:`MEASURES`. Medians are of log₂ raw signal."""
    on_x, on_y = signals.layout.sex_probes

    def share_off_y(flags: Flags) -> float:
        return (np.count_nonzero(flags) - np.count_nonzero(flags[on_y])) / max(len(flags) - len(on_y), 1)

    found = {
        "failed_share": share_off_y(failed),
        "undetected_share": share_off_y(undetected(signals, "negative", SAMPLE_DETECTION_P)),
        "unconverted": unconverted_share(signals, index),
        **dict(zip(("contamination", "contamination_p"), contamination(alleles), strict=True)),
        **outlier_scores(signals, index),
        **control_metrics(signals, index),
    }
    if signals.low_beads is not None:
        found["low_bead_share"] = np.count_nonzero(signals.low_beads) / len(failed)
    for name, counts in zip(("m_median", "u_median"), signals.counts, strict=True):
        found[name] = np.log2(max(Tally.from_counts(counts[0] + counts[1]).median(), 1))
    background, above = CHANNELS_READ @ signals.background.level, []
    for name, rows in (("x_median", on_x), ("y_median", on_y)):
        if len(rows):
            totals = np.maximum(signals.methylated[rows].astype(float) + signals.unmethylated[rows], 1)
            found[name] = np.median(np.log2(totals))
            above.append(np.median(totals - background[signals.layout.kinds[rows]]))
    if len(above) == 2 and above[0] > 0:
        found["y_signal"] = above[1] / above[0]
    return [found.get(name, np.nan) for name in MEASURES]
