"""The IDOL paper's check for batch effects: do the top principal components follow plate or chip?"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics.eigen import count_above_noise, leading_vectors
from cytowas.numerics.one_way import OneWay
from cytowas.numerics.weighted import filled_deviations

LEVEL = 0.05
_TECHNICAL = re.compile(r"(sample[ ._])?plate([ ._]?id)?|batch|chip", re.IGNORECASE)
_MOST_CPGS, _MOST_COMPONENTS, _FEWEST_CPGS, _FEWEST_SAMPLES = 20_000, 20, 20, 4
_RUNS, _RUN_SAMPLES = 100, 12
"""Memory grows with the square of the samples, so a larger study is checked on this many runs of about a chip."""


@dataclass(frozen=True, eq=False)
class BatchCheck:
    """Principal components, and how each follows the batch variables."""

    scores: pd.DataFrame
    """Samples × the first two components."""
    batches: pd.DataFrame
    """Samples × the variables that were tested."""
    tests: pd.DataFrame
    """A row for each component that stands out from noise and each variable: ``component``, its share of the
    ``variance``, ``variable``, the share of the component that it explains as ``r2``, and ``p``."""

    @property
    def associated(self) -> list[str]:
        """The variables with a p-value under 0.05 for any component, which is the paper's rule."""
        return list(self.tests.loc[self.tests["p"] < LEVEL, "variable"].unique())


def technical_columns(sheet: pd.DataFrame) -> pd.DataFrame:
    """The columns of a sheet that name a plate, a batch or a chip."""
    return sheet[list(filter(_TECHNICAL.fullmatch, sheet.columns))]


def check_batches(matrix: BlockMatrix, batches: pd.DataFrame) -> BatchCheck | None:
    """One-way analysis of variance of the components that the random-matrix rule counts, on evenly spaced CpGs.

    ``None`` if there is nothing to test: too few samples or CpGs, or no variable that splits them into groups.
    """
    labels = batches.loc[matrix.samples].astype(str).replace("", np.nan)
    if labels.size and len(labels) > _RUNS * _RUN_SAMPLES:
        by_batch = labels.sort_values(labels.nunique().idxmax(), kind="stable").index
        starts = np.linspace(0, len(labels) - _RUN_SAMPLES, _RUNS).round().astype(int)
        labels = labels[labels.index.isin(by_batch[np.add.outer(starts, range(_RUN_SAMPLES)).ravel()])]
        matrix = matrix.select_samples(labels.index)
    labels = labels.loc[:, labels.nunique().between(2, labels.count() - 1)]
    if labels.empty or len(labels) < _FEWEST_SAMPLES:
        return None
    centred = matrix.thinned(_MOST_CPGS).transform(filled_deviations)
    gram, sums, n_varying = centred.sum(
        lambda block: (block.T @ block, block.sum(axis=0), int((np.ptp(block, axis=1) > 0).sum()))
    )
    if n_varying < _FEWEST_CPGS:
        return None
    count = min(count_above_noise(gram, sums, n_varying), _MOST_COMPONENTS, len(labels) - 1)
    vectors = leading_vectors(gram, max(count, 2))
    variances = np.vecdot(vectors.T @ gram, vectors.T)
    names = [f"PC{i + 1}" for i in range(vectors.shape[1])]
    tests = []
    for variable, column in labels.items():
        membership = pd.get_dummies(column.dropna()).to_numpy(float).T
        between, within = len(membership) - 1, membership.shape[1] - len(membership)
        f = OneWay(vectors[column.notna()].T, membership).f
        test = {
            "component": names,
            "variance": variances / np.trace(gram),
            "variable": variable,
            "r2": between * f / (between * f + within),
            "p": special.fdtrc(between, within, f),
        }
        tests.append(pd.DataFrame(test).head(count))
    scores = pd.DataFrame(vectors * np.sqrt(np.maximum(variances, 0)), matrix.samples, names).iloc[:, :2]
    return BatchCheck(scores, labels, pd.concat(tests, ignore_index=True))
