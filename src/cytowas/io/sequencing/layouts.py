"""The layouts in which methylation callers write read counts, told apart by their first rows."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cytowas.errors import InputError
from cytowas.numerics import Flags, Floats, Integers

EITHER, FORWARD, REVERSE, BOTH = range(4)
"""A row's strand. A row of ``EITHER`` is at a C or a G, and one of ``BOTH`` has the whole CpG's reads at its C."""
KNOWN = "Bismark coverage or cytosine reports, bedMethyl, MethylDackel, methylKit, DSS, ALLC and CGmap"
_STRANDS = {"+": FORWARD, "F": FORWARD, "C": FORWARD, "-": REVERSE, "R": REVERSE, "G": REVERSE}
_WHOLE, _NUMBER = r"-?\d+(?:\.0+|(?:\.\d+)?[eE]\+\d+)?", r"(?:[-+.\deE]+|(?i:nan?))"
# modkit's codes for 6mA, 5hmC, 5fC and the like, or a ChEBI number. 5mC is m, and C is any on a cytosine.
_OTHER_MODIFICATION = r"[abcefghnoAGT]|\d{5,}|5?hmC|5fC|5caC|4mC|6mA"
# Percentages are written with no decimals at the least.
_ROUNDING = 1.0


class Words(NamedTuple):
    """A column of text."""

    codes: Integers
    levels: list[str]

    def map(self, function: Callable[[str], Any]) -> np.ndarray:
        return np.array([function(level) for level in self.levels])[self.codes]


class Rows(NamedTuple):
    """What some rows of a file say."""

    positions: Floats
    """Counted from 1."""
    strands: Integers | int
    methylated: Floats
    depth: Floats
    is_cpg: Flags | bool = True
    """False for another context, or another modification than 5mC."""


Cells = Mapping[int, Any]
"""By the column's number: floats, or :class:`Words`."""


@dataclass(frozen=True)
class Layout:
    """How to read a file's rows."""

    name: str
    rows: Callable[[Cells], Rows] = field(repr=False)
    whole: Sequence[int]
    """The columns of whole numbers."""
    numbers: Sequence[int] = ()
    words: Sequence[int] = ()
    chromosome: int = 0
    may_be_merged: bool = False
    """Whether rows read as single bases counted from 0 could as well be whole CpGs counted from 1."""
    duplex: bool = False
    """Whether a site has a row for each pattern of its two strands, each with the depth of them all."""


def layout_of(path: Path, header: list[str], rows: list[list[str]], stated: bool) -> Layout | None:
    """The layout of a file with this header, if any, and these first rows.

    Unless its name has ``stated`` that it holds read counts, a file must prove it.
    """
    first, titles = "\t".join(rows[0]), [title.lower() for title in header]
    # R leaves the column of row names without a title.
    if layout := _titled({title: i for i, title in enumerate(titles, max(len(rows[0]) - len(titles), 0))}):
        return layout
    if re.fullmatch(rf"\S+\t{_WHOLE}\t[-+]\t{_WHOLE}\t{_WHOLE}(\tC[pH]?[GH](\t[A-Z]*)?)?", first):
        words = [2, 5] if len(rows[0]) > 5 else [2]
        return Layout("a Bismark cytosine report", _cytosine_report, [1, 3, 4], words=words)
    if re.match(rf"\S+\t{_WHOLE}\t[-+]\tC[A-Z]+\t{_WHOLE}\t{_WHOLE}", first):
        return Layout("an ALLC table", partial(_counts_in_context, 1, 2, 4), [1, 4, 5], words=[2, 3])
    if re.fullmatch(rf"\S+\t[CG]\t{_WHOLE}\t\S+\t\S\S\t{_NUMBER}\t{_WHOLE}\t{_WHOLE}", first):
        return Layout("a CGmap", partial(_counts_in_context, 2, 1, 6), [2, 6, 7], words=[1, 3])
    if re.match(rf"\S+\t{_WHOLE}\t{_WHOLE}\t\S+\t{_NUMBER}\t[-+.](\t\S+){{3}}\t{_WHOLE}\t{_NUMBER}(\t|$)", first):
        if re.fullmatch(r"[^,]+,[^,]+,[ACGT]", rows[0][3]):
            return Layout("duplex bedMethyl", _duplex, [1, 9], [10], [3], duplex=True)
        return Layout("bedMethyl", _bed, [1, 2, 9], [10], [3, 5])
    return _coverage_layout(path, header, rows, stated) if len(rows[0]) == 6 else None


def _titled(at: dict[str, int]) -> Layout | None:
    def rows(position: str, depth: str, methylated: str, cells: Cells) -> Rows:
        reads, total = cells[at[methylated]], cells[at[depth]]
        strands = _strands(cells[at["strand"]]) if "strand" in at else EITHER
        return Rows(cells[at[position]], strands, _share_of(total, reads) if methylated == "freqc" else reads, total)

    for name, titles in (
        ("a methylKit table", ("base", "coverage", "freqc")),
        ("a methylKit table", ("start", "coverage", "numcs")),
        ("a DSS table", ("pos", "n", "x")),
    ):
        # A wider table has a column for each sample.
        if {"chr", *titles} <= at.keys() and len(at) <= len(titles) + 5:
            whole, words = [at[title] for title in titles[:2]], [at["strand"]] if "strand" in at else []
            return Layout(name, partial(rows, *titles), whole, [at[titles[2]]], words, at["chr"])
    return None


