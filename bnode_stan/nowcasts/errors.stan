// How far a final value lies from the chain ladder's estimate of it, in logs. Part of the error comes from the delay
// itself, which wanders, and grows with the share that is still open. The rest is the noise of counting late reports.
// After a holiday, more is missing than usual, and it is less sure how much.
functions {
  // For each row of the standardised parameters, and each value: the error's mean, and the standard deviations of its
  // two parts. `size` is the final count, and `share` the part of it that is in.
  array[] matrix error_sizes(matrix raw, row_vector open, row_vector share, row_vector size, row_vector holiday) {
    return {0.05 * raw[:, 4] * open + 0.3 * (1 + raw[:, 5]) * (holiday .* open),
            0.2 * exp(rep_matrix(0.8 * raw[:, 1], cols(open)) + exp(0.25 * raw[:, 2] - 0.15) * log(open + 1e-12)
                      + 0.3 * (1 + raw[:, 6]) * holiday),
            exp(0.5 * raw[:, 3]) * sqrt(open ./ (share .* (size + 0.5) + 1e-3))};
  }
}
data {
  int<lower=1> n;
  row_vector[n] error;
  row_vector[n] open;
  row_vector[n] share;
  row_vector[n] size;
  row_vector[n] holiday;
  row_vector[n] resolved;  // the share of its revisions that each value has had since
  row_vector[n] weight;  // small, since the errors of nearby vintages repeat one another
}
parameters {
  row_vector[6] raw;
}
model {
  array[3] matrix[1, n] parts = error_sizes([raw], open, share, size, holiday);
  row_vector[n] scale = sqrt((square(parts[2, 1]) + square(parts[3, 1])) .* resolved);
  raw ~ std_normal();
  // Student's t with 3 degrees of freedom, so that a few mishaps do not set the scale.
  target += -dot_product(weight, log(scale) + 2 * log1p(square((error - parts[1, 1] .* resolved) ./ scale) / 3));
}
