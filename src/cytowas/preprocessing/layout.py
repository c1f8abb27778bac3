"""Where each probe's signals are in a study's IDATs, and one sample's signals."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted
from cytowas.io.arrays.idat import read_idat
from cytowas.io.arrays.idat_folder import Pair
from cytowas.io.arrays.manifest import Manifest
from cytowas.io.arrays.platforms import platform_described_by, platform_of
from cytowas.numerics import Flags, Floats, Integers

LEVELS = 2**16
"""The intensities that a scanner can report."""
GREEN, RED, SECOND_TYPE = 0, 1, 2
"""The channels, which are also the kinds of type I probe; and the third kind of probe."""

_NORMALISATION = (("NORM_C", "NORM_G", "NORMALIZATION-GREEN"), ("NORM_A", "NORM_T", "NORMALIZATION-RED"))
_LEAST_MATCH = 0.9
_SNP_OFFSET = 100


class UnusableSampleError(Exception):
    """A sample whose signal is too degenerate to normalise, as from an empty well."""


@dataclass(frozen=True, eq=False)
class Signals:
    """One sample's raw intensities. Pairs are (green, red), except as noted."""

    layout: "Layout"
    methylated: Integers
    unmethylated: Integers
    out_of_band: tuple[Integers, Integers]
    """What each channel reads at the type I probes of the other colour."""
    negatives: tuple[Integers, Integers]
    normalisation: tuple[Integers, Integers]
    snp_betas: Floats

    @cached_property
    def levels(self) -> tuple[Integers, Integers]:
        """The methylated and unmethylated signals as positions in a (channels, LEVELS) table."""
        methylated, unmethylated = self.layout.red_offsets
        return np.add(self.methylated, methylated, dtype=np.intp), np.add(
            self.unmethylated, unmethylated, dtype=np.intp
        )

    @cached_property
    def counts(self) -> Integers:
        """How often each intensity occurs: (methylated and unmethylated, channels, LEVELS)."""
        return np.array([np.bincount(levels, minlength=2 * LEVELS) for levels in self.levels]).reshape(2, 2, LEVELS)

    def corrected(self, table: Floats) -> tuple[Floats, Floats]:
        """The two signals after a correction that a (channels, LEVELS) table gives for every intensity."""
        return table.take(self.levels[0]), table.take(self.levels[1])


