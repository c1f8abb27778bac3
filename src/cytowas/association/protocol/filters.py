"""Which CpGs are tested. Fractions and latent factors are still learnt from all of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import CpgSource, among, read_cpg_table
from cytowas.io.annotation.genome import CHROMOSOMES, as_chromosomes
from cytowas.io.annotation.positions import rows_for
from cytowas.io.annotation.sources import annotation_of
from cytowas.matrix.blocks import BlockMatrix
from cytowas.methods import Statement
from cytowas.numerics import Flags, Integers
from cytowas.preprocessing.marks.probes import cross_reactive, flagged_by_illumina


@dataclass(frozen=True, eq=False)
class CpgFilter:
    """The user's lists of CpG names, and whether to keep only the autosomes, and only unflagged probes."""

    wanted: pd.Index | None = None
    excluded: pd.Index | None = None
    autosomes: bool = False
    drop_flagged: bool = False

    @classmethod
    def read(
        cls, cpgs: CpgSource | None, exclude: CpgSource | None, autosomes: bool, drop_flagged: bool = False
    ) -> Self:
        wanted = None if cpgs is None else read_cpg_table(cpgs, "the CpGs to test").index.unique()
        excluded = None if exclude is None else read_cpg_table(exclude, "the CpGs to exclude").index.unique()
        return cls(wanted, excluded, autosomes, drop_flagged)

    def apply(self, matrix: BlockMatrix) -> tuple[Integers | None, list[Statement]]:
        """The rows to test, or ``None`` for all, and the account of the others."""
        reasons: dict[tuple[str, str], Flags] = {}
        if self.wanted is not None:
            listed = _named(matrix.cpgs, self.wanted)
            if not listed.any():
                raise InputError(_no_match("--cpgs", self.wanted, matrix.cpgs))
            if len(absent := self.wanted[~_named(self.wanted, matrix.cpgs, either_suffix=True)]):
                journal.count("cpgs_listed_but_absent", len(absent))
                journal.warn(f"The data lack {counted(len(absent), 'CpG')} of those to test: {listing(absent)}.")
            reasons["cpgs_not_listed", f"not on a list of {len(self.wanted):,} to test"] = ~listed
        if self.excluded is not None:
            if not (listed := _named(matrix.cpgs, self.excluded)).any():
                journal.warn(_no_match("--exclude", self.excluded, matrix.cpgs))
            reasons["cpgs_excluded", f"on a list of {len(self.excluded):,} to exclude"] = listed
        if self.autosomes:
            reasons["cpgs_not_autosomal", "not known to lie on an autosome"] = ~_autosomal(matrix)
        if self.drop_flagged:
            flagged = cross_reactive(matrix.cpgs) | flagged_by_illumina(matrix.cpgs, annotation_of(matrix))
            reasons["cpgs_flagged", "whose probes are cross-reactive or flagged by Illumina"] = flagged
        if not reasons:
            return None, []

        kept, parts = np.ones(len(matrix.cpgs), bool), []
        for (name, reason), dropped in reasons.items():
            journal.count(name, count := int((kept & dropped).sum()))
            parts.append(f"{count:,} {reason}")
            kept &= ~dropped
        if not kept.any():
            raise InputError(f"No CpG is left to test. Of {len(kept):,}, there are {', and '.join(parts)}.")
        text = (
            f"Of {counted(len(kept), 'CpG')}, {kept.sum():,} were kept for testing, leaving out {', and '.join(parts)}"
        )
        journal.note(f"{text}.")
        return np.flatnonzero(kept), [Statement(text)]


def _named(cpgs: pd.Index, names: pd.Index, either_suffix: bool = False) -> Flags:
    """Which CpGs a list names.

    A name without EPICv2's suffix stands for all its replicates. One with a suffix stands for itself alone, unless the
    CpG has none or ``either_suffix`` will do.
    """
    bases, listed_bases = base_names(cpgs), base_names(names)
    plain = names.str.len() == listed_bases.str.len()
    found = among(cpgs, names) | among(bases, listed_bases if either_suffix else listed_bases[plain])
    return found | ((cpgs.str.len() == bases.str.len()) & among(bases, listed_bases))


def _no_match(option: str, names: pd.Index, cpgs: pd.Index) -> str:
    return f"{option} names none of the CpGs: it has {listing(names, 3)}, and the data have {listing(cpgs, 3)}."


def _autosomal(matrix: BlockMatrix) -> Flags:
    annotation = annotation_of(matrix)
    if annotation is not None and "chr" in annotation:
        chromosomes = rows_for(annotation, matrix.cpgs)["chr"]
    else:
        chromosomes = as_chromosomes(matrix.cpgs.to_series().str.extract(r"^(\w+):\d", expand=False))
    if chromosomes.isna().all():
        raise InputError(
            "--autosomes needs the CpGs' chromosomes. Give --annotation a manifest or a table of positions, or list "
            "the CpGs of the sex chromosomes in --exclude."
        )
    return chromosomes.isin(CHROMOSOMES.categories[:22]).to_numpy()
