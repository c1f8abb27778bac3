"""Reading and writing: a pass over a store, a table of results, convert, and whole genomes. Needs 20 GB of disk."""

import argparse
import os
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from processes import measure, read_sites, write_reads, write_study
from pyarrow import csv

from cytowas.io.annotation.positions import read_annotation
from cytowas.io.matrices.store import read_store, write_store
from cytowas.io.output import write_csv
from cytowas.matrix.resources import using


def cpu_seconds(function, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def parsing(path):
    """Arrow's time to parse a file and keep nothing, which is the floor for reading it."""
    options = csv.ReadOptions(use_threads=False), csv.ParseOptions(delimiter="," if path.endswith(".csv") else "\t")
    return cpu_seconds(lambda: sum(map(len, csv.open_csv(path, *options))), 1)


def store(n_cpgs, n_samples):
    write_study(Path("bare.zarr"), n_cpgs, n_samples)
    bare, rng = read_store("bare.zarr"), np.random.default_rng(0)
    genes = [f"GENE{i}" for i in rng.integers(0, 25_000, n_cpgs)]
    write_store(
        replace(bare, annotation=read_annotation(read_sites(n_cpgs).assign(probe_id=bare.cpgs, gene=genes))),
        Path("a.zarr"),
    )
    matrix, thin = read_store("a.zarr"), np.ones((n_samples, 5))

    def one_pass(checked):
        if not checked:
            matrix.source.checked.clear()
        matrix.stack(lambda block: block @ thin)

    def write():
        with Path("results.csv").open("wb") as file:
            write_csv(results, file)

    numbers = pd.DataFrame(rng.normal(size=(n_cpgs, 10)), matrix.cpgs).add_prefix("x")
    results = numbers.assign(n=n_samples, **matrix.annotation)
    print(f"| On {n_cpgs:,} × {n_samples:,} | CPU seconds |\n|---|---|")
    for task, function in {
        "Opening the store: names, annotation and their checksums": lambda: read_store("a.zarr"),
        "A first pass, with the tiles' checksums and one thin product": lambda: one_pass(checked=False),
        "A later pass": lambda: one_pass(checked=True),
        "Writing a results table of 15 columns": write,
    }.items():
        print(f"| {task} | {cpu_seconds(function):.3f} |", flush=True)


def row(task, cost, floor=None):
    peer = "| " if floor is None else f"{floor:.1f} | {cost.cpu_seconds / floor:.1f}×"
    print(f"| {task} | {cost.cpu_seconds:.1f} | {cost.mebibytes:,.0f} | {peer} |", flush=True)


def conversions(n_cpgs, n_samples, threads):
    write_study(Path("b.zarr"), n_cpgs, n_samples)
    for ending in ("csv", "parquet", "h5ad"):
        for source, destination in (("b.zarr", f"b.{ending}"), (f"b.{ending}", f"{ending}.zarr")):
            cost = measure("convert", source, destination, "--threads", threads)
            task = f"{n_cpgs:,} × {n_samples:,}, {Path(source).suffix} to {Path(destination).suffix}"
            row(task, cost, parsing(source) if source.endswith(".csv") else None)


def genomes(n_cpgs, n_samples, threads):
    """The samples are links to one file, which changes neither the time nor the memory."""
    Path("reads").mkdir()
    write_reads("one.cov", np.random.default_rng(0).beta(0.5, 0.5, n_cpgs), 0)
    for sample in range(n_samples):
        os.link("one.cov", f"reads/S{sample}.cov")
    cost = measure("convert", "reads", "reads.zarr", "--memory", "4G", "--threads", threads)
    assert read_store("reads.zarr").shape[0] > 0.95 * n_cpgs
    row(f"{n_cpgs:,} × {n_samples}, Bismark coverage to .zarr", cost, n_samples * parsing("one.cov"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--parts", nargs="+", default=["store", "convert", "genomes"])
    parser.add_argument("--genome-cpgs", type=int, default=28_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder), using(1):
        if "store" in options.parts:
            store(865_000, 500)
        print("\n| convert | CPU seconds | Peak (MiB) | Parsing alone (s) | Ratio |\n|---|---|---|---|---|")
        if "convert" in options.parts:
            conversions(100_000, 300, options.threads)
        if "genomes" in options.parts:
            genomes(options.genome_cpgs, 10, options.threads)
