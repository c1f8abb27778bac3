# Adds simulated cohorts' results, and metafor's meta-analyses of them, to tests/expected.
# Run from the repository's root: Rscript validation/make_expected_meta.R
suppressMessages(library(metafor))
set.seed(3)
n <- c(90, 150, 400, 240, 1200)
cpgs <- sprintf("cg%08d", 1:40)
se <- outer(exp(rnorm(40, -3, 0.6)), sqrt(n), "/") * exp(rnorm(200, 0, 0.1))
truth <- rnorm(40, 0, 3) * se[, 3] + rep(c(0, 2), 20) * se[, 3] * matrix(rnorm(200), 40)
effect <- signif(truth + se * rnorm(200), 6)
se <- signif(se, 6)
effect[cbind(c(1, 2, 2, 3, 3, 3), c(5, 1, 3, 2, 4, 5))] <- NA
cohorts <- data.frame(cohort = rep(letters[1:5], each = 40), cpg = cpgs, effect = c(effect), se = c(se), n = rep(n, each = 40))
write.csv(na.omit(cohorts), "tests/expected/meta_cohorts.csv", row.names = FALSE, quote = FALSE)

# metafor's tolerance for REML is absolute, so the effects are fitted in larger units.
unit <- 1e4
rows <- lapply(1:40, function(i) {
  has <- !is.na(effect[i, ])
  fit <- function(method) {
    rma(unit * effect[i, has], sei = unit * se[i, has], method = method,
        control = list(threshold = 1e-10, stepadj = 0.5, maxiter = 10000))
  }
  random <- function(name) {
    x <- fit(name)
    setNames(c(x$b / unit, x$se / unit, x$pval, x$tau2 / unit^2, x$I2), paste0(tolower(name), "_", c("effect", "se", "p", "tau2", "i2")))
  }
  x <- fit("FE")
  left <- leave1out(x)
  c(effect = x$b[1] / unit, se = x$se / unit, p = x$pval, q = x$QE, q_p = x$QEp, i2 = x$I2,
    z_without_first = left$zval[1], random("DL"), random("REML"))
})
write.csv(data.frame(cpg = cpgs, signif(do.call(rbind, rows), 11)), "tests/expected/metafor.csv", row.names = FALSE, quote = FALSE)
