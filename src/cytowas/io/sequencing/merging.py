"""A matrix of beta values and depths from each sample's read counts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cytowas import journal
from cytowas.errors import InputError, counted
from cytowas.io.annotation.cpg_ids import ARRAY_ID, base_names, look_like_cpgs
from cytowas.io.annotation.genome import build_that_fits, loci, positions_of
from cytowas.io.annotation.positions import build_of
from cytowas.io.sequencing.read_counts import ENDING, Counts, read_counts
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.spool import Spool
from cytowas.numerics import Floats, Integers

# Shifts in bases, too long to reach a CpG's own reads. They show how many sites match by chance.
_DECOYS = (-11, -6, 7, 12)
# A few regions have the same coordinates in two builds.
_COINCIDENT = 0.02


class _Sample(NamedTuple):
    methylated: Floats
    depth: Floats
    found: int
    mean_depth: float


def count_files(path: Path) -> list[Path]:
    """The sequencing files in a folder, or the path itself if it is one."""
    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    return [p for p in paths if ENDING.search(p.name) and p.is_file() and not p.name.startswith(".")]


def read_sequencing(
    paths: list[Path], annotation: pd.DataFrame | None, min_depth: int, only: pd.Index | None
) -> BlockMatrix:
    """One sample for each file, with the two strands of each CpG added together.

    With an ``annotation`` the rows are its CpGs; without one they are named by position, as ``chr1:10469``.
    A value with fewer than ``min_depth`` reads is missing, and a row with no value at all is left out.
    """
    place = paths[0].parent if len(paths) > 1 else paths[0]
    if annotation is not None and "pos" not in annotation:
        raise InputError(f"The annotation has no positions (chr and pos), so it cannot name the CpGs in {place}.")
    if annotation is None and only is not None and look_like_cpgs(only, ARRAY_ID):
        raise InputError(
            f"{place} has positions, but the panel names its CpGs by array ID ({only[0]}). Pass --annotation with "
            "a manifest, or a table of probe_id, chr and pos, on the build that the reads were aligned to."
        )
    known = annotation if annotation is not None else _named_by_position(paths)
    sites = loci(known["chr"], known["pos"])
    rows = np.flatnonzero((sites >= 0) & (True if only is None else base_names(known.index).isin(only)))
    check = partial(_check_build, sites=np.unique(sites[sites >= 0]), build=build_of(known))

    def read(path: Path) -> _Sample:
        counts = read_counts(path)
        if annotation is not None:
            check(counts, path)
        methylated, depth = _reads_at(counts, sites[rows])
        found = int(np.count_nonzero(depth))
        return _Sample(methylated, depth, found, depth.sum() / max(found, 1))

    reads, deepest, facts, shallow = Spool(len(rows)), np.zeros(len(rows)), [], 0
    for sample in map_in_order(read, paths, "Reading"):
        shallow += int((sample.depth < min_depth).sum()) - (len(rows) - sample.found)
        reads.append(np.array([sample.methylated, np.where(sample.depth < min_depth, 0, sample.depth)], np.float32))
        np.maximum(deepest, sample.depth, out=deepest)
        facts.append((sample.found, sample.mean_depth))
    kept = np.flatnonzero(deepest >= min_depth)
    if not len(kept):
        raise InputError(
            f"None of the {counted(len(rows), 'CpG')} wanted from {place} has {counted(min_depth, 'read')} in any "
            f"sample; the most is {deepest.max(initial=0):.0f}. Lower --min-depth, or check the annotation."
        )
    _record(facts, len(rows), len(kept), shallow, min_depth, build_of(known))
    cpgs, samples = known.index[rows[kept]], pd.Index([ENDING.sub("", path.name) for path in paths], name="sample")
    betas, depth = (_Reads(reads, len(paths), kept, as_betas) for as_betas in (True, False))
    return BlockMatrix(cpgs, samples, betas, depth=BlockMatrix(cpgs, samples, depth), annotation=known.iloc[rows[kept]])


@dataclass(frozen=True)
class _Reads:
    """Hands out rows of CpGs from a spool that has each sample's methylated and total reads."""

    spool: Spool
    n_samples: int
    kept: Integers
    as_betas: bool

    def __getitem__(self, rows: slice | Integers) -> Floats:
        wanted = self.kept[rows]
        methylated, depth = np.stack(
            [self.spool[2 * i : 2 * i + 2][:, wanted] for i in range(self.n_samples)], -1
        ).astype(float)
        return methylated / np.where(depth > 0, depth, np.nan) if self.as_betas else depth


