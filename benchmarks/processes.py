"""Times whole processes, and writes the simulated inputs that they read."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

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
_TEMPLATE_CPGS = 4000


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
