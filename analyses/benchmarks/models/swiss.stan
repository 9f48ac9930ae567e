// The model of swiss.toml, as a Stan user would write it. The fourth state counts onsets.
functions {
  vector field(real t, vector x, real beta, real gamma, real onset, real remaining, real delay, real slope) {
    real contact = remaining + (1 - remaining) * inv_logit(slope * (42 + delay - t));
    real infections = beta * contact * x[1] * x[3] / 8.57e6;
    return [-infections, infections - onset * x[2], onset * x[2] - gamma * x[3], onset * x[2]]';
  }
}
data {
  int n;  // days from 1; the first has no count
  array[n - 1] int cases;
  int survey_day;
  int positive;
}
parameters {
  real<lower=0> beta, gamma, onset, dispersion, I0, E0;
  real<lower=0, upper=1> reported, remaining;
  real<lower=0> delay;
  real<lower=0.5, upper=1.5> slope;
}
model {
  array[n] vector[4] x = ode_rk45(field, [8.57e6 - E0 - I0, E0, I0, 0]', 0, linspaced_array(n, 1, n), beta, gamma,
                                  onset, remaining, delay, slope);
  beta ~ normal(2, 1);
  [gamma, onset] ~ normal(0.4, 0.5);
  dispersion ~ exponential(5);
  [I0, E0] ~ normal(0, 10);
  reported ~ beta(1, 2);
  remaining ~ beta(2.5, 4);
  delay ~ exponential(0.2);
  cases ~ neg_binomial_2(reported * (to_vector(x[2:, 4]) - to_vector(x[:n - 1, 4])), 1 / dispersion);
  positive ~ binomial(775, (I0 + x[survey_day, 4] - x[survey_day, 3]) / 8.57e6);
}
