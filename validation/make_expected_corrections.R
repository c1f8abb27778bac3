# Makes tests/expected/corrections: a small simulated study, and the published corrections of it.
# sva and limma are the original programs. The other methods are written here, directly from their definitions.
# Run from the repository's root: Rscript validation/make_expected_corrections.R
suppressMessages({ library(limma); library(sva); library(quadprog) })
set.seed(2)
folder <- "tests/expected/corrections"
dir.create(folder, showWarnings = FALSE)
save_table <- function(x, name, key) {
  table <- data.frame(rownames(x), x, check.names = FALSE)
  names(table)[1] <- key
  write.csv(table, gzfile(file.path(folder, paste0(name, ".csv.gz"))), row.names = FALSE, quote = FALSE)
}

# Three cell types, which differ at half of the CpGs. Cases have more of the first, and a true effect at 20 CpGs.
n <- 40; m <- 500; k <- 2
samples <- data.frame(case = rep(0:1, n / 2), age = round(c(scale(runif(n))), 3), row.names = sprintf("S%02d", 1:n))
profiles <- runif(m, 0.3, 0.7) + matrix(rnorm(m * 3, 0, 0.1), m) * (1:m <= m / 2)
shares <- matrix(rgamma(3 * n, rbind(3 + 2 * samples$case, 3, 3)), 3)
y <- profiles %*% sweep(shares, 2, colSums(shares), "/") + rnorm(m * n, 0, 0.01) * runif(m, 0.8, 1.2)
y[481:500, ] <- y[481:500, ] + rep(0.02 * samples$case, each = 20)
y <- round(y, 4)
dimnames(y) <- list(sprintf("cg%08d", 1:m), rownames(samples))
save_table(samples, "samples", "sample"); save_table(y, "betas", "cpg")

null <- model.matrix(~ age, samples); full <- cbind(null, case = samples$case)
residuals_on <- function(rows, design) t(qr.resid(qr(design), t(rows)))
top <- function(rows) svd(rows, 0, k)$v
moderated_t <- function(covariates) eBayes(lmFit(y, cbind(full, covariates)))$t[, "case"]
r <- residuals_on(y, full)

smartsva <- function(rounds) {
  v <- top(r)
  for (round in 1:rounds) {
    unaffected <- sva:::edge.lfdr(f.pvalue(y, cbind(full, v), cbind(null, v)))
    hidden <- 1 - sva:::edge.lfdr(f.pvalue(y, cbind(null, v), null))
    v <- top((y - rowMeans(y)) * unaffected^(if (round == 1) 0.25 else 1) * hidden)
  }
  v
}

controls <- 1:100
ruv2 <- top(residuals_on(y[controls, ], null))
slopes <- lmFit(y, full)$coefficients[, "case"]
link <- lm.fit((r %*% top(r))[controls, ], slopes[controls])$coefficients
ruv4 <- top(r) + outer(c(residuals_on(t(samples$case), null)), link)

variable <- t(scale(t(residuals_on(y[apply(y, 1, sd) >= 0.015, ], null))))
refactor <- top(variable[order(-rowSums((variable %*% top(variable))^2))[1:60], ])

coefficients <- lmFit(y, full)$coefficients
reffree_ewas <- lm.fit(svd(cbind(coefficients, r), k, 0)$u, slopes)$residuals

# Five rounds from Ward's clusters: proportions at least 0 with a sum of at most 1, then profiles within 0 and 1.
fit_columns <- function(x, columns, constraints, bounds) {
  t(apply(columns, 2, function(column) solve.QP(crossprod(x), crossprod(x, column), constraints, bounds)$solution))
}
cluster <- cutree(hclust(dist(t(y)), "ward.D"), 3)
mu <- sapply(1:3, function(each) rowMeans(y[, cluster == each, drop = FALSE]))
for (round in 1:5) {
  omega <- fit_columns(mu, y, cbind(diag(3), -1), c(0, 0, 0, -1))
  mu <- fit_columns(omega, t(y), cbind(diag(3), -diag(3)), rep(c(0, -1), each = 3))
}
save_table(omega, "cellmix_proportions", "sample")

# EWASher's mixed model: the exposure on each CpG, with a kinship of 100 CpGs whose share is estimated by REML.
z <- t(scale(t(y))) * sqrt(n / (n - 1)); kinship <- crossprod(z[controls, ]) / 100
whitener <- function(share) solve(t(chol(share * kinship + (1 - share) * diag(n))))
restricted <- function(share) {
  w <- whitener(share); fit <- lm.fit(w %*% null, w %*% samples$case)
  2 * sum(log(diag(w))) - determinant(crossprod(w %*% null))$modulus - (n - 2) * log(sum(fit$residuals^2))
}
w <- whitener(optimize(restricted, c(0, 0.999), maximum = TRUE, tol = 1e-10)$maximum)
ewasher <- apply(z, 1, function(cpg) coef(summary(lm(w %*% samples$case ~ 0 + w %*% cbind(null, cpg))))[3, 3])

save_table(signif(cbind(
  sva = moderated_t(sva(y, full, null, n.sv = k)$sv),
  "sva-two-step" = moderated_t(sva(y, full, null, n.sv = k, method = "two-step")$sv),
  smartsva = moderated_t(smartsva(3)), ruv2 = moderated_t(ruv2), ruv4 = moderated_t(ruv4),
  refactor = moderated_t(refactor), "reffree-ewas" = reffree_ewas, ewasher = ewasher
), 10), "statistics", "cpg")

edge <- n * (m - 1) / (m * n - 1) * (1 + sqrt(n / m))^2
counts <- c(permutation = num.sv(y, full, "be"), "random-matrix" = sum(svd(scale(r))$d^2 / m > edge))
save_table(cbind(factors = counts), "counts", "rule")
versions <- sapply(c("limma", "sva", "quadprog"), function(name) paste(name, packageVersion(name)))
writeLines(
  c("A simulated study and R's results on it, made by validation/make_expected_corrections.R with", R.version.string, versions),
  file.path(folder, "SOURCE.txt")
)
