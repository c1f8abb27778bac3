"""Joins a sample sheet to IDAT files.

A scan goes by several names: its path, its files' stem, its GEO accession, and its chip and position. The sheet's
cells are respelt to one of them, judging columns by their values, and then matched as any sheet is.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.io import Source, as_path, describe
from cytowas.io.arrays.idat import read_idat
from cytowas.io.arrays.idat_folder import ENDING, Pair, Scan, check_pairs, find_scans, scans_among
from cytowas.io.sheets.sample_matching import match_rows
from cytowas.io.sheets.tables import read_table

_NAME_COLUMN = re.compile(r"sample[ ._]?name", re.IGNORECASE)
_POSITION_COLUMN = re.compile(r"position|array|section", re.IGNORECASE)
_ROLE = "the sample sheet"


def find_samples(folders: Sequence[Path], samples: Source | None) -> tuple[pd.DataFrame, list[Pair]]:
    """The sheet, indexed by sample name, and each row's files.

    It gains ``chip`` and ``position`` where the files' names have them. Without a sheet, every scan is a sample.
    """
    found = find_scans(folders)
    if samples is None:
        sheet, scans = pd.DataFrame(index=range(len(found))), found
    else:
        sheet, scans = _join(samples, found, folders)
    if not scans:
        raise InputError(
            f"No files under {listing(folders)} end in _Grn.idat and _Red.idat (or .idat.gz), at any depth"
            + ("." if samples is None else f", and {describe(samples, _ROLE)} has no paths that lead to any.")
        )
    pairs = check_pairs(scans)
    wells = pd.DataFrame([scan.well or (None, None) for scan in scans], sheet.index, ["chip", "position"], dtype=str)
    sheet = sheet.join(wells.dropna(axis=1, how="all").drop(columns=sheet.columns, errors="ignore"))
    names = _names(sheet, scans, pairs)
    if "sample" in sheet and names.equals(pd.Index(sheet["sample"])):
        sheet = sheet.drop(columns="sample")
    return sheet.set_axis(names).rename(columns={"sample": "sample_in_sheet"}), pairs


def _join(samples: Source, found: list[Scan], folders: Sequence[Path]) -> tuple[pd.DataFrame, list[Scan]]:
    """The sheet's rows that have files, in the sheet's order, and their scans."""
    sheet = read_table(samples, _ROLE)
    cells = sheet.convert_dtypes().astype(str).fillna("").apply(lambda column: column.str.strip())
    bases = [*folders, *([] if isinstance(samples, pd.DataFrame) else [as_path(samples).parent]), Path()]
    scans, cells = _follow_paths(cells, {scan.stem: scan for scan in found}, bases)
    if not scans:
        return sheet, []
    wells = {name: scan.well for name, scan in scans.items()}
    spelt = _respelt(cells, wells)
    has_chips = cells.apply(lambda column: column.map(_plain).str.match(r"\d{8}")).any(axis=None)
    # Only the files themselves know the wells of those that GEO renamed, and reading them takes time.
    if has_chips and not spelt.isin(list(scans)).all().any():
        spelt = _respelt(cells, {name: well or _scanned_at(scans[name]) for name, well in wells.items()})
    positions = match_rows(spelt, pd.Index(list(scans), dtype=str), describe(samples, _ROLE), whose="the IDATs'")
    listed = list(scans.values())
    return sheet[positions >= 0], [listed[position] for position in positions if position >= 0]


def _follow_paths(
    cells: pd.DataFrame, found: dict[str, Scan], bases: list[Path]
) -> tuple[dict[str, Scan], pd.DataFrame]:
    """The scans by name, with those that the sheet's paths lead to; and the cells with each path as its scan's name.

    A path that leads nowhere was written on another machine, and its last part still names the files.
    """

    @cache
    def scans_in(folder: Path) -> dict[str, Scan]:
        with suppress(OSError, ValueError):
            return scans_among(sorted(folder.iterdir()))
        return {}

    reached: dict[str, Scan] = {}

    def follow(cell: str) -> str:
        folder, slash, stem = re.sub(ENDING, "", cell).replace("\\", "/").rpartition("/")
        for base in bases if slash else ():
            if scan := scans_in(where := Path(os.path.realpath(base / as_path(folder + slash)))).get(stem):
                name = stem if reached.setdefault(stem, scan) is scan else os.fspath(where / stem)
                reached[name] = scan
                return name
        return stem if stem in found else cell

    cells = cells.map(follow)
    return found | reached, cells


def _respelt(cells: pd.DataFrame, wells: dict[str, tuple[str, str] | None]) -> pd.DataFrame:
    """The cells with each accession and ``<chip>_<position>`` as its scan's name, also where two columns spell it."""
    aliases = pd.Series(
        {
            (name, _plain(alias)): name
            for name, well in wells.items()
            for alias in (*re.findall(r"^GSM\d+", name), *(["_".join(well)] if well else []))
        }
    )
    names = (
        aliases.droplevel(0).loc[lambda names: ~names.index.duplicated(keep=False)].to_dict() if len(aliases) else {}
    )
    plain = cells.map(_plain)
    spelt = cells.map(lambda cell: cell if cell in wells else names.get(_plain(cell), cell))
    chips, positions = (
        cells.columns[plain.isin({_plain(well[part]) for well in wells.values() if well}).any()] for part in (0, 1)
    )
    # The 27K's positions are letters, which a column of groups may hold too, so a fitting header breaks a tie.
    pairs = product(chips, sorted(positions, key=lambda column: not _POSITION_COLUMN.search(column)))
    if pair := max(pairs, key=lambda pair: (plain[pair[0]] + "_" + plain[pair[1]]).isin(names).sum(), default=None):
        joined = (plain[pair[0]] + "_" + plain[pair[1]]).map(names)
        spelt[" and ".join(pair)] = joined.fillna(cells[pair[0]] + "_" + cells[pair[1]])
    return spelt


