// Negative binomial counts, except that a share of them are faulty reports, with P(Y >= y) = (1 + y / m)^-2
// for m = mu + 0.5. Those have about the same mean, and may be zero or many times it.
real robust_counts_lpmf(array[] int y, row_vector mu, row_vector phi, row_vector share) {
  row_vector[size(y)] count = to_row_vector(y);
  row_vector[size(y)] m = mu + 0.5;
  row_vector[size(y)] sound = log1m(share) + lgamma(count + phi) - lgamma(phi) - lgamma(count + 1)
                              - phi .* log1p(mu ./ phi) - count .* log1p(phi ./ mu);
  row_vector[size(y)] faulty = log(share .* (2 * (m + count) + 1)) + 2 * log(m ./ ((m + count) .* (m + count + 1)));
  return sum(faulty + log1p_exp(sound - faulty));
}
real robust_counts_lpmf(int y, real mu, real phi, real share) {
  return robust_counts_lpmf({y} | [mu], [phi], [share]);
}

// The chance that the count y is one of the faulty reports.
real faulty_chance(int y, real mu, real phi, real share) {
  return share * exp(robust_counts_lpmf(y | mu, phi, 1.0) - robust_counts_lpmf(y | mu, phi, share));
}

// n draws of those counts.
row_vector robust_counts_rng(int n, row_vector mu, row_vector phi, row_vector share) {
  row_vector[n] sound = dispersed_counts_rng(n, mu, phi);
  row_vector[n] level = to_row_vector(uniform_rng(rep_row_vector(0, n), 1));
  row_vector[n] is_faulty = to_row_vector(bernoulli_rng(fmin(fmax(share, 0), 1)));
  return sound + is_faulty .* (floor((mu + 0.5) .* (inv_sqrt(1 - level) - 1)) - sound);
}
