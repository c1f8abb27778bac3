"""One array's raw readings, arranged by probe."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cytowas.numerics import Flags, Floats, Integers
from cytowas.preprocessing.tallies import Tally, median_and_mad

if TYPE_CHECKING:
    from cytowas.preprocessing.layout import Layout

LEVELS = 2**16
"""The intensities that a scanner can report."""
GREEN, RED, SECOND_TYPE = 0, 1, 2
"""The channels, which are also the kinds of type I probe; and the third kind of probe."""
BETA_OFFSET = 100
"""What GenomeStudio adds to the denominator of beta, as minfi does for rs probes and after funnorm."""


class UnusableSampleError(Exception):
    """A sample whose signal is too degenerate to normalise, as from an empty well."""


@dataclass(frozen=True, eq=False)
class Intensities:
    """The methylated and unmethylated signal of each CpG probe."""

    layout: "Layout"
    methylated: Integers
    unmethylated: Integers

    @cached_property
    def levels(self) -> list[Integers]:
        """The two signals as positions in a (channels, LEVELS) table."""
        pairs = zip((self.methylated, self.unmethylated), self.layout.red_offsets, strict=True)
        return [np.add(signal, offsets, dtype=np.intp) for signal, offsets in pairs]

    @cached_property
    def counts(self) -> list[Integers]:
        """For each of the two signals, how often each intensity occurs: (channels, LEVELS)."""
        return [np.bincount(levels, minlength=2 * LEVELS).reshape(2, LEVELS) for levels in self.levels]

    @cached_property
    def total(self) -> Integers:
        """Their sum, which can pass 65,535."""
        return np.add(self.methylated, self.unmethylated, dtype=np.int32)

    def corrected(self, table: Floats) -> tuple[Floats, Floats]:
        """The two signals after a correction that a (channels, LEVELS) table gives for every intensity."""
        return table.take(self.levels[0]), table.take(self.levels[1])


class Background(NamedTuple):
    """The negative controls' median and MAD, each as (green, red)."""

    level: Floats
    sd: Floats


@dataclass(frozen=True, eq=False)
class Signals(Intensities):
    """All that is used of a pair of IDATs. Pairs are (green, red)."""

    out_of_band: tuple[Integers, Integers]
    """What each channel reads at the type I probes of the other colour: every address A, and then every B."""
    snps: Floats
    """The rs probes: (methylated and unmethylated, probes), missing where an address has no beads."""
    snps_out_of_band: tuple[Integers, Integers]
    controls: Floats
    """(channels, controls). A control with no beads reads 0."""
    control_has_beads: Flags
    low_beads: Flags | None
    """Which probes have too few beads at an address, if the files count beads."""
    well: tuple[str, str]

    @property
    def negatives(self) -> Floats:
        """(channels, negative controls)."""
        return self.controls[:, self.layout.negative]

    @property
    def normalisation(self) -> list[Floats]:
        """Each channel's reading of its own normalisation controls."""
        return [readings[own] for readings, own in zip(self.controls, self.layout.normalising, strict=True)]

    @cached_property
    def background(self) -> Background:
        return Background(*np.transpose([median_and_mad(negatives) for negatives in self.negatives]))

    @cached_property
    def out_of_band_tallies(self) -> list[Tally]:
        return [Tally.of(readings) for readings in self.out_of_band]

    @cached_property
    def gains(self) -> Floats:
        """The factors that put (green, red) readings above background on the green channel's scale."""
        if not self.layout.has_normalisation_controls:
            return np.ones(2)
        above = [controls.mean() for controls in self.normalisation] - self.background.level
        return above[GREEN] / above if (above > 0).all() else np.ones(2)

    @property
    def snp_betas(self) -> Floats:
        """The rs probes' raw beta values, as minfi's ``getSnpBeta``."""
        methylated, unmethylated = np.nan_to_num(self.snps)
        return methylated / (methylated + unmethylated + BETA_OFFSET)
