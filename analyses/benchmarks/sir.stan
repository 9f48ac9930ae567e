// The model of examples/sir.toml, as a Stan user would write it.
functions {
  vector field(real t, vector x, real beta, real gamma) {
    real infections = beta * x[1] * x[2] / 763;
    return [-infections, infections - gamma * x[2]]';
  }
}
data {
  int n;
  int horizon;
  array[n] int in_bed;
}
parameters {
  real<lower=0> beta;
  real<lower=0> gamma;
  real<lower=0> I0;
  real<lower=0> phi;
}
model {
  array[n - 1] vector[2] x = ode_rk45(field, [763 - I0, I0]', 0, linspaced_array(n - 1, 1, n - 1), beta, gamma);
  beta ~ lognormal(0, 0.5);
  gamma ~ lognormal(-0.9, 0.5);
  I0 ~ lognormal(0, 1);
  phi ~ normal(0, 30);
  in_bed ~ neg_binomial_2(append_row(I0, to_vector(x[:, 2])), phi);
}
generated quantities {
  vector[4] named = [beta, gamma, I0, phi]';
  array[horizon] vector[1] trends = ode_rk45(field, [763 - I0, I0]', 0, linspaced_array(horizon, n, n + horizon - 1),
                                             beta, gamma)[:, 2:2];
}