class Layout:
    """A manifest matched by address to a study's IDATs. It keeps the probes that every batch of chips has."""

    def __init__(self, manifest: Manifest, pairs: list[Pair]) -> None:
        examples = {pair.n_addresses: pair.green for pair in reversed(pairs)}
        probes, controls = manifest.probes, manifest.controls
        first_type = probes["address_b"].notna().to_numpy()
        groups = probes["address_a"], probes["address_b"][first_type], controls["address"]
        self._listed = np.concatenate([addresses.to_numpy(np.int64) for addresses in groups])
        # From here on, an address is its position in that list.
        first, second = np.arange(len(probes)), np.arange(len(probes))
        second[first_type] = len(probes) + np.arange(first_type.sum())
        control = np.arange(len(self._listed) - len(controls), len(self._listed))
        designs, everywhere = [], np.ones(len(self._listed), bool)
        for path in examples.values():
            addresses = read_idat(path).addresses
            slots = self._find(addresses, path)
            found = slots >= 0
            _check_match(manifest, found[first] & found[second], found.sum(), len(addresses), path)
            designs.append((addresses, slots, path))
            everywhere &= found
        present, controls_present = everywhere[first] & everywhere[second], everywhere[control]
        negative = (controls["type"] == "NEGATIVE").to_numpy()
        if 2 * (negative & controls_present).sum() < negative.sum():
            raise InputError(
                f"{pairs[0].green} has only {(negative & controls_present).sum():,} of the {negative.sum():,} negative "
                f"controls given with {manifest.name}. Are they another array's?"
            )
        journal.count("probes_absent_from_idats", (~present).sum())
        if not present.all():
            journal.note(f"Left out {counted((~present).sum(), 'probe')} of the manifest that some IDATs lack.")

        is_snp = probes.index.str.startswith("rs")
        cpgs, snps = present & ~is_snp, present & is_snp
        kinds = probes["color"].map({"Grn": GREEN, "Red": RED}).fillna(SECOND_TYPE).to_numpy(np.uint8)
        self.manifest = manifest
        self.probes: pd.DataFrame = probes[cpgs]
        self.annotation = None if manifest.annotation is None else manifest.annotation[cpgs]
        self.kinds: Integers = kinds[cpgs]
        self.snps: pd.Index = probes.index[snps]
        self.n_negatives = int((negative & controls_present).sum())

        # Type II reads its methylated signal in green and its unmethylated in red, at one address.
        m_red, u_red = kinds == RED, kinds != GREEN
        self.red_offsets = tuple((LEVELS * red[cpgs]).astype(np.int32) for red in (m_red, u_red))
        both = [np.append(first[chosen], second[chosen]) for chosen in (cpgs & m_red, cpgs & ~u_red)]
        normalising = [control[controls_present & controls["type"].isin(types)] for types in _NORMALISATION]
        self.has_normalisation_controls = all(map(len, normalising))
        self._wanted: list[tuple[Integers, Flags | int]] = [
            *(
                (address[rows], red[rows])
                for rows in (cpgs, snps)
                for address, red in ((second, m_red), (first, u_red))
            ),
            *((addresses, channel) for channel, addresses in enumerate(both)),
            *((control[negative & controls_present], channel) for channel in (GREEN, RED)),
            *((addresses, channel) for channel, addresses in enumerate(normalising)),
        ]
        self._designs = [
            (addresses, self._locate(slots, slots, len(addresses), path)) for addresses, slots, path in designs
        ]

    def on_chromosome(self, name: str) -> Flags:
        """Which probes are known to be on a chromosome."""
        if self.annotation is None or "chr" not in self.annotation:
            return np.zeros(len(self.probes), bool)
        return (self.annotation["chr"] == name).to_numpy()

    @cached_property
    def sex_probes(self) -> tuple[Integers, Integers]:
        """The positions of the probes on X and on Y."""
        return np.flatnonzero(self.on_chromosome("chrX")), np.flatnonzero(self.on_chromosome("chrY"))

    @cached_property
    def digest(self) -> str:
        """Changes when anything here that bears on a sample's result does."""
        arrays = [self._listed, *(part for wanted in self._wanted for part in wanted), *self.sex_probes]
        return hashlib.sha256(b"|".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()

    def read(self, pair: Pair) -> Signals:
        """One sample's signals."""
        green, red = read_idat(pair.green), read_idat(pair.red)
        if green.well and red.well and green.well != red.well:
            raise InputError(f"{pair.green} was scanned at {green.well!r} but {pair.red} at {red.well!r}.")
        known = (
            where
            for addresses, where in self._designs
            if np.array_equal(addresses, green.addresses) and np.array_equal(addresses, red.addresses)
        )
        places = next(known, None) or self._locate(
            self._find(green.addresses, pair.green), self._find(red.addresses, pair.red), len(green.means), pair.green
        )
        readings = np.concatenate([green.means, red.means])
        m, u, snp_m, snp_u, *rest = (readings.take(place) for place in places)
        snp_betas = snp_m / (snp_m.astype(float) + snp_u + _SNP_OFFSET)
        return Signals(self, m, u, (rest[0], rest[1]), (rest[2], rest[3]), (rest[4], rest[5]), snp_betas)

    def _find(self, addresses: Integers, path: Path) -> Integers:
        """The position in a file of each listed address, or -1."""
        index = pd.Index(addresses, dtype=np.int64)
        if not index.is_unique:
            raise InputError(f"{path} is damaged: it lists a bead address more than once.")
        return index.get_indexer(self._listed)

    def _locate(self, green: Integers, red: Integers, n_green: int, path: Path) -> list[Integers]:
        """Where each group of wanted readings is, among the green file's means followed by the red file's."""
        slots = np.array([green, np.where(red < 0, red, red + n_green)])
        places = [slots[np.asarray(channel, np.intp), addresses] for addresses, channel in self._wanted]
        if any((place < 0).any() for place in places):
            raise InputError(
                f"{path} or its mate lacks bead addresses that other IDATs of its size have. It is damaged, or from "
                "another array."
            )
        return places


def _check_match(manifest: Manifest, found: Flags, n_listed: int, n_addresses: int, idat: Path) -> None:
    """Arrays reuse each other's addresses for different probes, so finding the addresses is not enough."""
    scanned, described = platform_of(n_addresses), platform_described_by(manifest)
    if scanned and described and scanned != described:
        raise InputError(
            f"{manifest.name} is a manifest of the {described.name} array, but {idat} is from the "
            f"{scanned.name} array. "
            "Pass the right one, or leave --manifest out to download it."
        )
    is_cut_down = scanned is None and found.any() and n_listed >= _LEAST_MATCH * n_addresses
    if found.mean() < _LEAST_MATCH and not is_cut_down:
        raise InputError(
            f"{manifest.name} is not the manifest of {idat}{f' ({scanned.name})' if scanned else ''}: only "
            f"{found.sum():,} of its {len(found):,} probes have their addresses there."
        )
