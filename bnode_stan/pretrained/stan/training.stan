// The density that training climbs and samples: the mean log likelihood of one batch of windows.
// The batch is declared among the parameters, so that a model that is built once serves every batch.
data {
  array[6] int shape;
  real bend;
  int n_weights;
  int n_windows;
  int n_horizons;
}
transformed data {
  int n_inputs = 2 + shape[1] + shape[5] * n_horizons;
}
parameters {
  vector[n_weights] weights;
  matrix[n_windows, n_inputs] inputs;
  matrix[n_windows, n_horizons] future;
  matrix[n_windows, n_horizons] importance;
  row_vector[n_horizons] times;
  real last;
}
model {
  // Smooth series count for more, or their small errors would hardly be felt. Column 8 is the log of the roughness.
  matrix[n_windows, n_horizons] weight = importance .* rep_matrix(exp(-0.5 * inputs[:, 8]), n_horizons);
  target += window_log_likelihood(predicted(inputs, times, weights, shape, bend, last), future, weight, times);
}
