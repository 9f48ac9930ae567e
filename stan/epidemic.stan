// Written by `make stan` in bnode_stan (BSD-3-Clause). It needs nothing but Stan 2.36 or later.
// The epidemic model of bnode_stan, for one series of counts: new cases, or people ill now.
//   infection = R0 * gamma * exp(network + noise) * (1 + I / most)^-damping * (I + seeding) * S / N
//   removal   = gamma * I, and for prevalence also a network's output and noise
// New cases cannot tell the generation time. For them R0 is only the balance of infection and removal, and no
// reproduction number, unless gamma_prior is your own. For prevalence among up to 10000, I has 3 stages.
// Immunity wanes in a year, the noise is autoregressive, and a small share of the reports is faulty.
// People move by flows, so no compartment goes negative and the total is kept. Time is in days.
functions {
  // max(x, 0). Unlike fmax it passes a NaN on, so that a failed solve is not taken for an empty state.
  real positive_part(real x) {
    return (x + abs(x)) / 2;
  }
  row_vector positive_part(row_vector x) {
    return (x + abs(x)) / 2;
  }

  // A mean that Poisson and negative binomial densities accept, when a state has died out.
  real count_mean(real mu) {
    return positive_part(mu) + 1e-12;
  }
  row_vector count_mean(row_vector mu) {
    return positive_part(mu) + 1e-12;
  }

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

  // A first-order autoregression with stationary sd `size`, which keeps the share `keep` from row to row.
  // z: n x m standard normals. before: the row before the first. If `fresh`, the first row is stationary.
  matrix autoregression(int n, int m, matrix z, row_vector before, int fresh, real size, real keep) {
    real kick = size * sqrt(1 - square(keep));
    matrix[n, m] x;
    x[1] = fresh ? size * z[1] : keep * before + kick * z[1];
    for (i in 2:n) {
      x[i] = keep * x[i - 1] + kick * z[i];
    }
    return x;
  }

  // The log density of that autoregression, from a stationary start. x: n x m.
  real autoregression_log_density(int n, matrix x, real size, real keep) {
    real total = normal_lpdf(x[1] | 0, size);
    if (n > 1) {
      total += normal_lpdf(to_vector(x[2:n] - keep * x[1:n - 1]) | 0, size * sqrt(1 - square(keep)));
    }
    return total;
  }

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

  // n draws of those counts.
  row_vector robust_counts_rng(int n, row_vector mu, row_vector phi, row_vector share) {
    row_vector[n] sound = dispersed_counts_rng(n, mu, phi);
    row_vector[n] level = to_row_vector(uniform_rng(rep_row_vector(0, n), 1));
    row_vector[n] is_faulty = to_row_vector(bernoulli_rng(fmin(fmax(share, 0), 1)));
    return sound + is_faulty .* (floor((mu + 0.5) .* (inv_sqrt(1 - level) - 1)) - sound);
  }

  // The classical Runge-Kutta method: how far into the step each of its four stages lies, and its weight.
  vector rk4_offsets() {
    return [0, 0.5, 0.5, 1]';
  }

  vector rk4_weights() {
    return [1, 2, 2, 1]' / 6.0;
  }

  // The rate of leaving each of x = [S, each stage of I, R]'. level: infection and removal for each person ill,
  // before the network. `last` holds the gain too.
  vector flows(vector x, vector level, vector weights, matrix last, data array[] int hidden, data int activation,
               data vector centre, data vector spread, data real population, data real most) {
    real left = population > 0 ? x[1] / population : 1;
    int n = rows(x);
    real ill = sum(x[2:n - 1]);
    vector[2] inputs = [log1p(ill), left]';
    vector[rows(last)] outputs = last * hidden_features(to_matrix((inputs[1:rows(centre)] - centre) ./ spread),
                                                        weights, hidden, activation)[:, 1];
    real infection = level[1] * exp(outputs[1] - 0.2 * log1p(ill / most)) * (ill + 0.05) * left;
    real onward = (n - 2) * level[2] * (rows(last) > 1 ? exp(outputs[rows(last)]) : 1);
    return append_row(infection, append_row(onward * x[2:n - 1], x[n] / 365));
  }

  // A column for each period, with S, I and R at its end, its new infections, its noise on infection, the
  // log Jacobian of that noise, and each stage of I. `interval` numbers each period's interval of noise.
  // Large counts pin the noise down, so in a pinned interval `given` is about the log of the infections, which
  // mixes far better. Elsewhere it is the standardised innovation.
  matrix run(vector from, real noise_before, vector given, vector removal_noise, data vector pinned,
             data array[] int interval, data vector span, data real period, data int n_substeps, real R0,
             real gamma, real kick, data real keep, vector weights, matrix last, data array[] int hidden,
             data int activation, data vector centre, data vector spread, data real population,
             data real most) {
    int n = rows(from);
    real h = period / n_substeps;
    array[n] int previous = append_array({n}, linspaced_int_array(n - 1, 1, n - 1));
    vector[n] moves = rep_vector(1, n);  // with no population, S and R stay empty
    vector[4] reach = append_row(rk4_offsets()[2:4], 0);
    vector[4] share = rk4_weights();
    matrix[4 + n, size(interval)] path;
    vector[n] x = from;
    real noise = noise_before;
    moves[1] = population > 0;
    moves[n] = population > 0;
    for (p in 1:size(interval)) {
      int k = interval[p];
      vector[2] level = gamma * [R0, exp(removal_noise[k])]';
      real log_jacobian = 0;
      real infections = 0;
      if (p == 1 || k != interval[max(p - 1, 1)]) {
        if (pinned[k] > 0) {
          vector[n] amounts = span[k] * flows(x, gamma * [R0, 1]', weights, last, hidden, activation, centre,
                                              spread, population, most);
          real damping = 1 + 0.5 * amounts[2] / x[2];  // allows for growth within the interval
          noise = log(amounts[2] / amounts[1]) + (given[k] - log(amounts[2])) / damping;
          log_jacobian = -log(damping);
        } else {
          noise = keep * noise + kick * given[k];
          log_jacobian = log(kick);
        }
      }
      level[1] *= exp(noise);
      for (substep in 1:n_substeps) {
        vector[n] moved = rep_vector(0, n);
        vector[n] at = x;
        for (stage in 1:4) {
          vector[n] amounts = h * flows(at, level, weights, last, hidden, activation, centre, spread, population,
                                        most);
          moved += share[stage] * amounts;
          at = fmax(x + reach[stage] * (moves .* (amounts[previous] - amounts)), 1e-3 * x);
        }
        // The floors act only if the step is too long.
        x = fmax(x + moves .* (moved[previous] - moved), 1e-9 * x);
        if (population > 0) {
          x *= population / sum(x);
        }
        infections += moved[1];
      }
      path[:, p] = append_row([x[1], sum(x[2:n - 1]), x[n], infections, noise, log_jacobian]', x[2:n - 1]);
    }
    return path;
  }
}
data {
  int<lower=3> n_times;
  array[n_times] int<lower=0> y;          // counts, one period apart; any will do where nothing was seen
  array[n_times] int<lower=0, upper=1> seen;
  real<lower=0> period;                   // in days: 1 for daily counts, 7 for weekly
  int<lower=0, upper=1> prevalence;       // 1 if y counts people ill now, 0 if new cases
  real<lower=0> population;               // 0 if it is unknown, and then nobody runs out
  int<lower=0, upper=1> weekdays;         // 1 gives daily counts a factor for each weekday
  int<lower=1> noise_periods;             // the noise changes this often: usually 1, or 7 for long daily series
  int<lower=1> n_substeps;                // RK4 steps in a period. Double it to see if it is enough

  // Lognormal priors, each as its median and the sd of its log. Usual values: for incidence; for prevalence.
  vector<lower=0>[2] R0_prior;            // 1.03, 0.05; 1.03, 0.3
  vector<lower=0>[2] gamma_prior;         // removal a day: 0.25, 0.2; 0.25, 0.5
  vector<lower=0>[2] phi_prior;           // of the negative binomial: 60, 1.2
  vector<lower=0>[2] infection_noise_prior;  // the sd of the log rate: 0.15, 0.5
  vector<lower=0>[2] removal_noise_prior;    // for prevalence alone: 0.3, 0.4

  int<lower=1> n_layers;                  // hidden layers
  array[n_layers] int<lower=1> hidden;    // the units in each
  int<lower=1, upper=4> activation;       // 1 tanh, 2 sigmoid, 3 relu, 4 softplus
  real<lower=0> prior_scale;              // the sd of every weight; usually 1
  real<lower=0> gain;                     // multiplies the network's outputs: 0.08; 0.3

  // The network reads log(I + 1), and S / N for prevalence in a population, each less a centre and over a
  // spread. With measure_scales = 1 these two are ignored, and taken from the data.
  int<lower=0, upper=1> measure_scales;
  vector[2] given_centre;
  vector<lower=0>[2] given_spread;

  real<lower=0> temperature;              // the likelihood is raised to 1 / temperature; usually 1
  int<lower=0, upper=1> prior_only;       // 1 leaves the likelihood out
  int<lower=0> horizon;                   // how many steps to forecast
}
transformed data {
  int n_inputs = 1 + (prevalence && population > 0);
  int n_stages = prevalence && population > 0 && population <= 10000 ? 3 : 1;
  int n_periods = n_times - prevalence;  // incidence starts a period before the first time
  int n_intervals = max((2 * n_periods + noise_periods - 1) %/% (2 * noise_periods), 1);
  int n_future = max((horizon + noise_periods - 1) %/% noise_periods, 1);
  int n_seen = sum(seen);
  array[n_seen] int seen_at = zeros_int_array(n_seen);
  array[n_periods] int interval;
  array[horizon] int future_interval;
  vector[n_intervals] span = rep_vector(0, n_intervals);
  vector[n_intervals] amount = rep_vector(0, n_intervals);  // about the infections in each
  vector[n_intervals] pinned;
  vector[n_times] rough = to_vector(y);  // the counts, with gaps filled by the value before
  matrix[6, n_times + horizon] harmonics;
  real keep = exp(-1.0 / 4);
  real ill_per_count = prevalence ? 1 : 1 / (gamma_prior[1] * period);
  if (n_seen == 0) {
    reject("no count was seen");
  }
  {
    int count = 0;
    for (i in 1:n_times) {
      if (seen[i]) {
        count += 1;
        seen_at[count] = i;
      }
    }
    for (i in 1:n_times) {
      if (!seen[i]) {
        rough[i] = rough[max(i - 1, seen_at[1])];
      }
    }
  }
  for (p in 1:n_periods) {
    interval[p] = n_intervals - min((n_periods - p) %/% noise_periods, n_intervals - 1);
    span[interval[p]] += period;
    amount[interval[p]] += (rough[p + prevalence] + 0.5) * (prevalence ? gamma_prior[1] * period : 1);
  }
  for (k in 1:n_intervals) {
    pinned[k] = amount[k] >= 5 && !prior_only && !prevalence;
  }
  for (p in 1:horizon) {
    future_interval[p] = 1 + (p - 1) %/% noise_periods;
  }
  for (k in 1:3) {
    row_vector[n_times + horizon] angle = 2 * pi() * k / 7
                                          * linspaced_row_vector(n_times + horizon, 0, n_times + horizon - 1);
    harmonics[2 * k - 1:2 * k] = weekdays * [sin(angle), cos(angle)];
  }
  real most = (max(rough) + 5) * ill_per_count;
  real I0_median = (rough[1] + 0.5) * ill_per_count;
  real I0_most = population > 0 ? population : positive_infinity();
  vector[2] centre = measure_scales ? [mean(log1p(rough)), 0.55]' : given_centre;
  vector[2] spread = measure_scales ? [fmax(sd(log1p(rough)), 0.1), 0.27]' : given_spread;
}
parameters {
  vector[5] lognormal_raw;  // R0, gamma, phi and the two sizes of noise, standardised
  real<upper=log(I0_most / I0_median)> I0_raw;
  real<lower=0, upper=1> faulty;
  vector[6 * weekdays] weekday_waves;
  vector[count_hidden_weights(n_inputs, hidden)] hidden_raw;
  matrix[1 + prevalence, hidden[n_layers] + 1] last_raw;  // biases last
  vector[n_intervals] infection_raw;
  matrix[n_intervals * prevalence, 1] removal_raw;
}
transformed parameters {
  real R0 = R0_prior[1] * exp(R0_prior[2] * lognormal_raw[1]);
  real gamma = gamma_prior[1] * exp(gamma_prior[2] * lognormal_raw[2]);
  real phi = phi_prior[1] * exp(phi_prior[2] * lognormal_raw[3]);
  real infection_noise = infection_noise_prior[1] * exp(infection_noise_prior[2] * lognormal_raw[4]);
  real removal_noise = removal_noise_prior[1] * exp(removal_noise_prior[2] * lognormal_raw[5]);
  real I0 = I0_median * exp(I0_raw);
  vector[n_intervals] removal_path = rep_vector(0, n_intervals);
  row_vector[n_times + horizon] rhythm = exp(append_row(weekday_waves, rep_vector(0, 6))[1:6]' * harmonics);
  if (prevalence) {
    removal_path = autoregression(n_intervals, 1, removal_raw, [0], 1, removal_noise, keep)[:, 1];
  }
  matrix[6 + n_stages, n_periods] path = run(append_row([fmax(population - I0, 0), I0]', rep_vector(0, n_stages)),
                                  0, infection_raw + pinned .* log(amount),
                                  removal_path, pinned, interval, span, period, n_substeps, R0, gamma,
                                  infection_noise * sqrt(1 - square(keep)), keep, prior_scale * hidden_raw,
                                  gain * prior_scale * last_raw, hidden, activation, centre[1:n_inputs],
                                  spread[1:n_inputs], population, most);
  row_vector[n_times] y_mean = count_mean(rhythm[1:n_times] .* (prevalence ? append_col(I0, path[2]) : path[4]));
}
model {
  matrix[n_intervals, 1] noise;
  for (p in 1:n_periods) {
    noise[interval[p], 1] = path[5, p];
  }
  target += autoregression_log_density(n_intervals, noise, infection_noise, keep) + sum(path[6]);
  target += std_normal_lpdf(to_vector(removal_raw));
  target += std_normal_lpdf(lognormal_raw) + normal_lpdf(I0_raw | 0, 1);
  target += beta_lpdf(faulty | 1.5, 60);
  target += student_t_lpdf(weekday_waves | 3, 0, 0.15);
  target += std_normal_lpdf(hidden_raw) + std_normal_lpdf(to_vector(last_raw));
  if (!prior_only) {
    target += robust_counts_lpmf(y[seen_at] | y_mean[seen_at], rep_row_vector(phi, n_seen),
                                 rep_row_vector(faulty, n_seen)) / temperature;
  }
}
generated quantities {
  vector[n_seen] log_lik;
  row_vector[n_times] y_rep = robust_counts_rng(n_times, y_mean, rep_row_vector(phi, n_times),
                                                rep_row_vector(faulty, n_times));
  row_vector[horizon] y_trend;     // the path continued, as its noise fades
  row_vector[horizon] y_forecast;  // with all noise
  for (i in 1:n_seen) {
    log_lik[i] = robust_counts_lpmf(y[seen_at[i]] | y_mean[seen_at[i]], phi, faulty);
  }
  for (noisy in 0:(horizon > 0 ? 1 : -1)) {
    matrix[n_future, 2] z = noisy * to_matrix(gaussians_rng(2 * n_future), n_future, 2);
    vector[n_future] removal = prevalence * autoregression(n_future, 1, z[:, 2:2], [removal_path[n_intervals]], 0,
                                                           removal_noise, keep)[:, 1];
    vector[2 + n_stages] now = append_row(path[1, n_periods], append_row(path[7:, n_periods], path[3, n_periods]));
    matrix[6 + n_stages, horizon] ahead = run(now, path[5, n_periods], z[:, 1], removal,
                                   rep_vector(0, n_future), future_interval, span, period, 2 * n_substeps, R0,
                                   gamma, infection_noise * sqrt(1 - square(keep)), keep,
                                   prior_scale * hidden_raw, gain * prior_scale * last_raw, hidden, activation,
                                   centre[1:n_inputs], spread[1:n_inputs], population, most);
    row_vector[horizon] mu = count_mean(rhythm[n_times + 1:] .* ahead[prevalence ? 2 : 4]);
    if (noisy) {
      y_forecast = robust_counts_rng(horizon, mu, rep_row_vector(phi, horizon), rep_row_vector(faulty, horizon));
      if (prevalence && population > 0) {  // no more can be ill than there are people
        y_forecast = fmin(y_forecast, floor(population));
      }
    } else {
      y_trend = mu;
    }
  }
}
