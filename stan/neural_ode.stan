// Written by `make stan` in bnode_stan (BSD-3-Clause). It needs nothing but Stan 2.36 or later.
// A Bayesian neural ODE, dx/dt = network(x), solved by ode_rk45 and seen with Gaussian noise.
// Under simplex each state flows to the next, at a rate for each of its members that the network sets.
// It suits small networks and few or noisy data. For more, use neural_ode_segments.stan.
functions {
  // n standard normal draws. No draw in this file can throw: a bad mean gives NaN in that element alone.
  row_vector gaussians_rng(int n) {
    return to_row_vector(normal_rng(rep_row_vector(0, n), 1));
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

  // From the solver's scale to the data's units, a column for each time. Under zero_sum the last state is what
  // the others leave of the total. Log ratios are each state's share over the last one's.
  matrix natural(matrix x, int link, real total) {
    if (link == 1) {
      return exp(x);
    } else if (link == 2) {
      return inv_logit(x);
    } else if (link == 3) {
      return append_row(x, total - rep_row_vector(1, rows(x)) * x);
    } else if (link == 4) {
      matrix[rows(x) + 1, cols(x)] ratios = append_row(exp(x), rep_row_vector(1, cols(x)));
      return diag_post_multiply(ratios, total ./ (rep_row_vector(1, rows(x) + 1) * ratios));
    }
    return x;
  }

  // The way back, with a row for every state.
  matrix linked(matrix y, int link) {
    if (link == 1) {
      return log(y);
    } else if (link == 2) {
      return logit(y);
    } else if (link == 4) {
      return log(y) - rep_matrix(log(y[rows(y)]), rows(y));
    }
    return y;
  }

  // The initial states, from unconstrained values u, and the log prior density of those.
  vector initial_states(vector u, int constraint, vector centre, vector spread, real total) {
    if (constraint == 1) {
      return exp(centre + 2 * spread .* u);
    } else if (constraint == 2) {
      return inv_logit(u);
    } else if (constraint == 4) {
      return total * softmax(u);
    }
    return centre + 2 * spread .* u;
  }
  real initial_lpdf(vector u, int constraint) {
    if (constraint == 2) {
      return logistic_lpdf(u | 0, 1);  // uniform between 0 and 1
    } else if (constraint == 4) {
      return sum(u - exp(u));  // uniform on the simplex
    }
    return std_normal_lpdf(u);
  }

  // Gaussian draws around each element of mu, with an sd for each column.
  matrix observed_rng(matrix mu, vector sigma) {
    matrix[rows(mu), cols(mu)] z = to_matrix(gaussians_rng(num_elements(mu)), rows(mu), cols(mu));
    return mu + diag_post_multiply(z, sigma);
  }

  vector field(real t, vector x, vector weights, matrix last, array[] int hidden, int activation,
               vector centre, vector spread, vector rate, real pace, int n_flows) {
    int n = rows(x);
    vector[rows(last)] outputs = last * hidden_features(to_matrix((x - centre) ./ spread), weights, hidden,
                                                        activation)[:, 1];
    if (n_flows == 0) {
      return rate .* outputs;
    }
    vector[n] leaving = append_row(pace * exp(outputs) .* x[1:n_flows], rep_vector(0, n - n_flows));
    return append_row(leaving[n], leaving[1:n - 1]) - leaving;
  }

  // A column for each time.
  matrix solve(vector x0, data real t0, data vector times, vector weights, matrix last, data array[] int hidden,
               data int activation, data vector centre, data vector spread, data vector rate, data real pace,
               data int n_flows) {
    int n = rows(x0);
    array[rows(times)] vector[n] solution = ode_rk45(field, x0, t0, to_array_1d(times), weights, last, hidden,
                                                     activation, centre[1:n], spread[1:n], rate[1:n], pace, n_flows);
    matrix[n, rows(times)] path;
    for (i in 1:rows(times)) {
      path[:, i] = solution[i];
    }
    return path;
  }
}
data {
  // The observations, in their own units.
  int<lower=1> n_states;
  int<lower=3> n_times;
  real t0;                                // when the initial states hold
  vector<lower=t0>[n_times] times;        // increasing, and after t0
  matrix[n_times, n_states] y;            // any number will do where nothing was seen
  array[n_times, n_states] int<lower=0, upper=1> seen;

  // 0 none; 1 positive; 2 logit, between 0 and 1; 3 zero_sum, a constant total; 4 simplex, positive with a
  // constant total.
  int<lower=0, upper=4> constraint;
  vector[n_states] initial;               // if it is estimated, a rough guess; under simplex its sum is the total
  int<lower=0, upper=1> estimate_initial;
  vector<lower=0>[n_states] noise;        // the observations' sd, or its prior median
  real<lower=0> noise_doubt;              // the prior sd of its log: 0 if it is known, else usually 1

  int<lower=1> n_layers;                  // hidden layers
  array[n_layers] int<lower=1> hidden;    // the units in each
  int<lower=1, upper=4> activation;       // 1 tanh, 2 sigmoid, 3 relu, 4 softplus
  real<lower=0> prior_scale;              // the sd of every weight; usually 1

  // The network reads (state - centre) / spread, and gives changes of about `rate` in a unit of time, all on
  // the scale that the ODE runs on. With measure_scales = 1 these three are ignored, and taken from the data.
  int<lower=0, upper=1> measure_scales;
  vector[n_states] given_centre;
  vector<lower=0>[n_states] given_spread;
  vector<lower=0>[n_states] given_rate;

  real<lower=0> temperature;              // the likelihood is raised to 1 / temperature; usually 1
  int<lower=0, upper=1> prior_only;       // 1 leaves the likelihood out
  int<lower=0> horizon;                   // how many steps to forecast
  real<lower=0> forecast_step;            // the length of each
  int<lower=0, upper=1> ring;             // under simplex, 1 lets the last state flow back to the first
}
transformed data {
  int link = constraint == 4 ? 0 : constraint;  // flows keep a simplex, so it runs on the states themselves
  int n_flows = constraint == 4 ? n_states - 1 + ring : 0;
  int n_solved = n_states - (link >= 3);
  int n_hidden_weights = count_hidden_weights(n_solved, hidden);
  int n_features = hidden[n_layers] + 1;
  int n_seen = sum(to_array_1d(seen));
  array[n_seen] int seen_at = zeros_int_array(n_seen);  // in y, by column
  array[n_seen] int seen_state = zeros_int_array(n_seen);
  vector[n_times] gaps = times - append_row(t0, times[1:n_times - 1]);
  matrix[n_states, n_times] rough = y';  // within the constraint, with gaps filled by the value before
  vector[n_states] centre = given_centre;
  vector[n_states] spread = given_spread;
  vector[n_states] rate = given_rate;
  if (min(gaps) <= 0) {
    reject("times must increase, and come after t0");
  }
  if (constraint >= 3 && n_states < 2) {
    reject("zero_sum and simplex need two states or more");
  }
  if (is_nan(sum(linked(to_matrix(initial), link))) || is_inf(sum(linked(to_matrix(initial), link)))) {
    reject("initial must lie strictly within the constraint");
  }
  {
    int count = 0;
    for (j in 1:n_states) {
      real value = initial[j];
      for (i in 1:n_times) {
        if (seen[i, j]) {
          count += 1;
          seen_at[count] = (j - 1) * n_times + i;
          seen_state[count] = j;
          value = constraint == 0 || constraint == 3 ? y[i, j] : fmax(y[i, j], noise[j] / 2);
          value = constraint == 2 ? fmin(value, 1 - noise[j] / 2) : value;
        }
        rough[j, i] = value;
      }
    }
  }
  if (measure_scales) {
    matrix[n_states, n_times] x = linked(rough, link);
    row_vector[n_times - 2] spans = (times[3:n_times] - times[1:n_times - 2])';
    for (j in 1:n_states) {
      centre[j] = mean(x[j]);
      spread[j] = sd(x[j]);
      rate[j] = sqrt(mean(square((x[j, 3:n_times] - x[j, 1:n_times - 2]) ./ spans)));
    }
    for (j in 1:n_states) {  // a state that is never seen borrows from the others
      if (spread[j] < 1e-9 * max(spread)) {
        spread[j] = max(spread);
        rate[j] = max(rate);
      }
    }
  }
  // About one over the time that the states take to cross their spreads.
  real pace = exp(mean(log(rate[1:n_solved] ./ spread[1:n_solved])));
  int n_outputs = n_flows > 0 ? n_flows : n_solved;
  vector[horizon] future_times;
  for (i in 1:horizon) {
    future_times[i] = times[n_times] + i * forecast_step;
  }
}
parameters {
  vector[n_states] initial_raw;  // left at its prior if the initial states are known
  vector[n_states] noise_raw;    // and this, if the noise is
  vector[n_hidden_weights] hidden_raw;
  matrix[n_outputs, n_features] last_raw;  // biases last
}
transformed parameters {
  vector[n_states] sigma = noise .* exp(noise_doubt * noise_raw);
  vector[n_states] start = estimate_initial ? initial_states(initial_raw, constraint, centre, spread, sum(initial))
                                            : initial;
  matrix[n_solved, n_times] path = solve(linked(to_matrix(start), link)[1:n_solved, 1], t0, times,
                                         prior_scale * hidden_raw, prior_scale * last_raw, hidden, activation,
                                         centre, spread, rate, pace, n_flows);
  matrix[n_times, n_states] y_mean = natural(path, link, sum(start))';
}
model {
  target += std_normal_lpdf(to_vector(last_raw));
  target += initial_lpdf(initial_raw | constraint);
  target += std_normal_lpdf(noise_raw);
  target += std_normal_lpdf(hidden_raw);
  if (!prior_only) {
    target += normal_lpdf(to_vector(y)[seen_at] | to_vector(y_mean)[seen_at], sigma[seen_state]) / temperature;
  }
}
generated quantities {
  vector[n_seen] log_lik;  // of each value seen, by state and then by time
  matrix[n_times, n_states] y_rep = observed_rng(y_mean, sigma);
  matrix[horizon, n_states] y_trend;     // the path continued, with no new noise
  matrix[horizon, n_states] y_forecast;  // with all noise
  for (i in 1:n_seen) {
    log_lik[i] = normal_lpdf(to_vector(y)[seen_at[i]] | to_vector(y_mean)[seen_at[i]], sigma[seen_state[i]]);
  }
  if (horizon > 0) {
    y_trend = natural(solve(path[:, n_times], times[n_times], future_times, prior_scale * hidden_raw,
                            prior_scale * last_raw, hidden, activation, centre, spread, rate, pace, n_flows),
                      link, sum(start))';
    y_forecast = observed_rng(y_trend, sigma);
  }
}
