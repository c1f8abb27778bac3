"""Published associations, from single studies' tables or a catalogue of many."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cytowas import journal
from cytowas.defaults import HIT_FDR
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, describe
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.sheets.tables import read_table
from cytowas.matrix.resources import require_memory
from cytowas.summaries.statistics import SummaryStatistics

COLUMNS = ("effect", "p", "fdr", "study", "trait", "pmid")
_BYTES_PER_ROW = 130
_DETAILS = ("trait", "pmid", "author", "tissue")


@dataclass(frozen=True, eq=False)
class Published:
    """What was published about our CpGs."""

    studies: pd.DataFrame
    """By ``study``: any of ``trait``, ``pmid``, ``author`` and ``tissue``, and how many CpGs it ``published``."""
    associations: pd.DataFrame
    """``study`` and ``cpg``, as positions among the studies and our CpGs, with the ``effect`` and ``p`` if known."""


def gather(
    tables: Mapping[str, SummaryStatistics],
    cpgs: pd.Index,
    details: Source | None,
    trait: str | None,
    largest_p: float | None,
) -> Published:
    """The associations at these ``cpgs`` (distinct base names), of the studies whose name or trait holds ``trait``."""
    parts: list[pd.DataFrame] = []
    described: list[pd.DataFrame] = []
    for name, statistics in tables.items():
        require_memory(_BYTES_PER_ROW * len(statistics.table), f"Looking up CpGs in {statistics.source}")
        table = _associations(statistics, largest_p)
        codes, studies = _studies(name, table)
        ids = pa.array(base_names(table.index))
        at = pc.index_in(ids, pa.array(cpgs)).fill_null(-1).to_numpy()
        rows = table.reindex(columns=["effect", "p"]).reset_index(drop=True)
        parts.append(rows.assign(study=codes + sum(map(len, described)), cpg=at)[at >= 0])
        described.append(studies.assign(published=np.bincount(codes, minlength=len(studies))))
    studies, associations = pd.concat(described).rename_axis("study"), pd.concat(parts)
    if studies.index.has_duplicates:
        raise InputError(f"More than one file has the study {listing(studies.index[studies.index.duplicated()])}.")
    if details is not None:
        studies = _read_details(details, studies.index).combine_first(studies).loc[studies.index]
    studies = studies.filter([*_DETAILS, "published"])
    kept = _with_trait(studies, trait)
    associations = associations[kept[associations["study"]]].assign(
        study=lambda rows: (kept.cumsum() - 1)[rows["study"]]
    )
    # A study may list a CpG once for each model or gene.
    order = np.argsort(associations["p"].to_numpy(), kind="stable")
    return Published(studies[kept], associations.iloc[order].drop_duplicates(["study", "cpg"], ignore_index=True))


def _associations(statistics: SummaryStatistics, largest_p: float | None) -> pd.DataFrame:
    """Every row of a list, an extract or a catalogue; the hits of a whole study."""
    table = statistics.table
    if largest_p is not None:
        statistics.require("p", purpose="--published-p")
        return table[table["p"].to_numpy() < largest_p]
    if "study" in table or "trait" in table or statistics.tested is None:
        return table
    chosen = statistics.is_hit(HIT_FDR)
    journal.note(f"Took the {counted(chosen.sum(), 'hit')} at FDR {HIT_FDR} in {statistics.source} as published.")
    return table[chosen]


def _studies(name: str, table: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's study. Without study IDs, a study is a trait in one paper, or else the whole table."""
    about = table.filter(["study", *_DETAILS]).reset_index(drop=True)
    keys = ["study"] if "study" in about else list(about)
    if not keys:
        return np.zeros(len(table), int), pd.DataFrame(index=[name])
    codes = about.groupby(keys, observed=True, sort=False, dropna=False).ngroup().to_numpy()
    first = about.iloc[np.unique(codes, return_index=True)[1]].astype(str)
    names = [" ".join(row) for row in first[keys].fillna(name).to_numpy()]
    return codes, first.filter(_DETAILS).set_axis(pd.Index(names, dtype=str))


def _read_details(source: Source, studies: pd.Index) -> pd.DataFrame:
    table = read_table(source, "the table of studies").rename(columns=lambda name: name.lower().replace("_", ""))
    if "studyid" not in table or not table["studyid"].isin(studies).any():
        raise InputError(
            f"{describe(source, 'The table of studies')} needs a column StudyID with IDs such as {listing(studies, 2)}."
        )
    return table.drop_duplicates("studyid").set_index("studyid").filter(_DETAILS).astype(str).reindex(studies)


def _with_trait(studies: pd.DataFrame, trait: str | None) -> np.ndarray:
    if trait is None:
        return np.ones(len(studies), bool)
    # The EWAS Catalog's IDs spell the trait with underscores.
    labels = studies.get("trait", pd.Series(index=studies.index, dtype=str)).fillna(studies.index.to_series())
    kept = labels.str.replace("_", " ").str.contains(trait.replace("_", " "), case=False, regex=False).to_numpy()
    if not kept.any():
        raise InputError(f"No published study has {trait!r} in its trait. They have {listing(labels.unique())}.")
    journal.note(f"Kept the {kept.sum():,} of {len(kept):,} published studies with {trait!r} in their trait.")
    return kept
