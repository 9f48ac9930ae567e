// max(x, 0). Unlike fmax it passes a NaN on, so that a failed solve is not taken for an empty state.
real positive_part(real x) {
  return (x + abs(x)) / 2;
}
row_vector positive_part(row_vector x) {
  return (x + abs(x)) / 2;
}

// The same for the cells of a group.
vector positive_cells(vector x) {
  return (x + abs(x)) / 2;
}
matrix positive_cells(matrix x) {
  return (x + abs(x)) / 2;
}

// A mean that Poisson and negative binomial densities accept, when a state has died out.
real count_mean(real mu) {
  return positive_part(mu) + 1e-12;
}
row_vector count_mean(row_vector mu) {
  return positive_part(mu) + 1e-12;
}

// A probability strictly inside (0, 1).
real probability(real p) {
  return 1e-12 + (1 - 2e-12) * (positive_part(p) - positive_part(p - 1));
}
row_vector probability(row_vector p) {
  return 1e-12 + (1 - 2e-12) * (positive_part(p) - positive_part(p - 1));
}
