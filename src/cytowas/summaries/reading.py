"""The one reader of summary statistics: our own results, other programs' tables, and lists of CpGs."""

import json
import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd
from scipy import special

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.inference.estimates import meta_analysis_se
from cytowas.io import as_path, describe
from cytowas.io.annotation.cpg_list import CpgSource, bare_names
from cytowas.io.annotation.genome import as_chromosomes, build_that_fits, loci
from cytowas.io.output import RECORD
from cytowas.io.sheets.tables import existing_file, is_text_table, read_table
from cytowas.io.text.lines import open_lines
from cytowas.numerics.significance import z_scores
from cytowas.summaries.cells import frame_cells, text_cells
from cytowas.summaries.columns import Named, find_columns
from cytowas.summaries.statistics import SummaryStatistics

TESTS = ("effect", "se", "p", "n")
PLACES = ("chr", "pos", "gene")
SPANS = ("chr", "start", "end")
_OUR_FILES = ("results.csv", "results.csv.gz", "metal.txt")
# Any table but those that a plan shares beside its results.
_TABLE = re.compile(r"(?!(summary|table_one|README)\.|.*neighbours\.|\.).+\.(csv|tsv|txt)(\.gz)?")
# Without a standard error, the first of these that a table has gives one.
_GIVE_SE = (("statistic",), ("ci_low", "ci_high"), ("p",))


@runtime_checkable
class HasResults(Protocol):
    """The result of ``ewas`` or ``meta``."""

    @property
    def results(self) -> pd.DataFrame: ...


StatisticsSource: TypeAlias = CpgSource | HasResults | pd.Series
"""A result, its folder, a table as a file or a data frame, a list of CpGs, or a boolean mask indexed by CpG."""


def read_statistics(
    source: StatisticsSource, role: str, wanted: Collection[str], named: Named | None = None
) -> SummaryStatistics:
    """Read those of the ``wanted`` columns that the source has, or from which they follow.

    Odds and hazard ratios become their logarithms. A missing standard error comes from the test statistic, a 95%
    interval or p, and a missing p from the normal distribution. Where ``ewas`` raised a p-value, the error is widened
    to agree with it, as in its exports. A joint test has no effect: the range that it reports has no sign.
    """
    record: dict[str, Any] = {}
    if isinstance(source, HasResults) and not isinstance(source, pd.DataFrame | pd.Series):
        source = source.results
    if isinstance(source, pd.Series) and source.dtype == bool:
        return SummaryStatistics(role, source.to_frame("hit").set_axis(source.index.astype(str).rename("cpg")))
    if isinstance(source, str | os.PathLike):
        source = existing_file(results_file(as_path(source)), role)
        record, names = record_of(source), bare_names(source, role)
    elif isinstance(source, pd.DataFrame):
        record, names = {"build": source.attrs.get("build")}, None
    else:
        names = list(source)
    name, header = describe(source, role), list[str]()
    if names is not None:
        return SummaryStatistics(name, pd.DataFrame(index=pd.Index(names, dtype=str, name="cpg").str.strip().dropna()))

    def choose(columns: Sequence[str], head: Sequence[Sequence[str]]) -> dict[str, int]:
        header.extend(columns)
        chosen = _needed(find_columns(columns, head, named or {}, name), wanted)
        if not ("cpg" in chosen or ("chr" in chosen and ("pos" in chosen or {*SPANS} <= chosen.keys()))):
            raise InputError(
                f"{name} has no column of CpG IDs: it has {listing(columns, 12)}. Name the one with --column cpg=NAME."
            )
        if renamed := [f"{columns[i]} as {ours}" for ours, i in chosen.items() if columns[i] not in (ours, "")]:
            journal.note(f"In {name}, read {', '.join(renamed)}.")
        return chosen

    if isinstance(source, Path) and ".bed" in source.suffixes and "start" in wanted:
        cells = _read_bed(source)
    elif isinstance(source, Path) and is_text_table(source):
        cells = text_cells(source, choose)
    else:
        cells = frame_cells(read_table(source, role), choose, name)
    if {"f", "effect"} <= {*cells} and not (cells["effect"] < 0).any():
        journal.note(f"{name} has an F-test, whose effect has no sign. To compare effects, test one coefficient.")
        cells = cells.drop(columns=["effect", "se", "p_raised"], errors="ignore")
    table = _completed(cells, name).filter(list(wanted))
    if "pos" in table and "chr" in table:
        table.attrs["build"] = record.get("build") or build_that_fits(loci(table["chr"], table["pos"]))
    return SummaryStatistics(name, table, tuple(filter(None, header)), record.get("tested"))


