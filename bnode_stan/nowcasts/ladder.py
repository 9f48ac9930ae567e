"""How complete each recent value is, by a chain ladder on the vintages, and how that ladder erred before."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import AS_OF, SERIES, TIME
from bnode_stan.data.periods import single_spans
from bnode_stan.data.spacing import Spacing, elapsed
from bnode_stan.nowcasts.holidays import holiday_weeks
from bnode_stan.nowcasts.library import functions

_OLDEST = {
    True: 56,
    False: 14,
}  # half of the ages, in days or in longer periods, at which revisions are sought
_VINTAGES = {True: 140, False: 60}
_HALF_LIFE = {True: 21.0, False: 8.0}
_TRIED_VINTAGES, _TRIED_SERIES = 20, 60  # the most on which the ladder's errors are measured


@dataclass(frozen=True)
class Triangle:
    """`values[v, a, s]` is series s as it stood `v * stride` periods ago, for the period that was then `a` old.

    Age 0 is the latest period of the latest vintage. Values are in counts, and a cell that is not known is NaN.
    `holidays` says how far each vintage was upset by one.
    """

    values: Floats
    holidays: Floats
    stride: int
    daily: bool

    @cached_property
    def _pairs(self) -> tuple[Floats, Floats]:
        """(ages, vintages, series): each value, and the same one vintage later. Both are 0 unless both are known."""
        later = np.full(self.values.shape, np.nan)
        later[1:, : -self.stride] = self.values[:-1, self.stride :]
        known = ~np.isnan(self.values + later)
        before, after = (np.where(known, x, 0).clip(0).transpose(1, 0, 2) for x in (self.values, later))
        return before, after

    def completeness(self, vintage: int = 0) -> tuple[Floats, Floats]:
        """(ages, series): the share of the final value that a vintage held, and the share that had still to change,
        up or down. Only the vintages up to that one are used.
        """
        before, after = (part[:, vintage + 1 :] for part in self._pairs)
        if not before.size:
            return np.ones(self.values.shape[1:]), np.zeros(self.values.shape[1:])
        ago = self.stride * np.arange(1, before.shape[1] + 1)
        weights = 0.5 ** (ago / _HALF_LIFE[self.daily] / self.stride**0.5) * (
            1 - 0.7 * self.holidays[vintage + 1 :]
        )
        # A daily value is revised as earlier ones were that reached each age on the same weekday.
        by_weekday = self.daily and self.stride == 1
        phases = np.array([weights * (ago % 7 == phase) for phase in range(7)] if by_weekday else [weights])
        share, open_ = functions("ladder").call(
            "completeness", before=before, after=after, phases=phases, stride=self.stride
        )
        return share, open_

    def past_errors(self) -> pd.DataFrame:
        """A row for each value of some earlier vintages that has since nearly settled, with what the ladder made of it.

        `error` is the log of the settled value over the ladder's.
        """
        few = replace(self, values=self.values[..., :: -(-self.values.shape[2] // _TRIED_SERIES)])
        now, left = few.completeness()
        final, ages, rows = few.values[0] / now.clip(0.01), len(now), []
        earlier = np.arange(1, len(self.values) - (14 if self.daily and self.stride == 1 else 2))
        earlier = earlier[(earlier * self.stride < ages) & ~np.isnan(few.values[earlier]).all(axis=(1, 2))]
        # Daily vintages are tried 3 apart, which reaches every weekday.
        for vintage in earlier[:: 3 if len(earlier) > 2 * _TRIED_VINTAGES else 1][:_TRIED_VINTAGES]:
            older = np.arange(vintage * self.stride, ages)
            seen, share, open_ = (x[: len(older)] for x in (few.values[vintage], *few.completeness(vintage)))
            columns = {
                "error": np.log(final[older].clip(0) + 0.5) - np.log((seen / share.clip(0.01)).clip(0) + 0.5),
                "share": share,
                "open": open_,
                "size": final[older],
                "resolved": 1 - left[older] / open_.clip(1e-9),
            }
            table = pd.DataFrame({name: x.ravel() for name, x in columns.items()})
            rows.append(table.assign(ago=vintage * self.stride, holiday=self.holidays[vintage]))
        return pd.concat(rows).dropna() if rows else pd.DataFrame()


def triangle(
    frame: pd.DataFrame, column: str, last: pd.Index, step: Spacing, names: pd.Index, units: Floats
) -> Triangle:
    """From a frame of vintages, whose latest period has the time `last`, for the series with these names.

    `units` are the size of one count in each series.
    """
    daily, issued = step.name == "daily", pd.Index(frame[AS_OF]).unique().sort_values()
    gaps = elapsed(issued[:-1], issued[1:])[-20:]
    stride = max(round(float(np.median(gaps)) / step.length), 1) if len(gaps) else 1
    count, ages = max(_VINTAGES[daily] // stride, 8), 2 * _OLDEST[daily] + stride
    # Each row holds from the first vintage that is as new as it is, until a later row takes its place.
    back = np.round(elapsed(frame[TIME], last.to_numpy()) / step.length).astype(int)
    since = np.floor(elapsed(frame[AS_OF], issued[-1:].to_numpy()) / (step.length * stride) + 0.3).astype(int)
    series = (
        names.get_indexer(pd.Index(frame[SERIES])) if SERIES in frame else np.zeros(len(frame), dtype=int)
    )
    periods = ages + count * stride
    cells = pd.DataFrame(
        {"since": since.clip(max=count - 1), "back": back, "series": series, "value": frame[column]}
    )
    cells = cells[(back >= 0) & (back < periods) & (series >= 0)].drop_duplicates(
        ["since", "back", "series"], keep="last"
    )
    stood = np.full((count, periods, len(names)), np.nan)
    stood[cells["since"], cells["back"], cells["series"]] = cells["value"]
    for vintage in range(count - 2, -1, -1):
        stood[vintage] = np.where(np.isnan(stood[vintage]), stood[vintage + 1], stood[vintage])
    # A period that a vintage lacks, and a later one has, had no reports yet.
    stood = np.where(np.isnan(stood) & ~np.isnan(stood[0]), 0, stood)[: since.max() + 1]
    values = np.array([stood[v, v * stride : v * stride + ages] for v in range(len(stood))]) / units
    if (
        not daily
    ):  # A day without an issue is part of the weekly pattern, but a week without one says nothing.
        values[~np.isin(np.arange(len(values)), since)] = np.nan
    ends = single_spans(step.shift(last.repeat(len(values)), -stride * np.arange(len(values))), step).ends
    holidays = holiday_weeks(ends) if step.length <= 14 else np.zeros(len(values))
    return Triangle(values, holidays, stride, daily)
