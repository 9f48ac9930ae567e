"""A tidy frame as the arrays that a system is fitted to, checked against it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME, below, since
from bnode_stan.data.spacing import Spacing, spacing
from bnode_stan.errors import InputError
from bnode_stan.model.families import Observation
from bnode_stan.model.system import System

MAX_COUNT = 2_000_000_000  # Stan's integers have 32 bits
MAX_CENSORED_COUNT = 1_000
MAX_VALUES = 250_000  # in one draw's paths, so that a thousand draws take 2 GB


@dataclass(frozen=True)
class Clock:
    """The model's time: numbers as given, or days since `origin`."""

    origin: pd.Timestamp | None
    spacing: Spacing

    @property
    def day(self) -> float:
        """Plain numbers may count days or weeks, so there a day is taken to lie between the two."""
        return 1.0 if self.origin is not None else self.spacing.length / 3

    def numbers(self, times: pd.Index | pd.Series) -> Floats:
        if (self.origin is None) == pd.api.types.is_datetime64_any_dtype(times):
            raise InputError("One table has dates and the other has numbers for time. Use one kind in both.")
        if self.origin is None:
            return np.asarray(times, dtype=float)
        return np.asarray((pd.DatetimeIndex(times) - self.origin) / pd.Timedelta(days=1), dtype=float)

    def after(self, time: pd.Index, steps: Sequence[int]) -> pd.Index:
        """The times that are each number of steps from the one given."""
        shifted = [self.spacing.shift(time, step) for step in steps]
        return shifted[0].append(shifted[1:])


@dataclass(frozen=True)
class Covariate:
    """Constant until its next value, and at its first before that. A pair of arrays for each series."""

    changes: list[tuple[Floats, Floats]]

    def at(self, series: int, times: Floats) -> Floats:
        when, values = self.changes[series]
        return values[np.maximum(np.searchsorted(when, times, side="right") - 1, 0)]

    def then(self, later: "Covariate") -> "Covariate":
        """These values until the later ones begin."""
        return Covariate(
            [
                (np.append(when[when < at[0]], at), np.append(values[when < at[0]], new))
                for (when, values), (at, new) in zip(self.changes, later.changes, strict=True)
            ]
        )


@dataclass(frozen=True)
class Points:
    """Times at which every series is read, and when each column's reporting periods began: (series, times)."""

    times: pd.Index
    numbers: Floats
    began: dict[str, Floats]


@dataclass(frozen=True)
class Dataset:
    clock: Clock
    start: float
    series: list[str]  # empty for a single series without a name
    points: Points
    values: dict[str, Floats]  # (series, times), NaN where missing
    limits: dict[str, Floats]  # of censored values
    covariates: dict[str, Covariate]

    @property
    def n_series(self) -> int:
        return len(self.series) or 1

    def future(self, system: System, horizon: int) -> Points:
        times = self.clock.after(self.points.times[-1:], range(1, horizon + 1))
        return regular_points(system, self.clock, times, self.n_series)


def values_in_a_draw(system: System, n_times: int, n_series: int) -> int:
    return n_times * n_series * (len(system.reported) + 3 * len(system.observations))


def regular_points(system: System, clock: Clock, times: pd.Index, n_series: int) -> Points:
    size = values_in_a_draw(system, len(times), n_series)
    if size > MAX_VALUES:
        raise InputError(
            f"{len(times):,} times of {n_series:,} series would put {size:,} values in every draw; the limit is "
            f"{MAX_VALUES:,}. Fit the series with --apart, or take fewer times with --window or --horizon."
        )
    began = np.tile(clock.numbers(clock.spacing.shift(times, -1)), (n_series, 1))
    counted = [column for column in system.observations if system.counts_incidence(column)]
    return Points(times, clock.numbers(times), {column: began.copy() for column in counted})


def clock_and_rows(system: System, frame: pd.DataFrame) -> tuple[Clock, pd.DataFrame]:
    """The frame's clock, and its rows that hold an observation."""
    reports = [name for column in system.observations for name in (column, below(column)) if name in frame]
    seen = frame[frame[reports].notna().any(axis=1)]
    for column in system.observations:
        if seen.reindex(columns=[column, below(column)]).isna().all(axis=None):
            raise InputError(f'The column "{column}" has no values. Fill it, or leave it out of the model.')
    # Rows that hold only covariates say nothing of the reporting period; blank rows do.
    step = spacing((seen if system.covariates else frame)[TIME])
    dated = pd.api.types.is_datetime64_any_dtype(frame[TIME])
    return Clock(frame[TIME].min() if dated else None, step), seen


