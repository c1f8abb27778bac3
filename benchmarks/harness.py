"""What the benchmarks share: timing Python and R on equal threads, and printing a table."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

_R_PRELUDE = """
suppressMessages({{ {libraries} }})
load_matrix <- function(name, rows, columns) matrix(readBin(name, "double", rows * columns), rows, columns)
best <- function(f) min(replicate({repeats}, system.time(result <<- suppressMessages(f()))[["elapsed"]]))
"""


def thread_option(description):
    """The ``--threads`` that both sides may use."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=int, default=2)
    return parser.parse_args().threads


def best_time(function, repeats=5):
    """The shortest wall time after one warm-up call, and the function's result."""
    result, times = function(), []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_r(code, *, libraries, threads, repeats=3, **matrices):
    """Time ``code``, an R expression in the named matrices. Returns its best seconds and its value, flattened."""
    with tempfile.TemporaryDirectory() as folder:
        lines = [_R_PRELUDE.format(libraries="; ".join(f"library({name})" for name in libraries), repeats=repeats)]
        for name, values in matrices.items():
            matrix = np.asarray(values, float).reshape(len(values), -1)
            matrix.T.tofile(Path(folder, name))
            lines.append(f'{name} <- load_matrix("{name}", {matrix.shape[0]}, {matrix.shape[1]})')
        lines.append(f'writeBin(c(best(function() {{ {code} }}), as.double(result)), "answer")')
        Path(folder, "script.R").write_text("\n".join(lines))
        environment = os.environ | {"OPENBLAS_NUM_THREADS": str(threads), "R_DATATABLE_NUM_THREADS": str(threads)}
        subprocess.run(["Rscript", "script.R"], cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        answer = np.fromfile(Path(folder, "answer"))
    return answer[0], answer[1:]


def print_header(peer="R"):
    print(f"| Task | cytowas (s) | {peer} (s) | Ratio | Largest difference |\n|---|---|---|---|---|")


def print_row(task, ours, theirs=None, difference=None):
    peer = ["", ""] if theirs is None else [f"{theirs:.3g}", f"{theirs / ours:.3g}×"]
    cells = [task, f"{ours:.3g}", *peer, "" if difference is None else f"{difference:.0e}"]
    print(f"| {' | '.join(cells)} |", flush=True)
