"""Finds the IDAT files under a folder, pairs their channels and joins them to a sample sheet."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, as_path, describe
from cytowas.io.arrays.idat import count_addresses
from cytowas.io.arrays.platforms import platform_of
from cytowas.io.sheets.sample_matching import read_samples
from cytowas.io.sheets.tables import read_table

_FILE = re.compile(r"(.+)_(grn|red)\.idat(\.gz)?", re.IGNORECASE)
_WELL = r"(?i)(?:^|_)(\d{8,})_(R\d\dC\d\d|[A-L])(?:_|$)"
_NAME_COLUMN = re.compile(r"sample[ ._]?name", re.IGNORECASE)
_ORDER = "\0order"
_MOST_PROBLEMS = 50


class Pair(NamedTuple):
    """One sample's two files."""

    green: Path
    red: Path
    n_addresses: int


def find_samples(folder: str | os.PathLike[str], samples: Source | None) -> tuple[pd.DataFrame, list[Pair]]:
    """The sheet, indexed by sample name and with ``chip`` and ``position`` added, and each row's files.

    Only the headers are read. Every problem is listed in one error.
    """
    files = _find_files(as_path(folder))
    stems = pd.Series(list(files), dtype=str)
    found = stems.str.extract(_WELL).set_axis(["chip", "position"], axis=1)
    wells = (found["chip"] + "_" + found["position"]).fillna(stems)
    found.index = pd.Index(wells.mask(wells.duplicated(keep=False), stems), name="sample")
    stems.index = found.index
    sheet = found[[]] if samples is None else _join(samples, stems)
    pairs = _check_pairs([files[stem] for stem in stems[sheet.index]])
    added = found.loc[sheet.index].dropna(axis=1, how="all")
    sheet = sheet.join(added.drop(columns=sheet.columns, errors="ignore"))
    names = _names(sheet)
    if "sample" in sheet:
        sheet = sheet.drop(columns="sample") if names.equals(pd.Index(sheet["sample"])) else sheet
    return sheet.set_axis(names).rename(columns={"sample": "sample_in_sheet"}), pairs


def _find_files(folder: Path) -> dict[str, dict[str, list[Path]]]:
    """The paths of each channel, by the part of the name before it."""
    if not folder.is_dir():
        raise InputError(
            f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}; give the IDATs' folder."
        )
    files: dict[str, dict[str, list[Path]]] = defaultdict(lambda: {"grn": [], "red": []})
    strays = []
    tree = os.walk(
        folder,
        onerror=lambda error: journal.warn(f"Could not search {error.filename} for IDATs: {error.strerror}."),
        followlinks=True,
    )
    for path in sorted(Path(root, name) for root, _, names in tree for name in names):
        if path.name.startswith("."):
            continue
        if match := _FILE.fullmatch(path.name):
            paths = files[match[1]][match[2].lower()]
            # Unpacking often leaves the gzipped file beside its contents.
            if path.with_suffix("") not in paths:
                paths.append(path)
        elif ".idat" in path.name.lower():
            strays.append(path.name)
    if strays:
        journal.warn(f"Left out {counted(len(strays), 'file')} not named as _Grn.idat or _Red.idat: {listing(strays)}.")
    if not files:
        raise InputError(f"{folder} has no files that end in _Grn.idat and _Red.idat (or .idat.gz), at any depth.")
    return dict(files)


def _join(samples: Source, stems: pd.Series) -> pd.DataFrame:
    """The sheet's rows that have files, in the sheet's order. It may name wells, files or GEO accessions."""
    sheet = read_table(samples, "the sample sheet")
    cells = sheet.astype(str).apply(lambda column: column.str.strip().str.replace(r".*[/\\]", "", regex=True))
    accessions = stems.str.extract(r"^(GSM\d+)")[0].fillna(stems)
    options = [pd.Index(ids) for ids in (stems.index, stems, accessions)]
    ids = max((ids for ids in options if ids.is_unique), key=lambda ids: ids.isin(cells.stack()).sum())
    for column in sheet.columns[sheet.columns.str.lower() == "basename"]:
        sheet[column] = cells[column]
    sheet[_ORDER] = [f"{_ORDER}{row:09}" for row in range(len(sheet))]
    rows = read_samples(sheet, ids, describe(samples, "the sample sheet")).sort_values(_ORDER).drop(columns=_ORDER)
    return rows.set_axis(stems.index[ids.get_indexer(rows.index)])


def _names(sheet: pd.DataFrame) -> pd.Index:
    column = next(filter(_NAME_COLUMN.fullmatch, sheet.columns), None)
    if column is None:
        return sheet.index
    names = pd.Index(sheet[column].astype(str).fillna("").str.strip(), name="sample")
    if names.is_unique and "" not in names:
        return names
    journal.warn(f"{column} is repeated or blank in some rows, so samples are named by chip and position.")
    return sheet.index


def _check_pairs(files: list[dict[str, list[Path]]]) -> list[Pair]:
    pairs, problems = [], []
    for channels in files:
        sizes = {}
        for path in (*channels["grn"], *channels["red"]):
            try:
                sizes[path] = count_addresses(path)
            except InputError as error:
                problems.append(str(error))
            except OSError as error:
                problems.append(f"{path} cannot be read: {error.strerror}.")
        green, red = channels["grn"], channels["red"]
        if not (green and red):
            problems.append(f"{(green or red)[0]} has no {'_Red' if green else '_Grn'}.idat to pair with.")
        elif len(green) > 1 or len(red) > 1:
            problems.append(f"{' and '.join(map(str, green if len(green) > 1 else red))} have the same name. Keep one.")
        elif len(set(sizes.values())) > 1:
            problems.append(f"{green[0]} has {sizes[green[0]]:,} addresses but {red[0]} has {sizes[red[0]]:,}.")
        elif len(sizes) == 2:
            pairs.append(Pair(green[0], red[0], sizes[green[0]]))
    examples = {platform.name if (platform := platform_of(pair.n_addresses)) else "unknown": pair for pair in pairs}
    if len(examples) > 1:
        kinds = ", ".join(f"{pair.green} is {name}" for name, pair in examples.items())
        problems.append(f"The arrays differ: {kinds}. Preprocess each kind on its own.")
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        more = [f"... and {len(problems) - _MOST_PROBLEMS:,} more."] * (len(problems) > _MOST_PROBLEMS)
        raise InputError(
            "\n  ".join([f"{len(problems):,} problems with the IDATs:", *problems[:_MOST_PROBLEMS], *more])
        )
    return pairs
