"""Time a plan beside one exposure, and on Dask workers, with the default correction on a simulated store.

Usage: python benchmarks/plans.py [CPGS SAMPLES EXPOSURES [THREADS]]; by default 450,000 × 500 and 34 exposures,
which need about 7 GB of temporary disk.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import LocalCluster
from processes import measure, write_study

COMPARED = 3


def write_plan(folder, n_cpgs, n_samples, n_exposures):
    """The first exposure is confounded and has true effects. The others are normal, binary and skewed in turn."""
    sheet, rng = pd.read_csv(write_study(folder / "betas.zarr", n_cpgs, n_samples)), np.random.default_rng(0)
    draws = rng.standard_normal((n_exposures, n_samples))
    kinds = np.asarray, lambda draw: (draw > 0.7).astype(int), lambda draw: np.exp(draw / 2)
    added = {f"x{number}": kinds[number % 3](draws[number]) for number in range(1, n_exposures)}
    pd.concat([sheet, pd.DataFrame(added).round(4)], axis=1).to_csv(folder / "samples.csv", index=False)
    exposures = ["case", *added]
    inputs = 'betas = "betas.zarr"\nsamples = "samples.csv"\n'
    model = '[models.adjusted]\nmodel = "~ exposure + age + sex"\n'
    (folder / "plan.toml").write_text(f"{inputs}exposures = {json.dumps(exposures)}\n{model}")
    return exposures


def on_workers(folder, n_workers):
    """The plan on new workers of one thread each, which reach their scheduler on this machine's loopback."""
    shutil.rmtree(folder / "out")
    with LocalCluster(n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        return measure("plan", folder / "plan.toml", "-o", folder / "out", "--scheduler", cluster.scheduler_address)


if __name__ == "__main__":
    n_cpgs, n_samples, n_exposures, *threads = map(int, sys.argv[1:] or [450_000, 500, 34])
    options = ["--memory", "4G", *(f"--threads={count}" for count in threads)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        exposures = write_plan(folder, n_cpgs, n_samples, n_exposures)[:COMPARED]
        data = folder / "betas.zarr", "--samples", folder / "samples.csv"
        singles = [
            measure("ewas", *data, "--model", f"~ {name} + age + sex", "-o", folder / name, *options)
            for name in exposures
        ]
        one, whole = np.median(singles, axis=0), measure("plan", folder / "plan.toml", "-o", folder / "out", *options)
        print(f"| {n_cpgs:,} × {n_samples:,} | Seconds | Peak memory (MiB) | CPU seconds |\n|---|---|---|---|")
        rows = {"`ewas`, one exposure": one, f"`plan`, {n_exposures} exposures": whole, "Ratio": np.divide(whole, one)}
        for label, cost in rows.items():
            print(f"| {label} | {' | '.join(f'{figure:,.1f}' for figure in cost)} |")
        for name in exposures:
            alone, planned = (
                pd.read_csv(folder / part / "results.csv", usecols=["p", "fdr"])
                for part in (name, f"out/analyses/{name}_adjusted_all")
            )
            hits, gap = alone["fdr"] < 0.05, np.log(planned["p"] / alone["p"]).abs().max()
            differing = (hits != (planned["fdr"] < 0.05)).sum()
            print(f"{name}: {hits.sum():,} hits alone, {differing} differ; p differs by at most a share of {gap:.1g}")
        alone, paired = (on_workers(folder, count).seconds for count in (1, 2))
        print(f"On one Dask worker {alone:.1f} s, and on two {paired:.1f} s: {alone / paired:.2f} times as fast")
