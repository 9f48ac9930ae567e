// The posterior of the shared weights, from forecasts one to four weeks past the end of each window.
functions {
#include functions.stan
}
data {
#include data.stan
  matrix[N, 4] future;                   // the levels that followed
  vector<lower=0>[N] power;              // of each term of the likelihood: windows overlap, and move together
}
transformed data {
  int steps = 4 * steps_per_week;
  matrix[N, 14] start_evidence = evidence(recent, national, roughness);
  array[steps] matrix[N, 6] contexts = context_by_step(recent, national, roughness, week, steps);
  array[steps] matrix[N, 6] forcings = forcing_by_step(national, is_history, week, steps);
  array[4] matrix[N, 9] noises;
  for (ahead in 1:4) {
    noises[ahead] = noise_inputs(recent, national, roughness, log_size, is_history, week + ahead);
  }

  // Typical inputs of the network, and the regression on them. Quiet, busy series pin the field down most.
  int R = min(N, 200);
  matrix[R, 8] typical;
  matrix[8, R] regress;
  {
    matrix[N, 2] states = state_inputs(recent[:, 5], 0.5 * (national[:, 4] - national[:, 3])
                                                     + 0.15 * (recent[:, 5] - recent[:, 3]));
    for (r in 1:R) {
      int n = (r * N) %/% R;
      typical[r] = append_col(states[n], contexts[1 + r % steps][n]);
    }
    matrix[8, R] weighted = (typical .* rep_matrix(exp(1.25 * typical[:, 1] - typical[:, 8]), 8))';
    regress = add_diag(weighted * typical, 0.01) \ weighted;
  }
}
parameters {
#include parameters.stan
  vector[14] linear;                     // the whole linear effect of each input on growth
}
transformed parameters {
  // With its own linear effect taken off, the network adds only curvature. Its weights can then move
  // without the linear ones following, and NUTS takes steps several times longer.
  vector[14] direct = 0.2 * linear;
  if (hidden > 0) {
    direct[1:8] -= regress * (hidden_units(typical * hidden_weights) * output_weights);
  }
}
model {
  matrix[N, 4] path = solve(recent[:, 5], start_evidence, contexts, forcings,
                            encoder, drift, direct, hidden_weights, output_weights);
  vector[4] shocks_felt = cumulative_sum(square(shock_response(inv_logit(logit_persistence))));
  vector[N] reporting = square(reporting_ratio(roughness, noise_weights));

  to_vector(encoder) ~ std_normal();
  drift ~ std_normal();
  linear ~ std_normal();
  to_vector(hidden_weights) ~ std_normal();
  output_weights ~ std_normal();
  noise_weights ~ std_normal();
  logit_persistence ~ std_normal();

  // Student's t, written out so that each term can take its own power.
  for (ahead in 1:4) {
    vector[N] level = path[:, ahead];
    vector[N] squared_scale = exp(2 * log_noise(noises[ahead], level, noise_weights))
                              .* (shocks_felt[ahead] + reporting);
    target += -0.5 * dot_product(power, log(squared_scale)
                                 + (tail + 1) * log1p(square(future[:, ahead] - level) ./ squared_scale / tail));
  }
}
