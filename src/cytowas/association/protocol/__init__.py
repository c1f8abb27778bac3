"""What a consortium's analysis plan asks of each model besides its tests: filters, counts and descriptive tables."""

from dataclasses import dataclass, field

import pandas as pd

from cytowas.methods import Statement
from cytowas.numerics import Integers
from cytowas.numerics.significance import benjamini_hochberg


@dataclass(frozen=True, eq=False)
class Selection:
    """Which samples and CpGs a study tests, out of those that it was given."""

    everyone: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The model's variables for every sample with methylation values, as the sheet has them."""
    rows: Integers | None = None
    """The positions of the CpGs to test, unless all are."""
    statements: tuple[Statement, ...] = ()
    """The account of what was left out."""

    def among_tested(self, table: pd.DataFrame) -> pd.DataFrame:
        """Of the results for every CpG, those to be tested, with the ``fdr`` among them."""
        if self.rows is None or len(table) == len(self.rows):
            return table
        table = table.iloc[self.rows]
        return table.assign(fdr=benjamini_hochberg(table["p"].to_numpy()))
