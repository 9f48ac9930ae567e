"""What blank cells and absent rows mean: missing reports, zeros, or periods that the next value covers."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnode_stan.arrays import Floats, Integers
from bnode_stan.data.frame import (
    SERIES,
    TIME,
    below,
    key_columns,
    reported,
    series_rows,
    since,
    value_columns,
)
from bnode_stan.data.periods import with_stated_spans
from bnode_stan.data.spacing import Spacing, elapsed, finest_spacing, spacing
from bnode_stan.reading.limits import check_size
from bnode_stan.reading.meaning import rhythm
from bnode_stan.wording import moment, quoted

Gaps = Literal["missing", "zero", "accumulate"]
MEANINGS: tuple[Gaps, ...] = ("missing", "zero", "accumulate")

_REMEDY = (
    "Say what the gaps mean: --gaps accumulate if the next value covers them, "
    "--gaps zero if there were no cases, or --gaps missing if they are unknown."
)


def doubt_about_gaps(frame: pd.DataFrame, name: str) -> str | None:
    """Why the column's gaps cannot be taken for missing reports, and the remedy; or None if they can."""
    step, values = finest_spacing(frame[TIME]), frame[name].to_numpy()
    # A table that writes a 0 or a `<5` anywhere has a way to show that there were no cases.
    shows_zeros = bool((values == 0).any()) or below(name) in frame
    alone = value_columns(frame) == [name] and reported(frame, name).mean() < 0.5
    for label, rows, places in _reports(frame, name, step):
        column = quoted(name) + (f" in {quoted(label)}" if label else "")
        own, times = values[rows], frame[TIME].array[rows]
        idle = _habitually_idle(places, own, step)
        if idle.any():
            return (
                f"{column} is often 0 between large counts, as at {moment(times[idle][-1])}, "
                f"so those zeros may be gaps in reporting. {_REMEDY}"
            )
        if _own_period(frame, name, rows, places):
            continue
        if not shows_zeros and rhythm.zeros_left_out(places, own):
            return f"{column} has small counts and many gaps, but never a 0. {_REMEDY}"
        if alone and len(rows) >= 5 and np.mean(np.diff(places) == 1) < 0.2:
            return f"{column} is blank in most rows, so each value may cover more than its own. {_REMEDY}"
        exact = ~np.isnan(own)
        if (last := rhythm.grows_with_gap(places[exact], own[exact])) is not None:
            return (
                f"{column} is larger after a gap, as if it covered the gap too: "
                f"{own[exact][last]:,.10g} at {moment(times[exact][last])} follows "
                f"{own[exact][last - 1]:,.10g} at {moment(times[exact][last - 1])}. {_REMEDY}"
            )
    return None


def own_periods(frame: pd.DataFrame, name: str) -> pd.Series | None:
    """The column's `_since`, if some series keeps a longer period than the rows do, like weeks on daily rows."""
    starts = None
    for _, rows, places in _reports(frame, name, spacing(frame[TIME])):
        if period := _own_period(frame, name, rows, places):
            starts = frame[TIME].where(np.zeros(len(frame), dtype=bool)) if starts is None else starts
            starts.iloc[rows] = period.shift(pd.Index(frame[TIME].iloc[rows]), -1).to_numpy()
    return starts


def idle_rows(frame: pd.DataFrame, name: str, *, lone: bool) -> np.ndarray:
    """The rows whose 0 stands for no report. `lone` also takes those that are no part of a habit."""
    step, idle = finest_spacing(frame[TIME]), np.zeros(len(frame), dtype=bool)
    for _, rows, places in _reports(frame, name, step):
        values = frame[name].to_numpy()[rows]
        idle[rows] = (
            rhythm.idle_zeros(places, values, step.name == "daily", lone=True)
            if lone
            else _habitually_idle(places, values, step)
        )
    return idle


