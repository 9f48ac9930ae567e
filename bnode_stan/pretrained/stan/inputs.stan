// What the network reads. A window is a row of one series' values, the newest first, with -1 where a value is
// missing. Every function takes many windows at once. Daily data are read twice: as weekly totals, so that all that
// was learned from weekly series serves them, and day by day. A "block" is such a week, or else one step.

// How many steps make a block, for a reporting period of this many days.
int steps_in_block(real period) {
  return period == 1 ? 7 : 1;
}

// How many blocks a window holds: three years of days, six of weeks or ten of months, and a margin.
int blocks_in_window(real period) {
  return period == 1 ? 165 : period < 20 ? 330 : 126;
}

// The largest whole number that is not above x, from -1 up to 4,094.
int whole(real x) {
  int found = -1;
  for (stride in {2048, 1024, 512, 256, 128, 64, 32, 16, 8, 4, 2, 1}) {
    if (found + stride <= x) {
      found += stride;
    }
  }
  return found;
}

// 1 where a value is present, and 0 where it is -1.
matrix is_seen(matrix y) {
  return fmin(2 * (y + 1), 1);
}

// 1 where x, which is not negative, is above zero, and otherwise 0.
matrix is_positive(matrix x) {
  return fmin(1e12 * x, 1);
}

// n x size(scales) weights that fade with the lag.
matrix fading(int n, row_vector scales) {
  return exp(-linspaced_vector(n, 0, n - 1) * inv(scales));
}

// n x (size(edges) - 1) weights of 1, on the lags from each edge up to the next.
matrix between(int n, row_vector edges) {
  int k = cols(edges);
  matrix[n, k] before = is_positive(fmax(rep_matrix(edges, n) - rep_matrix(linspaced_vector(n, 0, n - 1), k), 0));
  return before[:, 2:k] - before[:, 1:k - 1];
}

// Means of the values that are seen, one for each column of weights. 0 where none is seen.
matrix means(matrix x, matrix seen, matrix weights) {
  return ((x .* seen) * weights) ./ (seen * weights + 1e-200);
}

// A matrix of one column, repeated n times.
matrix across(matrix column, int n) {
  return rep_matrix(column[:, 1], n);
}

// The matrices side by side.
matrix join3(matrix a, matrix b, matrix c) {
  return append_col(append_col(a, b), c);
}
matrix join5(matrix a, matrix b, matrix c, matrix d, matrix e) {
  return append_col(append_col(join3(a, b, c), d), e);
}

// 1 where a value and the one `lag` earlier are both seen. It has `lag` fewer columns.
matrix both_seen(matrix seen, int lag) {
  return seen[:, 1:cols(seen) - lag] .* seen[:, lag + 1:cols(seen)];
}

// Each value less the one `lag` earlier, or 0 unless both are seen. It has `lag` fewer columns.
matrix changes(matrix x, matrix seen, int lag) {
  return (x[:, 1:cols(x) - lag] - x[:, lag + 1:cols(x)]) .* both_seen(seen, lag);
}

// The largest value in each row.
matrix highest(matrix x) {
  matrix[cols(x), rows(x)] by_column = x';
  matrix[rows(x), 1] found;
  for (i in 1:rows(x)) {
    found[i, 1] = max(by_column[:, i]);
  }
  return found;
}

// Weighted correlations about zero of a with b, which shrink to 0 when both are smaller than `floor_`.
matrix agreement(matrix a, matrix b, matrix weights, real floor_) {
  return ((a .* b) * weights) ./ sqrt((square(a) * weights + floor_) .* (square(b) * weights + floor_));
}

// Windows of steps as windows of blocks. A block that lacks some steps is scaled up from the others.
matrix in_blocks(matrix y, int steps) {
  int n = cols(y) %/% steps;
  matrix[rows(y), n] total = rep_matrix(0, rows(y), n);
  matrix[rows(y), n] seen = total;
  if (steps == 1) {
    return y;
  }
  for (first in 1:steps) {
    matrix[rows(y), n] part = y[:, linspaced_int_array(n, first, first + steps * (n - 1))];
    total += fmax(part, 0);
    seen += is_seen(part);
  }
  return steps * total ./ fmax(seen, 1) + (is_positive(seen) - 1);
}

