"""Which CpGs the reads belong to: those of an annotation, or all that any file covers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cytowas import journal
from cytowas.errors import InputError, counted
from cytowas.io.annotation.genome import CHROMOSOMES, build_that_fits, loci
from cytowas.io.sequencing.read_counts import Counts
from cytowas.numerics import Flags, Floats, Integers

_NAMES = list(CHROMOSOMES.categories)
# Shifts in bases, too long to reach a CpG's own reads. They show how many sites match by chance.
_DECOYS = (-11, -6, 7, 12)
# A few regions have the same coordinates in two builds.
_COINCIDENT = 0.02
# Positions that are one base out meet at most half as many rows as the right ones. This is midway, as a ratio.
_MORE_ROWS = 2**0.5


@dataclass(frozen=True)
class Sites:
    """CpGs in genome order."""

    positions: list[Integers]
    """Of each C, for each of :data:`cytowas.io.annotation.genome.CHROMOSOMES`."""

    def __len__(self) -> int:
        return sum(map(len, self.positions))

    def chromosomes(self) -> Iterator[tuple[int, Integers, slice]]:
        """The code, positions and place among all the sites, of each chromosome that has any."""
        ends = np.cumsum([0, *map(len, self.positions)])
        for code, (start, end) in enumerate(pairwise(ends)):
            if end > start:
                yield code, self.positions[code], slice(start, end)

    def reads_of(self, counts: Counts) -> Floats:
        """Methylated and total reads from both strands, (sites, 2)."""
        reads = np.zeros((len(self), 2), np.float32)
        for code, wanted, place in self.chromosomes():
            positions, found = counts.on(code)
            for shift in _shifts(counts) if len(positions) else ():
                nearest, matched = _look_up(positions, wanted + shift)
                for column in range(2):
                    reads[place, column] += found[column].take(nearest) * matched
        return reads

    def as_annotation(self, kept: Flags) -> pd.DataFrame:
        """The ``chr`` and ``pos`` of the kept sites, which are named like ``chr1:10469``."""
        positions = {code: every[kept[place]] for code, every, place in self.chromosomes()}
        names = [
            pc.binary_replace_slice(pa.array(bases).cast(pa.large_string()), 0, 0, f"{_NAMES[code]}:")
            for code, bases in positions.items()
        ]
        codes = np.repeat(np.array(list(positions), np.int8), [len(bases) for bases in positions.values()])
        bases = np.concatenate(list(positions.values()), dtype=np.int64)
        columns = {
            "chr": pd.Categorical.from_codes(codes, dtype=CHROMOSOMES),
            "pos": pd.arrays.IntegerArray(bases, np.zeros(len(bases), bool)),
        }
        annotation = pd.DataFrame(columns, pd.Index(pa.chunked_array(names), dtype=str, name="cpg"), copy=False)
        annotation.attrs["build"] = _build({code: every[-1] for code, every, _ in self.chromosomes()})
        return annotation


def annotated_sites(annotation: pd.DataFrame) -> tuple[Sites, Integers]:
    """The distinct positions of an annotation whose rows all have one, and each row's place among them."""
    _, first, places = np.unique(loci(annotation["chr"], annotation["pos"]), return_index=True, return_inverse=True)
    codes, bases = annotation["chr"].cat.codes.to_numpy()[first], annotation["pos"].to_numpy(np.int64)[first]
    return Sites(np.split(bases, np.searchsorted(codes, np.arange(1, len(_NAMES))))), places


