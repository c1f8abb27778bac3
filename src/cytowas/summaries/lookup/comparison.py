"""Sets our results beside the published ones."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import counted, listing
from cytowas.io import Source
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.positions import join_lists
from cytowas.methods import Statement
from cytowas.numerics import Flags
from cytowas.summaries.lookup.published import Published, gather
from cytowas.summaries.lookup.replication import matched_strata, replicate
from cytowas.summaries.statistics import SummaryStatistics

OUR_COLUMNS = ("effect", "se", "p", "fdr", "mean", "sd", "gene")
_MATCHED = {"mean": "mean methylation", "sd": "standard deviation", "se": "standard error"}


@dataclass(frozen=True, eq=False)
class Lookup:
    """Our hits among the published associations, and those among our results."""

    ours: pd.DataFrame
    """One row for each CpG, with ``hit``."""
    published: Published
    replication: pd.DataFrame
    matched_on: list[str] | None
    """``None`` if our results are not a whole study, so that nothing was tested."""

    def pairs(self, rows: Flags) -> pd.DataFrame:
        """Some of the published associations, beside our own results."""
        theirs = self.published.associations[rows].sort_values(["cpg", "study"])
        ours = self.ours.iloc[theirs["cpg"]].filter(["gene", "effect", "p", "hit"])
        studies = self.published.studies.iloc[theirs["study"]].drop(columns="published").reset_index()
        table = pd.concat([ours.reset_index(), studies], axis=1).set_index("cpg")
        return table.assign(published_effect=theirs["effect"].to_numpy(), published_p=theirs["p"].to_numpy())

    @property
    def known(self) -> pd.DataFrame:
        """A row for each hit and each study that published it."""
        return self.pairs(self.ours["hit"].to_numpy()[self.published.associations["cpg"]]).drop(columns="hit")

    @property
    def hits(self) -> pd.DataFrame:
        """Each hit, with the number of ``studies`` that published it, and their ``traits``."""
        known = self.known.sort_values("published_p", kind="stable")
        hits = self.ours[self.ours["hit"].to_numpy()].filter(["gene", "effect", "p", "fdr"])
        owners, traits = hits.index.get_indexer(known.index), known.get("trait", known["study"]).fillna(known["study"])
        studies = np.bincount(owners, minlength=len(hits))
        return hits.assign(known=studies > 0, studies=studies, traits=join_lists(traits, owners, len(hits)))

    @property
    def methods(self) -> list[Statement]:
        """What was done, for a methods paragraph."""
        n = len(self.replication)
        found = Statement(f"Hits were looked up by CpG in {n:,} published {'study' if n == 1 else 'studies'}")
        if self.matched_on is None:
            return [found]
        like = " and ".join(_MATCHED[column] for column in self.matched_on)
        tested = Statement(
            "For each study, the numbers of its CpGs that were hits, nominally significant in the published direction, "
            "and of the published sign were compared with those among CpGs drawn at random from all that were tested"
            f"{f', matched on quantiles of {like}' if like else ''}, by exact one-sided tests"
        )
        return [found, tested]


def look_up(
    study: SummaryStatistics,
    is_hit: Flags,
    tables: Mapping[str, SummaryStatistics],
    *,
    details: Source | None,
    trait: str | None,
    largest_p: float | None,
) -> Lookup:
    """Compare a study, of which ``is_hit`` marks the hits, with published ``tables``."""
    ours = study.table.assign(hit=is_hit).set_axis(base_names(study.table.index))
    if "p" in ours:
        ours = ours[ours["p"].notna().to_numpy() | is_hit]
    # Of replicate probes, a hit stands for the CpG, or else the first. The smallest p would be too small.
    ours = ours.iloc[np.argsort(~ours["hit"].to_numpy(), kind="stable")]
    ours = ours[~ours.index.duplicated()]
    if "p" in ours:
        ours = ours.iloc[np.argsort(ours["p"].to_numpy(), kind="stable")]
    published = gather(tables, ours.index, details, trait, largest_p)
    if published.associations.empty and published.studies["published"].any():
        ids = [table.table.index[0] for table in tables.values() if len(table.table)]
        journal.warn(
            f"None of our {counted(len(ours), 'CpG')} was published. Our IDs look like {listing(ours.index[:2])}, and "
            f"the published ones like {listing(ids, 2)}."
        )
    strata, matched_on = None, None
    if study.tested is None:
        journal.warn(f"{study.source} does not have every CpG that was tested, so replication cannot be tested.")
    else:
        strata, matched_on = matched_strata(ours)
        if matched_on != ["mean", "sd"]:
            like = " and ".join(_MATCHED[column] for column in matched_on) or "nothing"
            journal.note(f"Without both mean and sd among our columns, CpGs were matched on {like}.")
    return Lookup(ours, published, replicate(ours, ours["hit"].to_numpy(), strata, published), matched_on)
