// Written by `make stan` in bnode_stan (BSD-3-Clause). It needs nothing but Stan 2.36 or later.
// The pretrained forecaster: a neural ODE that has learned from thousands of epidemics. It needs dates, values and the
// contents of forecaster.weights.json. The network runs once, in transformed data, and NUTS samples only the update.
// Start reading at the data block, near the end.
functions {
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

  // The network: an encoder, a neural ODE, and an observation model. Here each window is a column.
  //   shape: the numbers of encoder inputs, encoder units, states, units of the field, calendar inputs and units of
  //     the observation model.
  //   bend: 1, or 0 to make every unit linear, which leaves the same model with no network.

  // The rows and columns of each layer's weights, which lie end to end in one vector, with the biases last.
  array[,] int layer_shapes(array[] int shape) {
    int units = shape[2];
    int states = shape[3];
    return {{units, shape[1] + 1}, {units, units + 1}, {states, units + 1},  // the encoder
            {shape[4], states + 1}, {states, shape[4] + 1},  // the field
            {shape[6], states + shape[5] + 1}, {11, shape[6] + states + 1}, {shape[5], states + 1}};  // observation
  }

  // One layer's weights.
  matrix layer(vector weights, array[] int shape, int number) {
    array[8, 2] int shapes = layer_shapes(shape);
    int before = 0;
    for (i in 1:number - 1) {
      before += shapes[i, 1] * shapes[i, 2];
    }
    return to_matrix(segment(weights, before + 1, shapes[number, 1] * shapes[number, 2]), shapes[number, 1],
                     shapes[number, 2]);
  }

  // A layer applied to each column of x.
  matrix linear(matrix weights, matrix x) {
    return weights * append_row(x, rep_row_vector(1, cols(x)));
  }

  // The same, followed by the activation, which is SiLU.
  matrix hidden(matrix weights, matrix x, real bend) {
    matrix[rows(weights), cols(x)] total = linear(weights, x);
    return total .* inv_logit(bend * total);
  }

  // The ODE's initial states, from the encoder's inputs.
  matrix encoded(matrix inputs, vector weights, array[] int shape, real bend) {
    matrix[shape[2], cols(inputs)] first = hidden(layer(weights, shape, 1), inputs, bend);
    return linear(layer(weights, shape, 3), first + hidden(layer(weights, shape, 2), first, bend));
  }

  // The states' rate of change, on the clock s = log(1 + t), where t counts blocks ahead. On that clock a few steps
  // reach a year ahead, and they are shortest where the forecast is sharpest.
  matrix field(matrix states, matrix inner, matrix outer, real bend) {
    return linear(outer, hidden(inner, states, bend));
  }

  // The states at each of the times, by n steps of RK4 over s from 0 to `last`, with cubic interpolation between them.
  // It returns all the windows at the first time, then all at the second, and so on.
  matrix solved(matrix start, row_vector times, matrix inner, matrix outer, real bend, int n, real last) {
    int S = rows(start);
    int B = cols(start);
    real h = last / n;
    matrix[S, B] now = start;
    matrix[S * B, 2 * n + 2] nodes;
    for (i in 1:n + 1) {
      matrix[S, B] k1 = field(now, inner, outer, bend);
      nodes[:, i] = to_vector(now);
      nodes[:, n + 1 + i] = to_vector(k1);
      if (i <= n) {
        matrix[S, B] k2 = field(now + h / 2 * k1, inner, outer, bend);
        matrix[S, B] k3 = field(now + h / 2 * k2, inner, outer, bend);
        now += h / 6 * (k1 + 2 * (k2 + k3) + field(now + h * k3, inner, outer, bend));
      }
    }
    matrix[n + 1, cols(times)] away = rep_matrix(log1p(times) / h, n + 1)
                                      - rep_matrix(linspaced_vector(n + 1, 0, n), cols(times));
    matrix[n + 1, cols(times)] near = square(fmax(1 - abs(away), 0));
    return to_matrix(nodes * append_row(near .* (1 + 2 * abs(away)), h * near .* away), S, B * cols(times));
  }

  // The probabilities at which the observation model places its quantiles.
  vector knot_levels() {
    return [0.01, 0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975, 0.99]';
  }

  // The same as quantiles of a standard normal distribution.
  vector knot_scores() {
    return inv_Phi(knot_levels());
  }

  // The observation model, for each column of states and calendar. Rows 1 to 9 are quantiles of log(1 + count), less
  // the present level. The states also say how far to trust each part of the calendar, such as last year's course.
  // Row 10 is the share of the error that lasts from one step to the next, and row 11 how fast that part fades on the
  // ODE's clock.
  matrix observed(matrix states, matrix calendar, vector weights, array[] int shape, real bend) {
    int n = cols(states);
    matrix[11, n] raw = linear(
        layer(weights, shape, 7),
        append_row(hidden(layer(weights, shape, 6), append_row(states, calendar), bend), states));
    row_vector[n] median = raw[1] + rep_row_vector(1, shape[5]) * (linear(layer(weights, shape, 8), states) .* calendar);
    vector[8] spans = knot_scores()[2:9] - knot_scores()[1:8];
    matrix[9, 8] from_median = rep_matrix(0, 9, 8);
    for (gap in 1:4) {
      from_median[1:gap, gap] = rep_vector(-spans[gap], gap);
      from_median[gap + 5:9, gap + 4] = rep_vector(spans[gap + 4], 5 - gap);
    }
    matrix[9, n] slopes = log1p_exp(raw[2:10] - 1) + 1e-3;
    return append_row(append_row(rep_matrix(median, 9) + from_median * slopes[1:8], 0.995 * inv_logit(raw[11])),
                      slopes[9]);
  }

  // The observation model's 11 rows for the rows of `window_inputs`, at horizons `times` in blocks. `last` is where the
  // solver's steps end, at log(53) or beyond.
  matrix predicted(matrix inputs, row_vector times, vector weights, array[] int shape, real bend, real last) {
    matrix[shape[3], rows(inputs)] start = encoded(inputs[:, 3:shape[1] + 2]', weights, shape, bend);
    return observed(solved(start, times, layer(weights, shape, 4), layer(weights, shape, 5), bend, 4, last),
                    to_matrix(inputs[:, shape[1] + 3:cols(inputs)], rows(inputs) * cols(times), shape[5])', weights,
                    shape, bend);
  }

  // Where each value lies among its quantiles, as a standard normal score, held within the outermost ones.
  row_vector scores_of(row_vector value, matrix quantiles) {
    int n = cols(value);
    matrix[8, n] passed = (rep_matrix(value, 8) - quantiles[1:8]) ./ (quantiles[2:9] - quantiles[1:8]);
    return knot_scores()[1] + (knot_scores()[2:9] - knot_scores()[1:8])' * (abs(passed) - abs(passed - 1) + 1) / 2;
  }

  // The log density of a Gaussian copula for pairs of scores: the first cols(faded) with the last that many. Between the
  // two, the lasting share of the error fades by exp(-faded). Pairs with a `counted` of 0 are left out.
  real pair_log_density(row_vector z, row_vector lasting, row_vector counted, row_vector faded) {
    int k = cols(faded);
    row_vector[k] r = sqrt(head(lasting, k) .* tail(lasting, k)) .* exp(-faded);
    row_vector[k] free = 1 - square(r);
    return -0.5 * dot_product(fmin(1e6 * head(counted, k) .* tail(counted, k), 1),
                              log(free) + square(tail(z, k) - r .* head(z, k)) ./ free - square(tail(z, k)));
  }

  // The mean log likelihood of a batch's windows. `future` has the values at each horizon on the scale of the
  // quantiles, and `weight` what each counts for, with 0 if it is missing.
  // Each quantile has an asymmetric Laplace likelihood, whose log is the pinball loss, so that their sum is the
  // weighted interval score. A Gaussian copula joins each horizon to the next, and to the third after it. That has a
  // small weight, as it needs only to teach the last two rows.
  real window_log_likelihood(matrix model_rows, matrix future, matrix weight, row_vector times) {
    int B = rows(future);
    int n = B * cols(times);
    row_vector[n] value = to_row_vector(future);
    matrix[9, n] miss = rep_matrix(value, 9) - model_rows[1:9];
    row_vector[9] shares = [0.043, 0.066, 0.117, 0.174, 0.2, 0.174, 0.117, 0.066, 0.043];  // of the hubs' 23 levels
    row_vector[n] pinball = (shares .* (knot_levels()' - 0.5)) * miss + (shares / 2) * abs(miss);

    row_vector[n] counted = to_row_vector(weight);
    row_vector[n] z = scores_of(value, model_rows[1:9]);
    row_vector[n] clock = to_row_vector(rep_matrix(log1p(times), B));
    row_vector[n - B] faded = model_rows[11, B + 1:n] .* (clock[B + 1:n] - clock[1:n - B]);
    real copula = pair_log_density(z, model_rows[10], counted, faded)
                  + pair_log_density(z, model_rows[10], counted, faded[1:n - 3 * B] + faded[B + 1:n - 2 * B]
                                                                 + faded[2 * B + 1:n - B]);
    return (0.001 * copula - dot_product(counted, pinball)) / B;
  }

  // The network's errors from earlier origins, as standard normal scores, and the sums of them that the update needs.

  // The earlier origins among T times, the latest first: 24 in a row, and up to 12 that reach further back.
  array[] int earlier_origins(int T, real period) {
    array[36] int origins;
    int n = 0;
    for (i in 1:36) {
      origins[i] = T - (i <= 24 ? i : 24 + (i - 24) * (period == 1 ? 10 : 6));
      n += origins[i] >= 1;
    }
    return origins[1:n];
  }

  // The horizons that are scored from each of them.
  array[] int scored_horizons(real period) {
    return period == 1 ? {1, 4, 9, 17, 27} : {1, 2, 4, 8, 12};
  }

  // The change that the quantiles foresee from the present level, beside their width, between -1 and 1.
  row_vector forecast_change(matrix quantiles) {
    return tanh(1.35 * quantiles[5] ./ (quantiles[6] - quantiles[4]));
  }

  // Rows of: a weight, the score's mean and mean square, the forecast change, and about how much the error adds to a
  // total. There is a column for each series, origin and horizon, in that order.
  //   y: times x series. origins: from `earlier_origins`. quantiles: the posterior mean of
  //   `predicted`. sizes, level: the first two columns of the origins' inputs.
  // The weights fade with age, and are small because forecasts from nearby origins repeat one another's errors.
  matrix past_errors(matrix y, array[] int origins, real period, int counts, matrix quantiles, vector sizes, vector level) {
    int N = cols(y);
    int n = N * size(origins);
    array[5] int ahead = scored_horizons(period);
    matrix[rows(y) + 27, N] padded = append_row(y, rep_matrix(-1, 27, N));
    matrix[N, rows(y)] history = is_seen(y)';
    row_vector[5 * n] value;
    row_vector[5 * n] weight;
    for (i in 1:size(origins)) {
      int origin = origins[i];
      int age = rows(y) - origin;
      vector[N] enough = fmin(fmax(history[:, 1:origin] * rep_vector(1, origin) - 2, 0), 1) .* history[:, origin];
      real worth = (age > 24 ? 0.4 : 0.2 / sqrt(steps_in_block(period))) * exp(-age / (period == 1 ? 180.0 : 60.0));
      for (h in 1:5) {
        int before = (h - 1) * n + (i - 1) * N;
        value[before + 1:before + N] = fmax(padded[origin + ahead[h]], 0);
        weight[before + 1:before + N] = worth * enough' .* is_seen([padded[origin + ahead[h]]])[1];
      }
    }
    row_vector[5 * n] unit = to_row_vector(rep_matrix(sizes, 5));
    row_vector[5 * n] base = to_row_vector(rep_matrix(level, 5));
    // A count stands for any value that rounds to it, so its score is averaged over that range.
    matrix[3, 5 * n] scores;
    for (i in 1:3) {
      scores[i] = scores_of(log1p(value ./ unit + counts * (i - 2) / 3.0) - base, quantiles);
    }
    return [weight, [1, 1, 1] * scores / 3, [1, 1, 1] * square(scores) / 3, forecast_change(quantiles),
            unit .* exp(base + quantiles[5]) .* (quantiles[6] - quantiles[4])];
  }

  // All that the likelihood needs of each series' errors: N x 6 weighted sums, of 1, s, s^2, c, c^2 and c s, for the
  // score s and the forecast change c.
  matrix error_sums(matrix errors, int N) {
    int n = cols(errors) %/% N;
    matrix[6, N * n] terms = [rep_row_vector(1, N * n), errors[2], errors[3], errors[4], square(errors[4]),
                              errors[4] .* errors[2]];
    matrix[N, 6] sums;
    for (i in 1:6) {
      sums[:, i] = to_matrix(errors[1] .* terms[i], N, n) * rep_vector(1, n);
    }
    return sums;
  }

  // For each origin and horizon, on the error of the series' total: a weight; its square, in units of what independent
  // series would give; how many such units perfect correlation would add; and the horizon.
  matrix total_errors(matrix errors, int N, real period) {
    int n = cols(errors) %/% N;
    row_vector[N] ones = rep_row_vector(1, N);
    matrix[N, n] weight = to_matrix(errors[1], N, n);
    matrix[N, n] part = is_positive(weight) .* to_matrix(errors[5], N, n);
    matrix[N, n] share = part ./ rep_matrix(ones * part + 1e-300, N);
    matrix[N, n] score = to_matrix(errors[2], N, n);
    row_vector[n] alone = ones * square(share) + 1e-9;
    row_vector[n] worth = ones * (weight .* share);
    real usual = (dot_product(worth, (ones * square(share .* score)) ./ alone) + 1) / (sum(worth) + 1);
    return [worth, square(ones * (share .* score)) ./ alone / usual, fmax(inv(alone) - 1, 0),
            to_row_vector(rep_matrix(to_row_vector(scored_horizons(period)), n %/% 5))]';
  }

  // The update: what a series' own past says about the network's forecasts of it. The network forecasts from earlier
  // origins, and each later value gets its standard normal score. If the network suited the series, those scores would
  // be standard normal. Three parameters of each series allow that they are not:
  //   score ~ normal(bias + momentum * forecast change, spread).
  // Two more say how far the series of one file err together, one step ahead and far ahead.

  // The series' bias, momentum and spread (N x 3), from standardised values. Their priors are narrow, since the network
  // already reads the series' past, but the spread's has heavy tails for series unlike any that it was trained on.
  matrix adjustments(matrix standard) {
    return append_col(append_col(0.05 * standard[:, 1], 0.1 * standard[:, 2]), exp(0.12 * sinh(0.6 * standard[:, 3])));
  }

  // The correlation between the series' errors at each horizon, from two standardised values.
  vector correlations(vector standard, vector horizon) {
    real far = 1.4 * standard[1] + 0.9;
    return inv_logit(far + (0.8 * standard[2] - 2.2) * horizon .^ -0.6);
  }

  // The log posterior of the standardised parameters.
  real update_log_density(matrix standard, vector together, matrix sums, matrix totals) {
    matrix[rows(standard), 3] own = adjustments(standard);
    vector[rows(standard)] bias = own[:, 1];
    vector[rows(standard)] momentum = own[:, 2];
    vector[rows(standard)] squares = sums[:, 3] + bias .* (bias .* sums[:, 1] + 2 * (momentum .* sums[:, 4] - sums[:, 2]))
                                     + momentum .* (momentum .* sums[:, 5] - 2 * sums[:, 6]);
    // Scores are held within the outermost quantiles, which leaves standard normal ones a variance of 0.96. Adding the
    // rest back also keeps the spread away from zero, if a made-up series has no noise at all.
    real density = std_normal_lpdf(to_vector(standard)) - dot_product(sums[:, 1], log(own[:, 3]))
                   - sum((squares + 0.04 * sums[:, 1]) ./ square(own[:, 3])) / 2;
    if (rows(together) > 0) {
      vector[rows(totals)] variance = 1 + totals[:, 3] .* correlations(together, totals[:, 4]);
      density += std_normal_lpdf(together) - 0.5 * dot_product(totals[:, 1], log(variance) + totals[:, 2] ./ variance);
    }
    return density;
  }

  // Joint paths from the observation model. Each row is one path. The columns are the N series at the first horizon,
  // then at the second, and so on, as they are in `model_rows`, the result of `predicted`.

  // Standard normal errors along each path. Part of each lasts, as an Ornstein-Uhlenbeck process on the ODE's clock,
  // and the rest is new at every step. `lasting` and `fresh` are independent standard normal draws.
  matrix errors_over_time(matrix model_rows, row_vector times, matrix lasting, matrix fresh) {
    int D = rows(lasting);
    int N = cols(lasting) %/% cols(times);
    matrix[D, cols(lasting)] walk = lasting;
    for (h in 2:cols(times)) {
      int before = (h - 1) * N;
      row_vector[N] kept = exp(model_rows[11, before + 1:before + N] * (log1p(times[h - 1]) - log1p(times[h])));
      walk[:, before + 1:before + N] = rep_matrix(kept, D) .* walk[:, before - N + 1:before]
                                       + rep_matrix(sqrt(1 - square(kept)), D) .* lasting[:, before + 1:before + N];
    }
    return rep_matrix(sqrt(model_rows[10]), D) .* walk + rep_matrix(sqrt(1 - model_rows[10]), D) .* fresh;
  }

  // The series' own errors mixed with errors that they all share. `correlation`, `lasting` and `fresh` are
  // paths x horizons.
  matrix errors_together(matrix own, matrix model_rows, row_vector times, matrix correlation, matrix lasting,
                         matrix fresh) {
    int H = cols(times);
    int N = cols(own) %/% H;
    array[N * H] int horizon;
    for (h in 1:H) {
      horizon[(h - 1) * N + 1:h * N] = rep_array(h, N);
    }
    return sqrt(1 - correlation)[:, horizon] .* own
           + sqrt(correlation)[:, horizon] .* errors_over_time(model_rows, times, lasting[:, horizon], fresh[:, horizon]);
  }

  // The values that standard normal errors stand for, once they are adjusted by the update.
  //   bias, momentum, spread: paths x series. sizes, level: for each column, from `window_inputs`.
  //   length: for each column, its period's length over the usual one.
  // Between its quantiles, and beyond them, log(1 + count) is linear in the score.
  matrix path_values(matrix errors, matrix model_rows, matrix bias, matrix momentum, matrix spread, row_vector sizes,
                     row_vector level, row_vector length, int counts, real ceiling) {
    int D = rows(errors);
    int N = cols(bias);
    int n = cols(errors);
    vector[9] knots = knot_scores();
    matrix[8, n] slopes = (model_rows[2:9] - model_rows[1:8]) ./ rep_matrix(knots[2:9] - knots[1:8], n);
    matrix[D, n] score = to_matrix(rep_matrix(to_vector(bias), n %/% N), D, n)
                         + to_matrix(rep_matrix(to_vector(spread), n %/% N), D, n) .* errors
                         + to_matrix(rep_matrix(to_vector(momentum), n %/% N), D, n)
                           .* rep_matrix(forecast_change(model_rows), D);
    matrix[D, n] logs = rep_matrix(level + model_rows[1], D) + rep_matrix(slopes[1], D) .* (score - knots[1]);
    for (k in 2:8) {
      logs += rep_matrix(slopes[k] - slopes[k - 1], D) .* fmax(score - knots[k], 0);
    }
    matrix[D, n] value = rep_matrix(sizes, D) .* fmax(expm1(fmin(logs, 30)), 0);
    if (ceiling > 0) {
      value = ceiling * fmin(value ./ (1 + value), 0.9999);
    }
    return counts ? round(value .* rep_matrix(length, D)) : value;
  }
}
data {
  int<lower=0> n_times;  // rows: every period from the first to the last, with or without a value
  int<lower=1> n_series;  // series of one kind, such as regions. They inform one another
  int<lower=0> horizon;  // periods to forecast, from 1 to 52
  real period;  // in days: 1, 7, or 365.2425 / 12 for months
  // The date of each row and then of each period to forecast, in days from 1 January 1970. A month's is the first day
  // of the next month.
  vector[n_times + horizon] day;
  matrix[n_times, n_series] y;  // each period's own value, not a running total, or -1 if it is missing
  int<lower=0, upper=1> counts;  // 1 for counts, and 0 for rates, percentages and concentrations
  real<lower=0> ceiling;  // what the values cannot pass, such as 100 for percentages, or 0 for no limit
  int<lower=0, upper=1> save_network;  // 1 to write out the network's own results as well, and usually 0

  // These are in forecaster.weights.json.
  array[6] int<lower=1> shape;  // the sizes of the network's layers
  int<lower=1> n_networks;  // draws of the weights, from the posterior of training
  int<lower=1> n_weights;
  array[n_networks] vector[n_weights] weights;  // in units of 1 / 2048
}
transformed data {
  int N = n_series;
  int H = horizon;
  if (H < 1 || H > 52) {
    reject("The horizon must be from 1 to 52, but it is ", H, ".");
  }
  if (period != 1 && period != 7 && !(abs(period - 365.2425 / 12) < 0.01)) {
    reject("The period must be 1, 7 or 365.2425 / 12 days, but it is ", period, ".");
  }
  for (t in 2:n_times + H) {
    if (!(abs(day[t] - day[t - 1] - period) <= (period > 7 ? 2.5 : 0))) {
      reject("day[", t, "] is not one period after day[", t - 1, "]. Give every period a row, with -1 if it has no value.");
    }
  }
  if (day[1] < -200000 || day[n_times + H] > 100000) {
    reject("day must count days from 1 January 1970, but it starts at ", day[1], ".");
  }
  for (n in 1:N) {
    for (t in 1:n_times) {
      if (!(y[t, n] >= 0 || y[t, n] == -1) || is_inf(y[t, n])) {
        reject("Series ", n, " is ", y[t, n], " in row ", t, ". A value must be 0 or more, or -1 if it is missing.");
      }
      if (counts && y[t, n] != round(y[t, n])) {
        reject("Series ", n, " is ", y[t, n], " in row ", t, ", which is not a count. Set counts to 0.");
      }
      if (ceiling > 0 && y[t, n] > ceiling) {
        reject("Series ", n, " is ", y[t, n], " in row ", t, ", which is above the ceiling of ", ceiling, ".");
      }
    }
  }

  // Only the latest T rows are within the network's reach.
  real steps = steps_in_block(period);
  int T = min(n_times, steps_in_block(period) * blocks_in_window(period) + 144);
  matrix[T, N] recent = y[n_times - T + 1:n_times];
  for (n in 1:N) {
    int n_seen = 0;
    int silence = T;
    for (t in 1:T) {
      if (recent[t, n] >= 0) {
        silence = T - t;
        n_seen += 1;
      }
    }
    if (n_seen < 3) {
      reject("Series ", n, " has fewer than 3 recent values, which is too few to forecast.");
    }
    if (silence > 13 * steps) {
      reject("Series ", n, " has no value in its last ", silence, " rows. Forecast it alone, without them.");
    }
  }
  vector[T] ends = day[n_times - T + 1:n_times];
  matrix[T, N] scaled = unbounded(recent, ends, period, counts, ceiling);
  matrix[T, N] others = others_average(scaled, counts, rep_row_vector(1, N));
  matrix[T, 1] no_companion = rep_matrix(-1, T, 1);

  // The forecast from the last row, for one series at a time, which keeps the memory small.
  array[H] int ahead = linspaced_int_array(H, 1, H);
  row_vector[H] times = to_row_vector(ahead) / steps;
  array[n_networks] matrix[11, N * H] model_rows;
  row_vector[N * H] sizes;
  row_vector[N * H] level;
  for (n in 1:N) {
    array[H] int columns = linspaced_int_array(H, n, n + N * (H - 1));
    matrix[1, 2 + shape[1] + shape[5] * H] inputs = panel_inputs(
        scaled[:, n:n], others[:, n:n], no_companion, ends, {T}, period, 1, counts, N - 1, ahead);
    sizes[columns] = rep_row_vector(inputs[1, 1], H);
    level[columns] = rep_row_vector(inputs[1, 2], H);
    for (k in 1:n_networks) {
      model_rows[k, :, columns] = predicted(inputs, times, weights[k] / 2048, shape, 1, 4);
    }
  }
  row_vector[N * H] lengths = to_row_vector(rep_matrix(tail(relative_lengths(day, period), H)', N));

  // The network's errors from earlier origins, which are all that the update learns from.
  array[size(earlier_origins(T, period))] int origins = earlier_origins(T, period);
  array[5] int scored = scored_horizons(period);
  int n_scored = 5 * size(origins);
  matrix[5, N * n_scored] errors;
  for (n in 1:N) {
    matrix[size(origins), 2 + shape[1] + shape[5] * 5] inputs = panel_inputs(
        scaled[:, n:n], others[:, n:n], no_companion, ends, origins, period, 1, counts, N - 1, scored);
    matrix[11, n_scored] average = rep_matrix(0, 11, n_scored);
    for (k in 1:n_networks) {
      average += predicted(inputs, to_row_vector(scored) / steps, weights[k] / 2048, shape, 1, 4) / n_networks;
    }
    errors[:, linspaced_int_array(n_scored, n, n + N * (n_scored - 1))] = past_errors(
        scaled[:, n:n], origins, period, counts, average, inputs[:, 1], inputs[:, 2]);
  }
  matrix[N, 6] sums = error_sums(errors, N);
  matrix[n_scored, 4] totals = total_errors(errors, N, period);
}
parameters {
  matrix[N, 3] standard;
  vector[N > 1 ? 2 : 0] together;
}
model {
  target += update_log_density(standard, together, sums, totals);
}
generated quantities {
  matrix[H, N] y_forecast;  // one joint path of all the series
  {
    matrix[11, N * H] chosen = model_rows[discrete_range_rng(1, n_networks)];
    matrix[3, N] adjusted = adjustments(standard)';
    array[2] matrix[1, N * H] own;
    array[2] matrix[1, H] shared;
    for (i in 1:2) {
      own[i] = [to_row_vector(normal_rng(zeros_vector(N * H), 1))];
      shared[i] = [to_row_vector(normal_rng(zeros_vector(H), 1))];
    }
    matrix[1, N * H] path = errors_over_time(chosen, times, own[1], own[2]);
    if (N > 1) {
      path = errors_together(path, chosen, times, [correlations(together, linspaced_vector(H, 1, H))'], shared[1], shared[2]);
    }
    y_forecast = to_matrix(path_values(path, chosen, adjusted[1:1], adjusted[2:2], adjusted[3:3], sizes, level, lengths,
                                       counts, ceiling), N, H)';
  }
  vector[H] y_total = y_forecast * rep_vector(1, N);  // their sum

  // With save_network: the results of `predicted`, `error_sums` and `total_errors`.
  array[save_network * n_networks] matrix[11, N * H] network_rows = model_rows[1:save_network * n_networks];
  array[save_network] matrix[N, 6] network_sums = rep_array(sums, save_network);
  array[save_network] matrix[n_scored, 4] network_totals = rep_array(totals, save_network);
}
