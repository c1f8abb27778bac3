"""Delimited text as people, Excel and R save it: finds the delimiter, decimal mark and header."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, chain, dropwhile, islice, takewhile
from pathlib import Path

from cytowas.errors import InputError
from cytowas.io.text.lines import open_lines
from cytowas.matrix.resources import require_memory

MISSING = ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "NAN", "NULL", "na", "n/a", "nan", "null", ".")
MOST_COLUMNS = 4_000_000
THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
"""A number whose mark may as well separate thousands as decimals."""

_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?|[-+]?[iI]nf")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t] *)"(?:[^"]|"")*+\Z')
# Illumina's sample sheets and GenomeStudio's reports are in sections, each under a line such as [Data].
_SECTION = re.compile(r'"?\[([^\]]+)\]"?[,;\t ]*\n?')
_WANTED_SECTION = re.compile(r"(?i)(\w+_)?data|sample methylation profile")
_MOST_LINES_IN_CELL = 1000
_HEAD_LINES, _HEAD_COLUMNS = 60, 200
_HEAD_CHARACTERS = 2**19
# Measured with samples in rows: each cell of the first rows as a Python string, and the columns' names.
_BYTES_PER_CELL = 90


@dataclass(frozen=True)
class TextTable:
    """An open table. ``lines`` runs over the whole body, including the rows in ``head``."""

    path: Path
    delimiter: str
    decimal: str
    names: list[str]
    head: list[list[str]]
    lines: Iterator[str]

    def cells(self, line: str) -> list[str]:
        """One line's cells. Refuses a line that does not fit the header."""
        cells = split(line, self.delimiter)
        if len(cells) < len(self.names) or any(cells[len(self.names) :]):
            raise InputError(
                f"{self.path}: the row starting {line[:40].strip()!r} has {len(cells):,} cells, but the header "
                f"has {len(self.names):,}. Is the file cut short, or a delimiter left unquoted?"
            )
        return cells[: len(self.names)]


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, with either decimal mark, or a missing value."""
    return cell in MISSING or _NUMBER.fullmatch(plain(cell)) is not None


def plain(cell: str) -> str:
    """A cell with full-width digits and a typographic minus as a program would write them."""
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")


@contextmanager
def open_table(path: Path, streamed: bool = False) -> Iterator[TextTable]:
    """Open plain or compressed text, skipping titles, comments and empty rows."""
    try:
        with open_lines(path, streamed) as lines:
            yield _lay_out(path, _main_section(rows_of(lines, path), path, streamed))
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as CSV.") from error


def rows_of(lines: Iterator[str], path: Path) -> Iterator[str]:
    """A line for each row that has content. A line break inside quotes becomes a space."""
    for line in lines:
        if not line.lstrip(',;\t "\n\x1a') or line.startswith(("# ", "##", "!", "sep=", '"sep=', "```")):
            continue
        if line.count('"', 0, line.rfind('"') + 1) % 2 and _OPEN_QUOTE.search(line):
            line = " ".join(part.rstrip("\n") for part in _until_closed(line, lines, path)) + "\n"
        yield line


def _main_section(lines: Iterator[str], path: Path, streamed: bool) -> Iterator[str]:
    """Of a file in sections, the lines of the samples' table, or else of the first section after the header."""
    first = first_lines(lines)
    lines = chain(first, lines)
    titles = [match[1] for match in map(_SECTION.fullmatch, first) if match]
    if not any(map(_WANTED_SECTION.fullmatch, titles)):
        if not (first and _SECTION.fullmatch(first[0]) and len(titles) > 1):
            return lines
        with open_lines(path, streamed) as again:
            titles = [match[1] for match in map(_SECTION.fullmatch, again) if match]
    title = next(filter(_WANTED_SECTION.fullmatch, titles), None) or titles[1]
    body = dropwhile(lambda line: not ((match := _SECTION.fullmatch(line)) and match[1] == title), lines)
    return takewhile(lambda line: not _SECTION.fullmatch(line), islice(body, 1, None))


def first_lines(lines: Iterator[str], most: int = _HEAD_LINES) -> list[str]:
    """Enough lines to judge a file by: fewer than ``most`` if they are very long."""
    first: list[str] = []
    for line in islice(lines, most):
        first.append(line)
        if len(first) > 5 and sum(map(len, first)) > _HEAD_CHARACTERS:
            break
    return first


