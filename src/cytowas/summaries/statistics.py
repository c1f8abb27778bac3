"""A study's summary statistics, whichever program made them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.numerics import Flags, Floats
from cytowas.numerics.significance import benjamini_hochberg

# A table of nominally significant results is an extract, however short; one cut off near 1 is as good as whole.
_NOMINAL, _NEAR_ONE = 0.05, 0.9
_SPACINGS, _UNLIKELY = 10, 1e-6


@dataclass(frozen=True, eq=False)
class SummaryStatistics:
    """One row for each result, indexed by CpG. A plain list of CpGs has no columns."""

    source: str
    """What to call it in a message."""
    table: pd.DataFrame
    """Those that are known of ``effect``, ``se``, ``p``, ``fdr``, ``n``, the CpG's ``mean`` and ``sd``, its ``chr``,
    ``pos`` and ``gene``, and a catalogue's ``study``, ``trait`` and ``pmid``. A boolean mask becomes ``hit``."""
    header: tuple[str, ...] = ()
    """The source's own column names."""
    term: str | None = None
    """What was tested, if a run's record says so."""

    @property
    def of_regions(self) -> bool:
        """Whether the rows are regions, with ``chr``, ``start`` and ``end`` counted from 1, in place of CpGs."""
        return "start" in self.table

    @cached_property
    def tested(self) -> pd.Index | None:
        """The CpGs with a result, or ``None`` for a list or an extract, which does not say what else was tested."""
        values = self.table.filter(["p", "fdr", "hit"])
        if values.columns.empty or self.of_regions:
            return None
        first = values.iloc[:, 0].to_numpy(float)
        known = ~np.isnan(first)
        if "hit" not in values and is_extract(first[known]):
            return None
        return values.index if known.all() else values.index[known]

    def is_hit(self, fdr: float, top: int | None = None) -> Flags:
        """Which rows are under this false discovery rate, or else have the ``top`` smallest p-values."""
        if not 0 < fdr <= 1:
            raise InputError(f"fdr is {fdr!r}; give a rate above 0 and at most 1.")
        table = self.table
        if top is not None:
            self.require("p", purpose="--top")
            return (pd.Series(table["p"].to_numpy()).rank(method="first") <= top).to_numpy()
        if "hit" in table:
            return table["hit"].to_numpy()
        if "fdr" in table:
            return table["fdr"].to_numpy() < fdr
        if self.tested is not None:
            journal.note(f"{self.source} has no column of false discovery rates, so they were computed from p.")
            return benjamini_hochberg(table["p"].to_numpy()) < fdr
        if len(self.header) > 1:
            journal.note(f"{self.source} has no column of false discovery rates, so every row in it counts as a hit.")
        return np.ones(len(table), bool)

    def hits(self, fdr: float, top: int | None = None) -> pd.Index:
        """The CpGs of those rows."""
        return self.table.index[self.is_hit(fdr, top)]

    def require(self, *columns: str, purpose: str) -> None:
        """Refuse a table without these columns."""
        if absent := [column for column in columns if column not in self.table]:
            needs = f"{purpose} needs {' and '.join(absent)} for each CpG, and {self.source} has"
            if not self.header:
                raise InputError(f"{needs} {'only IDs' if len(self.table) else 'no rows'}.")
            if "effect" in absent and "f" in self.header:
                raise InputError(f'{needs} an F-test. Test one coefficient, as with --test "smoking[current]".')
            raise InputError(
                f"{needs} the columns {listing(self.header, 12)}. If one of them is {absent[0]}, name it with --column "
                f"{absent[0]}=NAME."
            )


def is_extract(p: Floats) -> bool:
    """Whether these are only a study's strongest results, judged by the gap between the largest p-value and 1.

    The largest p-values of a whole study are nearly uniform up to 1, so that gap is one more spacing like those
    below it. The k spacings below then take a share s of the whole stretch, or less, with probability sᵏ.
    """
    if not len(p) or p.max() >= _NEAR_ONE:
        return False
    # Rounded p-values tie, so the spacings are between distinct ones.
    largest = np.unique(p)[-_SPACINGS - 1 :]
    share = (largest[-1] - largest[0]) / (1 - largest[0])
    return bool(largest[-1] <= _NOMINAL or share ** (len(largest) - 1) < _UNLIKELY)
