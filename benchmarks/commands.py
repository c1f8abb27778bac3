"""Time every command that reads a matrix as a whole process, beside its floor and R's process, if it has a peer.

R reads with data.table and draws no report. Needs Debian's r-bioc-limma, r-bioc-sva, r-cran-quadprog and
r-cran-data.table. summaries.py, plans.py, conversion.py and arrays.py have the other commands.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from core import MINFI
from harness import run_r, thread_option
from panels import cell_means, purified_samples
from processes import floor_seconds, measure, print_command_header, print_command_row, quickest, write_study

import cytowas
from cytowas.io.output import write_csv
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
    "`deconvolve`": ("deconvolve {betas} -o {out}", None, None),
    "`deconvolve --no-report`": ("deconvolve {betas} --no-report -o {out}", None, None),
    "`deconvolve` as minfi": (
        "deconvolve {betas} --method houseman --no-report -o {out}",
        ["quadprog"],
        f"Y <- Y[1:600, ]; {MINFI}",
    ),
    "`ewas`": ("ewas {betas} {study} -o {out}", None, None),
    "`ewas --no-report`": ("ewas {betas} {study} --no-report -o {out}", None, None),
    "`ewas` as limma": ("ewas {betas} {study} -o {out} --correct none " + PLAIN, ["limma"], LIMMA),
    "`ewas` as sva": ("ewas {betas} {study} -o {out} --correct sva " + PLAIN, ["limma", "sva"], SVA),
    "`combat`": ("combat {betas} --samples {sheet} --batch plate --no-report -o {out}", ["sva"], COMBAT),
    "`compare`": ("compare {betas} {study} --panel blood6-450k -o {out}", None, None),
    "`power`": ("power {betas} {study} -o {out}", None, None),
    "`convert` to a store": ("convert {betas} {out}.zarr", None, None),
    "`panel evaluate`": ("panel evaluate blood6-450k --betas {betas} -o {out}", None, None),
}
SMALL = 27_000, 50
CASES = [
    (*SMALL, 0.0, list(TASKS)),
    (60_000, 240, 0.0, ["`ewas` as sva", "`combat`", "`compare`"]),
    (450_000, 200, 0.0, [name for name in TASKS if not any(word in name for word in ("sva", "com", "--no-report"))]),
    (450_000, 200, 0.01, ["`ewas`", "`ewas` as limma"]),
]
WITHOUT_INPUT = [
    "--help",
    "panel list",
    "panel show blood6-450k",
    "demo -o {out}",
    "reproduce kaushal --quick -o {out}",
    "reproduce koestler --quick -o {out}",
]


def in_r(libraries, code, betas, sheet, threads):
    """The seconds of the whole R process, and its answer."""
    read = f'Y <- as.matrix(fread("{betas}"), rownames = 1); S <- fread("{sheet}"); D <- model.matrix(~ case + age, S)'
    means = cytowas.load_panel("blood6-450k").means
    start = time.perf_counter()
    answer = run_r(f"{read}; {code}", libraries=[*libraries, "data.table"], threads=threads, repeats=1, X=means)[1]
    return time.perf_counter() - start, answer


def difference(out, answer):
    """The largest in fractions or in t, where both sides give them."""
    if (out / "results.csv").exists():
        return np.abs(pd.read_csv(out / "results.csv")["t"] - answer).max()
    if (out / "fractions.csv").exists():
        return np.abs(pd.read_csv(out / "fractions.csv", index_col=0).to_numpy().ravel() - answer).max()
    return None


def run_case(folder, n_cpgs, n_samples, missing, names, threads):
    with using(threads):
        sheet = write_study(betas := folder / "betas.csv", n_cpgs, n_samples, missing)
    floor, size = floor_seconds(betas, threads=threads), f"{n_cpgs:,} × {n_samples}" + ", 1% missing" * bool(missing)
    for number, name in enumerate(names):
        template, libraries, code = TASKS[name]
        out, study = folder / str(number), f"--samples {sheet} --model ~case+age"
        arguments = *template.format(betas=betas, sheet=sheet, study=study, out=out).split(), "--threads", threads
        first = measure(*arguments, first_run=True) if (n_cpgs, n_samples) == SMALL else None
        cost, peer = quickest(*arguments, output=out), ()
        if code:
            seconds, answer = in_r(libraries, code, betas, sheet, threads)
            peer = seconds, difference(out, answer)
        print_command_row(name, size, cost, floor, *peer, first=first)


def build_panels(folder, threads):
    for n_cpgs in (27_000, 865_000):
        rng = np.random.default_rng(0)
        betas, sheet = purified_samples(cell_means(n_cpgs, rng), rng)
        sheet.to_csv(samples := folder / "sorted_samples.csv", index_label="sample")
        with (path := folder / "sorted.csv").open("wb") as file:
            write_csv(betas.astype(float).round(5), file)
        out = folder / f"panel{n_cpgs}"
        cost = quickest("panel", "build", path, "--samples", samples, "--threads", threads, "-o", out, output=out)
        print_command_row("`panel build`", f"{n_cpgs:,} × {len(sheet)}", cost, floor_seconds(path, threads=threads))


if __name__ == "__main__":
    threads = thread_option(__doc__)
    print_command_header()
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            run_case(Path(folder), *case, threads)
    with tempfile.TemporaryDirectory() as folder:
        build_panels(Path(folder), threads)
        for template in WITHOUT_INPUT:
            cost = quickest(*template.format(out=(out := Path(folder, "out"))).split(), output=out)
            print_command_row(f"`{template.removesuffix(' -o {out}')}`", "", cost, floor_seconds())
