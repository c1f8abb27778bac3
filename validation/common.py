"""What the slow statistical checks share."""

import logging
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

logging.getLogger("cytowas").setLevel(logging.ERROR)


def validation_data():
    """The folder of real data."""
    return Path(os.environ.get("CYTOWAS_VALIDATION_DATA") or sys.exit("Set CYTOWAS_VALIDATION_DATA."))


def read(path):
    return pd.read_csv(validation_data() / path, index_col=0)


def random_exposure(kind, n, rng):
    """An exposure that is ``balanced``, ``log-normal`` or held by ``five`` people."""
    if kind == "log-normal":
        return rng.lognormal(size=n)
    return rng.permutation(np.arange(n) < (5 if kind == "five" else n // 2)).astype(float)


def score(results, affected):
    """The false discovery proportion at FDR 0.05, and the power."""
    hits, affected = results["fdr"].to_numpy() < 0.05, np.asarray(affected)
    return (hits & ~affected).sum() / max(hits.sum(), 1), (hits & affected).sum() / max(affected.sum(), 1)


def print_table(rows, digits=2):
    """Print records as a Markdown table."""
    table = pd.DataFrame(rows).map(lambda value: f"{value:.{digits}f}" if isinstance(value, float) else str(value))
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def coverage(intervals, truth):
    """The percentage of true fractions, samples × types, that lie in their intervals."""
    true = truth.to_numpy().ravel()
    return 100 * ((intervals["lower"] <= true) & (true <= intervals["upper"])).mean()
