"""Weekly series cut into the short windows that the model is trained on and started from."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnode_stan.arrays import Floats, Integers

RECENT_WEEKS = 5
STRETCH_WEEKS = 4
_FLOOR = 0.01  # of a series' scale: keeps the log of a zero finite
_SMALLEST_SCALE = 10.0


@dataclass(frozen=True)
class Windows:
    """One row a window, under the names of stan/data.stan."""

    recent: Floats
    national: Floats
    roughness: Floats
    log_size: Floats
    is_history: Floats
    week: Floats
    future: Floats  # NaN past the end of the data

    def __len__(self) -> int:
        return len(self.week)

    def arrays(self) -> dict[str, Floats]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, rows: Integers) -> Self:
        return type(self)(**{name: array[rows] for name, array in self.arrays().items()})

    @classmethod
    def joined(cls, parts: "list[Windows]") -> Self:
        return cls(*map(np.concatenate, zip(*(part.arrays().values() for part in parts), strict=True)))

    def whole(self) -> NDArray[np.bool_]:
        """Which have nothing missing."""
        return np.asarray(np.isfinite(np.column_stack(list(self.arrays().values()))).all(axis=1))


def busy_rates(counts: pd.DataFrame, population: "pd.Series[float]") -> "pd.Series[float]":
    """Each location's count per person in a busy week, where it has any."""
    rate = counts.quantile(0.95) / population
    return rate[rate > 0]


def scale_of(rates: "pd.Series[float]", population: "pd.Series[float]") -> "pd.Series[float]":
    """The count of a busy week. A few seasons say little, so rates are drawn halfway to the typical one."""
    typical = rates.median() if len(rates) else 0.0
    shrunk = (rates.reindex(population.index).fillna(typical) * typical) ** 0.5
    return (shrunk * population).clip(lower=_SMALLEST_SCALE)


def to_level(scaled: Floats) -> Floats:
    """The model's level, from a count as a multiple of its location's scale."""
    return np.log(scaled + _FLOOR)


def from_level(level: Floats) -> Floats:
    return np.maximum(np.exp(level) - _FLOOR, 0)


def shared_growth(levels: pd.DataFrame) -> "pd.Series[float]":
    """Each week's mean change of level, with the outer tenths drawn in so that no one report moves it."""
    growth = levels.diff()
    low, high = (growth.quantile(share, axis=1) for share in (0.1, 0.9))
    return growth.clip(low, high, axis=0).mean(axis=1)


def levels_of(scaled: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(to_level(scaled.to_numpy(float)), scaled.index, scaled.columns)


def cut_windows(levels: pd.DataFrame, scale: "pd.Series[float] | None") -> Windows:
    """A window ending at every week of every column, by week and then column. The older signal has no scale."""
    weeks, width = levels.shape

    def by_week(values: "pd.Series[float] | Floats") -> Floats:
        return np.repeat(np.asarray(values, float), width)

    def shifted(lags: range) -> Floats:
        return np.column_stack([levels.shift(lag).to_numpy().ravel() for lag in lags])

    growth = shared_growth(levels)
    national = [levels.mean(axis=1)]
    for lag in range(3):
        national.insert(0, national[0] - growth.shift(lag))
    jolts = levels.diff().sub(growth, axis=0).diff().abs()
    log_size = np.zeros(width) if scale is None else np.clip((np.log(scale.to_numpy()) - 5.5) / 2, -1.5, 1.25)
    return Windows(
        recent=shifted(range(RECENT_WEEKS - 1, -1, -1)),
        national=np.column_stack([by_week(level) for level in national]),
        roughness=jolts.ewm(halflife=8).mean().to_numpy().ravel(),
        log_size=np.tile(log_size, weeks),
        is_history=np.full(weeks * width, float(scale is None)),
        week=by_week(_weeks_from_christmas(pd.DatetimeIndex(levels.index))),
        future=shifted(range(-1, -STRETCH_WEEKS - 1, -1)),
    )


def _weeks_from_christmas(dates: pd.DatetimeIndex) -> Floats:
    christmas = pd.DatetimeIndex([f"{date.year - (date.month < 7)}-12-25" for date in dates])
    return np.asarray((dates - christmas).days / 7, dtype=np.float64)


def thin(windows: Windows, count: int, rng: np.random.Generator) -> tuple[Windows, Floats]:
    """About `count` windows, and their shares of the likelihood, which sum to 1.

    Busy weeks, where forecasts matter, count for more. The choice looks only at what a forecast would see.
    """
    importance = np.exp(0.4 * windows.national[:, -1])
    expected = count * importance / importance.sum()
    passed = np.floor(np.cumsum(np.minimum(expected, 1)) + rng.random())
    rows = np.flatnonzero(np.diff(passed, prepend=0))
    share = np.maximum(expected[rows], 1)
    return windows.take(rows), share / share.sum()
