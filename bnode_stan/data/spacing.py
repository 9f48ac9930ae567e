"""The reporting period of a series of times, and steps of it along the calendar."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnode_stan.arrays import Floats, Integers

Anchor = Literal["day", "start", "end"]

DAYS_IN_MONTH = 365.25 / 12
_NAMES = {
    (1, "days"): "daily",
    (7, "days"): "weekly",
    (1, "hours"): "hourly",
    (1, "months"): "monthly",
    (3, "months"): "quarterly",
    (12, "months"): "yearly",
}
# A share of the gaps that may be off the grid, as when a holiday moves one weekly report by a day.
_OFF_GRID = 0.2


@dataclass(frozen=True)
class Spacing:
    """One reporting period. `length` is in days for dates, and in the numbers' own units otherwise."""

    name: str
    length: float
    months: int = 0
    """The period in calendar months, or 0 where it has a fixed length."""
    anchor: Anchor = "day"
    """Whether a period of months is dated by its first day, by its last, or by some other day of a month."""
    regular: bool = True
    """False where the times lie on no grid, so that `length` is only their median gap."""

    def shift(self, times: pd.Index, steps: int | Integers) -> pd.Index:
        """The times `steps` periods later, or earlier if it is negative: one number, or one for each time."""
        if not isinstance(times, pd.DatetimeIndex):
            moved = times.to_numpy(dtype=float) + steps * self.length
            size = max(float(np.abs(moved).max(initial=0)), self.length)
            rounded: pd.Index = pd.Index(np.round(moved, 13 - int(np.ceil(np.log10(size)))), name=times.name)
            return rounded + 0.0  # No negative zero.
        if not self.months:
            return pd.DatetimeIndex(
                times + np.timedelta64(round(self.length * 86_400e6), "us") * np.asarray(steps)
            )
        months = times.to_numpy().astype("M8[M]") + self.months * np.asarray(steps)
        firsts = pd.DatetimeIndex(months, name=times.name).as_unit(times.unit)
        days = firsts.days_in_month if self.anchor == "end" else np.minimum(times.day, firsts.days_in_month)
        into_month = pd.to_timedelta(np.asarray(days) - 1, unit="D") + (times - times.normalize())
        return pd.DatetimeIndex(firsts + into_month)


def elapsed(earlier: ArrayLike, later: ArrayLike) -> Floats:
    """In days for dates, and otherwise in the numbers' own units."""
    gaps = np.asarray(later) - np.asarray(earlier)
    return np.asarray(gaps / np.timedelta64(1, "D") if gaps.dtype.kind == "m" else gaps, dtype=float)


def spacing(times: pd.Series) -> Spacing:
    """The reporting period of dates or numbers, which may repeat or have gaps. A lone time has period 1."""
    distinct = pd.Index(times).dropna().unique().sort_values()
    if not isinstance(distinct, pd.DatetimeIndex):
        values = distinct.to_numpy(dtype=float)
        gaps = np.diff(values)
        step, regular = _step(gaps[gaps > 1e-13 * np.abs(values).max(initial=0)])
        return Spacing(f"every {step:.6g}" if regular else f"about every {step:.3g}", step, regular=regular)
    if len(distinct) > 3 and distinct[:-1].is_month_end.all() and not distinct[-1].is_month_end:
        distinct = distinct[:-1]  # The last period is not over yet.
    at_ends = bool(distinct.is_month_end.all())
    if len(distinct) > 1 and (at_ends or distinct.day.nunique() == 1):
        counts = np.diff((distinct.year * 12 + distinct.month).to_numpy(dtype=float))
        if counts.min() > 0:
            step, regular = _step(counts)
            months = round(step)
            name = _name(months, "months", regular)
            anchor: Anchor = "end" if at_ends else "start" if distinct[0].day == 1 else "day"
            return Spacing(name, months * DAYS_IN_MONTH, months, anchor, regular)
    seconds = np.asarray((distinct[1:] - distinct[:-1]).total_seconds())
    step, regular = _step(seconds / 86_400)
    if (distinct == distinct.normalize()).all():
        step = float(round(step))
    if 28 <= step <= 31 and not regular and distinct.to_period("M").is_unique:
        return Spacing("about monthly", DAYS_IN_MONTH, 1, regular=False)
    name = _name(step, "days", regular) if step >= 1 else _name(round(step * 24, 6), "hours", regular)
    return Spacing(name, step, regular=regular)


def finest_spacing(times: pd.Series) -> Spacing:
    """The period that every gap is a multiple of, however few rows lie that close: a day for Mondays and Fridays.

    Reports that only stray from their day, as around a holiday, keep their usual spacing.
    """
    step, distinct = spacing(times), pd.Index(times).unique().sort_values()
    gaps = elapsed(distinct[:-1], distinct[1:])
    if step.months and step.name != "about monthly":
        whole = gaps[:-1] if step.anchor == "end" and not distinct[-1].is_month_end else gaps
        months = int(np.gcd.reduce(np.round(whole / DAYS_IN_MONTH).astype(int)))
        return Spacing(_name(months, "months", True), months * DAYS_IN_MONTH, months, step.anchor)
    if not len(gaps) or (gaps % 1).any():
        return step
    length = float(np.gcd.reduce(gaps.astype(int)))
    if length == 1 and step.length >= 5 and (gaps < 0.6 * step.length).sum() < 2:
        return step
    return Spacing(_name(length, "days", True) if times.dtype.kind == "M" else f"every {length:g}", length)


def _step(gaps: Floats) -> tuple[float, bool]:
    """The shortest usual gap that the others are multiples of, or else the median, and which it is."""
    if not len(gaps):
        return 1.0, True
    ordered = np.sort(gaps)
    median = float(ordered[(len(ordered) - 1) // 2])
    for candidate in (float(ordered[int(_OFF_GRID * (len(ordered) - 1))]), median):
        multiples = np.round(gaps / candidate)
        # The tolerance admits times printed to three or four digits, such as 0.333, 0.667, 1.
        on_grid = (multiples >= 1) & (np.abs(gaps / candidate - multiples) < 0.02)
        if on_grid.mean() >= 1 - _OFF_GRID:
            return float(f"{gaps[on_grid].sum() / multiples[on_grid].sum():.12g}"), True
    return float(f"{median:.12g}"), False


def _name(count: float, unit: str, regular: bool) -> str:
    name = _NAMES.get((round(count), unit)) if count == round(count) else None
    return ("" if regular else "about ") + (name or f"every {count:.6g} {unit}")
