"""Time whole processes from CSV files beside R's, which read with data.table and draw no report.

Needs Debian's r-bioc-limma, r-bioc-sva, r-cran-quadprog and r-cran-data.table.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from core import MINFI
from harness import best_time, run_r, thread_option
from processes import measure, write_study

import cytowas
from cytowas.io.matrices.betas import read_betas
from cytowas.matrix.resources import using

LIMMA = (
    "top <- topTable(eBayes(lmFit(Y, D)), 2, Inf, sort.by = 'none'); fwrite(top, 'results.csv', row.names = "
    "TRUE); top$t"
)
SVA = f"D <- cbind(D, sva(Y, D, D[, -2])$sv); {LIMMA}"
COMBAT = "M <- ComBat(log2(Y / (1 - Y)), S$plate); saveRDS(2^M / (1 + 2^M), 'corrected.rds', compress = FALSE); 0"
PLAIN = "--p-values limma --no-report"
# Each task's command, and its peer's libraries and code.
TASKS = {
    "deconvolve": ("deconvolve {betas} --method houseman --no-report", ["quadprog"], f"Y <- Y[1:600, ]; {MINFI}"),
    "ewas as limma": ("ewas {betas} {study} --correct none " + PLAIN, ["limma"], LIMMA),
    "ewas with sva": ("ewas {betas} {study} --correct sva " + PLAIN, ["limma", "sva"], SVA),
    "ewas, defaults": ("ewas {betas} {study}", None, None),
    "combat": ("combat {betas} --samples {sheet} --batch plate --no-report", ["sva"], COMBAT),
    "compare": ("compare {betas} {study} --panel blood6-450k", None, None),
}
CASES = [
    (27_000, 50, 0.0, list(TASKS)),
    (60_000, 240, 0.0, ["ewas with sva", "combat"]),
    (450_000, 200, 0.0, ["deconvolve", "ewas as limma", "ewas, defaults"]),
    (450_000, 200, 0.01, ["ewas as limma", "ewas, defaults"]),
]


def in_r(libraries, code, betas, sheet, threads):
    """The seconds of the whole R process, and its answer."""
    read = f'Y <- as.matrix(fread("{betas}"), rownames = 1); S <- fread("{sheet}"); D <- model.matrix(~ case + age, S)'
    start, means = time.perf_counter(), cytowas.load_panel("blood6-450k").means
    answer = run_r(f"{read}; {code}", libraries=[*libraries, "data.table"], threads=threads, repeats=1, X=means)[1]
    return time.perf_counter() - start, answer


def difference(out, answer):
    """The largest in fractions or in t, where both sides give them."""
    if (out / "results.csv").exists():
        return f"{np.abs(pd.read_csv(out / 'results.csv')['t'] - answer).max():.0e}"
    if (out / "fractions.csv").exists():
        return f"{np.abs(pd.read_csv(out / 'fractions.csv', index_col=0).to_numpy().ravel() - answer).max():.0e}"
    return ""


def run_case(folder, n_cpgs, n_samples, missing, names, threads):
    with using(threads):
        sheet = write_study(betas := folder / "betas.csv", n_cpgs, n_samples, missing)
        reading = best_time(lambda: read_betas(betas).shape, 1)[0]
    for number, name in enumerate(names):
        template, libraries, code = TASKS[name]
        out, study = folder / str(number), f"--samples {sheet} --model ~case+age"
        arguments = *template.format(betas=betas, sheet=sheet, study=study).split(), "--threads", threads, "-o", out
        first = f"{measure(*arguments, first_run=True).seconds:.1f}" if (n_cpgs, n_samples) == CASES[0][:2] else ""
        cost, peer = measure(*arguments), ["", "", ""]
        if code:
            seconds, answer = in_r(libraries, code, betas, sheet, threads)
            peer = [f"{seconds:.1f}", f"{seconds / cost.seconds:.2g}×", difference(out, answer)]
        size = f"{n_cpgs:,} × {n_samples}" + ", 1% missing" * bool(missing)
        cells = [name, size, first, f"{cost.seconds:.1f}", f"{cost.mebibytes:,.0f}", f"{reading:.2f}", *peer]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    threads = thread_option(__doc__)
    columns = (
        "Command | Input | First run (s) | Later (s) | Peak (MiB) | Parsing (s) | R (s) | Ratio | Largest difference"
    )
    print(f"| {columns} |\n{'|---' * 9}|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            run_case(Path(folder), *case, threads)
