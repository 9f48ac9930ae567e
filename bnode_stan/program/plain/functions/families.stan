// A mean above zero, even if a state has died out and the solver has overshot. It passes a NaN on.
real count_mean(real mu) {
  return (mu + abs(mu)) / 2 + 1e-12;
}

// A probability strictly between 0 and 1. It passes a NaN on.
real probability(real p) {
  return 1e-12 + (1 - 2e-12) * (1 + abs(p) - abs(p - 1)) / 2;
}

// Negative binomial counts, except that a share of them are faulty reports, with P(Y >= y) = (1 + y / (mu + 0.5))^-2.
real robust_counts_lpmf(int y, real mu, real phi, real share) {
  real m = mu + 0.5;
  real faulty = log(2 * (m + y) + 1) + 2 * log(m / ((m + y) * (m + y + 1)));
  return log_mix(share, faulty, neg_binomial_2_lpmf(y | mu, phi));
}

real robust_counts_rng(real mu, real phi, real share) {
  real level = uniform_rng(0, 1);
  real sound = neg_binomial_2_rng(mu, phi);
  real is_faulty = bernoulli_rng(share);
  return sound + is_faulty * (floor((mu + 0.5) * (inv_sqrt(1 - level) - 1)) - sound);
}

// Shares that add up to 1, and of which none is quite 0.
vector shares(vector weights) {
  vector[rows(weights)] positive = (weights + abs(weights)) / 2 + 1e-12;
  return positive / sum(positive);
}

// A multinomial draw, as one binomial after another.
vector split_rng(vector p, int total) {
  vector[rows(p)] drawn;
  int left = total;
  for (i in 1:rows(p)) {
    int taken = binomial_rng(left, fmin(p[i] / sum(p[i:]), 1));
    drawn[i] = taken;
    left -= taken;
  }
  return drawn;
}
