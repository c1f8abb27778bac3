"""Sorts a study's IDATs into kinds of array, each with its manifest."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted
from cytowas.io import Source
from cytowas.io.arrays.idat import read_idat
from cytowas.io.arrays.idat_folder import Pair
from cytowas.io.arrays.manifest import Manifest, read_controls, read_manifest
from cytowas.io.arrays.platforms import official_manifest, platform_described_by, platform_named, platform_of
from cytowas.numerics import Flags, Integers
from cytowas.preprocessing.layout import Layout, address_index

_LEAST_MATCH = 0.9


class Kind(NamedTuple):
    """The samples that one manifest describes."""

    array: str | None
    """The array's name, if it is a known one."""
    layout: Layout
    samples: Integers
    """Their positions in the study."""

    @property
    def label(self) -> str:
        return self.array or Path(self.layout.name).name


class _Example(NamedTuple):
    path: Path
    addresses: pd.Index

    def has(self, addresses: pd.Series) -> Flags:
        return self.addresses.get_indexer(addresses.to_numpy(np.int64)) >= 0


def sort_into_kinds(pairs: list[Pair], manifests: Sequence[Source], controls: Sequence[Source]) -> list[Kind]:
    """The kinds of array, the commonest first.

    Manifests and tables of controls are matched to files by their addresses, so their order does not matter. A known
    array for which none is given gets Illumina's manifest.
    """
    if controls and all(map(platform_named, manifests)):
        raise InputError("--controls goes with a plain probe table. Pass that as --manifest.")
    tables = [read_controls(source) for source in controls]
    given = [official_manifest(p) if (p := platform_named(source)) else read_manifest(source) for source in manifests]
    paths = {pair.n_addresses: pair.green for pair in reversed(pairs)}
    examples = {size: _Example(path, address_index(read_idat(path).addresses, path)) for size, path in paths.items()}
    fits = {size: [_fit(manifest, tables, example) for manifest in given] for size, example in examples.items()}
    unused = [number for number in range(len(given)) if all(fit[number].objection for fit in fits.values())]

    groups: dict[object, tuple[Manifest, list[int]]] = {}
    for size, fit in fits.items():
        platform = platform_of(size)
        if usable := [number for number in range(len(given)) if not fit[number].objection]:
            best = max(usable, key=lambda number: fit[number].n_listed)
            groups.setdefault((best, platform), (fit[best].manifest, []))[1].append(size)
        elif unused:
            raise InputError(fit[unused[0]].objection)
        elif platform is None:
            raise InputError(
                f"{paths[size]} has {size:,} bead addresses, which fits no known array. Pass its manifest with "
                "--manifest."
            )
        else:
            official = groups[platform][0] if platform in groups else official_manifest(platform)
            if objection := _fit(official, [], examples[size]).objection:
                raise InputError(objection)
            groups.setdefault(platform, (official, []))[1].append(size)

    kinds = []
    for manifest, sizes in groups.values():
        layout = Layout(manifest, dict(examples[size] for size in sizes))
        platform = platform_of(sizes[0])
        samples = np.flatnonzero([pair.n_addresses in sizes for pair in pairs])
        kinds.append(Kind(platform.name if platform else None, layout, samples))
        if layout.n_absent:
            journal.note(f"Left out {counted(layout.n_absent, 'probe')} of {layout.name} that some IDATs lack.")
    journal.count("probes_absent_from_idats", sum(kind.layout.n_absent for kind in kinds))
    return sorted(kinds, key=lambda kind: (-len(kind.samples), kind.samples[0]))


class _Fit(NamedTuple):
    manifest: Manifest
    """With the controls that suit the file."""
    n_listed: int
    """How many of the file's addresses it accounts for."""
    objection: str


def _fit(manifest: Manifest, tables: list[pd.DataFrame], example: _Example) -> _Fit:
    """Arrays reuse each other's addresses for different probes, so finding the addresses is not enough."""
    choices = [table for table in (*tables, manifest.controls) if (table["type"] == "NEGATIVE").any()]
    if not choices:
        raise InputError(
            f"{manifest.name} lists no negative controls. Give Illumina's whole manifest, or pass --controls with a "
            "table of address, type and name."
        )
    controls = max(choices, key=lambda table: example.has(table["address"]).mean())
    first_type = manifest.probes["address_b"].notna().to_numpy()
    found, seconds = example.has(manifest.probes["address_a"]), example.has(manifest.probes["address_b"].dropna())
    n_listed = found.sum() + seconds.sum() + example.has(controls["address"]).sum()
    found[first_type] &= seconds
    scanned, described = platform_of(len(example.addresses)), platform_described_by(manifest)
    is_cut_down = scanned is None and found.any() and n_listed >= _LEAST_MATCH * len(example.addresses)
    objection = ""
    if scanned and described and scanned != described:
        objection = (
            f"{manifest.name} is a manifest of the {described.name} array, but {example.path} is from the "
            f"{scanned.name} array. Pass the right one, or leave --manifest out to download it."
        )
    elif found.mean() < _LEAST_MATCH and not is_cut_down:
        objection = (
            f"{manifest.name} is not the manifest of {example.path}{f' ({scanned.name})' if scanned else ''}: only "
            f"{found.sum():,} of its {len(found):,} probes have their addresses there."
        )
    return _Fit(replace(manifest, controls=controls), n_listed, objection)