// The size of one count in each window. Rates and concentrations have none, so they take their smallest positive
// value if they ever fall to zero, and otherwise far less. The forecast then does not depend on their units.
matrix count_sizes(matrix y, matrix counts) {
  int n = cols(y);
  if (min(counts) == 1) {
    return counts;
  }
  matrix[rows(y), n] seen = is_seen(y);
  matrix[rows(y), n] value = fmax(y, 0);
  matrix[rows(y), 1] average = means(value, seen, rep_matrix(1, n, 1)) + 1e-100;
  matrix[rows(y), n] positive = is_positive(value ./ across(average, n));
  matrix[rows(y), 1] smallest = inv(highest(positive ./ (value + 1e-200)) + inv(average) / 1e4);
  matrix[rows(y), 1] has_zero = is_positive((seen - positive) * rep_matrix(1, n, 1));
  return counts + (1 - counts) .* fmax(smallest .* (has_zero + (1 - has_zero) / 30), average / 3000);
}

// Windows in units of their own count sizes.
matrix in_counts(matrix y, matrix sizes) {
  return fmax(y, 0) ./ across(sizes, cols(y)) + is_seen(y) - 1;
}

// The mean size of the bends in x, over several reaches: how noisy a series is.
matrix roughness(matrix x, matrix seen, int lag, row_vector scales) {
  matrix[rows(x), cols(x) - lag] paired = both_seen(seen, lag);
  matrix[cols(x) - lag - 1, cols(scales)] weights = fading(cols(x) - lag - 1, scales);
  return (abs(changes(changes(x, seen, lag), paired, 1)) * weights + 0.006) ./ (both_seen(paired, 1) * weights + 0.02)
         + 0.02;
}

// Summaries of the latest values that a faulty report or two cannot move: the log of the median change over 14 steps,
// the lower and upper quartiles of the last 7 values, and their median. A missing value counts as the present level.
matrix sturdy_inputs(matrix x, matrix seen) {
  matrix[15, rows(x)] by_column = x[:, 1:15]';
  matrix[14, rows(x)] moves = (abs(changes(x[:, 1:15], seen[:, 1:15], 1)) + 0.3 * (1 - both_seen(seen[:, 1:15], 1)))';
  matrix[4, rows(x)] found;
  for (i in 1:rows(x)) {
    found[:, i] = append_row(sort_asc(moves[:, i])[7], sort_asc(by_column[1:7, i])[{2, 6, 4}]);
  }
  return append_row(log(found[1] + 0.02) + 1.5, asinh(2 * found[2:4]))';
}

// A straight line through the latest values, by weighted least squares, and again with outliers discounted: the
// level and slope of each, and the scatter. `steps` values make one unit of time.
matrix local_trend(matrix x, matrix seen, real scale, int steps) {
  int B = rows(x);
  int n = cols(x);
  matrix[n, 1] ones = rep_matrix(1, n, 1);
  matrix[B, n] age = rep_matrix(linspaced_row_vector(n, 0, n - 1) / steps, B);
  matrix[B, n] weight = seen .* exp(-age / scale);
  matrix[B, 5] found;
  for (pass in 1:2) {
    matrix[B, 1] middle = means(age, weight, ones);
    matrix[B, n] offset_ = age - across(middle, n);
    matrix[B, 1] slope = ((weight .* offset_ .* x) * ones) ./ ((weight .* square(offset_)) * ones + 0.05);
    matrix[B, 1] level = means(x, weight, ones) - slope .* middle;
    matrix[B, n] miss = x - across(level, n) - across(slope, n) .* age;
    matrix[B, 1] scatter = means(abs(miss), weight, ones) + 0.01;
    found[:, 2 * pass - 1:2 * pass] = asinh(append_col(3 * level, 5 * slope));
    found[:, 5:5] = log(scatter) + 2;
    weight = weight ./ square(1 + square(miss ./ across(1.5 * scatter, n)));
  }
  return found;
}

// Levels and trends to carry on to the times ahead, from two results of `local_trend` and one of `sturdy_inputs` side
// by side. It returns four groups of columns: the median, the second line's present value, and each line's rise,
// which slows as every epidemic's does.
matrix trends_ahead(matrix trends, row_vector times) {
  matrix[rows(trends), 14] lines = sinh(trends);
  row_vector[cols(times)] reach = 8 * expm1(-times / 8) / 5;
  return 2 * asinh(append_col(across(lines[:, 14:14] / 2, cols(times)),
                              join3(across(lines[:, 8:8] / 3, cols(times)), lines[:, 4] * reach, lines[:, 9] * reach)) / 2);
}

