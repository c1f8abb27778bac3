"""GEO's text files: the phenotypes in a series matrix, and tables of methylated and unmethylated signal."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.io.matrices.columns import BETA_LABEL, P_LABEL, Columns, only_beta_column
from cytowas.io.matrices.companions import DETECTION_P, cutoff_for, record_undetected
from cytowas.io.matrices.text_body import Chunk, RowFilter, read_text
from cytowas.io.text.delimited import THOUSANDS, TextTable, is_number
from cytowas.io.text.lines import open_lines

_KINDS = {
    "u": r"un[ ._-]?meth(?:ylated)?(?:[ ._-]*(?:signal|intensity)s?)?|signal[ ._]?a",
    "m": r"meth(?:ylated)?(?:[ ._-]*(?:signal|intensity)s?)?|signal[ ._]?b",
}
_LABEL = "(?:" + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()) + ")"
_SUFFIXED = re.compile(rf"(?P<sample>.*?)[ ._:-]*{_LABEL}", re.IGNORECASE)
_PREFIXED = re.compile(rf"{_LABEL}[ ._:-]+(?P<sample>.+)", re.IGNORECASE)
_SAMPLE_FIELDS = ("title", "source_name_ch1", "description")


def series_sheet(path: Path) -> pd.DataFrame | None:
    """The samples' titles and characteristics, by accession; ``None`` if the file is not a series matrix."""
    rows = []
    with suppress(csv.Error), open_lines(path, streamed=True) as lines:
        if next(lines, "").startswith("!Series_"):
            head = takewhile(lambda line: not line.startswith("!series_matrix_table_begin"), lines)
            rows = list(csv.reader((line for line in head if line.startswith("!Sample_")), delimiter="\t"))
    accessions = next((row[1:] for row in rows if row[0] == "!Sample_geo_accession"), None)
    if accessions is None:
        return None
    fields: dict[str, dict[str, str]] = defaultdict(dict)
    for row in rows:
        field = row[0].removeprefix("!Sample_")
        if field in _SAMPLE_FIELDS or field.startswith("characteristics"):
            # A sample that lacks a characteristic has its later ones moved up a row, so each cell names its own.
            for accession, cell in zip(accessions, row[1:], strict=False):
                key, colon, value = cell.partition(":")
                if field in _SAMPLE_FIELDS or not colon:
                    key, value = field.removesuffix("_ch1"), cell
                if value.strip():
                    cells = fields[key.strip()]
                    cells[accession] = "; ".join(filter(None, [cells.get(accession), value.strip()]))
    return pd.DataFrame(fields, pd.Index(accessions, name="geo_accession"), dtype=str)


def read_signals(table: TextTable, keep: RowFilter | None) -> tuple[Columns, Iterable[Chunk]] | None:
    """Beta values M / (M + U) from a table of signals; ``None`` if the table is not one."""
    if not any(re.search(r"(?i)un[ ._-]?meth|signal[ ._]?a", name) for name in table.names[:30]):
        return None
    names = pd.Index(table.names)
    if names.str.contains(BETA_LABEL).any() or only_beta_column(names) is not None:
        return None
    positions: dict[str, dict[str, int]] = {kind: {} for kind in _KINDS}
    for position, name in enumerate(table.names):
        if match := _SUFFIXED.fullmatch(name) or _PREFIXED.fullmatch(name):
            of_kind = positions[next(kind for kind in _KINDS if match[kind])]
            if of_kind.setdefault(match["sample"], position) != position:
                raise InputError(f"{table.path} has more than one column like {name}. Give each sample its own name.")
    samples = [sample for sample in positions["m"] if sample in positions["u"]]
    # Beta values of controls named "methylated" and "unmethylated" are not signals, which run into the hundreds.
    cells = [row[positions[kind][sample]] for row in table.head for sample in samples for kind in "mu"]
    if (marked := [cell for cell in cells if "," in cell or "." in cell]) and all(map(THOUSANDS.fullmatch, marked)):
        raise InputError(f"{table.path} has signals such as {marked[0]}. Save them with no thousands separator.")
    if not any(re.match(r"[1-9]\d\d", cell) for cell in cells):
        return None
    if lone := positions["m"].keys() ^ positions["u"].keys():
        raise InputError(f"{table.path} has only one of the two signals for {listing(sorted(lone))}.")

    positions["p"] = _detection_columns(table, samples, positions)
    cutoff = cutoff_for(" ".join(table.names[position] for position in positions["p"].values()))
    used = {of_kind[sample] for of_kind in positions.values() for sample in samples if sample in of_kind}
    columns, chunks = read_text(replace(table, names=[str(i) * (i in used) for i in range(len(table.names))]), keep)
    if len(columns.values) < len(used):
        raise InputError(f"{table.path} has text in {listing(table.names[i] for i in used - set(columns.values))}.")
    m, u, p = (pd.Index(columns.values).get_indexer([positions[k].get(s, -1) for s in samples]) for k in "mup")

    def betas() -> Iterator[Chunk]:
        undetected = 0
        for ids, numbers in chunks:
            methylated, unmethylated = np.maximum(numbers[:, m], 0), np.maximum(numbers[:, u], 0)
            total, failed = methylated + unmethylated, (numbers[:, p] > cutoff) & (p >= 0)
            undetected += failed.sum()
            yield ids, methylated / np.where(failed | (total == 0), np.nan, total)
        journal.note(f"Computed beta values from the signals in {table.path}, with no normalisation.")
        if positions["p"]:
            record_undetected(undetected, cutoff, table.path)

    return Columns(
        columns.ids, columns.values[m], pd.Index([name or "beta" for name in samples], dtype=str), False
    ), betas()


def _detection_columns(table: TextTable, samples: list[str], signals: dict[str, dict[str, int]]) -> dict[str, int]:
    """Each sample's column of detection p-values: one with values from 0 to 1, named after it or next to it."""
    taken = {position: sample for of_kind in signals.values() for sample, position in of_kind.items()}
    longest_first = sorted(samples, key=len, reverse=True)
    found: dict[str, int] = {}
    for position, name in enumerate(table.names):
        if position in taken or not name or not all(is_number(row[position]) for row in table.head):
            continue
        values = pd.to_numeric([row[position].replace(",", ".") for row in table.head], errors="coerce")
        # Under another name, p-values are told from beta values by how close to 0 many of them are.
        if (values > 1).any() or not (re.search(P_LABEL, name) or np.mean(values <= DETECTION_P / 100) > 0.1):
            continue
        before = taken.get(position - 1)
        owners = [sample for sample in longest_first if name.startswith(sample) or name.endswith(sample)]
        bare = re.fullmatch(r"(?i)det\w*[ ._]?p[a-z._ -]*(\.\d+)?", name) or not owners
        if (owner := before if bare and before is not None else next(iter(owners), None)) is not None:
            found.setdefault(owner, position)
    return found