def _read_bed(path: Path) -> pd.DataFrame:
    """The first three columns, with the starts counted from 1. Lines that have no positions are headers."""
    with open_lines(path) as lines:
        rows = [words[:3] for line in lines if (words := line.split())[2:] and words[1].isdecimal() and line[0] != "#"]
    cells = frame_cells(
        pd.DataFrame(rows, columns=SPANS, dtype=str), lambda *_: {s: i for i, s in enumerate(SPANS)}, str(path)
    )
    return cells.assign(start=cells["start"] + 1)


def results_file(path: Path) -> Path:
    """The path itself or, of a folder, its table of results."""
    if not path.is_dir():
        return path
    if found := next((path / name for name in _OUR_FILES if (path / name).is_file()), None):
        return found
    names = sorted(entry.name for entry in path.iterdir())
    if len(tables := [name for name in names if _TABLE.fullmatch(name)]) == 1:
        journal.note(f"Took {tables[0]} as the results in {path}.")
        return path / tables[0]
    raise InputError(
        f"The folder {path} has no results.csv. Name one of its tables: it has {listing(tables or names)}."
    )


def record_of(path: Path) -> dict[str, Any]:
    """The summary of the run that wrote a file, if it lies beside it."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(path.with_name(RECORD).read_text(encoding="utf-8"))
        if path.name in record["outputs"]:
            return dict(record["summary"])
    return {}


def _needed(found: dict[str, int], wanted: Collection[str]) -> dict[str, int]:
    """The wanted columns, and those that stand in for missing ones. Parsing the others would only take time."""
    if "cpg" in found or "pos" in found:
        needed = {*wanted, *(("cpg",) if "cpg" in found else ("chr", "pos"))} - {"start", "end"}
    else:
        needed = {*wanted}
    if "p" in needed and "p" not in found:
        needed |= {"effect", "se"} if "se" in found else {"statistic"}
    if "se" in needed and "se" not in found:
        needed |= {"effect", *next((columns for columns in _GIVE_SE if found.keys() >= {*columns}), ())}
    if "se" in needed and {"p_raised", "df", "effect", "se", "p"} <= found.keys():
        needed |= {"p_raised", "df", "effect", "p"}
    if "effect" in needed:
        needed.add("f" if "effect" in found else "ratio")
    return {ours: position for ours, position in found.items() if ours in needed}


def _completed(cells: pd.DataFrame, name: str) -> pd.DataFrame:
    if "chr" in cells:
        cells["chr"] = as_chromosomes(cells["chr"])
    for column in cells.columns.intersection(["pos", "start", "end"]):
        cells[column] = cells[column].where(cells[column].between(0, 2**31)).round().astype("Int64")
    if "cpg" not in cells:
        where = (
            cells["pos"].astype(str) if "pos" in cells else cells["start"].astype(str) + "-" + cells["end"].astype(str)
        )
        cells["cpg"] = cells["chr"].astype(str) + ":" + where
    table = cells.dropna(subset="cpg")
    for column, high in {"p": 1, "fdr": 1, "se": np.inf, "ratio": np.inf, "n": np.inf}.items():
        if column in table and len(wrong := table[(table[column] < 0) | (table[column] > high)]):
            raise InputError(
                f"{name} has {wrong[column].iloc[0]:g} as the {column} of {wrong['cpg'].iloc[0]}, which is impossible. "
                f"Write NA for missing values, or name the right column with --column {column}=NAME."
            )
    if "p_raised" in table:
        table["se"] = meta_analysis_se(table.assign(p_raised=table["p_raised"].isin(["true", "True", "TRUE", "1"])))
    with np.errstate(divide="ignore", invalid="ignore"):
        if "ratio" in table:
            table["effect"] = np.log(table["ratio"])
        if "se" not in table and "effect" in table and (se := _standard_errors(table)) is not None:
            table["se"] = se
        if "p" not in table and ("statistic" in table or {"effect", "se"} <= {*table}):
            z = table["statistic"] if "statistic" in table else table["effect"] / table["se"].where(table["se"] > 0)
            table["p"] = 2 * special.ndtr(-z.abs())
    # Last, because pandas hashes an index of text whenever it looks for an attribute of a column.
    return table.set_index("cpg")


def _standard_errors(table: pd.DataFrame) -> pd.Series | None:
    if "statistic" in table:
        return (table["effect"] / table["statistic"]).abs()
    if "ci_low" in table and "ci_high" in table:
        low, high = table["ci_low"], table["ci_high"]
        return (np.log(high / low) if "ratio" in table else high - low) / (2 * special.ndtri(0.975))
    # A joint test has an F statistic, and no one effect whose error its p could give.
    if "p" in table and "f" not in table:
        return (table["effect"] / z_scores(table["p"].to_numpy(), 1.0)).abs()
    return None
