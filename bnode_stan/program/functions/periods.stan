// For each of n reporting periods, the sum of the steps in its column of `window`.
row_vector period_sums(int n, row_vector by_step, data array[,] int window) {
  row_vector[n] total = by_step[window[1]];
  for (i in 2:size(window)) {
    total += by_step[window[i]];
  }
  return total;
}

// The same with a row for each of m cells.
matrix cell_period_sums(int m, int n, matrix by_step, data array[,] int window) {
  matrix[m, n] total = by_step[:, window[1]];
  for (i in 2:size(window)) {
    total += by_step[:, window[i]];
  }
  return total;
}
