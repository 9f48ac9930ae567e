  int<lower=0> hidden;                   // units of the network; 0 leaves a linear ODE
  int<lower=1> steps_per_week;
  int<lower=1> N;                        // windows
  matrix[N, 5] recent;                   // the last five levels
  matrix[N, 4] national;                 // the last four levels of all series together
  vector[N] roughness;                   // mean size of recent jolts that other series did not share
  vector[N] log_size;                    // how large the series' counts are
  vector[N] is_history;                  // 1 for the older signal
  vector[N] week;                        // of the last level, from Christmas
  real<lower=2> tail;                    // degrees of freedom of the noise
