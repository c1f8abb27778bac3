"""Finds the files of read counts, and which sample each belongs to."""

import re
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.sequencing.layouts import KNOWN, Layout, layout_of
from cytowas.io.text.delimited import find_delimiter, first_lines
from cytowas.io.text.lines import open_lines

_PACKED = r"(\.(gz|bgz|bz2|xz|zst))?$"
_STATED = re.compile(rf"(\.(cov|bed|bedmethyl|bedgraph|methylkit|cgmap)|C(pG|X)_report)(\.txt)?{_PACKED}", re.I)
_POSSIBLE = re.compile(rf"\.(txt|tsv|csv|tab){_PACKED}", re.I)
_ENDINGS = re.compile(
    r"([._]CpG(?=\.(bedgraph|methylkit|txt))|\.(bismark|zero|cov|bed|bedmethyl|bedgraph|methylkit|myCpG|cgmap|allc"
    r"|CpG_report|CX_report|merged_CpG_evidence|txt|tsv|csv|tab|gz|bgz|bz2|xz|zst))+$",
    re.I,
)
_NOT_CPGS = re.compile(r"[._](CHG|CHH|GpC|GpC_report|discordant_CpG_evidence)\.|^(CHG|CHH|Non_CpG)_")
_CHROMOSOME = re.compile(r"[._](chr)+(\d+|X|Y|MT?)(?![a-z\d])", re.I)
# A header may have a line for each contig of the genome, of which some assemblies have thousands.
_HEAD_LINES, _HEAD_ROWS = 10_000, 200
NOT_DATA = re.compile(
    rb'(?im)^(?:\xef\xbb\xbf)?(?:#|track\b|browser\b|"?(?:chr|chrom\w*|chrBase|seqnames|)"?[\t ,]).*\n?'
)
"""Comments and headers, which files that were joined together have in their middle too."""


class CountFile(NamedTuple):
    """A file, with how to read it."""

    path: Path
    layout: Layout
    delimiter: str


def count_files(path: Path) -> list[Path]:
    """The files in a folder whose names or first rows show read counts, or the path itself if it is one."""
    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    files = (p for p in paths if p.is_file() and not p.name.startswith("."))
    return [p for p in files if _STATED.search(p.name) or (_POSSIBLE.search(p.name) and _holds_counts(p))]


def by_sample(paths: list[Path]) -> dict[str, list[CountFile]]:
    """Each sample's files, under its name: what is left of theirs without the endings that programs add."""
    if len(paths) > 1 and (others := [path for path in paths if _NOT_CPGS.search(path.name)]) != paths and others:
        journal.note(f"Left out {counted(len(others), 'file')} named for other sites than CpGs: {_names(others)}.")
        paths = [path for path in paths if path not in others]
    samples: dict[str, list[CountFile]] = {}
    without_depth = []
    for path in paths:
        header, rows, delimiter = _head(path)
        if rows and (layout := layout_of(path, header, rows, stated=True)):
            samples.setdefault(_sample_name(path), []).append(CountFile(path, layout, delimiter))
        elif rows and len(rows[0]) == 4 and re.fullmatch(r"[\d.]+", rows[0][3]):
            without_depth.append(path)
        else:
            found = f"its first row has {counted(len(rows[0]), 'column')}" if rows else "it has no rows"
            likely = "bedMethyl" if ".bed" in path.name.lower() else "Bismark coverage"
            raise InputError(f"{path} is cut short, or is not {likely}: {found}. These can be read: {KNOWN}.")
    if alone := [path for path in without_depth if _sample_name(path) not in samples]:
        problem = f"{_names(alone)}: a bedGraph of four columns has no read counts, so its values have no depth."
        if not samples:
            raise InputError(f"{problem} Give the coverage file (.cov) that Bismark writes beside it.")
        journal.warn(f"Left out {problem}")
    _check_not_split(list(samples))
    return samples


def _sample_name(path: Path) -> str:
    return _ENDINGS.sub("", path.name).removeprefix("allc_")


def _names(paths: list[Path]) -> str:
    return listing(path.name for path in paths)


def _check_not_split(samples: list[str]) -> None:
    parts: dict[str, str] = {}
    for name in samples:
        if _CHROMOSOME.search(name) and (other := parts.setdefault(_CHROMOSOME.sub("", name), name)) != name:
            raise InputError(f"{other} and {name} are chromosomes of one sample. Join each sample's files with cat.")


def _holds_counts(path: Path) -> bool:
    try:
        header, rows, _ = _head(path)
    except InputError:
        return False
    return bool(rows and layout_of(path, header, rows, stated=False))


def _head(path: Path) -> tuple[list[str], list[list[str]], str]:
    """The last header line and the first rows as cells, and their delimiter."""
    with open_lines(path, streamed=True) as lines:
        header, rows, head = "", [], filter(str.strip, islice(lines, _HEAD_LINES))
        for is_data, run in groupby(head, lambda line: not NOT_DATA.match(line.encode())):
            if is_data:
                rows = first_lines(run, _HEAD_ROWS)
                break
            *_, header = run
    # Tabs and spaces count alike, since modkit writes both in one row.
    delimiter = (find_delimiter(rows) if rows else " ").replace(" ", "\t")

    def cells(line: str) -> list[str]:
        return [cell.strip('"#') for cell in line.strip().split(None if delimiter == "\t" else delimiter)]

    return cells(header), list(map(cells, rows)), delimiter
