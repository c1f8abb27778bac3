# Adds R's results for joint tests, contrasts, robust fits and mixed models to tests/expected.
# Run from the repository's root, after make_expected.R: Rscript validation/make_expected_designs.R
suppressMessages({ library(limma); library(splines); library(lmerTest) })
set.seed(2)
load_table <- function(name) read.csv(file.path("tests/expected", paste0(name, ".csv")), row.names = 1)
save_table <- function(x, name, key = "cpg") {
  table <- cbind(setNames(data.frame(rownames(x)), key), x)
  write.csv(table, file.path("tests/expected", paste0(name, ".csv")), row.names = FALSE, quote = FALSE)
}
betas <- as.matrix(load_table("betas"))
samples <- load_table("samples")

# limma's F statistics and contrasts are exact only for complete rows.
complete <- betas[1:60, ]
design <- model.matrix(~ case + age + diet, samples)
fit <- lmFit(complete, design)
test <- function(fit, columns) topTable(eBayes(fit), columns, number = Inf, sort.by = "none")
spline <- lmFit(complete, model.matrix(~ ns(age, 3) + case, samples))
interaction <- lmFit(complete, model.matrix(~ case * age, samples))
save_table(data.frame(
  factor = test(fit, 4:5)$P.Value,
  spline = test(spline, 2:4)$P.Value,
  contrast = test(contrasts.fit(fit, c(0, 0, 0, -1, 1)), 1)$P.Value,
  average = test(contrasts.fit(fit, c(0, 0, 0, 0.5, 0.5)), 1)$P.Value,
  interaction = test(interaction, 4)$P.Value,
  row.names = rownames(complete)
), "limma_terms")
robust <- test(suppressWarnings(lmFit(betas[1:89, ], design, method = "robust")), 2)
save_table(with(robust, data.frame(effect = logFC, t, p = P.Value, row.names = rownames(robust))), "limma_robust")

# Twenty people with three visits. The later CpGs lose values, which unbalances the design.
visits <- data.frame(
  person = rep(sprintf("P%02d", 1:20), each = 3), case = rep(0:1, each = 30), dose = round(rnorm(60), 2),
  visit = c("first", "second", "third"), row.names = sprintf("V%02d", 1:60)
)
repeated <- t(sapply(rep(c(0, 0.3, 1, 3), 4), function(sd) round(0.5 + 0.02 * (rep(rnorm(20, 0, sd), each = 3) + rnorm(60)), 4)))
dimnames(repeated) <- list(sprintf("cg%08d", 1:16), rownames(visits))
repeated[9:16, ][runif(8 * 60) < 0.25] <- NA
mixed <- t(apply(repeated, 1, function(y) {
  model <- suppressMessages(lmer(y ~ case + dose + visit + (1 | person), visits, control = lmerControl("bobyqa")))
  table <- coef(summary(model))
  c(case = table["case", -4], dose = table["dose", -4], visit = unlist(anova(model)["visit", 5:6]))
}))
colnames(mixed) <- c(outer(c("effect", "se", "df", "p"), c("case", "dose"), function(a, b) paste(b, a, sep = "_")), "visit_f", "visit_p")
save_table(visits, "visits", "sample"); save_table(repeated, "repeated"); save_table(mixed, "lme4")

packages <- c("lme4", "lmerTest")
cat("and by validation/make_expected_designs.R with", paste(packages, sapply(packages, function(name) format(packageVersion(name)))),
    file = "tests/expected/SOURCE.txt", sep = "\n", append = TRUE)