// The latest blocks one by one, their changes, and last of all what `trends_ahead` reads.
// x is log(1 + count) less the level.
matrix recent_inputs(matrix x, matrix seen, matrix zero, matrix noise) {
  matrix[rows(x), 8] change = changes(x[:, 1:9], seen[:, 1:9], 1);
  return join5(asinh(join3(2 * x[:, 1:14], 2 * change ./ across(noise, 8), 4 * change[:, 1:4])) / 2,
                append_col(seen[:, 1:8], zero[:, 1:5]), local_trend(x[:, 1:24], seen[:, 1:24], 6, 1),
                local_trend(x[:, 1:24], seen[:, 1:24], 3, 1),
               append_col(local_trend(x[:, 1:24], seen[:, 1:24], 1.5, 1), sturdy_inputs(x, seen)));
}

// The whole past, in stretches that lengthen with their age, and its extremes.
matrix past_inputs(matrix y, matrix x, matrix seen, matrix level, matrix noise) {
  int B = rows(x);
  int n = cols(x);
  matrix[n, 18] stretches = between(n, [0, 2, 4, 6, 8, 10, 13, 16, 20, 25, 31, 38, 45, 53, 66, 79, 105, 158, 330]);
  matrix[B, 18] known = is_positive(seen * stretches);
  matrix[B, 18] sums = (log1p(means(y, seen, stretches)) - across(level, 18)) .* known;
  matrix[B, 4] growth = changes(sums[:, 1:5], known[:, 1:5], 1);
  matrix[B, 8] extremes;
  array[4] int reaches = {8, 26, 60, n};
  for (i in 1:4) {
    matrix[B, reaches[i]] unseen = 9 * (1 - seen[:, 1:reaches[i]]);
    extremes[:, 2 * i - 1:2 * i] = append_col(highest(x[:, 1:reaches[i]] - unseen),
                                              -highest(-x[:, 1:reaches[i]] - unseen));
  }
  return join3(asinh(join3(sums, means(x, seen, stretches), extremes)), known[:, {3, 5, 7, 9, 11, 13, 15, 17, 18}],
                asinh(append_col(3 * growth, 2 * growth ./ across(noise, 4))) / 2);
}

// How widely the series ranges, how often it is zero, whether its changes last or turn back, and how far it moves
// over several lags.
matrix texture_inputs(matrix x, matrix seen, matrix zero, matrix noise, real year) {
  int B = rows(x);
  int n = cols(x);
  matrix[n, 4] weights = fading(n, [4, 16, 60, 1e4]);
  matrix[B, 4] centre = means(x, seen, weights);
  matrix[B, 4] spread = sqrt(fmax(means(square(x), seen, weights) - square(centre), 0) + 0.003);
  matrix[B, 79] change = changes(x[:, 1:80], seen[:, 1:80], 1);
  matrix[B, 6] lasting;
  for (lag in 1:3) {
    lasting[:, 2 * lag - 1:2 * lag] = 2 * agreement(change[:, 1:76], change[:, lag + 1:lag + 76], fading(76, [10, 80]),
                                                    0.02);
  }
  array[6] int lags = {1, 2, 4, min(whole(year / 4 + 0.5), 26), min(whole(year / 2 + 0.5), 52), min(whole(year + 0.5), 104)};
  matrix[B, 6] moves;
  for (i in 1:6) {
    int lag = max(lags[i], 1);
    matrix[n - lag, 1] recent = fading(n - lag, [60]);
    matrix[B, 1] pairs = both_seen(seen, lag) * recent;
    moves[:, i:i] = log(((abs(changes(x, seen, lag)) * recent) ./ (pairs + 1e-9) + 0.03) ./ noise) .* pairs ./ (pairs + 2);
  }
  return join5(log(spread) + 0.7, asinh(centre), asinh(centre ./ spread), 2 * means(zero, seen, weights),
               append_col(lasting, moves));
}

