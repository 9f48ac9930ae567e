// A chain ladder that mishaps cannot move. For one age, `before` has each series' value in each earlier vintage, and
// `after` the same value one vintage later. Both are vintages x series, in counts, and 0 where either is unknown.
// Each row of `phases` weighs the vintages of one weekday, the recent ones most. Weekly data have a single row.
functions {
  // phases x series: the ratio of `part` to `after`. Each weekday is drawn towards all weekdays, and each series
  // towards all series. With nothing to go by, it is `otherwise`.
  matrix pooled_ratio(matrix part, matrix after, matrix worth, matrix phases, real otherwise) {
    int P = rows(phases);
    vector[cols(after)] ones = rep_vector(1, cols(after));
    matrix[P, cols(after)] top = phases * (worth .* part);
    matrix[P, cols(after)] bottom = phases * (worth .* after);
    real overall = (sum(top) + 0.01 * otherwise) / (sum(bottom) + 0.01);
    // In logs, so that a weekday on which nothing is ever reported keeps a ratio near zero.
    vector[P] by_phase = overall * ((top * ones / (overall + 1e-12) + 0.01) ./ (bottom * ones + 0.01))
                                   .^ (1 - 0.5 / (bottom * ones + 0.5));
    row_vector[cols(after)] own = (rep_row_vector(1, P) * top - by_phase' * bottom) ./ (rep_row_vector(1, P) * bottom + 4);
    return by_phase * fmax(1 + own / (mean(by_phase) + 1e-9), 0);
  }

  // phases x series: the share of `after` that was already there. A value that departs from it by more than the
  // others do, or by over 15%, is drawn in, and the share is found again.
  matrix kept_share(matrix before, matrix after, matrix worth, matrix phases) {
    matrix[rows(after), cols(after)] weight = rep_matrix((rep_row_vector(1, rows(phases)) * phases)', cols(after)) .* worth;
    matrix[rows(after), cols(after)] tamed = before;
    matrix[rows(phases), cols(after)] kept = pooled_ratio(before, after, worth, phases, 1);
    for (pass in 1:2) {
      matrix[rows(after), cols(after)] expected = after .* (fmin(1e100 * phases', 1) * kept);
      real usual = sum(weight .* abs(tamed - expected)) / (sum(weight .* after) + 1e-9);
      matrix[rows(after), cols(after)] reach = fmin(2 * usual, 0.15) * expected + 1;
      tamed = fmin(fmax(before, expected - reach), expected + reach);
      kept = pooled_ratio(tamed, after, worth, phases, 1);
    }
    return kept;
  }

  // Two of ages x series: the share of the final value that the latest vintage holds, and the share that has still to
  // change, up or down. A value ages by `stride` from one vintage to the next.
  array[] matrix completeness(array[] matrix before, array[] matrix after, matrix phases, int stride) {
    int A = size(after);
    int P = rows(phases);
    int S = cols(after[1]);
    array[P] int tomorrow;
    array[A + stride] matrix[P, S] held = rep_array(rep_matrix(1, P, S), A + stride);
    array[A + stride] matrix[P, S] settled = held;
    array[2] matrix[A, S] found;
    for (p in 1:P) {
      tomorrow[p] = (p + P - 2) % P + 1;
    }
    for (back in 1:A) {
      int a = A + 1 - back;
      // A large count is worth one observation of the delay, however large it is, and a small count less.
      matrix[rows(after[a]), S] worth = inv(fmax(before[a], after[a]) + 25);
      held[a] = kept_share(before[a], after[a], worth, phases) .* held[a + stride][tomorrow];
      settled[a] = fmax(1 - pooled_ratio(abs(after[a] - before[a]), after[a], worth, phases, 0), 0)
                   .* settled[a + stride][tomorrow];
      found[1, a] = held[a, 1];
      found[2, a] = 1 - settled[a, 1];
    }
    return found;
  }
}
