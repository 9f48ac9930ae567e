"""Signs, in one series of counts, that its gaps are not simply missing reports.

Each function takes `places`, the rows' times as whole numbers of periods, and the values in those rows.
"""

import numpy as np

from bnode_stan.arrays import Floats, Integers

RECENT = 28  # periods, over which a new habit of reporting is looked for
# In nats: how unlikely it is that a report's cases would all fall in the last period of its gap.
_UNLIKELY, _IMPOSSIBLE = 6.0, 25.0
_LONGEST_BREAK = 7  # periods
_HABIT = 4  # times in a row


def zeros_left_out(places: Integers, values: Floats) -> bool:
    """Whether no count is 0, though many gaps lie beside counts so small that some must have been."""
    absent = np.diff(places) - 1
    beside_small = np.fmin(values[:-1], values[1:]) <= 2
    gaps = absent > 0
    return bool(
        np.nanmin(values) == 1
        and (values == 1).sum() >= 2
        and (gaps & beside_small).sum() >= max(3, gaps.sum() / 2)
        and absent[beside_small].sum() >= 0.1 * (places[-1] - places[0])
    )


def grows_with_gap(places: Integers, values: Floats) -> int | None:
    """If counts are larger in proportion to the gap before them, the index of one that shows it best.

    From one count to the next, the change in its log is regressed on the change in the log of its gap. The slope
    is near 1 where counts build up over gaps, and near 0 where the reports in the gaps are lost.
    """
    gaps = np.diff(places)
    if len(gaps) < 4 or np.ptp(gaps) == 0:
        return None
    change = np.diff(np.log(values + 0.5))
    change = (change - _steady(change / gaps) * gaps)[1:]
    stretch = np.diff(np.log(gaps))
    counting = 1 / (values[2:] + 0.5) + 1 / (values[1:-1] + 0.5)
    repeated = (gaps[1:] > 2) & (np.abs(stretch) < 0.15)
    scheduled = np.append(repeated, False) | np.append(False, repeated)
    # Nothing can be told from a 0, or across a break so long that the epidemic has moved on.
    short = scheduled | (gaps <= _LONGEST_BREAK)
    telling = (values[2:] * values[1:-1] > 0) & short[1:] & short[:-1]
    latest = places[2:] >= min(places[-1] - RECENT, places[max(len(places) - 12, 0)])
    for rows in (np.ones(len(stretch), dtype=bool), latest):
        moved, level = rows & telling & (stretch != 0), rows & (stretch == 0)
        if not moved.any():
            continue
        misses = change[level] if level.sum() >= 4 else (change - stretch)[rows]
        scatter = np.quantile(np.abs(misses), 0.8) / 1.28
        weights = (stretch**2 / np.maximum(scatter**2 + 0.05**2, counting))[moved]
        slope = np.average(np.clip(change[moved] / stretch[moved], -1, 2), weights=weights)
        habit = ((gaps > 1) & short)[1:][rows].sum() >= max(3, rows.sum() / 7)
        # A lone gap needs far more evidence than a habit of them, or than what may be the start of one.
        likely = habit or scheduled[1:][rows].any() or 2 < gaps[-1] <= _LONGEST_BREAK
        least_slope, least_score = (0.45, 2.7) if likely else (0.7, 6)
        if slope > least_slope and slope * np.sqrt(weights.sum()) > least_score:
            return int(np.argmax(np.where(moved, change * np.sign(stretch), -np.inf))) + 2
    return None


def idle_zeros(places: Integers, values: Floats, daily: bool, *, lone: bool) -> np.ndarray:
    """Which zeros stand for no report: those that come by habit, as at weekends, between counts too large for them.

    With `lone`, also any zero that the counts on both sides rule out.
    """
    counts = np.flatnonzero(values > 0)
    if len(counts) < 2 or not (values == 0).any():
        return np.zeros(len(values), dtype=bool)
    at, gaps = places[counts[1:]], np.diff(places[counts])
    before, after = values[counts[:-1]], values[counts[1:]]
    surprise = np.minimum(after, before * gaps) * np.log(gaps)
    silent = _habitual(at, gaps, gaps, surprise)
    if daily:
        silent |= _habitual(at, gaps, np.full(len(gaps), 7), surprise)
    # Of late there may be no regular habit yet, only several silences, or one with all that it held back.
    late = (surprise > _IMPOSSIBLE) & (at > places[-1] - RECENT) & (np.minimum(before, after) >= 10)
    telling = late if late.sum() >= 3 else late & (2 * after > before * gaps)
    if lone or silent.any() or (gaps[telling] - 1).sum() >= 6:
        silent |= surprise > _IMPOSSIBLE
    # Zeros at either end are idle if those nearby are, unless they go on for longer than any such gap.
    first = silent[:7].any() and places[counts[0]] - places[0] < gaps[:7][silent[:7]].max()
    last = silent[-7:].any() and (
        places[-1] - at[-1] < gaps[-7:][silent[-7:]].max() or values[counts[-1]] > _IMPOSSIBLE * gaps[-1]
    )
    runs = np.concatenate([[first], silent, [last]])
    return np.asarray((values == 0) & runs[np.searchsorted(counts, np.arange(len(values)))])


def _habitual(at: Integers, gaps: Integers, cycle: Integers, surprise: Floats) -> np.ndarray:
    """Which gaps come back, the same length, in several cycles running, and mostly before large counts."""
    order = np.lexsort((at, at % cycle, gaps))
    follows = (np.diff(gaps[order]) == 0) & (np.diff(at[order]) == cycle[order][1:])
    habit = np.empty(len(at), dtype=int)
    habit[order] = np.append(0, np.cumsum(~follows))
    sizes, unlikely = np.bincount(habit), np.bincount(habit, surprise > _UNLIKELY)
    return np.asarray(((unlikely >= _HABIT) & (2 * unlikely > sizes))[habit])


def _steady(slopes: Floats) -> Floats:
    """The growth to expect in each gap: the least of the three before it, if they agree in sign."""
    before = np.lib.stride_tricks.sliding_window_view(np.pad(slopes, (3, 0), mode="edge")[:-1], 3)
    return np.asarray(np.maximum(before.min(axis=1), 0) + np.minimum(before.max(axis=1), 0))
