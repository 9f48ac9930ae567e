// Each row of a matrix is one window: a series seen up to some week, and the four weeks that follow.
// A level is the log of a scaled count, growth is its change per week, and time is in weeks from Christmas.
// The constants bring every input to about order one, and so are part of the prior.

// A level as an input. vector[N] -> vector[N]
vector centred(vector level) {
  return (level + 1.7) / 2.5;
}

// How noisy a series has lately been, as an input. vector[N] -> vector[N]
vector noisiness(vector roughness) {
  return log((roughness + 0.05) / 0.5);
}

// The time of year. vector[N] -> matrix[N, 2]
matrix season(vector week) {
  vector[rows(week)] angle = week * (2 * pi() / 52.18);
  return append_col(sin(angle), cos(angle));
}

// A bell around one week of each year. vector[N] -> vector[N]
vector near(vector week, real centre, real width) {
  return exp(-0.5 * square(sin((week - centre) * (pi() / 52.18)) * (52.18 / pi() / width)));
}

// Weekly changes of level, oldest first. matrix[N, K] -> matrix[N, K - 1]
matrix changes(matrix levels) {
  return levels[:, 2:cols(levels)] - levels[:, 1:(cols(levels) - 1)];
}

// What the starting state is read from. A noisy series may lean more on the national trend.
// recent: matrix[N, 5]; national: matrix[N, 4] -> matrix[N, 14]
matrix evidence(matrix recent, matrix national, vector roughness) {
  matrix[rows(recent), 7] growth = append_col(changes(recent), changes(national));
  return append_col(growth, rep_matrix(tanh(noisiness(roughness)), 7) .* growth);
}

// What the network sees besides the state. -> matrix[N, 6]
matrix context(matrix recent, matrix national, vector roughness, vector week) {
  matrix[rows(week), 6] x;
  x[:, 1] = rep_vector(1, rows(week));
  x[:, 2:3] = 1.5 * season(week);
  x[:, 4] = 2.25 * (national[:, 4] - national[:, 3]);
  x[:, 5] = 0.75 * (national[:, 4] - recent[:, 5]);
  x[:, 6] = noisiness(roughness);
  return x;
}

// What acts only linearly: a network that saw the holidays and the source could tell single seasons apart,
// and would learn them by heart. -> matrix[N, 6]
matrix forcing(matrix national, vector is_history, vector week) {
  matrix[rows(week), 6] x;
  x[:, 1] = is_history;
  x[:, 2] = 2.25 * (national[:, 3] - national[:, 2]);
  for (holiday in 1:4) {
    x[:, 2 + holiday] = 2 * near(week, 1.3 * holiday - 2.3, 0.8);
  }
  return x;
}

// The same two at the middle of each of the steps that make up four weeks. -> array[steps] matrix[N, 6]
array[] matrix context_by_step(matrix recent, matrix national, vector roughness, vector week, int steps) {
  array[steps] matrix[rows(week), 6] x;
  for (k in 1:steps) {
    x[k] = context(recent, national, roughness, week + 4 * (k - 0.5) / steps);
  }
  return x;
}

array[] matrix forcing_by_step(matrix national, vector is_history, vector week, int steps) {
  array[steps] matrix[rows(week), 6] x;
  for (k in 1:steps) {
    x[k] = forcing(national, is_history, week + 4 * (k - 0.5) / steps);
  }
  return x;
}

// What the log size of the noise depends on besides the level. -> matrix[N, 9]
matrix noise_inputs(matrix recent, matrix national, vector roughness, vector log_size, vector is_history,
                    vector week) {
  matrix[rows(week), 9] x;
  x[:, 1] = rep_vector(1, rows(week));
  x[:, 2] = is_history;
  x[:, 3] = noisiness(roughness);
  x[:, 4:5] = season(week);
  x[:, 6] = near(week, 1, 2);
  x[:, 7] = 1.5 * abs(national[:, 4] - national[:, 3]);
  x[:, 8] = log_size;
  x[:, 9] = tanh(0.75 * (recent[:, 5] - recent[:, 3]));
  return x;
}

// The state as the network sees it. -> matrix[N, 2]
matrix state_inputs(vector level, vector growth) {
  return append_col(centred(level), 1.5 * growth);
}

// The hidden layer, from its weighted inputs. matrix[N, H] -> matrix[N, H]
matrix hidden_units(matrix weighted) {
  return (inv_logit(0.8 * weighted) - 0.5) * (0.8 / sqrt(cols(weighted)));
}

// The level at the end of each of four weeks, under
//   d level / dt = growth + drift,   d growth / dt = -0.3 growth + linear terms + network.
// The drift does not see the state: if it did, growth would have no fixed unit, and the posterior a curved ridge.
// The midpoint rule, with the midpoint reached along the previous slope: second order at one evaluation a step.
// contexts, forcings: one matrix for the middle of each step. -> matrix[N, 4]
matrix solve(vector last_level, matrix start_evidence, array[] matrix contexts, array[] matrix forcings,
             matrix encoder, vector drift, vector direct, matrix hidden_weights, vector output_weights) {
  int N = rows(last_level);
  int steps_per_week = size(contexts) %/% 4;
  real step = 1.0 / steps_per_week;
  matrix[N, 2] start = start_evidence * (0.5 * encoder);
  vector[N] level = last_level + start[:, 1];
  vector[N] growth = start[:, 2];
  vector[N] level_slope = growth;
  vector[N] growth_slope = rep_vector(0, N);
  matrix[N, 4] path;
  for (week in 1:4) {
    for (k in ((week - 1) * steps_per_week + 1):(week * steps_per_week)) {
      vector[N] middle_growth = growth + 0.5 * step * growth_slope;
      matrix[N, 2] state = state_inputs(level + 0.5 * step * level_slope, middle_growth);
      level_slope = middle_growth + contexts[k] * (0.2 * drift[1:6]) + forcings[k] * (0.2 * drift[7:12]);
      growth_slope = state * direct[1:2] + contexts[k] * direct[3:8] + forcings[k] * direct[9:14]
                     - 0.3 * middle_growth;
      if (cols(hidden_weights) > 0) {
        growth_slope += hidden_units(state * hidden_weights[1:2] + contexts[k] * hidden_weights[3:8]) * output_weights;
      }
      level += step * level_slope;
      growth += step * growth_slope;
    }
    path[:, week] = level;
  }
  return path;
}

// The log size of the process noise. inputs: matrix[N, 9] -> vector[N]
vector log_noise(matrix inputs, vector level, vector noise_weights) {
  return inputs * (0.5 * noise_weights[1:9]) + centred(level) * (0.5 * noise_weights[10]) - 1.7;
}

// The reporting noise as a multiple of the process noise. With more freedom than this the two could trade
// places, and the posterior had two modes. -> vector[N]
vector reporting_ratio(vector roughness, vector noise_weights) {
  return exp(0.5 * (noise_weights[11] + noise_weights[12] * noisiness(roughness)));
}

// How far a unit shock to growth has moved the level after 1 to 4 weeks. -> vector[4]
vector shock_response(real persistence) {
  return cumulative_sum([1, persistence, square(persistence), persistence ^ 3]');
}
