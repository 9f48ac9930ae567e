// R_t by date of infection. Each day's infections are R_t times the earlier ones, weighted by the generation time, and
// are counted after a delay. The parameters are the log infections, from which R_t follows, so no loop is needed.
data {
  int<lower=1> n_before;  // the days before the first parameter's, over which infections grew at a steady rate
  int<lower=2> n_days;
  int<lower=1> n_counts;
  matrix[n_days, n_before + n_days] infecting;  // the generation time's weights, for each day
  matrix[n_counts, n_before + n_days] counted;  // the share of each day's infections that each count holds so far
  matrix[n_counts, 7] weekday;  // 1 for the count's day of the week, or all 0
  vector[n_counts] doubt;  // the variance of the log of each count's completeness
  array[n_counts] int<lower=0> counts;
  real<lower=0> step;  // the mean size of a day's change in log R_t
}
parameters {
  vector[n_days] log_infections;
  real first_growth;
  real log_dispersion;
  vector[7] weekday_effects;
}
transformed parameters {
  vector[n_days] log_R = log_infections - log(
      infecting * exp(append_row(log_infections[1] + first_growth * linspaced_vector(n_before, -n_before, -1),
                                 log_infections)));
}
model {
  vector[n_before + n_days] infections = exp(append_row(
      log_infections[1] + first_growth * linspaced_vector(n_before, -n_before, -1), log_infections));
  // A Laplace prior on the changes, with its peak rounded off, allows steps as well as ramps. The map from log
  // infections to log R_t is triangular with ones on its diagonal, so it needs no Jacobian.
  target += -sum(sqrt(square(tail(log_R, n_days - 1) - head(log_R, n_days - 1)) / square(step) + 0.25));
  log_R ~ normal(0, 4);  // over many days, this holds R_t near 1 where there are no cases
  first_growth ~ normal(0, 0.15);
  log_dispersion ~ normal(5, 2);
  weekday_effects ~ normal(0, 0.4);
  counts ~ neg_binomial_2((counted * infections) .* exp(weekday * (weekday_effects - mean(weekday_effects))) + 0.01,
                          inv(exp(-log_dispersion) + doubt));
}
