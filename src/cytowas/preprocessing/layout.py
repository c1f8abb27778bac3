"""Where each probe's signals are in the IDATs of one kind of array."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from cytowas.errors import InputError
from cytowas.io.arrays.idat import read_idat
from cytowas.io.arrays.idat_folder import Pair
from cytowas.io.arrays.manifest import Manifest
from cytowas.numerics import Flags, Integers
from cytowas.preprocessing.signals import GREEN, LEVELS, RED, SECOND_TYPE, Signals

FEWEST_BEADS = 3
"""The limit of wateRmelon and meffil. The scanner rejects outlying beads, which it cannot do among fewer."""
_NORMALISATION = (("NORM_C", "NORM_G", "NORMALIZATION-GREEN"), ("NORM_A", "NORM_T", "NORMALIZATION-RED"))


class _Design(NamedTuple):
    """Positions are among a green file's addresses followed by the red file's."""

    places: list[Integers]
    """Where each group of wanted readings is."""
    readers: sparse.csr_array
    """Positions × the CpG probes that use them."""


class Layout:
    """A manifest matched by address to some IDATs. It keeps the probes that every batch of chips has."""

    def __init__(self, manifest: Manifest, examples: dict[Path, pd.Index]) -> None:
        """``examples`` has the addresses in one file of each size."""
        probes, controls = manifest.probes, manifest.controls
        first_type = probes["address_b"].notna().to_numpy()
        groups = probes["address_a"], probes["address_b"][first_type], controls["address"]
        self._listed = np.concatenate([addresses.to_numpy(np.int64) for addresses in groups])
        # From here on, an address is its position in that list.
        first, second = np.arange(len(probes)), np.arange(len(probes))
        second[first_type] = len(probes) + np.arange(first_type.sum())
        control = np.arange(len(self._listed) - len(controls), len(self._listed))
        slots = {path: addresses.get_indexer(self._listed) for path, addresses in examples.items()}
        everywhere = np.all([found >= 0 for found in slots.values()], axis=0)
        present = everywhere[first] & everywhere[second]

        is_snp = probes.index.str.startswith("rs")
        cpgs, snps = present & ~is_snp, present & is_snp
        kinds = np.select([probes["color"].array == name for name in ("Grn", "Red")], [GREEN, RED], SECOND_TYPE)
        self.name, self.n_absent = manifest.name, int((~present).sum())
        self.probes: pd.DataFrame = probes[cpgs]
        self.annotation = None if manifest.annotation is None else manifest.annotation[cpgs]
        self.kinds: Integers = kinds[cpgs].astype(np.uint8)
        self.snps: pd.Index = probes.index[snps]
        self.snp_kinds: Integers = kinds[snps]
        self.controls: pd.DataFrame = controls[everywhere[control]].reset_index(drop=True)
        self.negative = np.flatnonzero(self.controls["type"] == "NEGATIVE")
        self.normalising = [np.flatnonzero(self.controls["type"].isin(types)) for types in _NORMALISATION]
        self.has_normalisation_controls = all(map(len, self.normalising))
        if 2 * len(self.negative) < (listed := (controls["type"] == "NEGATIVE").sum()):
            raise InputError(
                f"{next(iter(examples))} has only {len(self.negative):,} of the {listed:,} negative controls given "
                f"with {manifest.name}. Are they another array's?"
            )

        # Type II reads its methylated signal in green and its unmethylated in red, at one address.
        m_red, u_red = kinds == RED, kinds != GREEN
        self.red_offsets = tuple((LEVELS * red[cpgs]).astype(np.int32) for red in (m_red, u_red))
        self.snp_channels: Integers = np.array([m_red[snps], u_red[snps]], np.intp)
        self._wanted: list[tuple[Integers, Flags | int]] = []
        for rows in (cpgs, snps):
            self._wanted += [(second[rows], m_red[rows]), (first[rows], u_red[rows])]
            for channel, other in ((GREEN, rows & m_red), (RED, rows & ~u_red)):
                self._wanted.append((np.append(first[other], second[other]), channel))
        self._wanted += [(control[everywhere[control]], channel) for channel in (GREEN, RED)]
        self._designs = [
            (addresses.to_numpy(np.int32), self._locate(slots[path], slots[path], len(addresses), path))
            for path, addresses in examples.items()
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
    def is_kind(self) -> Flags:
        """(type I green, type I red and type II; probes)."""
        return np.equal.outer([GREEN, RED, SECOND_TYPE], self.kinds)

    @cached_property
    def by_kind(self) -> list[Integers]:
        """The positions of the type I green, type I red and type II probes."""
        return list(map(np.flatnonzero, self.is_kind))

    @cached_property
    def digest(self) -> str:
        """Changes when anything here that bears on a sample's result does."""
        arrays = [self._listed, *(part for wanted in self._wanted for part in wanted), *self.sex_probes]
        parts = [*(np.asarray(array).tobytes() for array in arrays), self.controls.to_csv().encode()]
        return hashlib.sha256(b"|".join(parts)).hexdigest()

    def read(self, pair: Pair) -> Signals:
        """One sample's signals."""
        green, red = read_idat(pair.green), read_idat(pair.red)
        if any(green.well) and any(red.well) and green.well != red.well:
            raise InputError(
                f"{pair.green} was scanned at {'_'.join(green.well)!r} but {pair.red} at {'_'.join(red.well)!r}."
            )
        known = (
            where
            for addresses, where in self._designs
            if np.array_equal(addresses, green.addresses) and np.array_equal(addresses, red.addresses)
        )
        places, readers = next(known, None) or self._locate(
            self._find(green.addresses, pair.green), self._find(red.addresses, pair.red), len(green.means), pair.green
        )
        means = np.concatenate([green.means, red.means])
        m, u, green_out, red_out, snp_m, snp_u, snp_green, snp_red, *controls = (means.take(at) for at in places)
        snps, has_beads, low = np.array([snp_m, snp_u], float), np.ones((2, len(self.controls)), bool), None
        if green.beads is not None and red.beads is not None:
            beads, low = np.concatenate([green.beads, red.beads]), np.zeros(len(m), bool)
            snps[beads[np.array(places[4:6])] == 0] = np.nan
            has_beads = beads[np.array(places[8:])] > 0
            low[readers[np.flatnonzero(beads < FEWEST_BEADS)].indices] = True
        out_of_band, snps_out_of_band = (green_out, red_out), (snp_green, snp_red)
        return Signals(
            self, m, u, out_of_band, snps, snps_out_of_band, np.array(controls, float), has_beads, low, green.well
        )

    def _find(self, addresses: Integers, path: Path) -> Integers:
        """The position in a file of each listed address, or -1."""
        return address_index(addresses, path).get_indexer(self._listed)

    def _locate(self, green: Integers, red: Integers, n_green: int, path: Path) -> _Design:
        slots = np.array([green, np.where(red < 0, red, red + n_green)])
        places = [slots[np.asarray(channel, np.intp), addresses] for addresses, channel in self._wanted]
        if any((place < 0).any() for place in places):
            raise InputError(
                f"{path} or its mate lacks bead addresses that other IDATs of its size have. It is damaged, or from "
                "another array."
            )
        # Both channels read the same beads, so a low count in either file holds for the address.
        addresses = np.concatenate([self._wanted[signal][0] for signal in (0, 1)])
        probes = np.tile(np.arange(len(self.probes), dtype=np.int32), 4)
        entries = np.ones(len(probes), bool), (slots[:, addresses].ravel().astype(np.int32), probes)
        return _Design(places, sparse.csr_array(entries, (2 * n_green, len(self.probes))))


def address_index(addresses: Integers, path: Path) -> pd.Index:
    """A file's addresses, for looking up."""
    index = pd.Index(addresses, dtype=np.int64)
    if not index.is_unique:
        raise InputError(f"{path} is damaged: it lists a bead address more than once.")
    return index
