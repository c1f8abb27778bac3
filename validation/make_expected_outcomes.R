# Writes a small simulated cohort, and R's outcome models and sandwich errors on it, to tests/expected/outcomes.
# Run from the repository's root: Rscript validation/make_expected_outcomes.R
suppressMessages({ library(MASS); library(sandwich); library(survival) })
set.seed(3)
folder <- "tests/expected/outcomes"
dir.create(folder, showWarnings = FALSE)
save_table <- function(x, name) write.csv(x, file.path(folder, paste0(name, ".csv")), row.names = FALSE, quote = FALSE)

# Times are tied, chip E has no case and no event, and the later CpGs have missing values.
n <- 90
samples <- data.frame(
  sample = sprintf("S%02d", 1:n), age = round(rnorm(n, 50, 10)), sex = sample(c("f", "m"), n, TRUE),
  chip = sample(LETTERS[1:5], n, TRUE), family = sprintf("F%02d", rep(1:30, each = 3)), matched = rep(c(1, 0, 0), 30),
  bmi = round(rnorm(n, 26, 4), 1)
)
risk <- (samples$age - 50) / 15
samples$case <- rbinom(n, 1, plogis(risk)) * (samples$chip != "E")
samples$time <- ceiling(6 * rexp(n, exp(risk)))
samples$event <- rbinom(n, 1, 0.7) * (samples$chip != "E")
betas <- t(sapply(rep(c(0, 0.01, 0.03, -0.05), 2), function(effect) {
  round(0.5 + effect * (samples$case - log(samples$time) / 2) + 0.02 * rt(n, 3), 4)
}))
betas[5:8, ][runif(4 * n) < 0.15] <- NA
dimnames(betas) <- list(sprintf("cg%08d", 1:8), samples$sample)

tight <- glm.control(1e-14, 100)
logistic <- function(d) suppressWarnings(glm(case ~ x + age + chip, binomial, d, control = tight))
cox <- function(formula, d, ...) {
  table <- coef(summary(suppressWarnings(coxph(formula, d, eps = 1e-11, iter.max = 100, ...))))
  table["x", c(1, ncol(table) - 2, ncol(table))]
}
row <- function(table, term = "x") table[term, c(1, 2, 4)]
wald <- function(fit, covariance, term, df) {
  se <- sqrt(diag(covariance)[names(coef(fit)) == term])
  c(coef(fit)[term], se, 2 * pt(-abs(coef(fit)[term]) / se, df))
}
hc0 <- function(fit, term = "x") {
  wald(fit, vcovHC(fit, "HC0"), term, if (class(fit)[1] == "lm") fit$df.residual else Inf)
}
clustered <- function(fit, d, term = "x") wald(fit, vcovCL(fit, d$family, type = "HC0"), term, length(unique(d$family)) - 1)
trim <- function(x) {
  quartiles <- quantile(x, c(0.25, 0.75))
  replace(x, x < quartiles[1] - 1.5 * diff(quartiles) | x > quartiles[2] + 1.5 * diff(quartiles), NA)
}
models <- list(
  logistic = function(d) row(coef(summary(logistic(d)))),
  logistic_sandwich = function(d) hc0(glm(case ~ x + age, binomial, d, control = tight)),
  logistic_families = function(d) clustered(glm(case ~ x + age, binomial, d, control = tight), d),
  conditional = function(d) cox(Surv(rep(1, nrow(d)), matched) ~ x + age + strata(family), d),
  cox = function(d) cox(Surv(time, event) ~ x + age + chip, d),
  cox_strata = function(d) cox(Surv(time, event) ~ x + age + strata(sex), d),
  cox_sandwich = function(d) cox(Surv(time, event) ~ x + age + strata(sex), d, robust = TRUE),
  linear = function(d) row(coef(summary(lm(bmi ~ x + age + sex, d)))),
  linear_sandwich = function(d) hc0(lm(bmi ~ x + age + sex, d)),
  linear_families = function(d) clustered(lm(bmi ~ x + age + sex, d), d),
  ols = function(d) row(coef(summary(lm(x ~ case + age, d))), "case"),
  ols_trimmed = function(d) row(coef(summary(lm(trim(x) ~ case + age, d))), "case"),
  sandwich = function(d) hc0(lm(x ~ case + age, d), "case"),
  sandwich_families = function(d) clustered(lm(x ~ case + age, d), d, "case"),
  sandwich_joint = function(d) {
    fit <- lm(x ~ chip + age, d)
    f <- coef(fit)[2:5] %*% solve(vcovHC(fit, "HC0")[2:5, 2:5], coef(fit)[2:5]) / 4
    c(NA, NA, pf(f, 4, fit$df.residual, lower.tail = FALSE))
  },
  huber_sandwich = function(d) hc0(rlm(x ~ case + age, d, maxit = 200), "case")
)
results <- do.call(rbind, lapply(names(models), function(name) {
  fits <- signif(t(apply(betas, 1, function(x) models[[name]](na.omit(cbind(samples, x))))), 10)
  data.frame(model = name, cpg = rownames(betas), effect = fits[, 1], se = fits[, 2], p = fits[, 3])
}))
save_table(samples, "samples"); save_table(cbind(cpg = rownames(betas), betas), "betas"); save_table(results, "results")
packages <- c("MASS", "sandwich", "survival")
cat("Simulated inputs and R's results on them, made by validation/make_expected_outcomes.R with", R.version.string,
    paste(packages, sapply(packages, function(name) format(packageVersion(name)))),
    file = file.path(folder, "SOURCE.txt"), sep = "\n")
