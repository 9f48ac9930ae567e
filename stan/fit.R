# Fit one of the programs beside this file with cmdstanr, and plot its forecast.
#
# Rscript fit.R epidemic [OUT] [DATA.json]

library(cmdstanr)

arguments <- commandArgs(trailingOnly = TRUE)
script <- sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- dirname(gsub("~+~", " ", script, fixed = TRUE))
name <- arguments[1]
out <- if (length(arguments) > 1) arguments[2] else "out"
own_data <- length(arguments) > 2
data <- jsonlite::fromJSON(if (own_data) arguments[3] else file.path(here, paste0(name, ".data.json")))

model <- cmdstan_model(file.path(here, paste0(name, ".stan")))
# The example's inits have the example's sizes. Small random ones serve any data.
inits <- if (own_data) 0.5 else rep(file.path(here, paste0(name, ".inits.json")), 4)
metric <- if (name == "epidemic") "dense_e" else "diag_e" # its few parameters are strongly correlated
fit <- model$sample(
  data, init = inits, seed = 2, chains = 4, parallel_chains = parallel::detectCores(),
  iter_warmup = 500, adapt_delta = 0.9, metric = metric, refresh = 0
)

# Judge the trends and named quantities. Weights have symmetries, so their R-hat means nothing.
dir.create(out, showWarnings = FALSE, recursive = TRUE)
judged <- c("y_trend", "y_mean", "sigma", "start", "R0", "gamma", "phi", "I0")
summary <- fit$summary(
  intersect(judged, fit$metadata()$stan_variables),
  Mean = mean, MCSE = posterior::mcse_mean, StdDev = sd, ESS_bulk = posterior::ess_bulk, R_hat = posterior::rhat
)
write.csv(summary, file.path(out, paste0(name, ".csv")), row.names = FALSE)

y <- as.matrix(ifelse(data[["seen"]] == 1, data[["y"]], NA))
step <- c(data[["forecast_step"]], data[["period"]])
times <- if (is.null(data[["times"]])) step * (seq_len(nrow(y)) - 1) else data[["times"]]
future <- max(times) + step * seq_len(data[["horizon"]])
bands <- function(variable, when, state) {
  draws <- fit$draws(variable, format = "matrix")[, (state - 1) * length(when) + seq_along(when), drop = FALSE]
  list(when = when, levels = apply(draws, 2, quantile, c(0.05, 0.5, 0.95)))
}
pdf(file.path(out, paste0(name, ".pdf")), width = 8, height = 1 + 3 * ncol(y))
par(mfrow = c(ncol(y), 1), mar = c(4, 4, 1, 1))
for (state in seq_len(ncol(y))) {
  parts <- list("#0072B2" = bands("y_rep", times, state))
  if (length(future)) parts[["#E69F00"]] <- bands("y_forecast", future, state)
  plot(
    times, y[, state], pch = 20, xlab = "Time", ylab = paste0("Column ", state, ", with 90% bands"),
    xlim = range(times, future), ylim = range(lapply(parts, `[[`, "levels"), y[, state], na.rm = TRUE)
  )
  for (colour in names(parts)) {
    with(parts[[colour]], {
      polygon(c(when, rev(when)), c(levels[1, ], rev(levels[3, ])), col = adjustcolor(colour, 0.3), border = NA)
      lines(when, levels[2, ], col = colour)
    })
  }
}
invisible(dev.off())

r_hat <- max(summary$R_hat, na.rm = TRUE)
ess <- min(summary$ESS_bulk, na.rm = TRUE)
divergent <- mean(fit$sampler_diagnostics()[, , "divergent__"])
cat(sprintf("Worst R-hat %.3f, least ESS %.0f. The results are in %s.\n", r_hat, ess, out))
if (r_hat > 1.02 || ess < 400 || divergent > 0.02) {
  message("NOT CONVERGED")
  quit(status = 3)
}
