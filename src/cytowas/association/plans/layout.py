"""The names of a plan's folders, and of the files and columns that it shares."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from cytowas.association.disclosure import COLUMNS
from cytowas.errors import InputError, listing

if TYPE_CHECKING:
    from cytowas.association.plans.jobs import Job

_FIELDS = ("cohort", "model", "exposure", "stratum", "date")
_FIELD = re.compile(r"\{([^{}]*)\}")
_ENDING = re.compile(r"(?i)\.(csv|tsv|txt)(\.gz)?$")
OWN_FILES = ("summary.csv", "table_one.csv")
# Three such parts fit within the 255 bytes that file systems allow.
_LONGEST_PART = 70


@dataclass(frozen=True, eq=False)
class ShareLayout:
    """The plan's ``[share]`` table."""

    cohort: str = ""
    file: str = "{exposure}_{model}_{stratum}.csv"
    """Each analysis's file. ``.txt`` and ``.tsv`` have tabs, and ``.gz`` is compressed."""
    columns: Mapping[str, str] | None = None
    """The consortium's names for our columns, in its order."""

    def __post_init__(self) -> None:
        if not _ENDING.search(self.file) or not re.fullmatch(r"[\w{][\w.{}=+ -]*", self.file):
            raise InputError(
                f"The shared file {self.file!r} must be a name that ends in .csv, .txt or .tsv, or .csv.gz."
            )
        if unknown := [name for name in _FIELD.findall(self.file) if name not in _FIELDS]:
            raise InputError(f"The shared file has {{{unknown[0]}}}. It may have {{{'}, {'.join(_FIELDS)}}}.")
        if "{cohort}" in self.file and not self.cohort:
            raise InputError(
                'The shared file has {cohort}. Give your cohort\'s name under [share], as cohort = "NAME".'
            )
        if self.columns is None:
            return
        if refused := [name for name in self.columns if name not in ("cpg", *COLUMNS)]:
            raise InputError(
                f"{listing(refused)} cannot be shared. Under [share.columns], write our name and then yours, "
                f'as in effect = "BETA". Ours are cpg, {", ".join(COLUMNS)}.'
            )
        theirs = list(({"cpg": "cpg"} | dict(self.columns)).values())
        if not all(isinstance(name, str) and name for name in theirs) or len(set(theirs)) < max(len(theirs), 2):
            raise InputError("Under [share.columns], give each column a name of its own, in quotes.")

    @property
    def ending(self) -> str:
        return self.file[next(_ENDING.finditer(self.file)).start() :].lower()

    def files(self, jobs: Sequence["Job"]) -> dict[str, str]:
        """Each analysis's shared file, by the analysis's name. Two that would have the same are refused."""
        files: dict[str, str] = {}
        taken = dict.fromkeys(OWN_FILES, "the plan's own summary")
        for job in jobs:
            parts = self.cohort, job.model.name, job.exposure, job.stratum, f"{date.today():%Y%m%d}"
            files[job.name] = name = self.file
            for field, part in zip(_FIELDS, parts, strict=True):
                files[job.name] = name = name.replace(f"{{{field}}}", as_file_name(part))
            # Names that differ only in case are one file on macOS and Windows.
            if (other := taken.setdefault(name.casefold(), job.title)) != job.title:
                raise InputError(
                    f"{other} and {job.title} would both be shared as {name}. Put {{exposure}}, {{model}} and "
                    "{stratum} in the file's name, or rename one of them."
                )
        return files


def as_file_name(text: str) -> str:
    """Text as part of a file's name, on any system and without quotes in a shell: ``sex=F`` is ``sex-F``."""
    for sign, word in {">=": "ge", "<=": "le", ">": "gt", "<": "lt", "!=": "ne"}.items():
        text = text.replace(sign, f" {word} ")
    name = re.sub(r"[^\w.+]+", "-", text).strip("-.")
    return name.encode()[:_LONGEST_PART].decode(errors="ignore") or "-"
