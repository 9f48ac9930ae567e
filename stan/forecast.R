# Forecast with forecaster.stan and its weights, which must be beside this file. It needs cmdstanr and jsonlite.
#
#   Rscript forecast.R FILE.csv HORIZON OUT [CEILING]
#
# or, in R, source("forecast.R") and then forecast_series(frame, horizon).
# The first column holds dates, such as 2024-01-31, and each of the others a series. CEILING is 100 for percentages.

forecaster_folder <- local({
  sourced <- unlist(lapply(sys.frames(), function(frame) frame$ofile))
  run <- gsub("~+~", " ", sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE)), fixed = TRUE)
  normalizePath(dirname(c(rev(sourced), run, ".")[1]))
})
hub_levels <- c(0.01, 0.025, 1:19 / 20, 0.975, 0.99)

# The program's data, but for the weights, and `dates`: every period from the first row to the end of the forecast.
forecaster_data <- function(frame, horizon, ceiling = 0) {
  refuse <- function(...) stop(..., call. = FALSE)
  cells <- trimws(do.call(cbind, lapply(frame, as.character)))
  cells[cells %in% c("", "NA")] <- NA
  cells <- cells[rowSums(!is.na(cells)) > 0, colSums(!is.na(cells)) > 0, drop = FALSE]
  reported <- rowSums(!is.na(cells[, -1, drop = FALSE])) > 0
  if (sum(reported) < 3) refuse("Give at least 3 rows of a date and one or more values, with commas between them.")
  if (!horizon %in% 1:52) refuse("The horizon must be a whole number from 1 to 52.")
  if (!isTRUE(ceiling >= 0)) refuse("The ceiling must be a number, such as 100 for percentages.")
  written <- cells[, 1]
  given <- as.Date(ifelse(grepl("^\\d{4}-\\d\\d-\\d\\d$", written), written, NA), "%Y-%m-%d")
  if (anyNA(given)) refuse("'", written[is.na(given)][1], "' in the first column is not a date like 2024-01-31.")
  if (anyDuplicated(given)) refuse(given[duplicated(given)][1], " has two rows. Give each series a column of its own.")

  gap <- as.numeric(names(which.max(table(diff(as.numeric(sort(given)))))))
  monthly <- gap %in% 28:31 && all(format(given, "%d") == "01")
  if (!monthly && !gap %in% c(1, 7)) refuse("The dates must be a day or a week apart, or be the first days of months.")
  step <- if (monthly) "month" else gap
  given <- given[reported]
  n_times <- length(seq(min(given), max(given), by = step))
  dates <- seq(min(given), by = step, length.out = n_times + horizon + 1)
  if (!all(given %in% dates)) refuse(given[!given %in% dates][1], " is not on the same weekday as ", min(given), ".")

  y <- matrix(-1, n_times, ncol(cells) - 1, dimnames = list(NULL, colnames(cells)[-1]))
  for (n in seq_len(ncol(y))) {
    column <- cells[reported, n + 1]
    seen <- !is.na(column)
    values <- suppressWarnings(as.numeric(column[seen]))
    bad <- !is.finite(values) | values < 0 | (ceiling > 0 & values > ceiling)
    if (any(bad)) {
      refuse("'", column[seen][bad][1], "' in column '", colnames(y)[n], "' is not a number from 0 up", if (ceiling > 0) " to the ceiling", ".")
    }
    y[match(given[seen], dates), n] <- values
  }
  list(
    n_times = n_times, n_series = ncol(y), horizon = horizon, period = if (monthly) 365.2425 / 12 else gap,
    day = as.numeric(dates[seq_len(n_times + horizon) + monthly]), y = y,
    counts = as.integer(ceiling == 0 && all(y == round(y))), ceiling = ceiling, save_network = 0, dates = head(dates, -1)
  )
}

