"""Time the linear model and the estimators beside R, on simulated data.

Needs Debian's r-bioc-limma, r-cran-quadprog, r-cran-mass and r-cran-e1071.
"""

from functools import partial

import numpy as np
from harness import best_time, print_header, print_row, run_r, thread_option

import cytowas
from cytowas.design.formula import build_design
from cytowas.inference.linear import fit_linear, moderated_tests
from cytowas.io.matrices.betas import read_betas
from cytowas.matrix.resources import using
from cytowas.numerics.significance import benjamini_hochberg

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


def fit_and_test(matrix, design):
    return benjamini_hochberg(moderated_tests(fit_linear(matrix, design)).p)


def linear_model(threads):
    study = cytowas.simulate_blood(300, n_cpgs=100_000)
    for label, betas in (("", study.betas), (", 1% missing", with_gaps(study.betas))):
        run = partial(cytowas.ewas, betas, study.samples, MODEL, threads=threads)
        ours, result = best_time(partial(run, correct="none", p_values="limma"))
        theirs, fdr = run_r(LIMMA, libraries=["limma"], threads=threads, repeats=2, Y=betas, X=design_of(study))
        with using(threads):
            matrix, design = read_betas(betas), build_design(MODEL, study.samples)
            alone = best_time(partial(fit_and_test, matrix, design))[0]
        print_row(f"Linear model with moderation, 100,000 × 300{label}", alone, theirs)
        print_row(
            f"The same through `ewas`, input checks included{label}",
            ours,
            theirs,
            abs(result.results["fdr"] - fdr).max(),
        )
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
        theirs, fractions = run_r(
            code, libraries=["quadprog", "MASS", "e1071"], threads=threads, repeats=2, Y=data, X=means
        )
        difference = None if method == "auto" else abs(result.fractions.to_numpy().ravel() - fractions).max()
        print_row(f"`{method}`, {label}", ours, theirs, difference)


if __name__ == "__main__":
    threads = thread_option(__doc__)
    print_header()
    linear_model(threads)
    estimators(threads)
