"""Which values become missing, and which probes are dropped."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytowas import defaults, journal
from cytowas.errors import InputError, counted, listing
from cytowas.io import describe
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import CpgSource, among, read_cpg_table
from cytowas.io.annotation.probe_table import as_flags
from cytowas.methods import Citation, Statement
from cytowas.numerics import Integers
from cytowas.options import Detection, check_choice
from cytowas.preprocessing.layout import FEWEST_BEADS, Layout
from cytowas.preprocessing.quality.decisions import UNUSABLE_SHARE, UNUSABLE_UNCONVERTED
from cytowas.preprocessing.quality.measures import SAMPLE_DETECTION_P

_DETECTION_LIMITS: dict[Detection, float] = {"negative": 1e-5, "poobah": 0.05}
"""The IDOL paper's, and sesame's."""
_POOBAH = Citation(
    "Zhou et al. 2018",
    "Zhou W, Triche TJ, Laird PW, Shen H. SeSAMe: reducing artifactual detection of DNA methylation by Infinium "
    "BeadChips in genomic deletions. Nucleic Acids Research 2018;46:e123.",
)
REASONS = {
    "mask": "masked",
    "snp": "with SNPs",
    "detection": "undetected in too many samples",
    "beads": "with too few beads in too many samples",
    "not_shared": "that another kind of array lacks",
}
"""Why a probe is dropped, and that in words."""


@dataclass(frozen=True, eq=False)
class Filters:
    """The rules. Without ``active`` they only flag samples."""

    active: bool
    detection: Detection
    detection_p: float | None
    probe_failures: float
    """The greatest share of samples in which a probe may fail."""
    sample_failures: float | None
    """The greatest share of its probes at which a sample may fail that test, in place of meffil's rule."""
    keep_snps: bool
    mask: pd.Index | None

    def __post_init__(self) -> None:
        check_choice("detection", self.detection, Detection)
        if not 0 < self.detection_limit < 1:
            raise InputError(f"--detection-p is {self.detection_p!r}; give a p-value between 0 and 1.")
        for flag, share in (("--probe-failures", self.probe_failures), ("--sample-failures", self.sample_failures)):
            if share is not None and not 0 <= share <= 1:
                raise InputError(f"{flag} is {share!r}; give a share from 0 to 1.")
        if self.mask is not None and not self.active:
            raise InputError("--no-filter drops no probe, so it cannot take a --mask.")
        if self.probe_failures != defaults.PROBE_FAILURES and not self.active:
            raise InputError("--no-filter drops no probe, so it cannot take --probe-failures.")

    @property
    def detection_limit(self) -> float:
        """A value with a larger detection p has failed."""
        return _DETECTION_LIMITS[self.detection] if self.detection_p is None else self.detection_p

    @property
    def statements(self) -> list[Statement]:
        """The rules in words."""
        if not self.active:
            return [Statement("No sample, probe or value was filtered out")]
        undetected = (
            f"over {UNUSABLE_SHARE:.0%} of probes had a negative-control detection p above {SAMPLE_DETECTION_P}"
            if self.sample_failures is None
            else f"over {100 * self.sample_failures:g}% of probes failed detection"
        )
        by_poobah = self.detection == "poobah"
        return [
            Statement(
                f"Samples were removed if {undetected}, over {UNUSABLE_SHARE:.0%} had fewer than {FEWEST_BEADS} beads, "
                f"or the bisulfite controls read over {UNUSABLE_UNCONVERTED:.0%} unconverted"
            ),
            Statement(
                f"Values with fewer than {FEWEST_BEADS} beads or a {'pOOBAH ' * by_poobah}detection p above "
                f"{self.detection_limit:g} were set to missing, and probes that were missing in over "
                f"{100 * self.probe_failures:g}% of samples were removed",
                (_POOBAH,) * by_poobah,
            ),
        ]

    def reasons(self, layout: Layout, failures: Integers, n_samples: int) -> pd.Series:
        """For each probe of one kind of array, which of the :data:`REASONS` drops it; missing if it is kept.

        ``failures`` counts the samples in which each probe was undetected, and those in which it had too few beads.
        """
        cpgs = layout.probes.index
        rules = {name: np.zeros(len(cpgs), bool) for name in REASONS}
        if self.mask is not None:
            rules["mask"] = among(cpgs, self.mask) | among(base_names(cpgs), self.mask)
            if not rules["mask"].any():
                journal.warn(f"The mask names none of the probes in {layout.name}: it has {listing(self.mask, 3)}.")
        if self.active:
            rules["beads"] = failures.sum(axis=0) > self.probe_failures * n_samples
            rules["detection"] = rules["beads"] & (failures[0] >= failures[1])
        if self.active and not self.keep_snps:
            rules["snp"] = cpgs.str.startswith("nv") | np.asarray(layout.probes.get("snp", False))
            if "snp" not in layout.probes:
                journal.note(f"{layout.name} lists no SNPs under its probes. To drop those, pass --mask.")
        codes = np.select(list(rules.values()), range(len(rules)), -1)
        return pd.Series(pd.Categorical.from_codes(codes, list(rules)), cpgs, name="reason")


def record_dropped(reasons: pd.Series, n_kept: int) -> None:
    """Count and note the probes that were dropped."""
    counts = reasons.value_counts(sort=False)
    for name, n in counts.items():
        journal.count(f"probes_dropped_for_{name}", n)
    if not n_kept:
        raise InputError(f"The filters leave none of the {len(reasons):,} probes. Pass --no-filter to see the report.")
    if len(reasons):
        kinds = ", ".join(f"{n:,} {REASONS[name]}" for name, n in counts.items() if n)
        journal.note(f"Dropped {counted(len(reasons), 'probe')}: {kinds}.")


def read_mask(source: CpgSource) -> pd.Index:
    """The CpGs in a list. Of a table with a column ``M_general``, ``MASK_general`` or ``mask``, those that it marks."""
    table = read_cpg_table(source, "the mask")
    cpgs = table.index[as_flags(table["mask"])] if "mask" in table else table.index
    if cpgs.empty:
        raise InputError(f"{describe(source, 'The mask')} names no CpGs.")
    return cpgs
