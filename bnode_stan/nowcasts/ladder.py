"""How complete each recent value is, by a chain ladder on the vintages, and how that ladder erred before."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import AS_OF, SERIES, TIME
from bnode_stan.data.spacing import Spacing, elapsed

_OLDEST = {True: 56, False: 14}  # the ages, in days or in longer periods, up to which revisions are sought
_VINTAGES = {True: 140, False: 60}
_HALF_LIFE = {True: 21.0, False: 10.0}
_SHRINKING = 6.0
"""How many revised counts weigh as much as the estimate for all weekdays, or for all series."""


@dataclass(frozen=True)
class Triangle:
    """`values[v, a, s]` is series s as it stood `v * stride` periods ago, for the period that was then `a` old.

    Age 0 is the latest period of the latest vintage. A cell that is not known is NaN.
    """

    values: Floats
    stride: int
    daily: bool

    @cached_property
    def _pairs(self) -> tuple[Floats, Floats]:
        """Each value, and the same one vintage later. Both are 0 unless both are known."""
        later = np.full(self.values.shape, np.nan)
        later[1:, : -self.stride] = self.values[:-1, self.stride :]
        known = ~np.isnan(self.values + later)
        return np.where(known, self.values, 0), np.where(known, later, 0)

    def completeness(self, vintage: int = 0) -> tuple[Floats, Floats]:
        """(ages, series): the share of the final value that a vintage held, and the share that had still to change,
        up or down. Only the vintages up to that one are used.
        """
        before, after = (part[vintage + 1 :] for part in self._pairs)
        ago = self.stride * np.arange(1, len(before) + 1)
        weights = 0.5 ** (ago / _HALF_LIFE[self.daily] / self.stride**0.5)
        # A daily value is revised as earlier ones were that reached each age on the same weekday.
        by_weekday = self.daily and self.stride == 1
        phases = [weights * (ago % 7 == phase) for phase in range(7)] if by_weekday else [weights]
        ratios = _shrunk(np.array(phases), np.array([before, np.abs(after - before)]), after)
        ages, shares = np.arange(before.shape[1]), np.ones((2, *before.shape[1:]))
        shares[1] = 0
        for steps in range(0, len(ages), self.stride):
            kept, changed = ratios[:, -steps % len(phases), (ages + steps).clip(max=ages[-1])]
            inside = (ages + steps <= ages[-1])[:, None]
            shares[0] *= np.where(inside, kept, 1)
            shares[1] = np.where(inside, 1 - (1 - shares[1]) * (1 - changed.clip(max=1)), shares[1])
        return shares[0], shares[1]

    def past_errors(self, least: Floats) -> pd.DataFrame:
        """A row for each value of the earlier vintages that has since nearly settled, with what the ladder made of it.

        `least` is half of the smallest count of each series. `error` is the log of the settled value over the ladder's.
        """
        now, left = self.completeness()
        final, rows = self.values[0] / now.clip(0.01), []
        for vintage in range(1, len(self.values) - (14 if self.daily and self.stride == 1 else 3)):
            share, open_ = self.completeness(vintage)
            older = np.arange(len(share)) + vintage * self.stride
            if older[0] >= 2 * len(share) or (inside := older < len(self.values[0])).sum() == 0:
                break
            older = older[inside]
            seen, share, open_ = self.values[vintage][inside], share[inside], open_[inside]
            error = np.log(final[older].clip(0) + least) - np.log((seen / share.clip(0.01)).clip(0) + least)
            columns = {"error": error, "share": share, "open": open_, "size": final[older] / (2 * least)}
            columns |= {
                "resolved": 1 - left[older] / open_.clip(1e-9),
                "ago": np.full(share.shape, vintage * self.stride),
            }
            rows.append(pd.DataFrame({name: x.ravel() for name, x in columns.items()}))
        return pd.concat(rows).dropna() if rows else pd.DataFrame()


def _shrunk(phases: Floats, parts: Floats, whole: Floats) -> Floats:
    """(parts, phases, ages, series): weighted ratios of sums, each drawn towards that of all series, and that in turn
    towards the ratio of all weekdays. Where there is nothing to go by, nothing is revised.
    """
    tops, bottom = np.einsum("pv,kvas->kpas", phases, parts), np.einsum("pv,vas->pas", phases, whole)
    every = bottom.sum(axis=(0, 2), keepdims=True)
    unrevised = np.array([1.0, 0.0]).reshape(2, 1, 1, 1)
    ratio = (tops.sum(axis=(1, 3), keepdims=True) + 1e-9 * unrevised) / (every + 1e-9)
    weight = _SHRINKING / (ratio[1] + 1e-3)
    for top, below in (tops.sum(axis=3, keepdims=True), bottom.sum(axis=2, keepdims=True)), (tops, bottom):
        ratio = (top + weight * ratio) / (below + weight)
    return np.asarray(ratio)


def triangle(frame: pd.DataFrame, column: str, last: pd.Index, step: Spacing, names: pd.Index) -> Triangle:
    """From a frame of vintages, whose latest period has the time `last`, for the series with these names."""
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
    values = np.array([stood[v, v * stride : v * stride + ages] for v in range(len(stood))])
    return Triangle(values, stride, daily)
