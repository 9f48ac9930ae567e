"""Running totals as new counts."""

import math
import re

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME, below, series_rows, since
from bnode_stan.data.spacing import spacing
from bnode_stan.errors import InputError
from bnode_stan.reading.column_names import words
from bnode_stan.wording import counted, moment, quoted

_NAMED = re.compile(r"\b(a?[ck]um(ul\w*)?|running|to date|ytd)\b")


def differences(frame: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[str]]:
    """The frame with the running total `name` as counts since the total before, and notes on what is lost."""
    totals = frame[name].to_numpy()
    if (totals < 0).any():
        raise InputError(
            f"{quoted(name)} has negative values, so it is no running total. Leave out --cumulative."
        )
    previous = np.full(len(frame), -1)
    falls = np.zeros(len(frame))
    counts = np.full(len(frame), np.nan)
    unknown_starts = 0
    for rows in series_rows(frame).values():
        known = rows[~np.isnan(totals[rows])]
        if len(known):
            earlier = _earlier_totals(totals[known])
            previous[known] = np.where(earlier < 0, -1, known[earlier])
            falls[known[1:]] = np.maximum(-np.diff(totals[known]), 0)
            counts[known[0]] = 0 if totals[known[0]] == 0 else np.nan
            unknown_starts += totals[known[0]] > 0
    linked = previous >= 0
    counts[linked] = totals[linked] - totals[previous[linked]]
    revised = np.flatnonzero(falls)
    if len(revised) > max(3, np.isfinite(totals).sum() / 4):
        raise InputError(
            f"{quoted(name)} falls {len(revised):,} times, so it is no running total. "
            "Leave out --cumulative, or name the cumulative column with --value."
        )

    notes = [f"{quoted(name)} differenced"]
    if unknown_starts:
        notes.append(f"the first total of {quoted(name)} covers an unknown period, so its count is missing")
    if len(revised):
        largest = revised[falls[revised].argmax()]
        notes.append(
            f"{counted(len(revised), 'downward revision')} of {quoted(name)} left as missing "
            f"(the largest by {falls[largest]:,.10g} at {moment(frame[TIME].iloc[largest])})"
        )
    if below(name) in frame:
        notes.append(
            f"{counted(int(frame[below(name)].count()), 'censored total')} of {quoted(name)} left as missing"
        )
    result = frame.drop(columns=[below(name), since(name)], errors="ignore").assign(**{name: counts})
    starts = _unusual_starts(frame[TIME], previous)
    return (result.assign(**{since(name): starts}) if starts.notna().any() else result), notes


def looks_cumulative(frame: pd.DataFrame, name: str) -> bool:
    """Whether whole numbers hardly ever fall, and rise in the manner of running totals in most series."""
    values = frame[name].to_numpy()
    steps = (frame[name].groupby(frame[SERIES]) if SERIES in frame else frame[name]).diff().dropna()
    rises = int((steps > 0).sum())
    if rises < 4 or (steps < 0).sum() > rises / 15 or (values < 0).any() or (steps % 1).any():
        return False
    if _NAMED.search(" ".join(words(name))):
        return True
    known = [values[rows][values[rows] > 0] for rows in series_rows(frame).values()]
    verdicts = [_rises_like_totals(own) for own in known if (np.diff(own) > 0).sum() >= 5]
    return 2 * sum(verdicts) > len(verdicts)


def _rises_like_totals(values: Floats) -> bool:
    """Counts that grow do so by a steady factor, and scatter. Totals are too smooth, or their growth fades."""
    new = np.maximum(np.diff(values), 0)
    if new.max() > 0.7 * values[-1]:
        return False  # This is a leap from one level to another.
    if new[-2:].mean() >= new.max() / 4 and _scatter(new, 2) < 0.15:
        return False  # Even the rises do not scatter, so a formula made this growth.
    third = len(values) // 3
    early, late = np.log(values[third] / values[0]), np.log(values[-1] / values[-1 - third])
    return bool(late < early / 3 or _scatter(values, 3) < 0.2 * (1 - 5 / len(values)))


def _scatter(values: Floats, order: int) -> float:
    """The variance about a smooth curve, straight or exponential, over that of Poisson counts."""
    level = values[1 : len(values) - order + 1] + 0.5
    straight, logged = np.diff(values, order) ** 2 / level, np.diff(np.log(values + 0.5), order) ** 2 * level
    return float(min(straight.mean(), logged.mean())) / math.comb(2 * order, order)


def _earlier_totals(totals: Floats) -> np.ndarray:
    """For each total, the place of the one to subtract from it, or -1 where its count is unknown.

    A fall is explained by one wrong total where that suffices, and the next count then spans it. Otherwise
    cases were struck off at unknown dates, and counting goes on from the lower total.
    """
    values = totals.tolist()
    earlier = np.full(len(values), -1)
    last = 0
    for i in range(1, len(values)):
        if values[i] >= values[last]:
            earlier[i] = last
        elif values[i] == 0 or (i + 1 < len(values) and values[i + 1] >= values[last]):
            continue
        elif earlier[last] >= 0 and values[i] >= values[earlier[last]]:
            earlier[i], earlier[last] = earlier[last], -1
        last = i
    return earlier


def _unusual_starts(times: pd.Series, previous: np.ndarray) -> pd.Series:
    """The time of the total that each count starts from, where that is not one step earlier."""
    step = spacing(times)
    starts = times.to_numpy()[previous]
    usual = step.shift(pd.Index(times), -1).to_numpy()
    same = np.abs(starts - usual) < 0.02 * step.length if times.dtype.kind == "f" else starts == usual
    return pd.Series(starts, index=times.index).where((previous >= 0) & ~same)
