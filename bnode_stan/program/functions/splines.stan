// Cubic splines at n points. basis: 4 x n, the values or slopes of the B-splines that are not zero at each
// point. active: which coefficients they multiply, 4 to a point.
row_vector spline_at(int n, row_vector coefficients, data matrix basis, data array[] int active) {
  return columns_dot_product(basis, to_matrix(coefficients[active], 4, n));
}
