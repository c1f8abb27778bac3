"""The 42 summaries of control probes that functional normalisation uses, and their principal components."""

from typing import NamedTuple

import numpy as np

from cytowas.numerics import Floats
from cytowas.preprocessing.quality.controls import ControlIndex
from cytowas.preprocessing.signals import GREEN, RED, Signals

_SINGLE = {
    **{f"extension {base}": (GREEN, rf"EXTENSION \({base}\)") for base in "CG"},
    **{f"extension {base}": (RED, rf"EXTENSION \({base}\)") for base in "AT"},
    **{f"hybridisation {level.lower()}": (GREEN, rf"HYB \({level}\)") for level in ("HIGH", "MEDIUM", "LOW")},
    "green staining": (GREEN, r"BIOTIN \(HIGH\)"),
    "red staining": (RED, r"DNP \(HIGH\)"),
    **{f"non-polymorphic {base}": (GREEN, rf"NP \({base}\)") for base in "CG"},
    **{f"non-polymorphic {base}": (RED, rf"NP \({base}\)") for base in "AT"},
    **{f"target removal {n}": (GREEN, f"TARGET REMOVAL {n}") for n in (1, 2)},
    **{f"specificity I {n}": (GREEN if n < 4 else RED, rf"MISMATCH {n} \(PM\)") for n in range(1, 7)},
    **{f"specificity II green {n}": (GREEN, f"SPECIFICITY {n}") for n in (1, 2, 3)},
    **{f"specificity II red {n}": (RED, f"SPECIFICITY {n}") for n in (1, 2, 3)},
}
SUMMARIES = [
    *("bisulfite conversion I", "bisulfite conversion II", *_SINGLE),
    *(f"specificity {name} ratio" for name in ("I green", "I mean", "II", "I red")),
    *(*(f"normalisation {base}" for base in "ACTG"), "dye bias"),
    *(*(f"out-of-band percentile {n}" for n in (1, 50, 99)), "out-of-band ratio"),
]
"""In minfi's order."""
_CLIP = 3


def control_summaries(signals: Signals, index: ControlIndex) -> Floats:
    """One sample's :data:`SUMMARIES`, missing where the array lacks the controls or they have no beads."""
    readings = signals.controls

    def mean(channel: int, pattern: str) -> np.float64:
        rows = index[pattern]
        known = signals.control_has_beads[channel, rows].any()
        return readings[channel, rows].sum() / len(rows) if known else np.float64(np.nan)

    # The 450K has three green and three red controls of conversion; later arrays have two and three.
    green, red = ("[123]", "[456]") if len(index[" I-C6"]) else ("[12]", "[345]")
    conversion = mean(GREEN, f" I[ -]C{green}") + mean(RED, f" I-C{red}"), mean(RED, "BISULFITE CONVERSION II: .*")
    a, t = (mean(RED, f"NORM_{base}: .*") for base in "AT")
    c, g = (mean(GREEN, f"NORM_{base}: .*") for base in "CG")
    green_out, red_out = (tally.quantiles(np.array([0.01, 0.5, 0.99])) for tally in signals.out_of_band_tallies)
    with np.errstate(divide="ignore", invalid="ignore"):
        first, second = (
            mean(1 - channel, rf"MISMATCH {numbers} \(PM\)") / mean(channel, rf"MISMATCH {numbers} \(PM\)")
            for channel, numbers in ((GREEN, "[123]"), (RED, "[456]"))
        )
        specificity = first, (first + second) / 2, mean(GREEN, "SPECIFICITY II: .*") / mean(RED, "SPECIFICITY II: .*")
        singles = (mean(*control) for control in _SINGLE.values())
        values = [*conversion, *singles, *specificity, second, a, c, t, g, (c + g) / (a + t), *green_out]
        summaries = np.array([*values, green_out[1] / red_out[1]])
    return np.where(np.isfinite(summaries), summaries, np.nan)


def standardised(summaries: Floats) -> Floats:
    """Samples × summaries with mean 0 and SD 1. A missing value, and a summary that never varies, become 0."""
    known = ~np.isnan(summaries)
    means = np.nansum(summaries, axis=0) / np.maximum(known.sum(axis=0), 1)
    centred = np.where(known, summaries - means, 0)
    sds = np.sqrt((centred**2).sum(axis=0) / max(len(summaries) - 1, 1))
    return centred / np.where(sds > 1e-9 * np.maximum(np.abs(means), 1), sds, np.inf)


def scaled_summaries(summaries: Floats) -> Floats:
    """Standardised, clipped so that one odd array cannot make a component of its own, and standardised again."""
    return standardised(standardised(summaries).clip(-_CLIP, _CLIP))


class Components(NamedTuple):
    """Principal components, the largest first."""

    basis: Floats
    """Samples × components, orthonormal and centred."""
    lengths: Floats

    @property
    def scores(self) -> Floats:
        return self.basis * self.lengths


def principal_components(scaled: Floats) -> Components:
    """All the components that have variance. Each is signed so that its loadings sum to a positive number."""
    basis, lengths, loadings = np.linalg.svd(scaled - scaled.mean(axis=0), full_matrices=False)
    real = lengths > 1e-8 * max(lengths[0], 1)
    return Components((basis * np.where(loadings.sum(axis=1) < 0, -1, 1))[:, real], lengths[real])
