"""A tidy frame as the arrays that a system is fitted to, checked against it."""

from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME, below, key_columns, reported
from bnode_stan.data.periods import Spans, last_period, period_ends, single_spans, spans, spans_after
from bnode_stan.data.spacing import Spacing, spacing
from bnode_stan.errors import InputError
from bnode_stan.model.observations import Observation
from bnode_stan.model.system import Event, System
from bnode_stan.wording import moment

MAX_COUNT = 2_000_000_000  # Stan's integers have 32 bits
MAX_CENSORED_COUNT = 1_000
MAX_VALUES = 250_000  # in one draw's paths, so that a thousand draws take 2 GB


@dataclass(frozen=True)
class Clock:
    """The model's time: numbers as given, or days since `origin`."""

    origin: pd.Timestamp | None
    spacing: Spacing
    late_covariates: bool = False  # see `ending_at`

    @property
    def day(self) -> float:
        """Plain numbers may count days or weeks, so there a day is taken to lie between the two."""
        return 1.0 if self.origin is not None else self.spacing.length / 3

    def instants(self, times: pd.Index | pd.Series) -> Floats:
        if (self.origin is None) == pd.api.types.is_datetime64_any_dtype(times):
            raise InputError("One table has dates and the other has numbers for time. Use one kind in both.")
        if self.origin is None:
            return np.asarray(times, dtype=float)
        return np.asarray((pd.DatetimeIndex(times) - self.origin) / pd.Timedelta(days=1), dtype=float)

    def numbers(self, times: pd.Index | pd.Series) -> Floats:
        """When the rows with these times are read off the path, which is when their periods end."""
        return self.instants(period_ends(pd.Index(times), self.spacing))

    def covariate_times(self, times: pd.Index | pd.Series) -> Floats:
        """When the covariates in the rows with these times come into force."""
        return self.numbers(times) if self.late_covariates else self.instants(times)

    def event_times(self, event: Event) -> Floats:
        """A number is the model's own time. A date is the moment at which a covariate with that date would change."""
        if not isinstance(first := event.times[0], datetime):
            return np.array(event.times, dtype=float)
        if self.origin is None:
            raise InputError(
                f"An event is at {moment(pd.Timestamp(first))}, but the times are numbers. Give it a number too."
            )
        return self.instants(pd.Index(event.times))

    def ending_at(self, last: pd.Index) -> "Clock":
        """The clock for a fit that took every date for the end of a period, as version 0.1.0 did.

        Its last states hold at the last date, so the last period is moved to end there. Its covariates were learned
        as acting from the end of their row's period, and go on doing so.
        """
        if self.origin is None or self.spacing.anchor != "start":
            return self
        length = period_ends(last, self.spacing)[0] - last[0]
        return replace(self, origin=self.origin + length, late_covariates=True)


def clock_for(system: System, times: pd.Series, first: pd.Timestamp | float) -> Clock:
    step = spacing(times)
    if step.anchor == "start" and not any(map(system.counts_incidence, system.observations)):
        step = replace(step, anchor="day")  # A measurement on the first of a month is made on that day.
    return Clock(first if isinstance(first, pd.Timestamp) else None, step)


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
    """Times at which every series is read, and when each column's reporting periods began: (series, times).

    A time comes once for each of its replicates.
    """

    times: pd.Index
    numbers: Floats
    began: dict[str, Floats]
    covariate_times: Floats | None = None  # when the covariates of the same rows hold, if not at `numbers`


