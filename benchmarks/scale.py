"""The default EWAS with its report, and the plain model without, on large simulated stores. Needs 8 GB of disk.

Their CpGs repeat 4,000 patterns, so a study of thousands of samples has the most factors that the default allows.
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, thread_option
from processes import measure, write_study
from threadpoolctl import threadpool_limits

import cytowas
from cytowas.association.corrections.auto.factors import MOST_CPGS
from cytowas.association.corrections.auto.residual_space import LARGEST_GRAM, MOST_FACTORS
from cytowas.io.matrices.store import read_store
from cytowas.matrix.resources import using

PLAIN, GROUPS = {"correct": "none", "p_values": "limma"}, {"group": "family"}
CASES = {(865_000, 500): [{}, PLAIN], (100_000, 2000): [{}, GROUPS], (100_000, 20_000): [{}, GROUPS]}
MODEL, FAMILY_SIZE = "~ case + age + sex", 3
COLUMNS, ROUNDS, KRYLOV_PRODUCTS = 10, 3, 8


def floor(store, threads):
    """One pass over the store with a thin product; and the products that find the factors, in single precision."""
    matrix = read_store(store)
    n_cpgs, n_samples = matrix.shape
    thin, rows = np.ones((n_samples, COLUMNS + 4)), matrix.read(slice(0, 2000)).astype(np.float32)
    with using(threads):
        reading = best_time(lambda: matrix.stack(lambda block: block @ thin))[0]
    other, count = (
        (rows, ROUNDS) if n_samples <= LARGEST_GRAM else (rows[:, :MOST_FACTORS].copy(), ROUNDS * KRYLOV_PRODUCTS)
    )
    with threadpool_limits(threads):
        return reading, count * best_time(lambda: rows.T @ other)[0] * min(n_cpgs, MOST_CPGS) / len(rows)


def run_case(folder, n_cpgs, n_samples, threads):
    sheet = write_study(store := folder / "betas.zarr", n_cpgs, n_samples)
    pd.read_csv(sheet).assign(family=np.arange(n_samples) // FAMILY_SIZE).to_csv(sheet, index=False)
    # Writing the store out to disk would disturb the first timings.
    os.sync()
    reading, factors = floor(store, threads)
    for number, options in enumerate(CASES[n_cpgs, n_samples]):
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        flags += ["--no-report"] * (options is PLAIN)
        common = "--samples", sheet, "--model", MODEL, "--memory", "4G", "--threads", threads
        cost = measure("ewas", store, *common, *flags, "-o", folder / str(number))
        least, in_python = reading + factors * (options is not PLAIN), ""
        if n_samples < LARGEST_GRAM:
            run = partial(cytowas.ewas, store, sheet, MODEL, memory="4G", threads=threads, **options)
            in_python = f"{best_time(run, 1)[0]:.1f}"
        cells = " ".join(flags), f"{cost.seconds:.1f}", f"{cost.mebibytes:,.0f}", in_python, f"{least:.2f}"
        print(f"| {n_cpgs:,} × {n_samples:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    threads = thread_option(__doc__)
    print(f"| CpGs × samples | Options | Command (s) | Peak (MiB) | In Python (s) | Floor (s) |\n{'|---' * 6}|")
    for size in CASES:
        with tempfile.TemporaryDirectory() as folder, using(threads):
            run_case(Path(folder), *size, threads)
