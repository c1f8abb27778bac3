"""What each CpG's values look like, whatever the model."""

from functools import partial

import numpy as np

from cytowas.design.model_matrix import Design
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.reuse import reused
from cytowas.numerics import Flags, Floats
from cytowas.numerics.least_squares import row_squares
from cytowas.numerics.weighted import split_missing


def cases_in(design: Design) -> Flags | None:
    """The samples with the event or the outcome, or at the higher of an exposure's two values."""
    if design.outcome is not None:
        return None if design.outcome.kind == "linear" else design.outcome.values[design.samples].to_numpy() > 0
    variable = design.columns.iloc[:, -1] if design.variable is None else design.variable[design.samples]
    two_groups = design.n_tested == 1 and variable.nunique() == 2 and ":" not in design.tested
    if not two_groups or design.columns.iloc[:, -1].groupby(variable, observed=True).nunique().max() > 1:
        return None
    return design.exposure > design.exposure.min()


def describe_rows(block: Floats, cases: Flags | None) -> Floats:
    """Each row's mean, SD, minimum and maximum, and how many of the ``cases`` (samples,) have a value: (rows, 5)."""
    cases = np.zeros(block.shape[1], bool) if cases is None else cases
    n_rows, n_samples = block.shape
    low, high, n, n_cases = (
        block.min(axis=1),
        block.max(axis=1),
        np.full(n_rows, n_samples),
        np.full(n_rows, cases.sum()),
    )
    total, squares = block @ np.ones(n_samples), row_squares(block)
    if len(gaps := np.flatnonzero(np.isnan(total))):
        rows = block[gaps]
        values, observed = split_missing(rows)
        low[gaps], high[gaps] = np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)
        n[gaps], n_cases[gaps] = observed.sum(axis=1), observed[:, cases].sum(axis=1)
        total[gaps], squares[gaps] = values.sum(axis=1), np.vecdot(values, values)
    mean = total / np.where(n > 0, n, np.nan)
    variance = np.maximum(squares - total * mean, 0.0) * (high > low) / np.where(n > 1, n - 1, np.nan)
    return np.column_stack([mean, np.sqrt(variance), low, high, n_cases])


def describe_matrix(matrix: BlockMatrix, cases: Flags | None) -> Floats:
    """:func:`describe_rows` for every row. Analyses of one matrix differ only in the cases at its incomplete rows."""
    described = reused(_describe_everyone, matrix).copy()
    gaps, described[:, -1] = np.flatnonzero(described[:, -1] < matrix.shape[1]), 0 if cases is None else cases.sum()
    if cases is not None and len(gaps):
        described[gaps, -1] = matrix.select_rows(gaps).stack(lambda block: (~np.isnan(block[:, cases])).sum(axis=1))
    return described


def _describe_everyone(matrix: BlockMatrix) -> Floats:
    return matrix.stack(partial(describe_rows, cases=np.ones(matrix.shape[1], bool)))
