"""A matrix of beta values and depths from each sample's read counts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import ARRAY_ID, base_names, look_like_cpgs
from cytowas.io.annotation.positions import build_of
from cytowas.io.sequencing.files import CountFile, by_sample
from cytowas.io.sequencing.read_counts import Counts, parse, repeats_in_words, surveyed
from cytowas.io.sequencing.sites import Sites, annotated_sites, check_positions, covered_sites
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.resources import current, require_memory, spare_memory
from cytowas.matrix.spool import Shelf, Turned
from cytowas.numerics import Floats, Integers
from cytowas.progress import track

# Measured: the work on one row of a chromosome; a CpG's name, position and one sample's reads; an annotation's row.
_PER_ROW, _PER_CPG, _PER_ANNOTATED = 70, 60, 100
# Two programs' counts of the same reads differ by the rounding of a whole percentage on each strand.
_ROUNDING = 0.01


def read_sequencing(
    paths: list[Path], annotation: pd.DataFrame | None, min_depth: int, only: pd.Index | None
) -> BlockMatrix:
    """The samples of these files, with the two strands of each CpG added together.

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
    samples = by_sample(paths)
    files = [file for group in samples.values() for file in group]
    if annotation is None:
        sites, each_file = _by_position(files)
    else:
        require_memory(_PER_ANNOTATED * len(annotation), f"Finding {counted(len(annotation), 'CpG')} in {place}")
        annotation = annotation[annotation["chr"].notna() & annotation["pos"].notna()]
        whole = annotated_sites(annotation)[0]
        annotation = annotation if only is None else annotation[base_names(annotation.index).isin(only)]
        each_file = _by_annotation(files, annotation, whole)

    tally = _Tally(np.zeros(len(sites if annotation is None else annotation), np.float32), min_depth, [])
    reads = Turned(tally.add(_one_of(group, each_file)).T for group in samples.values())
    if not (kept := tally.deepest >= min_depth).any():
        raise InputError(
            f"None of the {counted(len(kept), 'CpG')} wanted from {place} has {counted(min_depth, 'read')} in any "
            f"sample; the most is {tally.deepest.max(initial=0):.0f}. Lower --min-depth, or check the annotation."
        )
    annotation = sites.as_annotation(kept) if annotation is None else annotation[kept]
    pa.default_memory_pool().release_unused()
    tally.record(len(annotation), files, build_of(annotation))
    rows, names = np.flatnonzero(kept).astype(np.int32), pd.Index(list(samples), name="sample")
    depth = BlockMatrix(annotation.index, names, _Reads(reads, rows, as_betas=False))
    return replace(depth, source=_Reads(reads, rows, as_betas=True), depth=depth, annotation=annotation)


def _by_position(files: list[CountFile]) -> tuple[Sites, Iterator[Floats]]:
    """All covered CpGs, and each file's reads at them."""
    parsed = list(map_in_order(partial(parse, shelf=Shelf(spare_memory() / 6)), files, "Reading"))
    pa.default_memory_pool().release_unused()
    require_memory(_PER_ROW * max(file.longest for file in parsed), f"A chromosome of {files[0].path}")
    counts = [_noted(surveyed(file)) for file in parsed]
    if merged := [each for each in counts if each.parsed.file.layout.may_be_merged and not each.has_neighbours]:
        journal.note(
            f"Took the rows of {listing(each.parsed.file.path.name for each in merged)} as whole CpGs counted from 1, "
            "as Bismark writes merged strands. If they count from 0, end the names in .zero.cov."
        )
        counts = [each.as_merged() if any(each is other for other in merged) else each for each in counts]
    sites = covered_sites(counts)
    needed = _PER_ROW * max(file.longest for file in parsed) + _PER_CPG * len(sites)
    require_memory(1.5 * needed, f"Reading {counted(len(sites), 'sequenced CpG')}")
    # Each file is let go once it is read, and with the last the shelf.
    return sites, (sites.reads_of(counts.pop(0)) for _ in track(files, "Merging", len(files)))


def _by_annotation(files: list[CountFile], wanted: pd.DataFrame, whole: Sites) -> Iterator[Floats]:
    """Each file's reads at the wanted CpGs. Only the files being read are held."""
    (sites, places), threads = annotated_sites(wanted), min(current.get().threads, len(files))
    room = spare_memory() / (6 * threads)

    def read(file: CountFile) -> tuple[Floats, str]:
        parsed = parse(file, Shelf(room))
        require_memory(threads * _PER_ROW * parsed.longest, f"A chromosome of {file.path}")
        check_positions(counts := surveyed(parsed), whole, build_of(wanted))
        return sites.reads_of(counts)[places], repeats_in_words(counts) if counts.repeats else ""

    for reads, note in map_in_order(read, files, "Reading"):
        if note:
            journal.note(note)
        yield reads


def _noted(counts: Counts) -> Counts:
    if counts.repeats:
        journal.note(repeats_in_words(counts))
    return counts


def _one_of(files: list[CountFile], each_file: Iterator[Floats]) -> Floats:
    """A sample's reads. Its files must hold the same ones, though one may leave out sites that another has."""
    reads = next(each_file)
    for file in files[1:]:
        fewer, reads = sorted([reads, next(each_file)], key=lambda each: np.count_nonzero(each[:, 1]))
        if ((fewer[:, 1] > 0) & (abs(fewer - reads).max(axis=1) > _ROUNDING * reads[:, 1])).any():
            raise InputError(
                f"{files[0].path} and {file.path.name} are named for one sample, but hold different reads. Remove or "
                "rename one; or, if they are two runs in one layout, join them with cat."
            )
    return reads


@dataclass(frozen=True)
class _Tally:
    """Applies the least depth to each sample's reads, and keeps count."""

    deepest: Floats
    min_depth: int
    samples: list[tuple[int, int, float]]
    """The CpGs with reads, those with too few, and the mean depth."""

    def add(self, reads: Floats) -> Floats:
        depth = reads[:, 1]
        np.maximum(self.deepest, depth, out=self.deepest)
        found, total = int(np.count_nonzero(depth)), depth.sum(dtype=float)
        depth *= depth >= self.min_depth
        self.samples.append((found, found - int(np.count_nonzero(depth)), total / max(found, 1)))
        return reads

    def record(self, kept: int, files: Iterable[CountFile], build: str | None) -> None:
        found, shallow, depths = np.array(self.samples).T
        layouts = [file.layout.name for file in files]
        journal.count("values_below_min_depth", shallow.sum())
        journal.count("cpgs_without_reads", len(self.deepest) - kept)
        copies = f", from {len(layouts)} files that repeat some samples' reads" if len(layouts) > len(found) else ""
        journal.note(
            f"Read {counted(len(found), 'sequenced sample')} as {listing(dict.fromkeys(layouts))}{copies}, on "
            f"{build or 'an unnamed build'}. They have reads at {found.min():,.0f} to {found.max():,.0f} of "
            f"{counted(len(self.deepest), 'CpG')}, at a mean depth of {depths.min():.1f} to {depths.max():.1f}; "
            f"{counted(int(shallow.sum()), 'value')} with under {self.min_depth} reads became missing."
        )


@dataclass(frozen=True)
class _Reads:
    """Hands out rows of CpGs from columns that are each sample's methylated and total reads in turn."""

    reads: Turned
    kept: Integers
    as_betas: bool

    def __getitem__(self, rows: slice | Integers) -> Floats:
        block = self.reads[self.kept[rows]]
        methylated, depth = block[:, 0::2], block[:, 1::2]
        return methylated / np.where(depth > 0, depth, np.nan) if self.as_betas else np.ascontiguousarray(depth)
