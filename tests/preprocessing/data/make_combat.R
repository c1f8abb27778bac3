# Makes combat.csv: simulated values, and ComBat of them by sva 3.46.0. Run it from this folder.
set.seed(1)
plate <- rep(1:3, 3:5)
model <- cbind(1, rep(0:1, 6))
input <- round(matrix(rnorm(20 * 12, sd = plate / 4), 20, byrow = TRUE) + matrix(rnorm(20 * 3), 20)[, plate], 2)
input[1, plate == 2] <- 0.5
colnames(input) <- paste0("S", 1:12)
tables <- list(
  input = input,
  parametric = sva::ComBat(input, plate, model),
  mean_only = sva::ComBat(input, plate, model, mean.only = TRUE),
  non_parametric = sva::ComBat(input, plate, model, par.prior = FALSE),
  with_gaps = sva::ComBat(replace(input, c(25, 190), NA), plate, model)
)
rows <- lapply(names(tables), \(name) data.frame(table = name, cpg = sprintf("cg%08d", 1:20), round(tables[[name]], 8)))
write.csv(do.call(rbind, rows), "combat.csv", row.names = FALSE, quote = FALSE)