def _reads_at(counts: Counts, sites: Integers) -> Floats:
    """Methylated and total reads, (2, sites), from both strands."""
    reads = np.zeros((2, len(sites)))
    for shift in (0,) if counts.stranded else (0, 1):
        nearest = np.minimum(np.searchsorted(counts.sites, sites + shift), len(counts.sites) - 1)
        reads += (counts.sites[nearest] == sites + shift) * np.array(
            [counts.methylated[nearest], counts.depth[nearest]]
        )
    return reads


def _check_build(counts: Counts, path: Path, sites: Integers, build: str | None) -> None:
    found, *decoys = (np.count_nonzero(_reads_at(counts, sites + shift)[1]) for shift in (0, *_DECOYS))
    if found > 2 * np.mean(decoys) + _COINCIDENT * min(len(sites), len(counts.sites)):
        return
    own = build_that_fits(counts.sites)
    raise InputError(
        f"{path} has reads at only {found:,} of the annotation's {len(sites):,} positions, where chance would give "
        f"about {np.mean(decoys):,.0f}. It has {counted(len(counts.sites), 'position')}, at a mean depth of "
        f"{counts.depth.mean():.1f}{f', which fit {own}' if own else ''}; the annotation is on "
        f"{build or 'a build that it does not name'}. Give an --annotation on the build that the reads were aligned to."
    )


def _named_by_position(paths: list[Path]) -> pd.DataFrame:
    """An annotation of every CpG that any file has."""
    stranded = []

    def each_file() -> Iterable[Integers]:
        for counts in map_in_order(read_counts, paths, "Finding CpGs"):
            stranded.append(counts.stranded)
            yield counts.sites

    sites = reduce(_union, each_file())
    if not all(stranded):
        # Consecutive positions alternate C and G.
        index = np.arange(len(sites))
        run_start = np.maximum.accumulate(np.where(np.diff(sites, prepend=-2) == 1, 0, index))
        sites = sites[(index - run_start) % 2 == 0]
    annotation = positions_of(sites)
    parts = (pa.array(annotation[column]).cast(pa.string()) for column in ("chr", "pos"))
    annotation.index = pd.Index(pc.binary_join_element_wise(*parts, ":"), dtype=str, name="cpg")
    annotation.attrs["build"] = build_that_fits(sites)
    return annotation


def _union(first: Integers, second: Integers) -> Integers:
    # A stable sort merges two sorted runs in linear time.
    both = np.sort(np.concatenate([first, second]), kind="stable")
    return both[np.diff(both, prepend=-1) > 0]


def _record(
    facts: list[tuple[int, float]], wanted: int, kept: int, shallow: int, least: int, build: str | None
) -> None:
    found, depths = np.array(facts).T
    journal.count("values_below_min_depth", shallow)
    journal.count("cpgs_without_reads", wanted - kept)
    journal.note(
        f"Read {counted(len(facts), 'sequenced sample')} on {build or 'an unnamed build'}. They have reads at "
        f"{found.min():,.0f} to {found.max():,.0f} of {counted(wanted, 'CpG')}, at a mean depth of {depths.min():.1f} "
        f"to {depths.max():.1f}; {counted(shallow, 'value')} with under {least} reads became missing."
    )
