"""From a tidy frame to a panel, whose rows are single periods with none left out."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats, Integers
from bnode_stan.data.frame import SERIES, TIME, below, reported, since
from bnode_stan.data.periods import Spans, last_period, single_spans, spans, spans_after
from bnode_stan.data.spacing import Spacing, elapsed, spacing
from bnode_stan.errors import InputError
from bnode_stan.pretrained.model import CEILINGS, Forecaster
from bnode_stan.pretrained.panel import DAY, MONTH, WEEK, Panel, steps_in_block, window_length
from bnode_stan.wording import counted, moment, quoted

LEAST_VALUES = 3
LONGEST_SILENCE = 13  # blocks, which is the most that training shows the network
EARLIEST_ORIGIN = 144  # steps back, as in `earlier_origins` of hindsight.stan
_MOST_CELLS = 20_000_000


@dataclass(frozen=True)
class Laid:
    """A table as the network reads it.

    Attributes
    ----------
    times, names
        Of the panel's rows and columns. A lone series without a name has the empty string.
    censored
        The cells that hold half of a limit, in place of a value such as `<5`.
    left_out
        For each series that cannot be forecast, the reason.
    """

    panel: Panel
    times: pd.Index
    names: pd.Index
    step: Spacing
    censored: np.ndarray
    left_out: dict[str, str]

    def future(self, horizon: int) -> Spans:
        return spans_after(self.times[-1:], horizon, self.step)

    def beside(self, other: "Laid") -> "Laid":
        """With another column of the same table as its companion."""
        values = pd.DataFrame(other.panel.values, other.times, other.names).reindex(
            self.times, columns=self.names
        )
        return replace(self, panel=replace(self.panel, companion=values.to_numpy()))

    def relative_lengths(self, periods: Spans) -> Floats:
        """Each period's length over the usual one. Only months differ, and only where the network has dates."""
        varies = self.step.months and self.panel.dated
        return periods.lengths / self.step.length if varies else np.ones(len(periods.times))


def laid_out(
    model: Forecaster,
    frame: pd.DataFrame,
    *,
    last: pd.Index | None = None,
    whole_past: bool = False,
    least: int = LEAST_VALUES,
) -> Laid:
    """For a settled forecaster and its frame. Unless `whole_past`, rows older than the network reads are dropped.

    `last` is the time of the last row, by default that of the last value. A series needs the `least` values.
    """
    name, step = model.value, spacing(frame[TIME])
    period, dated = _period(step, frame[TIME].dtype.kind == "M")
    if not reported(frame, name).any():
        raise InputError(f"{quoted(name)} has no values.")
    last = last_period(frame, [name], step) if last is None else last
    labels, names = pd.factorize(frame.get(SERIES, pd.Series("", frame.index)), sort=True)
    most = _MOST_CELLS // len(names) if whole_past else window_length(period) + EARLIEST_ORIGIN

    rows, back, values = _spread(frame, name, step, last, most)
    times = step.shift(last.repeat(back.max() + 1), np.arange(-back.max(), 1))
    periods = single_spans(times, step)
    if since(name) in frame:
        values = values * periods.lengths[-1 - back] / spans(frame, name, step).lengths[rows]
    # Several measurements in one period are averaged.
    sums, numbers, limits = np.zeros((3, len(times), len(names)))
    for table, added in (sums, values), (numbers, 1), (limits, frame[name].isna().to_numpy()[rows]):
        np.add.at(table, (-1 - back, labels[rows]), added)
    table = np.where(numbers > 0, sums / np.maximum(numbers, 1), np.nan)

    left_out = _unusable(numbers > 0, names, times, np.inf if whole_past else steps_in_block(period), least)
    kept = ~names.isin(list(left_out))
    if not kept.any():
        label, reason = next(iter(left_out.items()))
        raise InputError(f"{quoted(label or name)} {reason}.")
    ends = elapsed(np.datetime64("1970-01-01"), periods.ends) if dated else period * np.arange(len(times))
    if dated and not step.months:
        ends = ends[-1] + period * np.arange(1.0 - len(times), 1)
    ceiling = CEILINGS.get(str(model.kind), 0.0)
    panel = Panel(
        table[:, kept], np.asarray(ends, dtype=float), period, model.kind == "counts", dated, ceiling=ceiling
    )
    return Laid(panel, times, names[kept], step, limits[:, kept] > 0, left_out)


def _period(step: Spacing, has_dates: bool) -> tuple[float, bool]:
    """The period that the network is told, in days, and whether it may use the calendar."""
    if not has_dates or step.length < DAY:
        return WEEK, False
    if step.length > 4.1 * MONTH:  # too few periods in a year to show its seasons
        return MONTH, False
    return step.months * MONTH or step.length, True


def _spread(
    frame: pd.DataFrame, name: str, step: Spacing, last: pd.Index, most: int
) -> tuple[Integers, Integers, Floats]:
    """For each period that a value covers: the value's row, how far the period is before the last, and the value."""
    covered = spans(frame, name, step)
    values = frame[name].fillna(frame.get(below(name), np.nan) / 2).to_numpy()
    latest = np.round(elapsed(covered.ends, single_spans(last, step).ends.to_numpy()) / step.length)
    lengths = np.minimum(np.maximum(np.round(covered.lengths / step.length), 1), most - latest)
    lengths = np.where(np.isnan(values), 0, lengths.clip(0)).astype(int)
    rows = np.repeat(np.arange(len(frame)), lengths)
    within = np.arange(len(rows)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return rows, (latest[rows] + within).astype(int), values[rows]


def _unusable(seen: np.ndarray, names: pd.Index, times: pd.Index, block: float, least: int) -> dict[str, str]:
    reasons = {}
    for name, count, silence in zip(names, seen.sum(axis=0), seen[::-1].argmax(axis=0), strict=True):
        if silence > LONGEST_SILENCE * block:
            reasons[name] = (
                f"has no value since {moment(times[-1 - silence])}. --apart forecasts it from there"
            )
        elif count < least:
            reasons[name] = f"has {counted(count, 'recent value')}, and a forecast needs {least}"
    return reasons
