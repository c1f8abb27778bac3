"""Which probes and samples are dropped."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytowas import defaults, journal
from cytowas.errors import InputError, counted, listing
from cytowas.io import describe
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import CpgSource, among, read_cpg_table
from cytowas.io.annotation.probe_table import as_flags
from cytowas.methods import Statement
from cytowas.numerics import Integers
from cytowas.preprocessing.layout import Layout


@dataclass(frozen=True, eq=False)
class Filters:
    """The rules. Without ``active`` they only flag samples."""

    active: bool = True
    detection_p: float = defaults.DETECTION_P
    probe_failures: float = defaults.PROBE_FAILURES
    """The greatest share of samples in which a probe may fail."""
    sample_failures: float = defaults.SAMPLE_FAILURES
    """The greatest share of its probes that a sample may fail."""
    keep_snps: bool = False
    mask: pd.Index | None = None

    def __post_init__(self) -> None:
        if not 0 < self.detection_p < 1:
            raise InputError(f"detection_p is {self.detection_p!r}; give a p-value between 0 and 1.")
        for name in ("probe_failures", "sample_failures"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} is {getattr(self, name)!r}; give a share from 0 to 1.")
        if self.mask is not None and not self.active:
            raise InputError("--no-filter drops no probe, so it cannot take a --mask.")
        if self.probe_failures != Filters.probe_failures and not self.active:
            raise InputError("--no-filter drops no probe, so it cannot take --probe-failures.")

    @property
    def statement(self) -> Statement:
        """The rules in words."""
        if not self.active:
            return Statement("No sample, probe or value was filtered out")
        return Statement(
            f"Values with a detection p above {self.detection_p:g} were set to missing; samples that failed at over "
            f"{100 * self.sample_failures:g}% of probes were removed, and then probes that failed in over "
            f"{100 * self.probe_failures:g}% of samples"
        )

    def reasons(self, layout: Layout, failures: Integers, n_samples: int) -> pd.Series:
        """For each probe, why it is dropped: ``mask``, ``snp``, ``detection``, or missing if it is kept."""
        cpgs = layout.probes.index
        rules = {name: np.zeros(len(cpgs), bool) for name in ("mask", "snp", "detection")}
        if self.mask is not None:
            rules["mask"] = among(cpgs, self.mask) | among(base_names(cpgs), self.mask)
            if not rules["mask"].any():
                journal.warn(f"The mask names none of this array's probes: it has {listing(self.mask, 3)}.")
        if self.active:
            rules["detection"] = failures > self.probe_failures * n_samples
        if self.active and not self.keep_snps:
            rules["snp"] = cpgs.str.startswith("nv") | np.asarray(layout.probes.get("snp", False))
            if "snp" not in layout.probes:
                journal.note(f"{layout.manifest.name} lists no SNPs under its probes. To drop those, pass --mask.")
        codes = np.select(list(rules.values()), range(len(rules)), -1)
        reasons = pd.Series(pd.Categorical.from_codes(codes, list(rules)), cpgs, name="reason")
        counts = reasons.value_counts(sort=False)
        for name, n in counts.items():
            journal.count(f"probes_dropped_for_{name}", n)
        if counts.sum() == len(cpgs):
            raise InputError(f"The filters leave none of the {len(cpgs):,} probes. Pass --no-filter to see the report.")
        if counts.any():
            journal.note(
                f"Dropped {counted(counts.sum(), 'probe')}: {counts['mask']:,} masked, {counts['snp']:,} with SNPs, "
                f"and {counts['detection']:,} that failed in over {self.probe_failures:.0%} of samples."
            )
        return reasons


def read_mask(source: CpgSource) -> pd.Index:
    """The CpGs in a list. Of a table with a column ``mask`` or ``MASK_general``, those where it is true."""
    table = read_cpg_table(source, "the mask")
    cpgs = table.index[as_flags(table["mask"])] if "mask" in table else table.index
    if cpgs.empty:
        raise InputError(f"{describe(source, 'The mask')} names no CpGs.")
    return cpgs