// Each block's log count, averaged with its neighbours. -1 where all three are missing.
matrix smoothed(matrix y) {
  int n = cols(y);
  matrix[rows(y), n + 2] padded = join3(rep_matrix(-1, rows(y), 1), y, rep_matrix(-1, rows(y), 1));
  matrix[rows(y), n + 2] seen = is_seen(padded);
  matrix[rows(y), n + 2] value = fmax(padded, 0);
  matrix[rows(y), n] weight = seen[:, 1:n] + 2 * seen[:, 2:n + 1] + seen[:, 3:n + 2];
  return log1p((value[:, 1:n] + 2 * value[:, 2:n + 1] + value[:, 3:n + 2]) ./ fmax(weight, 1)) + is_positive(weight) - 1;
}

// x at each of the lags, which need not be whole. -1 where x is, and beyond its ends.
matrix at_lags(matrix x, vector lags) {
  int k = rows(lags);
  int first = max(whole(min(lags)), 0);
  int width = cols(x);  // CmdStan cannot compile the min of an int and a size
  int n = min(whole(max(lags)) + 2, width) - first;
  if (n < 1) {
    return rep_matrix(-1, rows(x), k);
  }
  matrix[n, k] nearness = fmax(1 - abs(rep_matrix(linspaced_vector(n, first, first + n - 1), k) - rep_matrix(lags', n)), 0);
  matrix[rows(x), n] part = x[:, first + 1:first + n];
  matrix[rows(x), k] found = is_seen(part) * nearness;
  return (((part + 1) * nearness) ./ (found + 1e-9)) .* is_positive(fmax(found - 0.5, 0)) - 1;
}

// From log counts and their smooth: what happened in earlier years at each of the k `offsets` from now, of which the first 8 are 0 and then the past.
// It returns eight groups of k columns: the mean change from now; the same, favouring years like this one; the usual
// level; the changes one and two years ago; any sharp dip or spike, as at a holiday; how much the years differ; and
// how many there are.
matrix earlier_years(matrix logs, matrix smooth, matrix level, real year, vector offsets) {
  int B = rows(logs);
  int k = rows(offsets);
  matrix[B, 8] now = at_lags(smooth, -offsets[1:8]);
  matrix[B, k] none = rep_matrix(0, B, k);
  array[9] matrix[B, k] sums = rep_array(none, 9);
  array[2] matrix[B, k] latest = rep_array(none, 2);
  for (back in 1:min(whole(cols(logs) / year), 10)) {
    matrix[B, k] past = at_lags(smooth, back * year - offsets);
    matrix[B, k] seen = is_seen(past);
    matrix[B, k] paired = seen .* across(seen, k);
    matrix[B, k] change = (past - across(past, k)) .* paired;
    matrix[B, 8] gap = past[:, 1:8] - now;
    matrix[B, 1] unlike = means(0.3 * square(gap) + square(gap - across(gap, 8)), paired[:, 1:8] .* is_seen(now),
                                rep_matrix(1, 8, 1));
    matrix[B, k] likeness = across(inv(square(unlike + 0.05)), k);
    matrix[B, k] exact = at_lags(logs, round(back * year - offsets));
    matrix[B, k] sharp = exact - at_lags(smooth, round(back * year - offsets));
    real weight = 0.85 ^ (back - 1);
    sums[1] += weight * paired;
    sums[2] += weight * change;
    sums[3] += weight * square(change);
    sums[4] += likeness .* paired;
    sums[5] += likeness .* change;
    sums[6] += weight * seen;
    sums[7] += weight * seen .* (past - across(level, k));
    sums[8] += is_seen(exact);
    sums[9] += is_seen(exact) .* sharp;
    if (back <= 2) {
      latest[back] = change;
    }
  }
  matrix[B, k] usual = sums[2] ./ (sums[1] + 1e-9);
  matrix[B, k] spread = sqrt(fmax(sums[3] ./ (sums[1] + 1e-9) - square(usual), 0) + 0.01);
  return join3(asinh(join5(usual, sums[5] ./ (sums[4] + 1e-9), sums[7] ./ (sums[6] + 1e-9), latest[1], latest[2])),
                2 * sums[9] ./ (sums[8] + 0.5), append_col((log(spread) + 1) .* is_positive(sums[1]), sums[1] / 2));
}

// How well the series repeats itself after one, two and three years, lately and over all; and how well its sharp
// dips and spikes do after one.
matrix repeat_inputs(matrix logs, matrix smooth, real year) {
  int B = rows(logs);
  int reach = year > 20 ? 4 : 2;
  int n = cols(logs) - reach;
  matrix[B, n] paired = both_seen(is_seen(smooth), reach);
  matrix[B, n] change = changes(smooth, is_seen(smooth), reach);
  matrix[B, cols(logs)] sharp = (logs - smooth) .* is_seen(logs);
  matrix[B, 7] found = rep_matrix(0, B, 7);
  for (back in 1:3) {
    int lag = whole(back * year + 0.5);
    if (lag < n - 4) {
      matrix[B, n - lag] both = both_seen(paired, lag);
      found[:, 2 * back - 1:2 * back] = agreement(change[:, 1:n - lag] .* both, change[:, lag + 1:n] .* both,
                                                  fading(n - lag, [year / 3, 4 * year]), 0.1);
      if (back == 1) {
        found[:, 7:7] = agreement(sharp[:, 1:n - lag] .* both, sharp[:, lag + 1:n] .* both, rep_matrix(1, n - lag, 1),
                                  0.05);
      }
    }
  }
  return 2 * found;
}

// A related series beside the own one, both as 72 blocks: its latest changes, whether it leads or lags, and how far
// the two have drifted apart. All 0 if it has no recent value.
matrix related_inputs(matrix own, matrix related) {
  int B = rows(own);
  if (max(related) < 0) {
    return rep_matrix(0, B, 23);
  }
  matrix[B, 72] seen = is_seen(related);
  matrix[B, 72] x = log1p(fmax(related, 0));
  matrix[72, 9] stretches = between(72, [0, 1, 2, 3, 4, 6, 8, 10, 13, 16]);
  matrix[B, 9] known = is_positive(seen * stretches);
  matrix[B, 72] mine = smoothed(own);
  matrix[B, 72] theirs = smoothed(related);
  matrix[B, 71] my_change = changes(mine, is_seen(mine), 1);
  matrix[B, 71] their_change = changes(theirs, is_seen(theirs), 1);
  matrix[66, 1] weights = fading(66, [30]);
  matrix[B, 4] gap = means(log1p(fmax(own, 0)) - x, seen .* is_seen(own), fading(72, [0.7, 3, 12, 60]));
  matrix[B, 6] together;
  for (lead in -2:3) {
    together[:, lead + 3:lead + 3] = agreement(my_change[:, max(-lead, 0) + 1:max(-lead, 0) + 66],
                                               their_change[:, max(lead, 0) + 1:max(lead, 0) + 66], weights, 0.02);
  }
  matrix[B, 23] found = join5(
      append_col(rep_matrix(1, B, 1), known[:, 1:1]),
      asinh(append_col(4 * changes(log1p(means(related, seen, stretches)), known, 1),
                       3 * (gap[:, 2:4] - across(gap, 3)))) / 1.5,
      append_col(2 * together[:, 3:3], 6 * (together[:, 2:6] - together[:, 1:5])),
      log(roughness(x, seen, 1, [4, 16, 60])) + 1,
      log((square(their_change[:, 1:66]) * weights + 0.02) ./ (square(my_change[:, 1:66]) * weights + 0.02)) / 2);
  return found .* across(is_positive(known[:, 1:3] * rep_matrix(1, 3, 1)), 23);
}

// For ten weeks of days: each day's log count less that of the week around it.
matrix weekday_departures(matrix y) {
  matrix[70, 70] week;
  for (day in 1:70) {
    week[:, day] = between(70, [max(day - 4, 0), max(day + 3, 7)])[:, 1];
  }
  matrix[rows(y), 70] around = log1p(means(y, is_seen(y), week));
  // The last three days have no week around them, so the latest week's level is carried on at its weekly change.
  vector[rows(y)] rise = (around[:, 4] - around[:, 11]) .* is_positive(is_seen(y) * week[:, 11:11])[:, 1];
  around[:, 1:3] += rise * [3, 2, 1] / 7;
  return (log1p(fmax(y, 0)) - around) .* is_seen(y);
}

// 70 x size(ahead) weights that fade, on the past days that share a weekday with each day ahead.
matrix same_weekday(array[] int ahead, real scale) {
  matrix[70, size(ahead)] weights = rep_matrix(0, 70, size(ahead));
  for (i in 1:size(ahead)) {
    for (week in 0:9) {
      int lag = 7 * week + (7 - ahead[i] % 7) % 7;
      weights[lag + 1, i] = exp(-lag / scale);
    }
  }
  return weights;
}

// Ten weeks of days one by one, with and without their weekday pattern, and last of all what `trends_ahead` reads.
matrix daily_inputs(matrix y, matrix departures, matrix level) {
  int B = rows(y);
  matrix[B, 70] seen = is_seen(y);
  matrix[B, 70] x = (log1p(fmax(y, 0)) - across(level, 70)) .* seen;
  matrix[B, 3] rough = roughness(x, seen, 7, [7, 20, 70]);
  matrix[B, 7] pattern = means(departures, seen, same_weekday({7, 6, 5, 4, 3, 2, 1}, 25));
  matrix[B, 28] even = (x[:, 1:28] - append_col(join3(pattern, pattern, pattern), pattern)) .* seen[:, 1:28];
  matrix[B, 70] positive = is_positive(fmax(y, 0));
  matrix[B, 7] weekly = changes(x[:, 1:14], seen[:, 1:14], 7);
  return join5(asinh(2 * join5(x[:, 1:14], pattern, even[:, 1:7] ./ across(rough[:, 2:2], 7), 2 * weekly,
                                 append_col(means(x, seen, between(70, [0, 3, 7, 14, 21, 28])),
                                           means(x, positive, between(70, [0, 3, 7, 14, 21]))))) / 2,
                append_col(seen[:, 1:7], seen[:, 1:7] - positive[:, 1:7]),
                append_col(log(rough) + 1, means(seen - positive, seen, fading(70, [10, 40]))),
                local_trend(even, seen[:, 1:28], 1.5, 7),
               append_col(local_trend(even, seen[:, 1:28], 0.6, 7), sturdy_inputs(even, seen)));
}

// For each day ahead, eight groups of columns on its weekday: the departure from the week over three reaches, and on
// the days with a report alone; how much it varies; how often the count is zero, lately and for longer; and its latest
// value.
matrix weekday_calendar(matrix y, matrix departures, matrix level, array[] int ahead) {
  matrix[rows(y), 70] seen = is_seen(y);
  matrix[rows(y), 70] positive = is_positive(fmax(y, 0));
  matrix[70, size(ahead)] lately = same_weekday(ahead, 5);
  matrix[70, size(ahead)] weights = same_weekday(ahead, 14);
  matrix[70, size(ahead)] longer = same_weekday(ahead, 50);
  matrix[rows(y), size(ahead)] usual = means(departures, seen, weights);
  return join5(join3(means(departures, seen, lately), usual, means(departures, seen, longer)),
               means(departures, positive, weights),
               sqrt(fmax(means(square(departures), seen, weights) - square(usual), 0) + 1e-3),
               means(1 - positive, seen, append_col(lately, longer)),
               means(log1p(fmax(y, 0)) - across(level, 70), seen, same_weekday(ahead, 1)));
}

// The time of year, as an angle that is 0 at Christmas. `day` counts from 1 January 1970.
matrix yearly_angle(matrix day) {
  return (day + 6.5) * (2 * pi() / 365.2425);
}

// Four groups of columns that are near 1 when the period with this middle day holds a holiday that upsets reporting
// in many countries: late November, Christmas, New Year, and the week after.
matrix holidays(matrix day, real period) {
  real sharpness = 2 * square(365.2425 / (2 * pi() * fmax(0.6 * period, 2)));
  array[4] matrix[rows(day), cols(day)] near;
  row_vector[4] after_christmas = [-29, 0, 7, 14];
  for (i in 1:4) {
    near[i] = exp(sharpness * (cos(yearly_angle(day - after_christmas[i])) - 1));
  }
  return append_col(join3(near[1], near[2], near[3]), near[4]);
}

// All that the network reads of each window.
//   values: windows of blocks_in_window x steps_in_block steps.
//   others, companion: 72 blocks' worth of steps, of the other series' average and of another signal from the same
//     place. All -1 if there is none.
//   about: for each window, the day on which its newest period ends (from 1970), whether that is a real date, whether
//     the values are counts, and the number of other series.
//   period: in days. ahead: the horizons, in steps.
// The columns are the size of one count; the present level, as log(1 + counts in a step); the encoder's inputs; and
// the calendar, which is 26 groups of a column for each horizon.
matrix window_inputs(matrix values, matrix others, matrix companion, matrix about, real period,
                     array[] int ahead) {
  int B = rows(values);
  int H = size(ahead);
  int steps = steps_in_block(period);
  int n = blocks_in_window(period);
  matrix[B, 1] middle = about[:, 1:1] - period / 2;
  matrix[B, 1] dated = about[:, 2:2];
  matrix[B, 1] counts = about[:, 3:3];
  matrix[B, 1] sizes = count_sizes(values, counts);
  matrix[B, n] y = in_counts(in_blocks(values, steps), sizes);
  matrix[B, n] seen = is_seen(y);
  matrix[B, 1] usual = means(y, seen, fading(n, [steps == 1 ? 1.2 : 0.4]));
  matrix[B, 1] level = log1p(usual);
  matrix[B, n] logs = log1p(fmax(y, 0)) + seen - 1;
  matrix[B, n] x = (logs - across(level, n)) .* seen;
  matrix[B, 120] zero = seen[:, 1:120] - is_positive(fmax(y[:, 1:120], 0));
  matrix[B, 4] rough = roughness(x[:, 1:120], seen[:, 1:120], 1, [2, 6, 20, 100]);
  matrix[B, 1] noise = (rough[:, 2:2] + rough[:, 3:3]) / 2;
  matrix[B, 1] silence = means(rep_matrix(linspaced_row_vector(60, 0, 59), B), seen[:, 1:60], fading(60, [1]));

  matrix[B, n] smooth = smoothed(y);
  real year = 365.2425 / (period * steps);
  int k = 15 + H;
  matrix[B, 8 * k] years = across(dated, 8 * k) .* earlier_years(
      logs, smooth, level, year,
      append_row(append_row(period < 20 ? -[0, 1, 2, 3, 4, 6, 8, 12]' : -linspaced_vector(8, 0, 7),
                            [1, 2, 3, 4, 6, 8, 12]'), to_vector(ahead) / steps));
  matrix[B, 8 * H] years_ahead;
  for (group in 1:8) {
    years_ahead[:, (group - 1) * H + 1:group * H] = years[:, (group - 1) * k + 16:group * k];
  }

  matrix[B, 58] recent = recent_inputs(x, seen, zero, noise);
  matrix[B, 77] days = rep_matrix(0, B, 77);
  matrix[B, 8 * H] weekdays = rep_matrix(0, B, 8 * H);
  if (steps > 1) {
    matrix[B, 70] daily = in_counts(values[:, 1:70], sizes);
    matrix[B, 70] departures = weekday_departures(daily);
    days = daily_inputs(daily, departures, log1p(usual / steps));
    weekdays = weekday_calendar(daily, departures, log1p(usual / steps), ahead);
  }

  matrix[B, 1] angle = yearly_angle(middle);
  matrix[B, H] horizon = rep_matrix(to_row_vector(ahead), B);
  matrix[B, 72] partner = in_blocks(companion, steps);
  return join5(
      append_col(sizes, log1p(usual / steps)),
      join5(join5(counts, counts .* fmin(level - 3, 7) / 2.5, exp(-level), log(rough) + 1, log1p(silence)),
             recent, past_inputs(y, x, seen, level, noise),
             append_col(texture_inputs(x[:, 1:120], seen[:, 1:120], zero, noise, year),
                        log(seen * fading(n, [1e4]) + 0.1) / 1.5 - 2.5),
             days),
      join5(1.5 * years[:, 2:15], years[:, {k + 3, k + 5, k + 10, k + 12, k + 14}],
             years[:, {2 * k + 1, 2 * k + 5, 2 * k + 12, 2 * k + 15, 3 * k + 12, 4 * k + 12, 5 * k + 1, 5 * k + 2,
                       5 * k + 3, 6 * k + 5, 6 * k + 12, 6 * k + 15, 7 * k + 1}],
             across(dated, 7) .* repeat_inputs(logs, smooth, year),
             join3(rep_matrix([period == 1, period >= 20], B), dated,
                    across(dated, 12) .* join3(append_col(sin(angle), cos(angle)),
                                                append_col(sin(2 * angle), cos(2 * angle)),
                                                2 * holidays(append_col(middle, middle - steps * period), period)))),
      join3(related_inputs(y[:, 1:72], in_blocks(others, steps)), log1p(about[:, 4:4]) / 2,
             related_inputs(y[:, 1:72], in_counts(partner, count_sizes(partner, 0 * counts)))),
      join5(years_ahead, weekdays, across(dated, 4 * H) .* holidays(across(middle, H) + period * horizon, period),
             trends_ahead(steps > 1 ? days[:, 64:77] : recent[:, 45:58], to_row_vector(ahead) / steps),
             append_col(1 - is_positive(horizon - 1), log(horizon) / 2 - 1)));
}

// For each of N series over T times, the average course of the others among those `included`, in made-up counts.
// Larger series weigh more. -1 where too few of the others are seen.
matrix others_average(matrix y, int counts, row_vector included) {
  int T = rows(y);
  int N = cols(y);
  matrix[T, N] seen = is_seen(y);
  row_vector[T] ones = rep_row_vector(1, T);
  row_vector[N] sizes = counts ? rep_row_vector(1, N) : (ones * fmax(y, 0)) ./ (ones * seen + 1e-9) / 30 + 1e-100;
  matrix[T, N] logs = log1p(fmax(y, 0) ./ rep_matrix(sizes, T));
  row_vector[N] usual = (ones * logs) ./ (ones * seen + 1e-9);
  row_vector[N] importance = (fmin(usual, 3) + 0.1) .* included;
  matrix[T, N] weight = seen .* rep_matrix(importance, T);
  matrix[T, N] own = weight .* (logs - rep_matrix(usual, T));
  matrix[T, N] rest = rep_matrix(seen * importance', N) - weight;
  matrix[T, N] enough = is_positive(fmax(rest - rep_matrix(0.3 * (sum(importance) - importance) + 1e-6, T), 0));
  return (exp(8 + fmin((rep_matrix(own * rep_vector(1, N), N) - own) ./ fmax(rest, 1e-3), 30)) + 1) .* enough - 1;
}

// The windows of n steps that end at each of the origins, in the columns of y: every series at the first origin, then
// every series at the second, and so on.
matrix windows_of(matrix y, array[] int origins, int n) {
  int N = cols(y);
  matrix[N, rows(y) + n] newest_first = append_col(y[reverse(linspaced_int_array(rows(y), 1, rows(y)))]',
                                                   rep_matrix(-1, N, n));
  matrix[N * size(origins), n] found;
  for (i in 1:size(origins)) {
    found[(i - 1) * N + 1:i * N] = newest_first[:, rows(y) - origins[i] + 1:rows(y) - origins[i] + n];
  }
  return found;
}

// The length of each period over the usual one, from the days on which they end. Only months differ.
vector relative_lengths(vector ends, real period) {
  return append_row(1, (tail(ends, rows(ends) - 1) - head(ends, rows(ends) - 1)) / period);
}

// Values (times x series, -1 where missing) on the scale that the network works on. Counts are scaled to a period of
// the usual length. Values with a `ceiling`, such as percentages, become odds; 0 means none.
matrix unbounded(matrix values, vector ends, real period, int counts, real ceiling) {
  matrix[rows(values), cols(values)] y = fmax(values, 0);
  if (counts) {
    y = y ./ rep_matrix(relative_lengths(ends, period), cols(values));
  }
  if (ceiling > 0) {
    y = y ./ fmax(ceiling - y, ceiling / 1000);
  }
  return y + (is_seen(values) - 1);
}

// `window_inputs` for every series at each of the origins, which are rows of y.
//   y, others, companion: times x series. ends: the day on which each period ends.
matrix panel_inputs(matrix y, matrix others, matrix companion, vector ends, array[] int origins, real period,
                    int dated, int counts, int n_others, array[] int ahead) {
  int steps = steps_in_block(period);
  return window_inputs(windows_of(y, origins, steps * blocks_in_window(period)), windows_of(others, origins, 72 * steps),
                       windows_of(companion, origins, 72 * steps),
                       append_col(to_vector(rep_matrix(ends[origins]', cols(y))),
                                  rep_matrix([dated, counts, n_others], cols(y) * size(origins))), period, ahead);
}
