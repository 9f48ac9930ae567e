// Joint paths from the observation model. Each row is one path. The columns are the N series at the first horizon,
// then at the second, and so on, as they are in `model_rows`, the result of `predicted`.

// Standard normal errors along each path. Part of each lasts, as an Ornstein-Uhlenbeck process on the ODE's clock,
// and the rest is new at every step. `lasting` and `fresh` are independent standard normal draws.
matrix errors_over_time(matrix model_rows, row_vector times, matrix lasting, matrix fresh) {
  int D = rows(lasting);
  int N = cols(lasting) %/% cols(times);
  matrix[D, cols(lasting)] walk = lasting;
  for (h in 2:cols(times)) {
    int before = (h - 1) * N;
    row_vector[N] kept = exp(model_rows[11, before + 1:before + N] * (log1p(times[h - 1]) - log1p(times[h])));
    walk[:, before + 1:before + N] = rep_matrix(kept, D) .* walk[:, before - N + 1:before]
                                     + rep_matrix(sqrt(1 - square(kept)), D) .* lasting[:, before + 1:before + N];
  }
  return rep_matrix(sqrt(model_rows[10]), D) .* walk + rep_matrix(sqrt(1 - model_rows[10]), D) .* fresh;
}

// The series' own errors mixed with errors that they all share. `correlation`, `lasting` and `fresh` are
// paths x horizons.
matrix errors_together(matrix own, matrix model_rows, row_vector times, matrix correlation, matrix lasting,
                       matrix fresh) {
  int H = cols(times);
  int N = cols(own) %/% H;
  array[N * H] int horizon;
  for (h in 1:H) {
    horizon[(h - 1) * N + 1:h * N] = rep_array(h, N);
  }
  return sqrt(1 - correlation)[:, horizon] .* own
         + sqrt(correlation)[:, horizon] .* errors_over_time(model_rows, times, lasting[:, horizon], fresh[:, horizon]);
}

// The values that standard normal errors stand for, once they are adjusted by the update.
//   bias, momentum, spread: paths x series. sizes, level: for each column, from `window_inputs`.
//   length: for each column, its period's length over the usual one.
// Between its quantiles, and beyond them, log(1 + count) is linear in the score.
matrix path_values(matrix errors, matrix model_rows, matrix bias, matrix momentum, matrix spread, row_vector sizes,
                   row_vector level, row_vector length, int counts, real ceiling) {
  int D = rows(errors);
  int N = cols(bias);
  int n = cols(errors);
  vector[9] knots = knot_scores();
  matrix[8, n] slopes = (model_rows[2:9] - model_rows[1:8]) ./ rep_matrix(knots[2:9] - knots[1:8], n);
  matrix[D, n] score = to_matrix(rep_matrix(to_vector(bias), n %/% N), D, n)
                       + to_matrix(rep_matrix(to_vector(spread), n %/% N), D, n) .* errors
                       + to_matrix(rep_matrix(to_vector(momentum), n %/% N), D, n)
                         .* rep_matrix(forecast_change(model_rows), D);
  matrix[D, n] logs = rep_matrix(level + model_rows[1], D) + rep_matrix(slopes[1], D) .* (score - knots[1]);
  for (k in 2:8) {
    logs += rep_matrix(slopes[k] - slopes[k - 1], D) .* fmax(score - knots[k], 0);
  }
  matrix[D, n] value = rep_matrix(sizes, D) .* fmax(expm1(fmin(logs, 30)), 0);
  if (ceiling > 0) {
    value = ceiling * fmin(value ./ (1 + value), 0.9999);
  }
  return counts ? round(value .* rep_matrix(length, D)) : value;
}
