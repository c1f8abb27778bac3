# Writes power.csv: the group sizes of R's power.t.test. Run it in this folder; the committed table is from R 4.2.
grid <- expand.grid(difference = c(0.001, 0.01, 0.05, 0.2), sd = c(0.02, 0.11), power = c(0.5, 0.8, 0.99),
                    tests = c(1, 400000))
grid$n <- mapply(function(difference, sd, power, tests) {
  power.t.test(delta = difference, sd = sd, power = power, sig.level = 0.05 / tests, tol = 1e-10)$n
}, grid$difference, grid$sd, grid$power, grid$tests)
write.csv(grid, "power.csv", row.names = FALSE, quote = FALSE)
