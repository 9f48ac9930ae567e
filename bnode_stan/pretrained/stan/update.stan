// The update: what a series' own past says about the network's forecasts of it. The network forecasts from earlier
// origins, and each later value gets its standard normal score. If the network suited the series, those scores would
// be standard normal. Three parameters of each series allow that they are not:
//   score ~ normal(bias + momentum * forecast change, spread).
// Two more say how far the series of one file err together, one step ahead and far ahead.

// The series' bias, momentum and spread (N x 3), from standardised values. Their priors are narrow, since the network
// already reads the series' past, but the spread's has heavy tails for series unlike any that it was trained on.
matrix adjustments(matrix standard) {
  return append_col(append_col(0.05 * standard[:, 1], 0.1 * standard[:, 2]), exp(0.12 * sinh(0.6 * standard[:, 3])));
}

// The correlation between the series' errors at each horizon, from two standardised values.
vector correlations(vector standard, vector horizon) {
  real far = 1.4 * standard[1] + 0.9;
  return inv_logit(far + (0.8 * standard[2] - 2.2) * horizon .^ -0.6);
}

// The log posterior of the standardised parameters.
real update_log_density(matrix standard, vector together, matrix sums, matrix totals) {
  matrix[rows(standard), 3] own = adjustments(standard);
  vector[rows(standard)] bias = own[:, 1];
  vector[rows(standard)] momentum = own[:, 2];
  vector[rows(standard)] squares = sums[:, 3] + bias .* (bias .* sums[:, 1] + 2 * (momentum .* sums[:, 4] - sums[:, 2]))
                                   + momentum .* (momentum .* sums[:, 5] - 2 * sums[:, 6]);
  // Scores are held within the outermost quantiles, which leaves standard normal ones a variance of 0.96. Adding the
  // rest back also keeps the spread away from zero, if a made-up series has no noise at all.
  real density = std_normal_lpdf(to_vector(standard)) - dot_product(sums[:, 1], log(own[:, 3]))
                 - sum((squares + 0.04 * sums[:, 1]) ./ square(own[:, 3])) / 2;
  if (rows(together) > 0) {
    vector[rows(totals)] variance = 1 + totals[:, 3] .* correlations(together, totals[:, 4]);
    density += std_normal_lpdf(together) - 0.5 * dot_product(totals[:, 1], log(variance) + totals[:, 2] ./ variance);
  }
  return density;
}
