"""The share of a sample's DNA that is another person's, from the rs probes.

With genotypes g and h (0, ½ or 1) for the person and the contaminant, a probe's allele fraction is
(1 − c)·g + c·h for a share c. The genotypes are unknown, so they are summed out under Hardy–Weinberg proportions at
frequency ½, near which Illumina chose these SNPs. c maximises the likelihood.

Three things also move allele fractions, and are in the model so that they are not taken for a second person:

- Background, which draws a dim probe towards ½. It is subtracted, and its noise enters each probe's variance.
- Signal from the absent allele, which moves every homozygote alike. A contaminant moves only those where it differs.
- Allelic imbalance, from little DNA or from a tumour's copy number, which scatters heterozygotes alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from cytowas.numerics import Floats
from cytowas.preprocessing.signals import Signals

FEWEST_SNPS, MOST_SNPS = 20, 500
_SHARES = np.arange(51) / 100
_LEAKS = np.array([0, 0.01, 0.02, 0.03, 0.04])
"""The absent allele's share of a homozygote's signal: about 0.02 on real arrays."""
_LEAKINESS = ((0.8, 1), (0.2, 2.5))
"""Probes differ in that, with a long upper tail: the share of probes at each multiple of the mean and SD."""
_IMBALANCES = np.array([0.04, 0.08, 0.16])
"""The SD of a heterozygote's allele fraction."""
# A homozygote's SD is this much from probe to probe, and grows by this part of its shift towards the other allele.
_PROBE_SD, _SHIFT_SD = 0.015, 0.2
_OUTLIERS = 0.03
"""The prior share of probes that follow no genotype, and are uniform."""
_GENOTYPES, _PRIOR = np.array([0, 0.5, 1]), np.array([0.25, 0.5, 0.25])
_MOST_NOISE = 0.125
"""Of an allele fraction: with more, neighbouring genotypes are under 4 SDs apart."""


class Alleles(NamedTuple):
    """For each rs probe, the methylated channel's share of the signal above background, and its noise.

    Both are missing where the probe is too dim to tell genotypes apart.
    """

    fractions: Floats
    noise: Floats


def allele_fractions(signals: Signals) -> Alleles:
    """Correct the rs probes for background and dye bias."""
    channels, (level, sd) = signals.layout.snp_channels, signals.background
    above, noise = (signals.snps - level[channels]) * signals.gains[channels], (sd * signals.gains)[channels]
    total = above.sum(axis=0)
    total[~(total * _MOST_NOISE > noise.max(axis=0))] = np.nan
    fractions = above[0] / total
    return Alleles(fractions, np.hypot(noise[0] * (1 - fractions), noise[1] * fractions) / total)


def contamination(alleles: Alleles) -> tuple[float, float]:
    """The share, from 0 to ½, and the p-value of the likelihood-ratio test against 0; missing with too few probes."""
    usable = np.flatnonzero(~np.isnan(alleles.fractions))
    if len(usable) < FEWEST_SNPS:
        return np.nan, np.nan
    usable = usable[:: (len(usable) - 1) // MOST_SNPS + 1]
    fractions, noise = (values[usable].astype(np.float32) for values in alleles)

    def density(means: Floats, sds: Floats, at: Floats) -> Floats:
        """Summed over the contaminant's genotypes, the first axis: (shares, nuisance values, probes)."""
        variances = (sds**2).astype(np.float32)[..., None] + noise**2
        heights = np.exp(np.maximum(-0.5 * (at - means.astype(np.float32)[..., None]) ** 2 / variances, -30))
        return np.tensordot(_PRIOR.astype(np.float32), heights / np.sqrt(2 * np.pi * variances), 1)

    shifts = np.multiply.outer(_GENOTYPES, _SHARES)[..., None]
    # The two homozygotes mirror each other, and a probe can be near only one of them.
    minor = np.minimum(fractions, 1 - fractions)
    homozygous = sum(
        weight * density(scale * _LEAKS * (1 - 2 * shifts) + shifts, scale * _PROBE_SD + _SHIFT_SD * shifts, minor)
        for weight, scale in _LEAKINESS
    )
    heterozygous = density((1 - _SHARES[:, None]) / 2 + shifts, _IMBALANCES, fractions)
    either = 0.25 * np.asarray(homozygous)[:, :, None] + 0.5 * heterozygous[:, None]
    profile = np.log(_OUTLIERS + (1 - _OUTLIERS) * either).sum(axis=-1).max(axis=(1, 2)).astype(float)
    best = profile.argmax()
    return _SHARES[best], special.ndtr(-np.sqrt(2 * (profile[best] - profile[0])))
