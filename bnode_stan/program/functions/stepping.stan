// The classical Runge-Kutta method: how far into the step each of its four stages lies, and its weight.
vector rk4_offsets() {
  return [0, 0.5, 0.5, 1]';
}

vector rk4_weights() {
  return [1, 2, 2, 1]' / 6.0;
}
