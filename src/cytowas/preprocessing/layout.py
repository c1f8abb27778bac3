"""Where each probe's signals are in a study's IDATs, and one sample's signals."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted
from cytowas.io.idat import read_idat
from cytowas.io.idat_folder import Pair
from cytowas.io.manifest import Manifest
from cytowas.io.platforms import platform_described_by, platform_of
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
        designs = {path: read_idat(path).addresses for path in examples.values()}
        probes, controls = manifest.probes, manifest.controls
        first = probes["address_a"].to_numpy(np.int64)
        second = probes["address_b"].fillna(probes["address_a"]).to_numpy(np.int64)
        control = controls["address"].to_numpy(np.int64)
        present, controls_present = np.ones(len(probes), bool), np.ones(len(controls), bool)
        for path, addresses in designs.items():
            found = np.isin(first, addresses) & np.isin(second, addresses)
            _check_match(manifest, found, np.concatenate([first, second, control]), addresses, str(path))
            present &= found
            controls_present &= np.isin(control, addresses)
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
            *((np.sort(addresses), channel) for channel, addresses in enumerate(both)),
            *((control[negative & controls_present], channel) for channel in (GREEN, RED)),
            *((addresses, channel) for channel, addresses in enumerate(normalising)),
        ]
        self._designs = [(addresses, self._locate(addresses, addresses, path)) for path, addresses in designs.items()]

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
        arrays = [*(part for wanted in self._wanted for part in wanted), *self.sex_probes]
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
        places = next(known, None) or self._locate(green.addresses, red.addresses, pair.green)
        readings = np.concatenate([green.means, red.means])
        m, u, snp_m, snp_u, *rest = (readings.take(place) for place in places)
        snp_betas = snp_m / (snp_m.astype(float) + snp_u + _SNP_OFFSET)
        return Signals(self, m, u, (rest[0], rest[1]), (rest[2], rest[3]), (rest[4], rest[5]), snp_betas)

    def _locate(self, green: Integers, red: Integers, path: Path) -> list[Integers]:
        """Where each group of wanted readings is, among the green file's means followed by the red file's."""
        index = pd.Index(np.append(2 * green.astype(np.int64), 2 * red.astype(np.int64) + 1))
        if index.is_unique:
            places = [index.get_indexer(2 * addresses + channel) for addresses, channel in self._wanted]
            if all((place >= 0).all() for place in places):
                return places
        raise InputError(
            f"{path} or its mate repeats bead addresses, or lacks some that other IDATs of its size have. It is "
            "damaged, or from another array."
        )


def _check_match(manifest: Manifest, found: Flags, listed: Integers, addresses: Integers, idat: str) -> None:
    """Arrays reuse each other's addresses for different probes, so finding the addresses is not enough."""
    scanned, described = platform_of(len(addresses)), platform_described_by(manifest)
    if scanned and described and scanned != described:
        raise InputError(
            f"{manifest.name} is a manifest of the {described.name} array, but {idat} is from the "
            f"{scanned.name} array. "
            "Pass the right one, or leave --manifest out to download it."
        )
    is_cut_down = scanned is None and found.any() and np.isin(addresses, listed).mean() >= _LEAST_MATCH
    if found.mean() < _LEAST_MATCH and not is_cut_down:
        raise InputError(
            f"{manifest.name} is not the manifest of {idat}{f' ({scanned.name})' if scanned else ''}: only "
            f"{found.sum():,} of its {len(found):,} probes have their addresses there."
        )
