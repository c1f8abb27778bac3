"""Decides what each column of a methylation table is, whatever format it came in."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.cpgs import look_like_cpgs

_NOT_VALUES = re.compile(
    r".*detection.*|.*(\b|_)p[ ._-]?val(ue)?s?(\.\d+)?|unnamed: \d+|chr|chrom|chromosome|pos|position|mapinfo|",
    re.IGNORECASE,
)
_BETA_SUFFIX = re.compile(r"[ ._]avg[ ._]beta$", re.IGNORECASE)
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+(_.*)?", re.IGNORECASE)


class Columns(NamedTuple):
    """The column of row names, the columns of values with their names, and the table's orientation."""

    ids: int
    values: list[int]
    names: list[str]
    samples_in_rows: bool


def arrange(names: Sequence[str], text: Mapping[int, Sequence[str]], source: str) -> Columns:
    """Assign the columns. ``text`` has the first cells of each column that holds no numbers."""
    ids = next((position for position, cells in text.items() if look_like_cpgs(cells)), None)
    samples_in_rows = ids is None and look_like_cpgs(names)
    if ids is None:
        ids = min((position for position in text if position <= 2), default=0)
    elif look_like_cpgs([names[ids]]):
        raise InputError(f"{source} has no header. Add a first row that names each column.")
    if look_like_cpgs([names[ids]]):
        raise InputError(f"{source} has samples in rows but no column of sample names. Add one, as the first.")

    # Numbers just before the IDs are row numbers.
    first = ids + 1 if ids <= 2 else 0
    values = [i for i in range(first, len(names)) if i not in text and not _NOT_VALUES.fullmatch(names[i])]
    if samples_in_rows:
        values = [i for i in values if look_like_cpgs([names[i]]) or ("_" in names[i] and names[i][:2] == "cg")]
    elif any(_BETA_SUFFIX.search(names[i]) for i in values):
        values = [i for i in values if _BETA_SUFFIX.search(names[i])]
    if not values:
        raise InputError(f"{source} has no column of methylation values. Its columns: {listing(names)}.")
    used = {ids, *values}
    if ignored := [name for i, name in enumerate(names) if name and i not in used]:
        journal.note(
            f"Left out {counted(len(ignored), 'column')} of {source} that hold no methylation values: "
            f"{listing(ignored)}."
        )
    return Columns(ids, values, [_BETA_SUFFIX.sub("", names[i]) for i in values], samples_in_rows)


def check_sample_names(names: Sequence[str], source: str) -> None:
    """Refuse sample names that cannot identify their samples."""
    if rounded := [name for name in names if _ROUNDED_ID.fullmatch(name)]:
        raise InputError(
            f"{source} has IDs that a spreadsheet rounded to scientific notation ({listing(rounded, 3)}), so their "
            "last digits are lost. Export them again with the cells formatted as text."
        )
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise InputError(f"{source} has more than one entry named {listing(repeated)}. Give each its own name.")
