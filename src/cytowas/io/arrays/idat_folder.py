"""Finds the IDAT files under some folders, and pairs their channels."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.arrays.idat import count_addresses

ENDING = r"(?i)_(grn|red)\.idat(?:\.gz)?$"
WELL = re.compile(r"(?:^|_)(\d{8,})_(R\d\dC\d\d|[A-L])(?=_|$)", re.IGNORECASE)
"""A chip's barcode and a position on it, in a file's name."""
_MOST_PROBLEMS = 50


class Pair(NamedTuple):
    """One sample's two files."""

    green: Path
    red: Path
    n_addresses: int


@dataclass
class Scan:
    """The files that have one name before ``_Grn.idat`` and ``_Red.idat``. There should be one of each."""

    stem: str
    green: list[Path] = field(default_factory=list)
    red: list[Path] = field(default_factory=list)

    @property
    def well(self) -> tuple[str, str] | None:
        """The chip and position in the name."""
        return (match[1], match[2]) if (match := WELL.search(self.stem)) else None


def find_scans(folders: Sequence[Path]) -> list[Scan]:
    """The scans under the folders, at any depth."""
    paths = []
    for folder in folders:
        if not folder.is_dir():
            fault = "is not a folder" if folder.exists() else "does not exist"
            raise InputError(f"{folder} {fault}; give the IDATs' folder.")
        tree = os.walk(
            folder,
            onerror=lambda error: journal.warn(f"Could not search {error.filename} for IDATs: {error.strerror}."),
            followlinks=True,
        )
        paths += sorted(Path(root, name) for root, _, names in tree for name in names if not name.startswith("."))
    if strays := [path.name for path in paths if ".idat" in path.name.lower() and not re.search(ENDING, path.name)]:
        journal.warn(f"Left out {counted(len(strays), 'file')} not named as _Grn.idat or _Red.idat: {listing(strays)}.")
    return list(scans_among(paths).values())


def scans_among(paths: Iterable[Path]) -> dict[str, Scan]:
    """The scans that some sorted paths make up, by stem."""
    scans: dict[str, Scan] = {}
    for path in paths:
        if (match := re.search(ENDING, path.name)) and (stem := path.name[: match.start()]):
            scan = scans.setdefault(stem, Scan(stem))
            channel = scan.green if match[1].lower() == "grn" else scan.red
            # Folders may overlap or link to each other, and unpacking often leaves a gzipped file beside its contents.
            same = (path, path.with_suffix(""))
            if not any(os.path.realpath(known) == os.path.realpath(other) for known in channel for other in same):
                channel.append(path)
    return scans


def check_pairs(scans: Iterable[Scan]) -> list[Pair]:
    """Each scan's two files. Only the headers are read, and every problem is listed in one error."""
    pairs, problems = [], []
    for scan in scans:
        green, red, sizes = scan.green, scan.red, {}
        for path in (*green, *red):
            try:
                sizes[path] = count_addresses(path)
            except InputError as error:
                problems.append(str(error))
            except OSError as error:
                problems.append(f"{path} cannot be read: {error.strerror}.")
        if not (green and red):
            problems.append(f"{(green or red)[0]} has no {'_Red' if green else '_Grn'}.idat to pair with.")
        elif len(green) > 1 or len(red) > 1:
            problems.append(
                f"{' and '.join(map(str, green if len(green) > 1 else red))} have the same name. Keep one, or give "
                "its path in the sheet's column Basename."
            )
        elif len(set(sizes.values())) > 1:
            problems.append(f"{green[0]} has {sizes[green[0]]:,} addresses but {red[0]} has {sizes[red[0]]:,}.")
        elif len(sizes) == 2:
            # Workers, and a result that reads the files later, may have another working folder.
            pairs.append(Pair(green[0].absolute(), red[0].absolute(), sizes[green[0]]))
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        more = [f"... and {len(problems) - _MOST_PROBLEMS:,} more."] * (len(problems) > _MOST_PROBLEMS)
        raise InputError(
            "\n  ".join([f"{len(problems):,} problems with the IDATs:", *problems[:_MOST_PROBLEMS], *more])
        )
    return pairs
