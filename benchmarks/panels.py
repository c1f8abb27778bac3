"""Times panel building on simulated data: ``python benchmarks/panels.py``. The IDOL iteration needs R and quadprog."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, print_header, print_row, run_r, thread_option
from pyarrow import Table, csv

import cytowas
from cytowas.io.matrices.betas import read_betas
from cytowas.matrix.resources import using
from cytowas.selection.building import Recipe, select
from cytowas.selection.idol import Problem, search
from cytowas.selection.purified import read_purified

# Plain refits: each library without one CpG, each sample by quadprog, and each type's R² by lm.
R_ITERATION = """
k <- ncol(means); limits <- cbind(-1, diag(k)); bounds <- c(-1, rep(0, k))
score <- function(kept) {
  x <- means[kept, ]
  w <- t(apply(betas[kept, ], 2, function(y) solve.QP(crossprod(x), crossprod(x, y), limits, bounds)$solution))
  r2 <- sapply(1:k, function(i) summary(lm(truth[, i] ~ w[, i]))$r.squared)
  c(mean(sqrt(colMeans((w - truth)^2))), mean(r2))
}
cbind(sapply(1:nrow(means), function(j) score(-j)), score(TRUE))
"""
TYPES, REPLICATES, CPGS, ITERATIONS = 6, 10, 865_000, 500


def cell_means(n, rng):
    """CpGs × types. One CpG in 20 sets a type apart."""
    means = np.repeat(0.1 + 0.8 * rng.beta(0.5, 0.5, (n, 1)), TYPES, axis=1)
    marked = np.arange(0, n, 20)
    means[marked, rng.integers(TYPES, size=len(marked))] += (0.5 - means[marked, 0]) * rng.uniform(0, 2, len(marked))
    return means


def idol(threads, rng):
    means = cell_means(36_000, rng)[::20]
    truth = rng.dirichlet([23, 7, 4, 3, 2, 1.5], 6)
    problem = Problem(means.T.copy(), truth @ means.T + rng.normal(0, 0.03, (6, len(means))), np.eye(TYPES), truth)
    library = np.arange(300)
    inputs = {"means": means[library], "betas": problem.betas[:, library].T, "truth": truth}
    theirs, in_r = run_r(R_ITERATION, libraries=["quadprog"], threads=threads, **inputs)
    with using(1):
        ours, _ = best_time(lambda: search(problem, len(library), ITERATIONS, 0.5, rng))
    difference = np.abs(np.column_stack(problem.scores(library)).ravel() - in_r).max()
    print_row("IDOL iteration: 300 CpGs, 6 types, 6 samples", ours / ITERATIONS, theirs, difference)

    betas, sheet = purified_samples(means, rng)
    mixtures = pd.DataFrame(problem.betas.T.clip(0, 1), betas.index, [f"mix{i}" for i in range(6)])
    measured = pd.DataFrame(truth, mixtures.columns, sheet["cell_type"].unique())
    options = {"select": "idol", "size": range(100, 801, 100), "folds": 0, "threads": threads}
    for name, training in (("6 measured", {"train": mixtures, "truth": measured}), ("40 simulated", {})):
        seconds, _ = best_time(lambda more=training: cytowas.build_panel(betas, sheet, **options, **more), 1)
        print_row(f"IDOL sweep: sizes 100 to 800, {ITERATIONS} iterations, {name} mixtures", seconds)


def purified_samples(means, rng):
    values = np.repeat(means.astype(np.float32), REPLICATES, axis=1)
    values += 0.03 * rng.standard_normal(values.shape, np.float32)
    names = [f"s{i}" for i in range(values.shape[1])]
    cpgs = pd.Index([f"cg{i:08d}" for i in range(len(means))], name="cpg")
    sheet = pd.DataFrame({"cell_type": np.repeat([f"type{k}" for k in range(TYPES)], REPLICATES)}, names)
    return pd.DataFrame(values.clip(0, 1).round(5), cpgs, names), sheet


def whole_array(threads, rng):
    betas, sheet = purified_samples(cell_means(CPGS, rng), rng)
    with tempfile.TemporaryDirectory() as folder, using(threads):
        path = Path(folder, "betas.csv")
        csv.write_csv(Table.from_pandas(betas.reset_index()), path, csv.WriteOptions(quoting_style="none"))
        del betas
        print_row(f"Read {CPGS:,} CpGs × 60 samples from CSV", best_time(lambda: read_betas(path).shape, 1)[0])
        purified = read_purified(path, sheet)
        for name in ("anova", "minfi", "auto"):
            print_row(f"Select from them: {name}", best_time(lambda s=name: select(purified, None, Recipe(s)), 2)[0])


if __name__ == "__main__":
    threads = thread_option(__doc__)
    logging.getLogger("cytowas").setLevel(logging.ERROR)
    print_header()
    idol(threads, np.random.default_rng(0))
    whole_array(threads, np.random.default_rng(1))
