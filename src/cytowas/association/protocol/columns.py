"""The descriptive columns of the results, and the counts of trimmed values."""

from typing import Any

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.design.model_matrix import Design
from cytowas.errors import counted
from cytowas.inference.descriptives import cases_in
from cytowas.inference.linear import LinearFit
from cytowas.inference.robust import trimmed
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats, Integers


def descriptive_columns(fit: LinearFit, design: Design) -> dict[str, Any]:
    """Name what :func:`~cytowas.inference.descriptives.describe_rows` found during a fit, if it was asked to."""
    if (described := fit.described) is None:
        return {}
    columns: dict[str, Any] = dict(zip(("mean", "sd", "min", "max"), described.T, strict=False))
    cases = described[:, -1].astype(int)
    if design.outcome is not None and design.outcome.kind == "Cox":
        return columns | {"n_events": cases}
    return columns if cases_in(design) is None else columns | {"n_cases": cases, "n_controls": fit.n - cases}


def bonferroni(p: pd.Series) -> pd.Series:
    """Each p-value times the number of tests, up to 1."""
    return pd.Series(np.minimum(p.to_numpy() * p.count(), 1.0), p.index, copy=False)


def count_trimmed(given: BlockMatrix, ranges: float, kept: Integers) -> tuple[Integers, pd.DataFrame]:
    """How many values of the samples at ``kept`` trimming removes: per CpG, and per sample beside those ``missing``."""
    samples = given.samples[kept]

    def count(block: Floats) -> tuple[Integers, Integers]:
        missing = np.isnan(block)[:, kept]
        removed = np.isnan(trimmed(block, ranges))[:, kept] & ~missing
        return removed.sum(axis=1), np.column_stack([missing.sum(axis=0), removed.sum(axis=0)])

    per_cpg, per_sample = [], np.zeros((len(samples), 2), int)
    for rows, columns in given.map(count, label="Counting trimmed values"):
        per_cpg.append(rows)
        per_sample += columns
    journal.count("values_trimmed", total := per_sample[:, 1].sum())
    journal.note(f"Trimmed {counted(total, 'value')}, {total / (len(given.cpgs) * len(samples)):.2%} of all.")
    return np.concatenate(per_cpg), pd.DataFrame(per_sample, samples.rename("sample"), ["missing", "trimmed"])
