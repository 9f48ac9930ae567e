// Paths of N series that move together. Each stretch of four weeks is drawn as in training, and the next
// starts from what was drawn, as if it had been reported.
functions {
#include library.stan
#include functions.stan

// Standard normal draws with correlation `shared` between any two. -> vector[N]
vector shocks_rng(int N, real shared) {
  return sqrt(shared) * normal_rng(0, 1) + sqrt(1 - shared) * gaussians_rng(N)';
}
}
data {
#include data.stan
  int<lower=1> stretches;
  matrix<lower=0>[N, 5] revision_sd;     // how far later reports may yet move each recent level
  vector[N] lowest;                      // the levels of a count of zero and of the whole population
  vector[N] highest;
  real<lower=0> spread;                  // a multiple of all the noise
  real<lower=0, upper=1> shared;         // the part of a shock's variance that all series share
}
parameters {
#include parameters.stan
  vector[14] direct;                     // the weights of the linear terms
}
generated quantities {
  matrix[N, 4] trend;                    // the first stretch with no noise
  matrix[N, 5] revised;                  // the recent levels as they will finally stand
  matrix[N, 4 * stretches] level;
  {
    int steps = 4 * steps_per_week;
    vector[4] response = shock_response(inv_logit(logit_persistence));
    vector[N] reporting = reporting_ratio(roughness, noise_weights);
    vector[N] revision = shocks_rng(N, shared);
    matrix[N, 5] seen;
    matrix[N, 4] together = national;
    trend = solve(recent[:, 5], evidence(recent, national, roughness),
                  context_by_step(recent, national, roughness, week, steps),
                  forcing_by_step(national, is_history, week, steps),
                  encoder, drift, direct, hidden_weights, output_weights);
    revised = recent + rep_matrix(revision, 5) .* revision_sd;
    seen = revised;
    for (stretch in 1:stretches) {
      int done = 4 * (stretch - 1);
      matrix[N, 4] path = solve(seen[:, 5], evidence(seen, together, roughness),
                                context_by_step(seen, together, roughness, week + done, steps),
                                forcing_by_step(together, is_history, week + done, steps),
                                encoder, drift, direct, hidden_weights, output_weights);
      // One mixing draw for the whole stretch makes each week's sum of normal shocks Student's t.
      vector[N] mixing = spread * sqrt(tail ./ to_vector(chi_square_rng(rep_vector(tail, N))));
      matrix[N, 4] shocks;
      for (ahead in 1:4) {
        vector[N] size_now = exp(log_noise(
          noise_inputs(seen, together, roughness, log_size, is_history, week + done + ahead),
          path[:, ahead], noise_weights));
        shocks[:, ahead] = shocks_rng(N, shared);
        path[:, ahead] += mixing .* size_now .* (shocks[:, 1:ahead] * reverse(response[1:ahead])
                                                 + reporting .* gaussians_rng(N)');
        path[:, ahead] = fmin(fmax(path[:, ahead], lowest), highest);
      }
      level[:, (done + 1):(done + 4)] = path;
      seen = append_col(seen[:, 5], path);
      together = rep_matrix(rep_row_vector(1.0 / N, N) * path, N);
    }
  }
}
