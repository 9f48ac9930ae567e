// The update alone, for sums of errors that are already computed.
data {
  int<lower=1> N;
  int<lower=0> n_totals;
  matrix[N, 6] sums;
  matrix[n_totals, 4] totals;
}
parameters {
  matrix[N, 3] standard;
  vector[N > 1 ? 2 : 0] together;
}
model {
  target += update_log_density(standard, together, sums, totals);
}