@dataclass(frozen=True)
class Dataset:
    clock: Clock
    start: float
    series: list[str]  # empty for a single series without a name
    points: Points
    values: dict[str, Floats]  # (series, times), NaN where missing
    limits: dict[str, Floats]  # of censored values
    covariates: dict[str, Covariate]
    last: pd.Index  # the time of the period that forecasts follow

    @property
    def n_series(self) -> int:
        return len(self.series) or 1

    def periods(self, column: str) -> Floats:
        """How many periods each value covers if it is a count over several, and otherwise 1: (series, times)."""
        if column not in self.points.began:
            return np.ones_like(self.values[column])
        periods = (self.points.numbers - self.points.began[column]) / self.clock.spacing.length
        return np.where(periods > 1.5, periods, 1.0)

    def typical(self) -> "Dataset":
        """One value for each time, of a single period: replicates are averaged, and longer counts divided up."""
        points = self.points
        _, firsts = np.unique(points.numbers, return_index=True)

        def evened(column: str, table: Floats) -> Floats:
            return pd.DataFrame((table / self.periods(column)).T).groupby(points.numbers).mean().to_numpy().T

        values, limits = (
            {name: evened(name, x) for name, x in kind.items()} for kind in (self.values, self.limits)
        )
        once = Points(points.times[firsts], points.numbers[firsts], {})
        return replace(self, points=once, values=values, limits=limits)

    def future(self, system: System, horizon: int) -> Points:
        return _points(system, self.clock, spans_after(self.last, horizon, self.clock.spacing), self.n_series)


def values_in_a_draw(system: System, n_times: int, n_series: int) -> int:
    return n_times * n_series * (len(system.recorded) + 3 * len(system.observations))


def regular_points(system: System, clock: Clock, times: pd.Index, n_series: int) -> Points:
    return _points(system, clock, single_spans(times, clock.spacing), n_series)


def _points(system: System, clock: Clock, periods: Spans, n_series: int) -> Points:
    times = periods.times
    size = values_in_a_draw(system, len(times), n_series)
    if size > MAX_VALUES:
        raise InputError(
            f"{len(times):,} times of {n_series:,} series would put {size:,} values in every draw; the limit is "
            f"{MAX_VALUES:,}. Fit the series with --apart, or take fewer times with --window or --horizon."
        )
    began = np.tile(clock.instants(periods.starts), (n_series, 1))
    counted = [column for column in system.observations if system.counts_incidence(column)]
    return Points(
        times, clock.instants(periods.ends), dict.fromkeys(counted, began), clock.covariate_times(times)
    )


def clock_and_rows(system: System, frame: pd.DataFrame) -> tuple[Clock, pd.DataFrame]:
    """The frame's clock, and its rows that hold an observation."""
    reports = [name for column in system.observations for name in (column, below(column)) if name in frame]
    seen = frame[frame[reports].notna().any(axis=1)]
    for column in system.observations:
        if seen.reindex(columns=[column, below(column)]).isna().all(axis=None):
            raise InputError(f'The column "{column}" has no values. Fill it, or leave it out of the model.')
    # Rows that hold only covariates say nothing of the reporting period; blank rows do.
    return clock_for(system, (seen if system.covariates else frame)[TIME], frame[TIME].min()), seen


def dataset(
    system: System, frame: pd.DataFrame, t0: float | None, *, dates_are_ends: bool = False
) -> Dataset:
    """`dates_are_ends` is for a saved fit that was made so. See `Clock.ending_at`."""
    series = [str(name) for name in frame[SERIES].unique()] if SERIES in frame else []
    clock, seen = clock_and_rows(system, frame)
    last = last_period(seen, system.observations, clock.spacing)
    clock = clock.ending_at(last) if dates_are_ends else clock
    rows = pd.MultiIndex.from_arrays([seen[TIME], seen.groupby(key_columns(seen)).cumcount()])
    distinct = rows.unique().sort_values()
    times = distinct.get_level_values(0)
    points = regular_points(system, clock, times, len(series) or 1)
    cell = (
        pd.Index(series).get_indexer(pd.Index(seen[SERIES].astype(str))) if series else 0,
        distinct.get_indexer(rows),
    )

    def spread_out(values: Floats) -> Floats:
        table = np.full((len(series) or 1, len(times)), np.nan)
        table[cell] = values
        return table

    values, limits = {}, {}
    for column, observation in system.observations.items():
        _check_repeats(system, column, seen[reported(seen, column)])
        values[column] = spread_out(seen[column].to_numpy(dtype=float))
        limits[column] = spread_out(seen.reindex(columns=[below(column)]).to_numpy(dtype=float)[:, 0])
        _check_values(column, observation, values[column], limits[column], times)
        if column in points.began:
            began = spread_out(clock.instants(spans(seen, column, clock.spacing).starts))
            points.began[column] = np.where(np.isnan(began), points.began[column], began)
    _check_cells(system.grouped, points, values, limits)
    periods = [began[~np.isnan(np.fmax(values[c], limits[c]))].min() for c, began in points.began.items()]
    first = regular_points(system, clock, pd.Index([frame[TIME].min()]), 1)
    start = start_time(
        first, points, periods, min(t0, *periods) if t0 is not None and clock.late_covariates else t0
    )
    held = covariates(system, frame, clock, series)
    return Dataset(clock, start, series, points, values, limits, held, last)


