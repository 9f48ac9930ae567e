// The network's errors from earlier origins, as standard normal scores, and the sums of them that the update needs.

// The earlier origins among T times, the latest first: 24 in a row, and up to 12 that reach further back.
array[] int earlier_origins(int T, real period) {
  array[36] int origins;
  int n = 0;
  for (i in 1:36) {
    origins[i] = T - (i <= 24 ? i : 24 + (i - 24) * (period == 1 ? 10 : 6));
    n += origins[i] >= 1;
  }
  return origins[1:n];
}

// The horizons that are scored from each of them.
array[] int scored_horizons(real period) {
  return period == 1 ? {1, 4, 9, 17, 27} : {1, 2, 4, 8, 12};
}

// The change that the quantiles foresee from the present level, beside their width, between -1 and 1.
row_vector forecast_change(matrix quantiles) {
  return tanh(1.35 * quantiles[5] ./ (quantiles[6] - quantiles[4]));
}

// Rows of: a weight, the score's mean and mean square, the forecast change, and about how much the error adds to a
// total. There is a column for each series, origin and horizon, in that order.
//   y: times x series. origins: from `earlier_origins`. quantiles: the posterior mean of
//   `predicted`. sizes, level: the first two columns of the origins' inputs.
// The weights fade with age, and are small because forecasts from nearby origins repeat one another's errors.
matrix past_errors(matrix y, array[] int origins, real period, int counts, matrix quantiles, vector sizes, vector level) {
  int N = cols(y);
  int n = N * size(origins);
  array[5] int ahead = scored_horizons(period);
  matrix[rows(y) + 27, N] padded = append_row(y, rep_matrix(-1, 27, N));
  matrix[N, rows(y)] history = is_seen(y)';
  row_vector[5 * n] value;
  row_vector[5 * n] weight;
  for (i in 1:size(origins)) {
    int origin = origins[i];
    int age = rows(y) - origin;
    vector[N] enough = fmin(fmax(history[:, 1:origin] * rep_vector(1, origin) - 2, 0), 1) .* history[:, origin];
    real worth = (age > 24 ? 0.4 : 0.2 / sqrt(steps_in_block(period))) * exp(-age / (period == 1 ? 180.0 : 60.0));
    for (h in 1:5) {
      int before = (h - 1) * n + (i - 1) * N;
      value[before + 1:before + N] = fmax(padded[origin + ahead[h]], 0);
      weight[before + 1:before + N] = worth * enough' .* is_seen([padded[origin + ahead[h]]])[1];
    }
  }
  row_vector[5 * n] unit = to_row_vector(rep_matrix(sizes, 5));
  row_vector[5 * n] base = to_row_vector(rep_matrix(level, 5));
  // A count stands for any value that rounds to it, so its score is averaged over that range.
  matrix[3, 5 * n] scores;
  for (i in 1:3) {
    scores[i] = scores_of(log1p(value ./ unit + counts * (i - 2) / 3.0) - base, quantiles);
  }
  return [weight, [1, 1, 1] * scores / 3, [1, 1, 1] * square(scores) / 3, forecast_change(quantiles),
          unit .* exp(base + quantiles[5]) .* (quantiles[6] - quantiles[4])];
}

// All that the likelihood needs of each series' errors: N x 6 weighted sums, of 1, s, s^2, c, c^2 and c s, for the
// score s and the forecast change c.
matrix error_sums(matrix errors, int N) {
  int n = cols(errors) %/% N;
  matrix[6, N * n] terms = [rep_row_vector(1, N * n), errors[2], errors[3], errors[4], square(errors[4]),
                            errors[4] .* errors[2]];
  matrix[N, 6] sums;
  for (i in 1:6) {
    sums[:, i] = to_matrix(errors[1] .* terms[i], N, n) * rep_vector(1, n);
  }
  return sums;
}

// For each origin and horizon, on the error of the series' total: a weight; its square, in units of what independent
// series would give; how many such units perfect correlation would add; and the horizon.
matrix total_errors(matrix errors, int N, real period) {
  int n = cols(errors) %/% N;
  row_vector[N] ones = rep_row_vector(1, N);
  matrix[N, n] weight = to_matrix(errors[1], N, n);
  matrix[N, n] part = is_positive(weight) .* to_matrix(errors[5], N, n);
  matrix[N, n] share = part ./ rep_matrix(ones * part + 1e-300, N);
  matrix[N, n] score = to_matrix(errors[2], N, n);
  row_vector[n] alone = ones * square(share) + 1e-9;
  row_vector[n] worth = ones * (weight .* share);
  real usual = (dot_product(worth, (ones * square(share .* score)) ./ alone) + 1) / (sum(worth) + 1);
  return [worth, square(ones * (share .* score)) ./ alone / usual, fmax(inv(alone) - 1, 0),
          to_row_vector(rep_matrix(to_row_vector(scored_horizons(period)), n %/% 5))]';
}