def with_absent_rows(frame: pd.DataFrame, calendar: pd.Series | None = None) -> pd.DataFrame:
    """The frame with a blank row for each period that a series skips, or that it lacks of a calendar's times."""
    step = finest_spacing(frame[TIME] if calendar is None else calendar)
    keys = frame[key_columns(frame)]
    times = keys.groupby(keys.get(SERIES, np.zeros(len(keys))))[TIME]
    following = times.shift(-1)
    # Each run of absent rows is counted off from a row that is there.
    runs = [(keys, _periods(keys[TIME], following.fillna(keys[TIME]), step) - 1, 1)]
    if calendar is not None:
        firsts, lasts = keys.loc[times.idxmin()], keys.loc[times.idxmax()]
        runs.append((firsts, _periods(calendar.to_numpy().min(), firsts[TIME], step), -1))
        runs.append((lasts, _periods(lasts[TIME], calendar.to_numpy().max(), step), 1))
    check_size(rows=len(frame) + sum(int(sizes.clip(0).sum()) for _, sizes, _ in runs))
    added = []
    for rows, sizes, direction in runs:
        copies = rows.loc[rows.index.repeat(sizes.clip(0))]
        steps = np.asarray(direction * (copies.groupby(level=0).cumcount() + 1))
        added.append(copies.assign(**{TIME: step.shift(pd.Index(copies[TIME]), steps)}))
    return pd.concat([frame, *added]).sort_values(key_columns(frame), ignore_index=True)


def accumulated(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """The frame in which each value of the column follows on from the one before. It must have its absent rows."""
    step = spacing(frame[TIME])
    starts = frame[TIME].where(np.zeros(len(frame), dtype=bool))
    every = series_rows(frame)
    for label, rows, places in _reports(frame, name, step):
        times = pd.Index(frame[TIME].iloc[rows])
        blanks = int(np.searchsorted(every[label], rows[0]))
        reach = _first_reach(np.diff(places), frame[name].to_numpy()[rows], blanks)
        starts.iloc[rows] = step.shift(times[:1], -reach).append(times[:-1]).to_numpy()
    stated = frame.get(since(name), starts).fillna(starts)
    return with_stated_spans(frame.assign(**{since(name): stated}), name, step)


def _first_reach(gaps: Integers, values: Floats, blanks: int) -> int:
    """How many periods the first value covers. The table may begin anywhere, so its size has to tell."""
    choices = np.array([blanks + 1, 1, *gaps[:7]])
    rate = np.nan_to_num(values[1:8]).sum() / max(gaps[:7].sum(), 1)
    misfit = np.abs(np.log((np.nan_to_num(values[0]) + 1) / (rate * choices + 1)))
    return int(choices[np.argmax(misfit <= misfit.min() + 0.3)])


def _reports(frame: pd.DataFrame, name: str, step: Spacing) -> Iterator[tuple[str, Integers, Integers]]:
    """For each series with values: its name, the rows that hold them, and their times in whole periods."""
    corrections = frame[name].to_numpy() < 0
    seen, times = reported(frame, name) & ~corrections, frame[TIME].to_numpy()
    for label, own in series_rows(frame).items():
        if len(rows := own[seen[own]]):
            gaps = np.maximum(_periods(times[rows[:-1]], times[rows[1:]], step), 1)
            yield label, rows, np.append(0, np.cumsum(gaps))


def _periods(earlier: ArrayLike, later: ArrayLike, step: Spacing) -> Integers:
    return np.round(elapsed(earlier, later) / step.length).astype(int)


def _own_period(frame: pd.DataFrame, name: str, rows: Integers, places: Integers) -> Spacing | None:
    """The period of reports that are never in neighbouring rows, and mostly the same distance apart."""
    gaps = np.diff(places)
    if len(gaps) < 2 or gaps.min() == 1:
        return None
    usual = np.median(gaps)
    alike = np.abs(gaps / usual - 1) < 0.15
    # A few rare cases, or a few missing reports, may lie evenly by chance.
    enough = len(gaps) >= 5 or (usual > 3 and frame[name].iloc[rows].median() >= 10)
    even = enough and alike.mean() >= 0.7 and gaps.min() > 0.6 * usual
    return spacing(frame[TIME].iloc[rows]) if even else None


def _habitually_idle(places: Integers, values: Floats, step: Spacing) -> np.ndarray:
    """The idle zeros, if they matter: they are a tenth of all the periods, or of the latest ones."""
    idle = rhythm.idle_zeros(places, values, step.name == "daily", lone=False)
    matter = max(idle.mean(), idle[places > places[-1] - rhythm.RECENT].mean()) >= 0.1
    return idle if matter else np.zeros_like(idle)