def _cytosine_report(cells: Cells) -> Rows:
    is_cpg = cells[5].map(_is_cpg) if 5 in cells else True
    return Rows(cells[1], _strands(cells[2]), cells[3], cells[3] + cells[4], is_cpg)


def _counts_in_context(position: int, strand: int, methylated: int, cells: Cells) -> Rows:
    return Rows(
        cells[position], _strands(cells[strand]), cells[methylated], cells[methylated + 1], cells[3].map(_is_cpg)
    )


def _bed(cells: Cells) -> Rows:
    strands = _strands(cells[5])
    strands[(cells[2] - cells[1] == 2) & (strands == EITHER)] = BOTH
    # A row that spans both bases starts at the C, whichever strand it counts.
    positions = cells[1] + 1 + ((cells[2] - cells[1] == 2) & (strands == REVERSE))
    is_cpg = cells[3].map(_names_5mc_in_cpg)
    if (is_cpg & (cells[2] - cells[1] > 2)).any():
        raise ValueError("its rows are regions, not single CpGs")
    return Rows(positions, strands, _share_of(cells[9], cells[10]), cells[9], is_cpg)


def _duplex(cells: Cells) -> Rows:
    """A molecule counts once, and as half methylated if one of its two strands is."""
    share = cells[3].map(lambda pattern: sum(code in ("m", "C") for code in pattern.split(",")[:2]) / 2)
    is_cpg = cells[3].map(lambda pattern: pattern.endswith(",C"))
    return Rows(cells[1] + 1, BOTH, share * _share_of(cells[9], cells[10]), cells[9], is_cpg)


def _names_5mc_in_cpg(name: str) -> bool:
    """modkit writes a row for each modification, and with several motifs names it like ``m,CG,0``."""
    code, *motif = name.split(",")
    if len(motif) == 2 and motif[1].isdigit() and not motif[0][int(motif[1]) :].startswith("CG"):
        return False
    return not re.fullmatch(rf"{_OTHER_MODIFICATION}|CH[GH]?", code)


def _coverage_layout(path: Path, header: list[str], rows: list[list[str]], stated: bool) -> Layout | None:
    """Chromosome, start, end, a percentage and two counts. Programs differ in where they start and what they count."""
    numeric = [row[1:] for row in rows if re.fullmatch(rf"\S+(\t{_WHOLE}){{2}}(\t{_NUMBER}){{3}}", "\t".join(row))]
    try:
        start, end, level, first, second = np.array(numeric or [["0"] * 5], float).T
    except ValueError:
        return None
    readings = [_methylated_and_unmethylated, _methylated_and_total, _total_and_methylated]
    fitting = [reading for reading in readings if _agrees(level, *reading(first, second))]
    width = end[0] - start[0]
    if not stated and not (len(numeric) == len(rows) and ":" not in rows[0][0] and fitting and width <= 2):
        return None
    if width not in (0, 1, 2):
        raise InputError(f"{path} has rows of {width:,.0f} bases. It should have one for each CpG, not for regions.")
    reading = [*fitting, _methylated_and_unmethylated][0]

    def read(cells: Cells) -> Rows:
        if (cells[2] - cells[1] != width).any():
            raise ValueError("its rows span different numbers of bases")
        return Rows(cells[1] + (width > 0), BOTH if width == 2 else EITHER, *reading(cells[4], cells[5]))

    from_zero = header[:1] == ["track"] or re.search(r"\.zero\.|\.bed", path.name, re.IGNORECASE)
    name = "a MethylDackel bedGraph" if header[:1] == ["track"] else "Bismark coverage"
    return Layout(name, read, [1, 2, 4, 5], may_be_merged=width == 1 and not from_zero)


def _methylated_and_unmethylated(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    return first, first + second


def _methylated_and_total(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    return first, second


def _total_and_methylated(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    return second, first


def _agrees(level: Floats, methylated: Floats, depth: Floats) -> bool:
    """Whether the level, as a percentage or as a fraction, is what these counts give."""
    level, percent = level[depth > 0], 100 * methylated[depth > 0] / depth[depth > 0]
    return bool(len(level)) and any((abs(scale * level - percent) <= _ROUNDING).all() for scale in (1, 100))


def _share_of(depth: Floats, percent: Floats) -> Floats:
    return np.where(depth == 0, 0, np.rint(depth * percent / 100))


def _strands(words: Words) -> Integers:
    return words.map(lambda word: _STRANDS.get(word, EITHER))


def _is_cpg(context: str) -> bool:
    return context.upper().startswith(("CG", "CPG"))
