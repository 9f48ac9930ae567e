"""The reporting period of a series of times, and steps of it along the calendar."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
    anchor: Literal["day", "end"] = "day"
    """Whether a period of months keeps its day of the month or ends with the month."""
    regular: bool = True
    """False where the times lie on no grid, so that `length` is only their median gap."""

    def shift(self, times: pd.Index, steps: int) -> pd.Index:
        """The times `steps` periods later, or earlier if it is negative."""
        if not isinstance(times, pd.DatetimeIndex):
            moved = times.to_numpy(dtype=float) + steps * self.length
            size = max(float(np.abs(moved).max(initial=0)), self.length)
            rounded: pd.Index = pd.Index(np.round(moved, 13 - int(np.ceil(np.log10(size)))), name=times.name)
            return rounded + 0.0  # No negative zero.
        if not self.months:
            return times + pd.Timedelta(microseconds=round(self.length * 86_400e6) * steps)
        later = times + pd.DateOffset(months=self.months * steps)
        return later + pd.offsets.MonthEnd(0) if self.anchor == "end" else later


def spacing(times: pd.Series) -> Spacing:
    """The reporting period of dates or numbers, which may repeat or have gaps. A lone time has period 1."""
    distinct = pd.Index(times).dropna().unique().sort_values()
    if not isinstance(distinct, pd.DatetimeIndex):
        values = distinct.to_numpy(dtype=float)
        gaps = np.diff(values)
        step, regular = _step(gaps[gaps > 1e-13 * np.abs(values).max(initial=0)])
        return Spacing(f"every {step:.6g}" if regular else f"about every {step:.3g}", step, regular=regular)
    at_ends = bool(distinct.is_month_end.all())
    if len(distinct) > 1 and (at_ends or distinct.day.nunique() == 1):
        counts = np.diff((distinct.year * 12 + distinct.month).to_numpy(dtype=float))
        if counts.min() > 0:
            step, regular = _step(counts)
            months = round(step)
            name = _name(months, "months", regular)
            return Spacing(name, months * DAYS_IN_MONTH, months, "end" if at_ends else "day", regular)
    seconds = np.asarray((distinct[1:] - distinct[:-1]).total_seconds())
    step, regular = _step(seconds / 86_400)
    if (distinct == distinct.normalize()).all():
        step = float(round(step))
    if 28 <= step <= 31 and not regular and distinct.to_period("M").is_unique:
        return Spacing("about monthly", DAYS_IN_MONTH, 1, regular=False)
    name = _name(step, "days", regular) if step >= 1 else _name(round(step * 24, 6), "hours", regular)
    return Spacing(name, step, regular=regular)


def _step(gaps: NDArray[np.float64]) -> tuple[float, bool]:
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
