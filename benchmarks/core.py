"""Time the linear model, the estimators and the two main commands beside R, on simulated data.

Needs Debian's r-bioc-limma, r-cran-quadprog, r-cran-mass, r-cran-e1071 and r-cran-data.table.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import best_time, print_header, print_row, run_command, run_r, thread_option

import cytowas
from cytowas.io.output import write_csv

MODEL = "~ case + age + sex"
LIMMA = "fit <- eBayes(lmFit(Y, X)); p.adjust(fit$p.value[, 2], 'BH')"
QUADPROG = """G <- crossprod(X); A <- cbind(-1, diag(ncol(X))); b <- c(-1, rep(0, ncol(X))); M <- crossprod(X, Y)
W <- vapply(seq_len(ncol(Y)), function(i) solve.QP(G, M[, i], A, b)$solution, numeric(ncol(X)))"""
MINFI = """A <- cbind(-1, diag(ncol(X))); b <- c(-1, rep(0, ncol(X)))
W <- vapply(seq_len(ncol(Y)), function(i) { seen <- which(!is.na(Y[, i]))
  solve.QP(crossprod(X[seen, ]), crossprod(X[seen, ], Y[seen, i]), A, b)$solution }, numeric(ncol(X)))"""
RPC = "apply(Y, 2, function(y) { w <- pmax(coef(rlm(y ~ X, maxit = 50))[-1], 0); w / sum(w) })"
CBS = """apply(Y, 2, function(y) { W <- sapply(c(.25, .5, .75), function(nu) {
  fit <- svm(X, y, type = "nu-regression", kernel = "linear", nu = nu); w <- pmax(t(fit$coefs) %*% fit$SV, 0)
  w / sum(w) }); W[, which.min(colMeans((y - X %*% W)^2))] })"""


def design_of(study):
    sheet = study.samples
    return np.column_stack([np.ones(len(sheet)), sheet["case"], sheet["age"], sheet["sex"] == "M"])


def with_gaps(betas):
    return betas.mask(np.random.default_rng(0).random(betas.shape) < 0.01)


def linear_model(threads):
    study = cytowas.simulate_blood(300, n_cpgs=100_000)
    for label, betas in (("", study.betas), (", 1% missing", with_gaps(study.betas))):
        run = partial(cytowas.ewas, betas, study.samples, MODEL, threads=threads)
        ours, result = best_time(partial(run, correct="none", p_values="limma"))
        theirs, fdr = run_r(LIMMA, libraries=["limma"], threads=threads, Y=betas, X=design_of(study))
        print_row(f"Moderated model, 100,000 × 300{label}", ours, theirs, abs(result.results["fdr"] - fdr).max())
        print_row(f"Default `ewas`, 100,000 × 300{label}", best_time(run, 2)[0])


def estimators(threads):
    means = cytowas.load_panel("blood6-450k").means
    betas = cytowas.simulate_blood(10_000, n_cpgs=len(means)).betas
    for label, method, code, data in (
        ("10,000 samples (R: minfi's loop)", "houseman", MINFI, betas),
        ("10,000 samples (R: products hoisted)", "houseman", QUADPROG, betas),
        ("10,000 samples, 1% missing", "houseman", MINFI, with_gaps(betas)),
        ("2,000 samples", "rpc", RPC, betas.iloc[:, :2000]),
        ("2,000 samples (R: RPC)", "auto", RPC, betas.iloc[:, :2000]),
        ("20 samples", "cbs", CBS, betas.iloc[:, :20]),
    ):
        ours, result = best_time(partial(cytowas.deconvolve, data, panel="blood6-450k", method=method, threads=threads))
        theirs, fractions = run_r(code, libraries=["quadprog", "MASS", "e1071"], threads=threads, Y=data, X=means)
        difference = None if method == "auto" else abs(result.fractions.to_numpy().ravel() - fractions).max()
        print_row(f"`{method}`, {label}", ours, theirs, difference)


def commands(threads):
    print_row("`cytowas --help`", best_time(partial(run_command, "--help"))[0])
    for n_cpgs, n_samples in ((27_000, 50), (450_000, 200)):
        study = cytowas.simulate_blood(n_samples, n_cpgs=n_cpgs)
        with tempfile.TemporaryDirectory() as folder:
            betas, sheet, size = Path(folder, "betas.csv"), Path(folder, "samples.csv"), f"{n_cpgs:,} × {n_samples}"
            with betas.open("wb") as stream:
                write_csv(study.betas.round(5), stream)
            study.samples.to_csv(sheet)
            read = f'Y <- as.matrix(fread("{betas}"), rownames = 1); '
            peer = partial(run_r, libraries=["limma", "quadprog", "data.table"], threads=threads, repeats=1)

            ours = best_time(partial(run_command, "deconvolve", betas, "--threads", threads), 2)[0]
            means = cytowas.load_panel("blood6-450k").means
            print_row(f"Command `deconvolve`, CSV {size}", ours, peer(f"{read}Y <- Y[1:600, ]; {MINFI}", X=means)[0])

            ewas = partial(run_command, "ewas", betas, "--samples", sheet, "--model", MODEL, "--threads", threads)
            ewas = partial(ewas, "-o", Path(folder, "out"))
            plain = partial(ewas, "--correct", "none", "--p-values", "limma", "--no-report")
            theirs = peer(read + LIMMA, X=design_of(study))[0]
            print_row(f"Command `ewas` as limma, CSV {size}", best_time(plain, 2)[0], theirs)
            print_row(f"Command `ewas`, defaults and report, CSV {size}", best_time(ewas, 2)[0])


if __name__ == "__main__":
    threads = thread_option(__doc__)
    print_header()
    linear_model(threads)
    estimators(threads)
    commands(threads)
