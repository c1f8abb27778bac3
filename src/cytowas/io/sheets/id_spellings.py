"""Finds a column's IDs among the samples' names, however other programs have respelt either."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas.errors import listing
from cytowas.numerics import Integers

# A position on a chip, such as R01C01, is one part.
_PARTS = re.compile(r"r\d\dc\d\d|\d+|[^\W\d_]+")


class Pairing(NamedTuple):
    """Each ID's position among the samples, or -1."""

    positions: Integers
    doubt: str = ""
    """Why the pairing cannot be used, if it is ambiguous."""


def pair_respelt(ids: pd.Index, samples: pd.Index) -> Pairing:
    """Exact matches first, and then those that differ in case, punctuation or leading zeros."""
    exact = samples.get_indexer(ids)
    free = np.setdiff1d(np.arange(len(samples)), exact)
    if not len(free):
        return Pairing(exact)
    keys, wanted = _plain(samples[free]), _plain(ids)
    lookup = dict(zip(keys, free, strict=True))
    positions, doubt, alike = exact.copy(), "", ""
    taken: dict[int, str] = {}
    shared = set(keys[keys.duplicated()])
    for row in np.flatnonzero((exact < 0) & wanted.isin(keys)):
        given, position = ids[row], lookup[wanted[row]]
        name = samples[position]
        if wanted[row] in shared:
            doubt = f"The ID {given} could mean any of {listing(samples[free][keys == wanted[row]])}. "
            doubt += "Write it exactly as that sample is named."
        elif ("+", "-") in zip(given + name, name + given, strict=True):
            continue  # CD34+ is not CD34-.
        elif (other := taken.setdefault(position, given)) != given and "." in name:
            alike = alike or _renamed_by_r(f'"{other}" and "{given}" alike ({name})')
        elif not doubt and "." in name and f"{name}.1" in samples and f"{wanted[row]}.1" not in wanted:
            doubt = _renamed_by_r(f'"{given}" and another name alike ({name} and {name}.1)')
        positions[row] = position
    return Pairing(positions, alike or doubt)


def pair_contained(ids: pd.Index, samples: pd.Index, known: Integers) -> Pairing:
    """Complete the ``known`` positions with IDs that are part of a sample's name, or the other way round.

    A part is made of whole runs of letters and digits: ``S1`` is in ``S1_R1.bam`` and ``S1A``, but not in ``S12``.
    """
    rows, free = np.flatnonzero(known < 0), np.setdiff1d(np.arange(len(samples)), known)
    left, right = ids[rows].tolist(), samples[free].tolist()
    pairs = max(_contained(left, right), [(row, name) for name, row in _contained(right, left)], key=len)
    positions, doubt = known.copy(), ""
    table = pd.DataFrame(pairs, columns=["row", "name"], dtype=int)
    positions[rows[table["row"]]] = free[table["name"]]
    for side, other, own, others in (("row", "name", left, right), ("name", "row", right, left)):
        if len(repeated := table[side][table[side].duplicated()]):
            rivals = table[other][table[side] == repeated.iloc[0]]
            doubt = f"{own[repeated.iloc[0]]} could go with any of {listing(others[i] for i in rivals)}. "
            doubt += "Write each ID in full."
    return Pairing(positions, doubt)


def _contained(short: Sequence[str], long: Sequence[str]) -> list[tuple[int, int]]:
    """The positions of each short name and of a long one that holds it. ``S1_b`` hides the ``S1`` within it."""
    owners: dict[tuple[str, ...], list[int]] = {}
    for position, name in enumerate(short):
        owners.setdefault(tuple(_PARTS.findall(name.casefold())), []).append(position)
    lengths = sorted({len(key) for key in owners} - {0}, reverse=True)
    pairs = []
    for position, name in enumerate(long):
        parts = tuple(_PARTS.findall(name.casefold()))
        spans: list[tuple[int, int]] = []
        for start, end in ((start, start + n) for n in lengths for start in range(len(parts) - n + 1)):
            if parts[start:end] in owners and not any(a <= start and end <= b for a, b in spans):
                spans.append((start, end))
        pairs += [(owner, position) for key in dict.fromkeys(parts[a:b] for a, b in spans) for owner in owners[key]]
    return pairs


def _renamed_by_r(what: str) -> str:
    return f"R's renaming of the matrix's columns made {what}. Read it in R with check.names=FALSE, and save it again."


def _plain(ids: pd.Index) -> pd.Index:
    """Undo changes of case; R's dots for punctuation and X before a digit; and what reading as numbers does."""
    dotted = ids.str.normalize("NFKC").str.casefold().str.replace(r"[-\s.+/():]", ".", regex=True)
    return dotted.str.replace(r"^x(\d)", r"\1", regex=True).str.replace(r"^0*(\d+)(?:\.0+)?$", r"\1", regex=True)