def covered_sites(files: list[Counts]) -> Sites:
    """Every CpG that any file has."""
    chromosomes, uncertain = [], 0
    for code in range(len(_NAMES)):
        known: Integers = np.empty(0, np.int32)
        loose = known
        for counts in files:
            positions = counts.on(code)[0]
            if counts.paired and (np.diff(positions) == 1).any():
                raise InputError(
                    f"{counts.parsed.file.path} is {counts.parsed.file.layout.name} with cytosines outside CpGs. Keep "
                    "only the CpGs, or pick them out with --annotation."
                )
            known, loose = (_union(known, positions), loose) if counts.paired else (known, _union(loose, positions))
        if len(known):
            loose = loose[~(_look_up(known, loose)[1] | _look_up(known, loose - 1)[1])]
        # What no file with strands explains is paired off: consecutive positions alternate C and G.
        starts = np.flatnonzero(np.diff(loose, prepend=-2) != 1)
        lengths = np.diff(starts, append=len(loose))
        uncertain += int((lengths[(lengths > 1) & (lengths % 2 == 1)] // 2 + 1).sum())
        chromosomes.append(_union(known, loose[(np.arange(len(loose)) - np.repeat(starts, lengths)) % 2 == 0]))
    if uncertain:
        journal.count("cpgs_paired_by_guess", uncertain)
        journal.warn(
            f"{counted(uncertain, 'CpG')} lie in runs such as CGCG where no sample covers one of the end bases, so "
            "their strands may be paired wrongly. --annotation, or files with a strand column, would settle it."
        )
    return Sites(chromosomes)


def check_positions(counts: Counts, sites: Sites, build: str | None) -> None:
    """Refuse a file that is one base out from the annotation's sites, or on another build."""
    rows, found = dict.fromkeys((-1, 0, 1), 0), dict.fromkeys((0, *_DECOYS), 0)
    n_positions, depth, furthest = 0, 0.0, {}
    for code in counts.parsed.parts:
        positions, reads = counts.on(code)
        n_positions, depth, furthest[code] = n_positions + len(positions), depth + reads[1].sum(), positions[-1]
        for offset in {*rows, *found}:
            matched = [_look_up(positions, sites.positions[code] + offset + shift)[1] for shift in _shifts(counts)]
            if offset in rows:
                rows[offset] += int(np.count_nonzero(matched))
            if offset in found:
                found[offset] += int(np.any(matched, axis=0).sum())
    file, chance = counts.parsed.file, np.mean([found[offset] for offset in _DECOYS])
    beyond_chance = 2 * chance + _COINCIDENT * min(len(sites), n_positions)
    best = max(rows, key=lambda offset: rows[offset])
    if rows[best] > max(_MORE_ROWS * rows[0], len(_shifts(counts)) * beyond_chance / 2):
        raise InputError(
            f"{file.path}, read as {file.layout.name}, has {rows[0]:,} rows at the annotation's CpGs but "
            f"{rows[best]:,} one base {'before' if best < 0 else 'after'} them. One of the two counts its positions "
            "in an unusual way. A cytosine report must not count from 0, and an annotation gives the C, from 1."
        )
    if found[0] <= beyond_chance:
        own = _build(furthest)
        raise InputError(
            f"{file.path} has reads at only {found[0]:,} of the annotation's {len(sites):,} positions, where chance "
            f"would give about {chance:,.0f}. It has {counted(n_positions, 'position')}, at a mean depth of "
            f"{depth / n_positions:.1f}{f', which fit {own}' if own else ''}; the annotation is on "
            f"{build or 'a build that it does not name'}. Give an --annotation on the build that the reads were "
            "aligned to."
        )


def _shifts(counts: Counts) -> tuple[int, ...]:
    """Where a CpG's reads may be, from its C."""
    return (0,) if counts.paired else (0, 1)


def _look_up(positions: Integers, wanted: Integers) -> tuple[Integers, Flags]:
    nearest = np.searchsorted(positions, wanted).clip(max=len(positions) - 1)
    return nearest, positions[nearest] == wanted


def _union(first: Integers, second: Integers) -> Integers:
    # A stable sort merges two sorted runs in linear time.
    both = np.sort(np.concatenate([first, second]), kind="stable")
    return both[np.diff(both, prepend=-1) > 0]


def _build(furthest: dict[int, int]) -> str | None:
    chromosomes = pd.Series(pd.Categorical.from_codes(list(furthest), dtype=CHROMOSOMES))
    return build_that_fits(loci(chromosomes, np.array(list(furthest.values()))))
