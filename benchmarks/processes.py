"""Times whole processes, and writes the simulated inputs that they read."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import best_time
from pyarrow import csv

import cytowas
from cytowas.io.matrices.writing import write_matrix
from cytowas.matrix.blocks import BlockMatrix

# The child's own peak: the one that the system reports for it starts from its parent's.
_MEASURED = """
import atexit, pathlib, re, time
from cytowas.__main__ import run
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print("\\n", time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
run()
"""
_PARSING = """
import sys, pandas, pyarrow, pyarrow.csv as csv
pyarrow.set_cpu_count(int(sys.argv[1]))
for path in sys.argv[2:]:
    csv.read_csv(path, parse_options=csv.ParseOptions(delimiter="," if path.endswith(".csv") else "\\t"))
"""
# Runs are repeated for this long, since the shortest are the most disturbed.
_REPEAT_SECONDS = 5
_TEMPLATE_CPGS, _READ_ROWS = 4000, 2**20


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    cpu_seconds: float


class RefusedError(Exception):
    """The command ended with an error, and the arguments are its messages and its cost."""


def measure(*arguments, first_run=False):
    """Run the command. A ``first_run`` has to compile its kernels, as after an installation."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if first_run else {})
        command, start = [sys.executable, "-c", _MEASURED, *map(str, arguments)], time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        seconds = time.perf_counter() - start
    cpu_seconds, kibibytes = done.stdout.split()[-2:] if done.stdout else (0, 0)
    cost = Cost(seconds, int(kibibytes) / 1024, float(cpu_seconds))
    if done.returncode:
        raise RefusedError(done.stderr, cost)
    return cost


def quickest(*arguments, output):
    """The quickest of a few runs, each of which finds no earlier ``output``."""
    costs = []
    while sum(cost.seconds for cost in costs) < _REPEAT_SECONDS:
        for path in (output, output.with_suffix(".zarr")):
            shutil.rmtree(path, ignore_errors=True)
        costs.append(measure(*arguments))
    return min(costs)


def floor_seconds(*files, threads=1):
    """A process that imports pandas, has Arrow parse these files, and does nothing else."""
    command = [sys.executable, "-c", _PARSING if files else "import pandas", str(threads), *files]
    return best_time(lambda: subprocess.run(command, check=True), 3)[0]


def print_command_header():
    columns = "Command | Input | First run (s) | Later (s) | Peak (MiB) | Floor (s) | R (s) | Largest difference"
    print(f"| {columns} |\n{'|---' * 8}|")


def print_command_row(name, size, cost, floor, peer=None, difference=None, first=None):
    figures = [first and first.seconds, cost.seconds, cost.mebibytes, floor, peer, difference]
    shapes = [".2f", ".2f", ",.0f", ".2f", ",.1f", ".0e"]
    cells = ["" if figure is None else format(figure, shape) for figure, shape in zip(figures, shapes, strict=True)]
    print(f"| {' | '.join([name, size, *cells])} |", flush=True)


@dataclass(frozen=True)
class _Repeated:
    """A small simulated study's CpGs over and over, each time with fresh noise."""

    values: np.ndarray
    n_cpgs: int
    missing: float

    def __getitem__(self, rows):
        positions = np.arange(*rows.indices(self.n_cpgs))
        rng, markers = np.random.default_rng(rows.start), 600
        template = np.where(positions < markers, positions, markers + positions % (len(self.values) - markers))
        block = self.values[template] + 0.04 * (rng.random((len(positions), self.values.shape[1]), np.float32) - 0.5)
        if self.missing:
            block[rng.random(block.shape, np.float32) < self.missing] = np.nan
        return block.clip(0.001, 0.999).round(5)


def write_study(path, n_cpgs, n_samples, missing=0.0):
    """Write a simulated, confounded study of any size without holding it. Returns its sample sheet's path."""
    study = cytowas.simulate_blood(n_samples, n_cpgs=_TEMPLATE_CPGS)
    cpgs = pd.Index([*study.betas.index[:600], *(f"cg9{i:07d}" for i in range(n_cpgs - 600))], name="cpg")
    write_matrix(BlockMatrix(cpgs, study.betas.columns, _Repeated(study.betas.to_numpy(), n_cpgs, missing)), path)
    sheet = study.samples.assign(plate=[f"plate{i % 4}" for i in range(n_samples)])
    sheet.to_csv(sheet_path := Path(path).with_name("samples.csv"))
    return sheet_path


def read_sites(n_cpgs):
    """Evenly spaced CpGs, shared among the autosomes roughly as in the genome: 7% are on the first."""
    ends = np.cumsum(np.arange(30, 8, -1)) * n_cpgs // np.arange(30, 8, -1).sum()
    codes = np.searchsorted(ends, np.arange(n_cpgs), side="right")
    positions = 1000 + 50 * (np.arange(n_cpgs) - np.append(0, ends)[codes])
    return pd.DataFrame({"chr": codes + 1, "pos": positions})


def write_reads(path, betas, seed):
    """Write simulated Bismark coverage of these betas, with about eight reads on each strand."""
    rng, sites = np.random.default_rng(seed), read_sites(len(betas))
    with Path(path).open("wb") as file:
        for start in range(0, len(betas), _READ_ROWS):
            part = slice(start, start + _READ_ROWS)
            at, depth = (
                (sites["pos"].to_numpy()[part, None] + [0, 1]).ravel(),
                rng.integers(1, 16, 2 * len(betas[part])),
            )
            methylated = (depth * np.repeat(betas[part], 2) + rng.random(len(depth))).astype(int).clip(0, depth)
            columns = np.repeat(sites["chr"].to_numpy()[part], 2), at, at, 100 * methylated // depth
            table = pa.table([*columns, methylated, depth - methylated], list("abcdef"))
            csv.write_csv(table, file, csv.WriteOptions(include_header=False, delimiter="\t"))
