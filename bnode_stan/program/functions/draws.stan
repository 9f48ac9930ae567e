// n standard normal draws. No draw in this file can throw: a bad mean gives NaN in that element alone.
row_vector gaussians_rng(int n) {
  return to_row_vector(normal_rng(rep_row_vector(0, n), 1));
}

// n Poisson draws of any size: past the generator's limit, the excess is a rounded normal.
row_vector counts_rng(int n, row_vector mu) {
  row_vector[n] capped = fmin(mu, 1e9);
  row_vector[n] excess = mu - capped;
  return to_row_vector(poisson_rng(fmax(capped, 1e-12))) + round(excess + sqrt(excess) .* gaussians_rng(n));
}

// n negative binomial draws with mean mu and variance mu + mu^2 / phi.
row_vector dispersed_counts_rng(int n, row_vector mu, row_vector phi) {
  row_vector[n] shape = fmin(fmax(phi, 1e-8), 1e12);
  // Named, because an optimiser that inlines the call would draw it anew for each use.
  row_vector[n] rate = mu .* to_row_vector(gamma_rng(shape, shape));
  return counts_rng(n, rate);
}

// Student t draws.
row_vector students_rng(row_vector df, row_vector mu, row_vector sigma) {
  return mu + sigma .* to_row_vector(student_t_rng(fmin(fmax(df, 1e-2), 1e12), 0, 1));
}

// Binomial draws. The last term is zero unless p is NaN.
row_vector successes_rng(array[] int trials, row_vector p) {
  return to_row_vector(binomial_rng(trials, fmin(fmax(p, 0), 1))) + floor(p / 2);
}

// Beta-binomial draws, whose chance of success has mean p and concentration phi.
row_vector dispersed_successes_rng(array[] int trials, row_vector p, row_vector phi) {
  row_vector[size(trials)] a = fmax(p .* fmin(phi, 1e12), 1e-12);
  row_vector[size(trials)] b = fmax((1 - p) .* fmin(phi, 1e12), 1e-12);
  row_vector[size(trials)] chance = to_row_vector(beta_rng(a, b));
  return successes_rng(trials, chance) + floor(p / 2);
}
