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
draws_a_chain <- if (name == "epidemic") 2000 else 1000 # and their tails mix slowly

# The sd, over 12 draws, of what a quarter of the RK4 step changes in the log density.
step_error <- function(fit) {
  densities <- sapply(c(1, 4) * data$n_substeps, function(count) {
    set.seed(1) # which picks the same draws each time. The chains start at them and do not move
    still <- model$sample(
      modifyList(data, list(n_substeps = count)), init = fit, chains = 12, iter_warmup = 0, iter_sampling = 1,
      adapt_engaged = FALSE, step_size = 1e-12, max_treedepth = 1, sig_figs = 12, show_messages = FALSE, diagnostics = NULL
    )
    as.vector(still$draws("lp__"))
  })
  sd(densities[, 1] - densities[, 2])
}

# Halve the step until no posterior mean can be off by more than a fifth of its sd.
for (attempt in 1:6) {
  fit <- model$sample(
    data, init = inits, seed = 2, chains = 4, parallel_chains = parallel::detectCores(),
    iter_warmup = 500, iter_sampling = draws_a_chain, adapt_delta = 0.9, metric = metric, refresh = 0
  )
  solved <- is.null(data$n_substeps) || step_error(fit) <= 0.2
  if (solved) break
  message("n_substeps = ", data$n_substeps, " is too few for these data.")
  data$n_substeps <- 2 * data$n_substeps
}

# Judge the trends and named quantities. Weights have symmetries, so their R-hat means nothing.
dir.create(out, showWarnings = FALSE, recursive = TRUE)
judged <- c("y_trend", "y_mean", "sigma", "start", "R0", "gamma", "phi", "I0")
summary <- fit$summary(
  intersect(judged, fit$metadata()$stan_variables),
  Mean = mean, MCSE = posterior::mcse_mean, StdDev = sd, ESS_bulk = posterior::ess_bulk,
  ESS_tail = posterior::ess_tail, R_hat = posterior::rhat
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
ess <- min(summary$ESS_bulk, summary$ESS_tail, na.rm = TRUE)
divergent <- mean(fit$sampler_diagnostics()[, , "divergent__"])
cat(sprintf("Worst R-hat %.3f, least ESS %.0f, %.1f%% divergent. The results are in %s.\n", r_hat, ess, 100 * divergent, out))
if (!solved || r_hat > 1.02 || ess < 400 || divergent > 0.02) {
  message("NOT CONVERGED")
  quit(status = 3)
}
