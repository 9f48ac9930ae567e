// Simulated epidemics to learn from: an SEIRS model in daily steps, whose people grow careful when many are ill.
// Each column is one population. The states are shares of it.
//   contact: days x columns, the reproduction number if everyone were susceptible and careless; 0 before it arrives.
//   escape: days x columns, the share of the immune that a new variant makes susceptible on that day.
//   rates: a row each for the daily share that leaves E and I; the share that loses immunity; imported infections;
//     the strength of caution; how fast caution fades; and the first share infected.
// It returns the share that falls ill on each day.
matrix simulated_onsets(matrix contact, matrix escape, matrix rates) {
  int N = cols(contact);
  row_vector[N] susceptible = rep_row_vector(1, N);
  row_vector[N] exposed = rates[6];
  row_vector[N] infectious = rates[6];
  row_vector[N] alarm = rep_row_vector(0, N);
  array[rows(contact)] row_vector[N] onsets;
  for (day in 1:rows(contact)) {
    row_vector[N] leaving = rates[1] .* fmin(1e9 * contact[day], 1);
    row_vector[N] infected = -susceptible
                             .* expm1(-contact[day] .* leaving .* (infectious + rates[3]) ./ (1 + rates[4] .* alarm));
    onsets[day] = leaving .* exposed;
    susceptible += (rates[2] + escape[day]) .* (1 - susceptible) - infected;
    exposed += infected - onsets[day];
    infectious += onsets[day] - leaving .* infectious;
    alarm += rates[5] .* (onsets[day] - alarm);
  }
  return to_matrix(onsets);
}
