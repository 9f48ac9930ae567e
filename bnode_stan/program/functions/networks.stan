// Fold scales into a layer, so that result * [x; 1] = gain .* (raw * [(x - centre) ./ spread; 1]).
// raw: units x (n + 1), with the biases last. centre, spread: n. gain: units.
matrix scaled_layer(matrix raw, int n, vector centre, vector spread, vector gain) {
  matrix[rows(raw), n] slopes = raw[:, 1:n] ./ rep_matrix(spread', rows(raw));
  return rep_matrix(gain, n + 1) .* append_col(slopes, raw[:, n + 1] - slopes * centre);
}

// The weights of the regression Y = W * X + unit noise, under a standard normal prior on W, given their
// standardised residual E. L is the Cholesky factor of I + X * X'; the log Jacobian is -sum(log(diagonal(L)))
// for each row. X: features x cases. Y: outputs x cases. E: outputs x features.
matrix regression_weights(matrix L, matrix X, matrix Y, matrix E) {
  return mdivide_right_tri_low(mdivide_left_tri_low(L, X * Y')' + E, L);
}

// The same, at less cost, for fewer cases than features. L is the Cholesky factor of I + X' * X, and the log
// Jacobian is again -sum(log(diagonal(L))) for each row.
matrix few_cases_weights(matrix L, matrix X, matrix Y, matrix E) {
  return E + mdivide_right_tri_low((mdivide_left_tri_low(L, Y')
                                    - mdivide_left_tri_low(add_diag(L, 1.0), (E * X)'))', L) * X';
}
