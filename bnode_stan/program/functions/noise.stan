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