def _until_closed(first: str, lines: Iterable[str], path: Path) -> Iterator[str]:
    yield first
    for line in islice(lines, _MOST_LINES_IN_CELL):
        yield line
        if line.count('"') % 2:
            return
    raise InputError(
        f"{path}: the row starting {first[:40].strip()!r} opens a quote that is never closed. Is the file cut short?"
    )


def split(line: str, delimiter: str) -> list[str]:
    """A line's cells, unquoted and trimmed."""
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _lay_out(path: Path, lines: Iterator[str]) -> TextTable:
    first = first_lines(lines)
    if any("\0" in line for line in first):
        raise InputError(f"{path} is not a text table. Save it as CSV.")
    if len(first) < 2:
        raise InputError(f"{path} has no rows of data under a header.")

    delimiter = find_delimiter(first)
    if any(line.count(delimiter) >= MOST_COLUMNS for line in first):
        raise InputError(f"{path} has over {MOST_COLUMNS:,} columns, which is the limit. Put the CpGs in rows.")
    if (n_cells := sum(line.count(delimiter) for line in first)) > _HEAD_CHARACTERS:
        require_memory(_BYTES_PER_CELL * n_cells + 4 * sum(map(len, first)), f"Reading the long rows of {path}")
    rows = [split(line, delimiter) for line in first]
    start, names = _find_header(rows, quoted=first[0].startswith('"'))
    head = [row for row in rows[start:] if len(row) >= len(names)]
    if not rows[start:]:
        raise InputError(f"{path} has no rows of data under a header.")
    decimal = "," if any(_DECIMAL_COMMA.fullmatch(cell) for row in head for cell in row[:_HEAD_COLUMNS]) else "."
    return TextTable(path, delimiter, decimal, names, head, chain(first[start:], lines))


def find_delimiter(lines: list[str]) -> str:
    """The delimiter that splits most lines evenly, the header too.

    Commas may be decimal marks, semicolons may list genes and spaces may be part of names.
    """
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]

    def evenness(delimiter: str) -> float:
        counts = [line.count(delimiter) for line in unquoted]
        usual = Counter(reversed(counts)).most_common(1)[0][0]
        return sum(count > 0 and usual - 1 <= count <= usual for count in counts) / len(counts)

    for candidates in ("\t;,", "| "):
        if evenness(best := max(candidates, key=evenness)) >= 0.5:
            return best
    return max(",\t;", key=lambda delimiter: sum(line.count(delimiter) for line in unquoted))


def _find_header(rows: list[list[str]], quoted: bool) -> tuple[int, list[str]]:
    """Where the body starts, and the column names. A ``quoted`` first line is R's header, not a title."""
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    filled = max(sum(map(bool, row)) for row in rows)
    # A title has few cells, or is padded to the table's width with empty ones.
    at = next(
        (i for i, row in enumerate(rows) if len(row) >= width and any(row[1:]) and 2 * sum(map(bool, row)) >= filled), 0
    )
    # A row of group names may stand over the header, with gaps where its cells were merged.
    if len(rows) > at + 2 and "" in rows[at][1:] and all(rows[at + 1][1:]):
        names, values = ([is_number(cell) for cell in row[1:]] for row in rows[at + 1 : at + 3])
        at += any(values) and not any(names)
    # The names under such a row may repeat, as "beta" and "p" do under each sample.
    if at and len(rows[at - 1]) == len(rows[at]) >= len(set(rows[at])) + 2 and sum(map(bool, rows[at - 1])) > 1:
        groups: Iterator[str] = accumulate(rows[at - 1], lambda last, cell: cell or last)
        if not any(map(is_number, rows[at])):
            return at + 1, [".".join(filter(None, pair)) for pair in zip(groups, rows[at], strict=True)]
    kinds = [[is_number(cell) for cell in row[1:_HEAD_COLUMNS]] for row in rows[at : at + 2]]
    is_data = kinds[0] == kinds[-1] and (width > 2 or any(kinds[0]) or quoted)
    if at and len(rows[at - 1]) == width - 1 and is_data:
        # R writes no name over its row names; other programs end only the body's rows with a delimiter.
        trailing = not any(row[-1] for row in rows[at:])
        return at, [*rows[at - 1], ""] if trailing else ["", *rows[at - 1]]
    if at and is_data and any(kinds[0]) and not any(map(is_number, rows[at - 1][1:] or [""])):
        return at, rows[at - 1]  # A header that does not fit its rows, which reading them then reports.
    return at + 1, rows[at]
