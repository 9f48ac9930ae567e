// The multinomial's log mass, as a term for each category. y: the counts. n: the total that each is part of.
// p: the shares. The total's own constant is divided among its parts in proportion to their counts.
real category_lpmf(array[] int y, array[] int n, row_vector p) {
  row_vector[size(y)] count = to_row_vector(y);
  row_vector[size(y)] whole = to_row_vector(n);
  return sum(count .* (log(p) + lgamma(whole + 1) ./ fmax(whole, 1)) - lgamma(count + 1));
}
real category_lpmf(int y, int n, real p) {
  return category_lpmf({y} | {n}, [p]);
}

// The same for the Dirichlet-multinomial, whose shares scatter around p with concentration phi.
real dispersed_category_lpmf(array[] int y, array[] int n, row_vector p, row_vector phi) {
  row_vector[size(y)] count = to_row_vector(y);
  row_vector[size(y)] whole = to_row_vector(n);
  return sum(lgamma(count + phi .* p) - lgamma(phi .* p) - lgamma(count + 1)
             + count ./ fmax(whole, 1) .* (lgamma(whole + 1) + lgamma(phi) - lgamma(whole + phi)));
}
real dispersed_category_lpmf(int y, int n, real p, real phi) {
  return dispersed_category_lpmf({y} | {n}, [p], [phi]);
}

// Multinomial draws: each run of k elements shares out its total n by the weights p, which are at most 1.
// The last term is zero unless p is NaN.
row_vector categories_rng(array[] int n, row_vector p, int k) {
  row_vector[size(n)] drawn;
  for (run in 1:size(n) %/% k) {
    int left = n[run * k];
    for (i in (run - 1) * k + 1:run * k) {
      int taken = binomial_rng(left, fmin(fmax(p[i] / sum(p[i:run * k]), 0), 1));
      drawn[i] = taken;
      left -= taken;
    }
  }
  return drawn + floor(p / 2);
}

// Dirichlet-multinomial draws.
row_vector dispersed_categories_rng(array[] int n, row_vector p, row_vector phi, int k) {
  row_vector[size(n)] weights = to_row_vector(gamma_rng(fmax(p .* fmin(phi, 1e12), 1e-12), 1)) + 1e-200 * p;
  row_vector[size(n)] scaled = weights / 1e14;
  return categories_rng(n, scaled, k) + floor(p / 2);
}
