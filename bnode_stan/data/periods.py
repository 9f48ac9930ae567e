"""The span of time that each value of a tidy frame covers, and the spans of the rows to come.

A count covers one reporting period, or reaches back to the time in its `_since` companion. A row's time is
the end of its period, except that months, quarters and years dated by their first day are dated by their start.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import TIME, reported, since, value_columns
from bnode_stan.data.spacing import Spacing, elapsed, spacing


@dataclass(frozen=True)
class Spans:
    """For each row, its time as the table dates it, and the start and the end of what it covers."""

    times: pd.Index
    starts: pd.Index
    ends: pd.Index

    @property
    def lengths(self) -> Floats:
        """In days for dates, and otherwise in the times' own units."""
        return elapsed(self.starts, self.ends)


def period_ends(times: pd.Index, step: Spacing) -> pd.Index:
    """When the periods with these times end."""
    return step.shift(times, 1) if step.anchor == "start" else times


def single_spans(times: pd.Index, step: Spacing) -> Spans:
    """One period at each time."""
    return Spans(times, period_ends(step.shift(times, -1), step), period_ends(times, step))


def spans(frame: pd.DataFrame, column: str, step: Spacing | None = None) -> Spans:
    """What the column covers in each of the frame's rows. `step` is by default the spacing of those rows."""
    step = step or spacing(frame[TIME])
    times = pd.Index(frame[TIME])
    return Spans(times, period_ends(follows_on(frame, column, step), step), period_ends(times, step))


def future_spans(frame: pd.DataFrame, horizon: int) -> Spans:
    """The `horizon` periods after the frame's last value, dated as the frame dates its own."""
    step = spacing(frame[TIME])
    return spans_after(last_period(frame, value_columns(frame), step), horizon, step)


def last_period(frame: pd.DataFrame, columns: Iterable[str], step: Spacing) -> pd.Index:
    """The time of the period in which the columns' last value falls, even if it covers only a first part of it."""
    rows = {column: frame[reported(frame, column)].nlargest(1, TIME) for column in columns}
    column = max((name for name in rows if len(rows[name])), key=lambda name: rows[name][TIME].iloc[0])
    last, whole = pd.Index(rows[column][TIME]), step.shift(follows_on(rows[column], column, step), 1)
    return whole if step.regular and elapsed(last, whole)[0] > 0.02 * step.length else last


def spans_after(time: pd.Index, horizon: int, step: Spacing) -> Spans:
    """The `horizon` periods after the one with this time."""
    return single_spans(step.shift(time.repeat(horizon), np.arange(1, horizon + 1)), step)


def periods_covered(frame: pd.DataFrame, column: str, step: Spacing | None = None) -> Floats:
    """The length of each row's span in periods of average length. A count divided by this is a rate."""
    step = step or spacing(frame[TIME])
    return spans(frame, column, step).lengths / step.length


def spans_several(frame: pd.DataFrame, column: str) -> np.ndarray:
    """Which rows hold a value that covers more than one period."""
    return np.asarray(reported(frame, column) & (periods_covered(frame, column) > 1.5))


def with_stated_spans(frame: pd.DataFrame, column: str, step: Spacing | None = None) -> pd.DataFrame:
    """The frame with the start of every value of the column written out, so that nothing is left to infer."""
    starts = pd.Series(follows_on(frame, column, step or spacing(frame[TIME])), index=frame.index)
    return frame.assign(**{since(column): starts.where(reported(frame, column))})


def cut(frame: pd.DataFrame, keep: "np.ndarray | pd.Series[bool]") -> pd.DataFrame:
    """Some of the rows, whose values cover what they did, even if those rows alone are spaced otherwise."""
    step, part = spacing(frame[TIME]), frame[keep].reset_index(drop=True)
    if spacing(part[TIME]).name != step.name:
        for column in value_columns(part):
            part = with_stated_spans(part, column, step)
    return part


def follows_on(frame: pd.DataFrame, column: str, step: Spacing) -> pd.Index:
    """The time of the period that each value follows on from."""
    usual = step.shift(pd.Index(frame[TIME]), -1)
    if since(column) not in frame:
        return usual
    stated = frame[since(column)]
    return usual.where(stated.isna().to_numpy(), stated.to_numpy())