def _plain(text: str) -> str:
    """Undo changes of case and punctuation, R's X before a digit, and what reading a barcode as a number does."""
    text = text.casefold()
    if re.fullmatch(r"\d\.\d+e\+?\d\d?", text):
        return f"{float(text):.0f}"
    if re.fullmatch(r"\d{1,3}([, ]\d{3})+", text):
        return re.sub(r"\D", "", text)
    text = re.sub(r"[\W_]+", "_", re.sub(r"^x?0*(\d+)(?:[.,]0+(?!\d))?", r"\1", text)).strip("_")
    return re.sub(r"(?<![a-z])r0?(\d\d?)c0?(\d)$", r"r\1c\2", text)


def _scanned_at(scan: Scan) -> tuple[str, str] | None:
    """The chip and position inside the files. Damage is reported later, and only if the sheet names the scan."""
    with suppress(InputError, OSError):
        well = read_idat((scan.green or scan.red)[0]).well
        return well if all(well) else None
    return None


def _names(sheet: pd.DataFrame, scans: list[Scan], pairs: list[Pair]) -> pd.Index:
    if column := next(filter(_NAME_COLUMN.fullmatch, sheet.columns), None):
        given = pd.Index(sheet[column].astype(str).fillna("").str.strip(), name="sample")
        if given.is_unique and "" not in given:
            return given
        journal.warn(f"{column} is repeated or blank in some rows, so samples are named by chip and position.")
    names = pd.Index(["_".join(scan.well) if scan.well else scan.stem for scan in scans], dtype=str, name="sample")
    stems = [scan.stem for scan in scans]
    for longer in (stems, [os.fspath(pair.green.with_name(stem)) for pair, stem in zip(pairs, stems, strict=True)]):
        names = names.where(~names.duplicated(keep=False), longer)
    return names