def dataset(system: System, frame: pd.DataFrame, t0: float | None) -> Dataset:
    series = [str(name) for name in frame[SERIES].unique()] if SERIES in frame else []
    clock, seen = clock_and_rows(system, frame)
    times = pd.Index(seen[TIME]).unique().sort_values()
    points = regular_points(system, clock, times, len(series) or 1)
    cell = (
        pd.Index(series).get_indexer(pd.Index(seen[SERIES].astype(str))) if series else 0,
        times.get_indexer(pd.Index(seen[TIME])),
    )

    def spread_out(values: Floats) -> Floats:
        table = np.full((len(series) or 1, len(times)), np.nan)
        table[cell] = values
        return table

    values, limits = {}, {}
    for column, observation in system.observations.items():
        values[column] = spread_out(seen[column].to_numpy(dtype=float))
        limits[column] = spread_out(seen.reindex(columns=[below(column)]).to_numpy(dtype=float)[:, 0])
        _check_values(column, observation, values[column], limits[column], times)
        if column in points.began and since(column) in seen and seen[since(column)].notna().any():
            longer = spread_out(clock.numbers(seen[since(column)]))
            points.began[column] = np.where(np.isnan(longer), points.began[column], longer)
    periods = [began[~np.isnan(np.fmax(values[c], limits[c]))].min() for c, began in points.began.items()]
    start = start_time(regular_points(system, clock, pd.Index([frame[TIME].min()]), 1), points, periods, t0)
    return Dataset(clock, start, series, points, values, limits, covariates(system, frame, clock, series))


def start_time(first: Points, points: Points, periods: list[float], t0: float | None) -> float:
    """t0, or else the first row's time or the start of its period. `periods` are starts that must be covered."""
    earliest = float(min([points.numbers[0], *periods]))
    if t0 is None:
        return float(min(earliest, first.numbers[0], *(began.min() for began in first.began.values())))
    if t0 > earliest + 1e-9 * max(1, abs(earliest)):
        what = "the first reporting period begins" if periods else "the first time is"
        raise InputError(f"t0 is {t0:g}, but {what} at {earliest:g}. Lower t0, or leave it out.")
    return t0


def covariates(system: System, frame: pd.DataFrame, clock: Clock, series: list[str]) -> dict[str, Covariate]:
    """A frame with no series column serves every series."""
    groups = dict(list(frame.groupby(frame[SERIES].astype(str)))) if SERIES in frame else {}
    found = {}
    for name in system.covariates:
        changes = []
        for label in series or [""]:
            known = (groups.get(label, frame[:0]) if series and groups else frame).dropna(subset=name)
            if known.empty or not np.isfinite(known[name].to_numpy(dtype=float)).all():
                where = f' for "{label}"' if series else ""
                raise InputError(f'The covariate "{name}" needs finite values{where}. Give at least one.')
            known = known[known[name].diff() != 0]
            changes.append((clock.numbers(known[TIME]), known[name].to_numpy(dtype=float)))
        found[name] = Covariate(changes)
    return found


def _check_values(column: str, seen: Observation, values: Floats, limits: Floats, times: pd.Index) -> None:
    faults = [(np.isinf(values), "is not finite. Leave the cell empty if it is missing")]
    if seen.counts:
        faults += [
            (values < 0, "is negative, and a count cannot be. Correct it or leave the cell empty"),
            (values > np.floor(values), f"is not a whole number, which {seen.family} needs. Use counts"),
            (values > MAX_COUNT, f"is above the limit of {MAX_COUNT:,} for counts. Use the lognormal family"),
            (
                (limits < 1) | (limits > MAX_CENSORED_COUNT),
                f"is censored at a limit outside 1 to {MAX_CENSORED_COUNT:,}. Leave the cell empty",
            ),
        ]
    if seen.family == "lognormal":
        faults.append(
            ((values <= 0) | (limits <= 0), "is not above 0, which lognormal needs. Change the family")
        )
    for wrong, reason in faults:
        if wrong.any():
            cell = tuple(np.argwhere(wrong)[0])
            value = limits[cell] if np.isnan(values[cell]) else values[cell]
            raise InputError(f'In column "{column}", {value:.10g} at {time_text(times, cell[1])} {reason}.')


def time_text(times: pd.Index, index: int) -> str:
    return str(times.astype(str)[index]) if isinstance(times, pd.DatetimeIndex) else f"time {times[index]:g}"
