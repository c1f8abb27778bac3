# Invented data in the containers that R users save. Run in this folder; needs S4Vectors.
beta <- matrix(1:6 / 8, 3, dimnames = list(sprintf("cg%08d", 1:3), c("S1", "S2")))
pd <- data.frame(id = c("S1", "S2"), age = c(30L, NA))
myLoad <- list(beta = beta, M = log2(beta / (1 - beta)), detP = beta / 1e6, intensity = beta * 1e4, pd = pd)
helper <- function(x) x + 1
counts <- table(c("a", "b"), c("c", "d"))
fit <- lm(beta[, 1] ~ I(1:3))
fit$model <- fit$qr <- NULL
save(myLoad, helper, counts, fit, file = "containers.rda")
saveRDS(S4Vectors::DataFrame(age = c(30L, NA), sex = factor(c("m", "f"), c("m", "f")), row.names = pd$id), "pdata.rds")

sheet <- data.frame(id = paste0("S", 1:4), day = as.Date("2020-01-01") + 0:3, case = c(TRUE, NA, FALSE, TRUE))
sheet$z <- scale(c(1, 1, 3, 3), scale = FALSE)
sheet$visits <- list(1, 1:2, 3, 4)
sheet$smoking <- structure(c(1, 2, 3, 9), labels = c(never = 1, former = 2, current = 3, refused = 9), class = "haven_labelled")
sheet$bmi <- structure(c(-1, 20, 995, 25), na_values = -1, na_range = c(990, 999), class = "haven_labelled_spss")
saveRDS(sheet, "columns.rds")
