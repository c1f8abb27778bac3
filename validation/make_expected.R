# Makes tests/expected: small simulated inputs, and what R's packages compute from them.
# Run from the repository's root: Rscript validation/make_expected.R
suppressMessages({ library(limma); library(quadprog); library(MASS); library(e1071) })
set.seed(1)
save_table <- function(x, name, key) {
  table <- data.frame(rownames(x), x, check.names = FALSE)
  names(table)[1] <- key
  write.csv(table, file.path("tests/expected", paste0(name, ".csv")), row.names = FALSE, quote = FALSE)
}

n <- 18; m <- 90
samples <- data.frame(
  case = rep(0:1, n / 2), age = round(runif(n, 30, 70)), diet = rep(c("fish", "meat", "plants"), each = n / 3),
  row.names = sprintf("S%02d", 1:n)
)
means <- matrix(round(runif(m * 4, 0.05, 0.95), 3), m, dimnames = list(sprintf("cg%08d", 1:m), LETTERS[1:4]))
truth <- matrix(rgamma(n * 4, 0.6), 4)
truth <- sweep(truth, 2, colSums(truth) / runif(n, 0.9, 1.04), "/")
betas <- means %*% truth + rt(m * n, 5) * exp(rnorm(m, -4, 0.6))
betas <- round(pmin(pmax(betas, 0.01), 0.99), 4)
colnames(betas) <- rownames(samples)
betas[61:90, ][runif(30 * n) < 0.15] <- NA
betas[90, samples$diet == "plants"] <- NA
save_table(samples, "samples", "sample"); save_table(means, "panel", "cpg"); save_table(betas, "betas", "cpg")

design <- model.matrix(~ case + age + diet, samples)
fit <- eBayes(suppressWarnings(lmFit(betas, design)))
top <- topTable(fit, "case", number = Inf, sort.by = "none")
save_table(with(top, data.frame(effect = logFC, t, p = P.Value, fdr = adj.P.Val, row.names = rownames(top))), "limma", "cpg")

shares <- function(w) pmax(w, 0) / sum(pmax(w, 0))
estimators <- list(
  houseman = function(x, y) solve.QP(crossprod(x), crossprod(x, y), cbind(-1, diag(4)), c(-1, 0, 0, 0, 0))$solution,
  nnls = function(x, y) solve.QP(crossprod(x), crossprod(x, y), diag(4), rep(0, 4))$solution,
  rpc = function(x, y) shares(coef(rlm(y ~ x, maxit = 50))[-1]),
  cbs = function(x, y) {
    fits <- sapply(c(0.25, 0.5, 0.75), function(nu) {
      model <- svm(x, y, type = "nu-regression", kernel = "linear", nu = nu)
      shares(crossprod(model$SV, model$coefs))
    })
    fits[, which.min(colMeans((y - x %*% fits)^2))]
  }
)
for (name in names(estimators)) {
  fractions <- t(apply(betas, 2, function(y) estimators[[name]](means[!is.na(y), ], y[!is.na(y)])))
  colnames(fractions) <- colnames(means)
  save_table(fractions, name, "sample")
}

packages <- c("limma", "quadprog", "MASS", "e1071")
writeLines(
  c("Simulated inputs and R's results on them, made by validation/make_expected.R with", R.version.string,
    paste(packages, sapply(packages, function(name) format(packageVersion(name))))),
  "tests/expected/SOURCE.txt"
)
