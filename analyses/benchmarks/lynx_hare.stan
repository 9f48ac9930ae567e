// The Lotka-Volterra model of examples/lynx_hare.toml, as a Stan user would write it.
functions {
  vector field(real t, vector x, vector theta) {
    return [(theta[1] - theta[2] * x[2]) * x[1], (theta[4] * x[1] - theta[3]) * x[2]]';
  }
}
data {
  int n;
  int horizon;
  vector[n] hare;
  vector[n] lynx;
}
parameters {
  vector<lower=0>[4] theta;
  vector<lower=0>[2] start;
  vector<lower=0>[2] sigma;
}
model {
  array[n - 1] vector[2] x = ode_rk45(field, start, 0, linspaced_array(n - 1, 1, n - 1), theta);
  theta ~ normal([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]);
  start ~ lognormal(log(10), 1);
  sigma ~ lognormal(-1, 1);
  hare ~ lognormal(log(append_row(start[1], to_vector(x[:, 1]))), sigma[1]);
  lynx ~ lognormal(log(append_row(start[2], to_vector(x[:, 2]))), sigma[2]);
}
generated quantities {
  vector[8] named = append_row(theta, append_row(start, sigma));
  array[horizon] vector[2] trends = ode_rk45(field, start, 0, linspaced_array(horizon, n, n + horizon - 1), theta);
  for (i in 1:horizon) {
    trends[i] .*= exp(square(sigma) / 2);
  }
}
