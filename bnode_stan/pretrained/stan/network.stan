// The network: an encoder, a neural ODE, and an observation model. Here each window is a column.
//   shape: the numbers of encoder inputs, encoder units, states, units of the field, calendar inputs and units of
//     the observation model.
//   bend: 1, or 0 to make every unit linear, which leaves the same model with no network.

// The rows and columns of each layer's weights, which lie end to end in one vector, with the biases last.
array[,] int layer_shapes(array[] int shape) {
  int units = shape[2];
  int states = shape[3];
  return {{units, shape[1] + 1}, {units, units + 1}, {states, units + 1},  // the encoder
          {shape[4], states + 1}, {states, shape[4] + 1},  // the field
          {shape[6], states + shape[5] + 1}, {11, shape[6] + states + 1}, {shape[5], states + 1}};  // observation
}

// One layer's weights.
matrix layer(vector weights, array[] int shape, int number) {
  array[8, 2] int shapes = layer_shapes(shape);
  int before = 0;
  for (i in 1:number - 1) {
    before += shapes[i, 1] * shapes[i, 2];
  }
  return to_matrix(segment(weights, before + 1, shapes[number, 1] * shapes[number, 2]), shapes[number, 1],
                   shapes[number, 2]);
}

// A layer applied to each column of x.
matrix linear(matrix weights, matrix x) {
  return weights * append_row(x, rep_row_vector(1, cols(x)));
}

// The same, followed by the activation, which is SiLU.
matrix hidden(matrix weights, matrix x, real bend) {
  matrix[rows(weights), cols(x)] total = linear(weights, x);
  return total .* inv_logit(bend * total);
}

// The ODE's initial states, from the encoder's inputs.
matrix encoded(matrix inputs, vector weights, array[] int shape, real bend) {
  matrix[shape[2], cols(inputs)] first = hidden(layer(weights, shape, 1), inputs, bend);
  return linear(layer(weights, shape, 3), first + hidden(layer(weights, shape, 2), first, bend));
}

// The states' rate of change, on the clock s = log(1 + t), where t counts blocks ahead. On that clock a few steps
// reach a year ahead, and they are shortest where the forecast is sharpest.
matrix field(matrix states, matrix inner, matrix outer, real bend) {
  return linear(outer, hidden(inner, states, bend));
}

// The states at each of the times, by n steps of RK4 over s from 0 to `last`, with cubic interpolation between them.
// It returns all the windows at the first time, then all at the second, and so on.
matrix solved(matrix start, row_vector times, matrix inner, matrix outer, real bend, int n, real last) {
  int S = rows(start);
  int B = cols(start);
  real h = last / n;
  matrix[S, B] now = start;
  matrix[S * B, 2 * n + 2] nodes;
  for (i in 1:n + 1) {
    matrix[S, B] k1 = field(now, inner, outer, bend);
    nodes[:, i] = to_vector(now);
    nodes[:, n + 1 + i] = to_vector(k1);
    if (i <= n) {
      matrix[S, B] k2 = field(now + h / 2 * k1, inner, outer, bend);
      matrix[S, B] k3 = field(now + h / 2 * k2, inner, outer, bend);
      now += h / 6 * (k1 + 2 * (k2 + k3) + field(now + h * k3, inner, outer, bend));
    }
  }
  matrix[n + 1, cols(times)] away = rep_matrix(log1p(times) / h, n + 1)
                                    - rep_matrix(linspaced_vector(n + 1, 0, n), cols(times));
  matrix[n + 1, cols(times)] near = square(fmax(1 - abs(away), 0));
  return to_matrix(nodes * append_row(near .* (1 + 2 * abs(away)), h * near .* away), S, B * cols(times));
}

// The probabilities at which the observation model places its quantiles.
vector knot_levels() {
  return [0.01, 0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975, 0.99]';
}

// The same as quantiles of a standard normal distribution.
vector knot_scores() {
  return inv_Phi(knot_levels());
}