def start_time(first: Points, points: Points, periods: list[float], t0: float | None) -> float:
    """t0, or else the first row's time or the start of its period. `periods` are starts that must be covered."""
    earliest = float(min([points.numbers[0], *periods]))
    if t0 is None:
        return float(min(earliest, first.numbers[0], *(began.min() for began in first.began.values())))
    if t0 > earliest + 1e-9 * max(1, abs(earliest)):
        what = "the first reporting period begins" if periods else "the first time is"
        raise InputError(f"t0 is {t0:g}, but {what} at {earliest:g}. Lower t0, or leave it out.")
    return t0


def check_events(system: System, data: Dataset) -> None:
    """Refuse an event that comes before the path begins, since it could do nothing."""
    for number, event in enumerate(system.events, 1):
        times = data.clock.event_times(event)
        if times.min() < data.start - 1e-9 * max(1, abs(data.start)):
            raise InputError(
                f"Event {number} at {moment(pd.Index(event.times)[int(times.argmin())])} comes "
                f"{data.start - times.min():g} {'' if data.clock.origin is None else 'day(s) '}before the initial "
                f"states hold, at t = {data.start:g}. Lower t0, widen any window, or leave that time out."
            )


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
            changes.append((clock.covariate_times(known[TIME]), known[name].to_numpy(dtype=float)))
        found[name] = Covariate(changes)
    return found


def _check_repeats(system: System, column: str, rows: pd.DataFrame) -> None:
    """A measurement may be repeated. Two reports of one period are parts of a whole, or a slip."""
    reports = system.counts_incidence(column) or system.observations[column].family == "robust_neg_binomial"
    if reports and (repeats := rows.duplicated(key_columns(rows))).any():
        when = time_text(pd.Index(rows[TIME]), int(repeats.argmax()))
        raise InputError(
            f'The column "{column}" has several values at {when}, and this model takes one report for each time. '
            "Keep one, add them up, or write a model file that observes them as measurements."
        )


def _check_cells(
    system: System, points: Points, values: dict[str, Floats], limits: dict[str, Floats]
) -> None:
    """The cells of a column are read off the path together, so a blank one takes the others' period."""
    for column, seen in system.observations.items():
        for cells in system.share_sets(column) if seen.is_shares else ():
            blank = np.isnan([values[cell] for cell in cells])
            if len(
                holes := np.argwhere(blank & ~blank.all(axis=0) | np.isfinite([limits[x] for x in cells]))
            ):
                raise InputError(
                    f'"{cells[holes[0][0]]}" has no exact count at {time_text(points.times, holes[0][2])}, and '
                    f"{seen.family} needs all of a total's parts. If blanks are zeros, pass --gaps zero."
                )
        cells = [cell for cell in system.cells_of(column) if cell in points.began]
        if len(cells) > 1:
            given = [
                np.where(np.isnan(np.fmax(values[x], limits[x])), np.nan, points.began[x]) for x in cells
            ]
            first, last = np.fmin.reduce(given), np.fmax.reduce(given)
            if len(differing := np.argwhere(first < last)):
                raise InputError(
                    f'The counts of "{column}" at {time_text(points.times, differing[0][1])} cover different '
                    "periods in different groups. Add them up to the same periods, or leave the longer ones blank."
                )
            points.began.update(
                dict.fromkeys(cells, np.where(np.isnan(first), points.began[cells[0]], first))
            )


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
