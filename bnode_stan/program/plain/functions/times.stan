// `first`, and then the distinct times after it and up to `last`, in order.
array[] real distinct_times(real first, array[] real times, real last) {
  array[size(times) + 1] real kept = rep_array(first, size(times) + 1);
  real rounding = 1e-9 * (last - first);
  int n = 1;
  for (time in sort_asc(times)) {
    if (time > kept[n] + rounding && time <= last + rounding) {
      n += 1;
      kept[n] = time;
    }
  }
  return kept[1:n];
}

// For each time, the number of the last mark at or before it, or 1 if there is none. The marks are in order.
array[] int latest_marks(array[] real marks, array[] real times) {
  array[size(times)] int found = rep_array(1, size(times));
  real rounding = 1e-9 * (max(times) - min(times));
  for (i in 1:size(times)) {
    for (j in 2:size(marks)) {
      found[i] += marks[j] <= times[i] + rounding;
    }
  }
  return found;
}

// For each time of the grid, 1 if it is among the given times.
array[] int is_among(array[] real grid, array[] real times) {
  array[size(grid)] int found = rep_array(0, size(grid));
  for (i in 1:size(grid)) {
    for (time in times) {
      found[i] = found[i] || abs(time - grid[i]) <= 1e-9 * (max(grid) - min(grid));
    }
  }
  return found;
}

// The edges of intervals from `first` to the last of the times: whole steps back from there, or else on from `first`.
// An edge near one of the times moves onto it.
array[] real interval_edges(real first, array[] real times, real step, int backward) {
  real last = max(times);
  int n = 1;
  while (n < (last - first) / step - (backward ? 0.5 : 0.05)) {
    n += 1;
  }
  array[n] real ends = rep_array(last, n);
  for (i in 1:n - 1) {
    real even = backward ? last - i * step : first + i * step;
    real nearest = times[sort_indices_asc(abs(to_vector(times) - even))[1]];
    ends[i] = abs(nearest - even) < 0.3 * step ? nearest : even;
  }
  return distinct_times(first, ends, last);
}