// The observation model, for each column of states and calendar. Rows 1 to 9 are quantiles of log(1 + count), less
// the present level. The states also say how far to trust each part of the calendar, such as last year's course.
// Row 10 is the share of the error that lasts from one step to the next, and row 11 how fast that part fades on the
// ODE's clock.
matrix observed(matrix states, matrix calendar, vector weights, array[] int shape, real bend) {
  int n = cols(states);
  matrix[11, n] raw = linear(
      layer(weights, shape, 7),
      append_row(hidden(layer(weights, shape, 6), append_row(states, calendar), bend), states));
  row_vector[n] median = raw[1] + rep_row_vector(1, shape[5]) * (linear(layer(weights, shape, 8), states) .* calendar);
  vector[8] spans = knot_scores()[2:9] - knot_scores()[1:8];
  matrix[9, 8] from_median = rep_matrix(0, 9, 8);
  for (gap in 1:4) {
    from_median[1:gap, gap] = rep_vector(-spans[gap], gap);
    from_median[gap + 5:9, gap + 4] = rep_vector(spans[gap + 4], 5 - gap);
  }
  matrix[9, n] slopes = log1p_exp(raw[2:10] - 1) + 1e-3;
  return append_row(append_row(rep_matrix(median, 9) + from_median * slopes[1:8], 0.995 * inv_logit(raw[11])),
                    slopes[9]);
}

// The observation model's 11 rows for the rows of `window_inputs`, at horizons `times` in blocks. `last` is where the
// solver's steps end, at log(53) or beyond.
matrix predicted(matrix inputs, row_vector times, vector weights, array[] int shape, real bend, real last) {
  matrix[shape[3], rows(inputs)] start = encoded(inputs[:, 3:shape[1] + 2]', weights, shape, bend);
  return observed(solved(start, times, layer(weights, shape, 4), layer(weights, shape, 5), bend, 4, last),
                  to_matrix(inputs[:, shape[1] + 3:cols(inputs)], rows(inputs) * cols(times), shape[5])', weights,
                  shape, bend);
}

// Where each value lies among its quantiles, as a standard normal score, held within the outermost ones.
row_vector scores_of(row_vector value, matrix quantiles) {
  int n = cols(value);
  matrix[8, n] passed = (rep_matrix(value, 8) - quantiles[1:8]) ./ (quantiles[2:9] - quantiles[1:8]);
  return knot_scores()[1] + (knot_scores()[2:9] - knot_scores()[1:8])' * (abs(passed) - abs(passed - 1) + 1) / 2;
}

// The log density of a Gaussian copula for pairs of scores: the first cols(faded) with the last that many. Between the
// two, the lasting share of the error fades by exp(-faded). Pairs with a `counted` of 0 are left out.
real pair_log_density(row_vector z, row_vector lasting, row_vector counted, row_vector faded) {
  int k = cols(faded);
  row_vector[k] r = sqrt(head(lasting, k) .* tail(lasting, k)) .* exp(-faded);
  row_vector[k] free = 1 - square(r);
  return -0.5 * dot_product(fmin(1e6 * head(counted, k) .* tail(counted, k), 1),
                            log(free) + square(tail(z, k) - r .* head(z, k)) ./ free - square(tail(z, k)));
}

// The mean log likelihood of a batch's windows. `future` has the values at each horizon on the scale of the
// quantiles, and `weight` what each counts for, with 0 if it is missing.
// Each quantile has an asymmetric Laplace likelihood, whose log is the pinball loss, so that their sum is the
// weighted interval score. A Gaussian copula joins each horizon to the next, and to the third after it. That has a
// small weight, as it needs only to teach the last two rows.
real window_log_likelihood(matrix model_rows, matrix future, matrix weight, row_vector times) {
  int B = rows(future);
  int n = B * cols(times);
  row_vector[n] value = to_row_vector(future);
  matrix[9, n] miss = rep_matrix(value, 9) - model_rows[1:9];
  row_vector[9] shares = [0.043, 0.066, 0.117, 0.174, 0.2, 0.174, 0.117, 0.066, 0.043];  // of the hubs' 23 levels
  row_vector[n] pinball = (shares .* (knot_levels()' - 0.5)) * miss + (shares / 2) * abs(miss);

  row_vector[n] counted = to_row_vector(weight);
  row_vector[n] z = scores_of(value, model_rows[1:9]);
  row_vector[n] clock = to_row_vector(rep_matrix(log1p(times), B));
  row_vector[n - B] faded = model_rows[11, B + 1:n] .* (clock[B + 1:n] - clock[1:n - B]);
  real copula = pair_log_density(z, model_rows[10], counted, faded)
                + pair_log_density(z, model_rows[10], counted, faded[1:n - 3 * B] + faded[B + 1:n - 2 * B]
                                                               + faded[2 * B + 1:n - B]);
  return (0.001 * copula - dot_product(counted, pinball)) / B;
}
