"""The default EWAS, report included, on large simulated stores. Needs 8 GB of temporary disk."""

import tempfile
from pathlib import Path

import numpy as np
from harness import best_time, thread_option
from processes import measure, write_study
from threadpoolctl import threadpool_limits

from cytowas.association.corrections.auto.factors import MOST_CPGS
from cytowas.association.corrections.auto.residual_space import LARGEST_GRAM, MOST_FACTORS
from cytowas.io.matrices.store import read_store
from cytowas.matrix.resources import using

SIZES = [(865_000, 500), (86_500, 2000), (865_000, 2000), (50_000, 10_000)]
COLUMNS, ROUNDS, KRYLOV_PRODUCTS = 10, 3, 8


def floor(store, threads):
    """Reading the store with one thin product for each model, and the products that find the factors."""
    matrix = read_store(store)
    n_cpgs, n_samples = matrix.shape
    thin, rows = np.ones((n_samples, COLUMNS + 4)), matrix.read(slice(0, 2000))
    with using(threads):
        reading = best_time(lambda: matrix.stack(lambda block: block @ thin), 1)[0]
    other, count = (
        (rows, ROUNDS) if n_samples <= LARGEST_GRAM else (rows[:, :MOST_FACTORS].copy(), ROUNDS * KRYLOV_PRODUCTS)
    )
    with threadpool_limits(threads):
        return reading + count * best_time(lambda: rows.T @ other, 2)[0] * min(n_cpgs, MOST_CPGS) / len(rows)


if __name__ == "__main__":
    threads = thread_option(__doc__)
    print("| CpGs × samples | Seconds | Peak (MiB) | Floor (s) | Ratio to the floor |\n|---|---|---|---|---|")
    for n_cpgs, n_samples in SIZES:
        with tempfile.TemporaryDirectory() as folder, using(threads):
            sheet = write_study(store := Path(folder, "betas.zarr"), n_cpgs, n_samples)
            least = floor(store, threads)
            options = "--model", "~ case + age + sex", "--memory", "4G", "--threads", threads
            cost = measure("ewas", store, "--samples", sheet, *options, "-o", Path(folder, "out"))
        cells = f"{cost.seconds:.1f} | {cost.mebibytes:,.0f} | {least:.1f} | {cost.seconds / least:.1f}×"
        print(f"| {n_cpgs:,} × {n_samples:,} | {cells} |", flush=True)
