"""What regions add to a study of 865,000 simulated CpGs, in CPU seconds on one thread. Needs 2 GB of temporary disk."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from processes import write_study

import cytowas
from cytowas.association.regions import find_regions
from cytowas.io.matrices.store import read_store
from cytowas.matrix.resources import using

N_CPGS = 865_000


def positions(cpgs):
    """Clusters like the 450K array's, which are denser than EPIC's, in no relation to the order of the rows."""
    rng = np.random.default_rng(0)
    sizes = np.where(rng.random(len(cpgs)) < 0.65, 1, 1 + rng.geometric(0.25, len(cpgs)))
    cluster = np.repeat(np.arange(len(cpgs)), sizes)[: len(cpgs)]
    along = 5000 * cluster + 50 * np.arange(len(cpgs))
    chromosome, pos = np.divmod(along, along[-1] // 22 + 1)
    return pd.DataFrame({"probe_id": rng.permutation(cpgs), "chr": chromosome + 1, "pos": pos + 1})


def cpu_seconds(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def measure(n_samples, folder):
    """The study without its report or files, and then each method alone."""
    sheet = write_study(store := folder / "betas.zarr", N_CPGS, n_samples)
    positions(read_store(store).cpgs).to_csv(annotation := folder / "positions.csv", index=False)
    result, study = cpu_seconds(cytowas.ewas, store, sheet, "~ case + age + sex", annotation=annotation, threads=1)
    arguments = result._study.outcome, result._analysis.adjusted.design, result.results
    return study, *(cpu_seconds(find_regions, *arguments, method)[1] for method in ("scan", "dmrff"))


if __name__ == "__main__":
    print("| Samples | The study | Scan | dmrff's method |\n|---|---|---|---|")
    for n_samples in (20, 500):
        with tempfile.TemporaryDirectory() as folder, using(1):
            cells = " | ".join(f"{seconds:.1f}" for seconds in measure(n_samples, Path(folder)))
        print(f"| {n_samples} | {cells} |", flush=True)