# A list of `quantiles`, a data frame; `converged`; `data`; and cmdstanr's `fit`, which has y_forecast and y_total.
forecast_series <- function(frame, horizon, ceiling = 0, seed = 1) {
  data <- forecaster_data(frame, horizon, ceiling)
  weights <- jsonlite::fromJSON(file.path(forecaster_folder, "forecaster.weights.json"))
  fit <- cmdstanr::cmdstan_model(file.path(forecaster_folder, "forecaster.stan"))$sample(
    c(data[names(data) != "dates"], weights), seed = seed, chains = 4, parallel_chains = parallel::detectCores(),
    iter_warmup = 500, iter_sampling = 2000, refresh = 0, sig_figs = 10
  )
  if (any(fit$return_codes() != 0)) stop("Stan could not forecast these data. Its reason is above.", call. = FALSE)
  quantiles <- expand.grid(
    quantile = hub_levels, time = tail(data$dates, horizon), series = colnames(data$y), stringsAsFactors = FALSE
  )[c("time", "series", "quantile")]
  # Each quantile is one of the draws, so counts stay whole.
  quantiles$value <- as.vector(apply(fit$draws("y_forecast", format = "matrix"), 2, quantile, hub_levels, type = 1))
  judged <- fit$summary(c("standard", if (data$n_series > 1) "together"), "rhat", "ess_bulk", "ess_tail")
  converged <- isTRUE(
    max(judged$rhat) <= 1.02 && min(judged$ess_bulk, judged$ess_tail) >= 400 &&
      mean(fit$sampler_diagnostics()[, , "divergent__"]) <= 0.02
  )
  if (!converged) warning("NOT CONVERGED: do not trust this forecast.", call. = FALSE, immediate. = TRUE)
  list(quantiles = quantiles, converged = converged, data = data, fit = fit)
}

# A plot for each series, of its latest values, the median, and the 50% and 95% bands.
plot_forecast <- function(result) {
  data <- result$data
  recent <- tail(seq_len(data$n_times), max(60, 3 * data$horizon))
  future <- tail(data$dates, data$horizon)
  for (n in seq_len(data$n_series)) {
    at <- function(level) with(result$quantiles, matrix(value[quantile == level], data$horizon)[, n])
    y <- replace(data$y[recent, n], data$y[recent, n] < 0, NA)
    plot(
      data$dates[recent], y, pch = 20, xlim = range(data$dates[recent], future), ylim = range(0, y, at(0.975), na.rm = TRUE),
      xaxt = "n", xlab = "Date", ylab = colnames(data$y)[n], main = "Median, with 50% and 95% bands"
    )
    axis.Date(1, c(data$dates[recent], future), format = "%Y-%m-%d")
    for (band in list(c(0.025, 0.975), c(0.25, 0.75))) {
      polygon(c(future, rev(future)), c(at(band[1]), rev(at(band[2]))), col = "#E69F004D", border = "#E69F004D")
    }
    lines(future, at(0.5), type = "o", pch = 20, cex = 0.5, col = "#D55E00")
  }
}

if (sys.nframe() == 0) {
  options(error = function() quit(status = 2))
  arguments <- commandArgs(trailingOnly = TRUE)
  if (!length(arguments) %in% 3:4) stop("Run it as: Rscript forecast.R FILE.csv HORIZON OUT [CEILING]", call. = FALSE)
  written <- file.path(arguments[3], "forecast.csv")
  if (normalizePath(arguments[1], mustWork = TRUE) == normalizePath(written, mustWork = FALSE)) {
    stop("The forecast would replace ", arguments[1], ". Choose another folder for it.", call. = FALSE)
  }
  frame <- read.csv(arguments[1], colClasses = "character", check.names = FALSE, fill = FALSE, row.names = NULL)
  result <- forecast_series(frame, as.numeric(arguments[2]), as.numeric(c(arguments, 0)[4]))
  dir.create(arguments[3], showWarnings = FALSE, recursive = TRUE)
  inert <- sub("^([=+@-])", "'\\1", result$quantiles$series) # or a spreadsheet would run it
  write.csv(transform(result$quantiles, series = inert), written, row.names = FALSE)
  pdf(file.path(arguments[3], "forecast.pdf"), width = 8, height = 4.5)
  plot_forecast(result)
  invisible(dev.off())
  cat("The forecast is in ", arguments[3], ".\n", sep = "")
  quit(status = if (result$converged) 0 else 3)
}
