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

// A network whose sizes and activation are data, as in the stand-alone programs.
// The last hidden layer, as the output layer reads it, with a row of ones below. inputs: standardised, a
// column for each case. weights: each hidden layer by column, with its biases last. Every layer divides
// what it reads by the root of its width.
matrix hidden_features(matrix inputs, vector weights, array[] int hidden, int activation) {
  int n = cols(inputs);
  int width = rows(inputs);
  int used = 0;
  matrix[max(width, max(hidden)), n] units = rep_matrix(0, max(width, max(hidden)), n);
  units[1:width] = inputs;
  for (next in hidden) {
    matrix[next, n] z = to_matrix(weights[used + 1:used + next * (width + 1)], next, width + 1)
                        * append_row(units[1:width] / sqrt(width), rep_row_vector(1, n));
    if (activation == 1) {
      units[1:next] = 2 * inv_logit(2 * z) - 1;  // tanh, at half the cost
    } else if (activation == 2) {
      units[1:next] = inv_logit(z);
    } else if (activation == 3) {
      units[1:next] = fmax(z, 0);
    } else {
      units[1:next] = log1p_exp(z);
    }
    used += next * (width + 1);
    width = next;
  }
  return append_row(units[1:width] / sqrt(width), rep_row_vector(1, n));
}

// The length of those weights.
int count_hidden_weights(int n_inputs, array[] int hidden) {
  int count = hidden[1] * (n_inputs + 1);
  for (layer in 2:size(hidden)) {
    count += hidden[layer] * (hidden[layer - 1] + 1);
  }
  return count;
}
