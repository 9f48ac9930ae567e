"""Tables with a row for each time, or for each case, as tidy frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from bnode_stan.data.frame import SERIES, TIME, since, value_columns
from bnode_stan.data.spacing import spacing
from bnode_stan.errors import InputError
from bnode_stan.reading.column_names import calendar_part, find_column, matching, split_names
from bnode_stan.reading.meaning.interpret import Meaning
from bnode_stan.reading.numbers import NumberReader
from bnode_stan.reading.tables import linelist
from bnode_stan.reading.tables.series import (
    refuse_repeats,
    rows_in_time_asked,
    rows_where,
    series_labels,
    strata_of,
)
from bnode_stan.reading.tables.undated_rows import dated_rows
from bnode_stan.reading.tables.value_columns import numeric_columns, read_values
from bnode_stan.reading.times.choose_columns import choose_time, stated_starts
from bnode_stan.reading.times.column import Calendar
from bnode_stan.reading.times.combine_columns import read_times
from bnode_stan.reading.times.counters import calendar_advice
from bnode_stan.wording import counted, listed

_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Request:
    """What the user asked of a table."""

    time: str | Sequence[str] | None
    value: str | Sequence[str] | None
    where: Mapping[str, str]
    by: str | Sequence[str] | None
    count_rows: bool
    calendar: Calendar
    decimal: str | None
    meaning: Meaning
    settled: Sequence[str] | None
    """What an earlier reading left in the frame's `attrs`, or None if this is the first."""


@dataclass(frozen=True)
class Tidied:
    """A tidy frame in the table's own order, and notes on what was left out or decided."""

    frame: pd.DataFrame
    notes: list[str]
    calendar: pd.Series
    """The times of the table's rows, also of the series that were not asked for."""


def tidy_long(body: pd.DataFrame, request: Request, numbers: NumberReader) -> Tidied:
    columns = list(body.columns)
    by = _found(request.by, columns, "--by") or matching(SERIES, columns)[:1]
    time = _found(request.time, columns, "--time") or choose_time(
        body.drop(columns=by), request.calendar, numbers
    )
    used = [*time, *by, *(find_column(name, columns, "--where") for name in request.where)]
    # Every row is evidence of how dates are written, even those that are then filtered out.
    times, notes = read_times(body, time, request.calendar, numbers)
    widened = request.meaning.gaps == "zero" and request.where
    calendar = times[rows_in_time_asked(body, times, request.where)].dropna() if widened else None
    starts = stated_starts(body, time, times, request.calendar, numbers)
    body, keys, more = _keyed_rows(body, times, time, by, request.where)
    notes += more

    wanted = split_names(request.value, columns)
    present = bool(wanted) and all(matching(name, columns) for name in wanted)
    numeric = [] if present else numeric_columns(body, used)
    may_be_cases = not present and len(wanted) < 2
    if request.count_rows or (may_be_cases and linelist.is_line_list(body, _by_day(keys)[TIME], numeric)):
        if len(wanted) > 1:
            raise InputError("--count-rows gives one column. Give --value one name for it, or none.")
        periodic = len(time) > 1 or calendar_part(time[0]) in ("week", "month", "quarter")
        frame = linelist.count_rows(_by_day(keys), wanted[0] if wanted else linelist.COUNT, periodic)
        return Tidied(
            frame, [*notes, f"counted from a line list of {counted(len(keys), 'row')}"], frame[TIME]
        )

    sources = {name: find_column(name, columns, "--value") for name in wanted or numeric}
    if not sources:
        raise InputError(
            f"no column but the time holds numbers. The columns are {listed(columns, 20)}. "
            "Name one with --value, or pass --count-rows if each row is one case."
        )
    if keys.duplicated().any():
        others = body.drop(columns=[*used, *(sources.values() if wanted else [])])
        copies = body.duplicated().to_numpy()
        advice = calendar_advice(body.drop(columns=by)) if keys[TIME].dtype.kind == "f" else ""
        # Among many equal rows, equality is chance and not a row pasted twice.
        pasted = copies.sum() <= (~copies).sum() and not keys[~copies].duplicated().any()
        if pasted and request.settled is None:
            body, keys = body[~copies], keys[~copies]
            notes.append(f"left out {counted(int(copies.sum()), 'exact duplicate row')}")
        elif (
            advice
            or strata_of(keys, others)
            or not _may_be_replicates(body, keys, time, sources, request, numbers)
        ):
            refuse_repeats(keys, others, by, advice)
        else:
            notes.append("rows that share a time read as replicates")
    values, more = read_values(body, sources, keys[TIME], numbers)
    if not any(since(name) in values for name in sources):
        keys = _without_clock(keys)
    frame = pd.DataFrame({name: cells.array for name, cells in (*keys.items(), *values.items())})
    if starts is not None:
        frame = _with_starts(frame, starts[body.index].dt.normalize())
    return Tidied(frame, notes + more, frame[TIME] if calendar is None else calendar)


def _may_be_replicates(
    body: pd.DataFrame,
    keys: pd.DataFrame,
    time: list[str],
    sources: Mapping[str, str],
    request: Request,
    numbers: NumberReader,
) -> bool:
    """Whether times repeat because measurements do, and not by a slip in a table of counts. It takes two signs."""
    counts = {request.meaning.is_count(name) for name in sources}
    signs = (
        None not in counts,
        keys[TIME].dtype.kind == "f" and calendar_part(time[0]) in (None, "time", "day"),
        keys.duplicated(keep=False).mean() > 0.5 and keys[TIME].nunique() > 1,
        any((numbers.read(body[source]).values.dropna() % 1).any() for source in sources.values()),
    )
    return True not in counts and (request.settled is not None or sum(signs) >= 2)


def _with_starts(frame: pd.DataFrame, starts: pd.Series) -> pd.DataFrame:
    """The frame with its periods' starts as companions, unless each is one step before its end."""
    if spacing(frame[TIME]).anchor == "start":  # These are ends: each is the day after a period's last.
        frame, starts = frame.assign(**{TIME: frame[TIME] - _DAY}), starts - _DAY
    if (spacing(frame[TIME]).shift(pd.Index(frame[TIME]), -1) == starts.to_numpy()).all():
        return frame
    return frame.assign(**{since(name): starts.to_numpy() for name in value_columns(frame)})


def _found(wanted: str | Sequence[str] | None, columns: list[str], option: str) -> list[str]:
    return [find_column(name, columns, option) for name in split_names(wanted, columns)]


def _keyed_rows(
    body: pd.DataFrame, times: pd.Series, time: list[str], by: list[str], where: Mapping[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The rows of data that were asked for, and their times and series."""
    if where:
        chosen = rows_where(body, where)
        body, times = body[chosen], times[chosen]
    dated, notes = dated_rows(body, times, time)
    if not dated.all():
        body, times = body[dated.to_numpy()], times[dated.to_numpy()]
    keys = times.to_frame(TIME)
    if by:
        keys[SERIES] = series_labels(body, by).array
    return body, keys, notes


def _by_day(keys: pd.DataFrame) -> pd.DataFrame:
    return keys.assign(**{TIME: keys[TIME].dt.normalize()}) if keys[TIME].dtype.kind == "M" else keys


def _without_clock(keys: pd.DataFrame) -> pd.DataFrame:
    """Daily reports are often stamped with the hour at which they were made, which is no part of the data."""
    days = _by_day(keys)
    if days[TIME].equals(keys[TIME]) or days.duplicated().any():
        return keys
    step = spacing(keys[TIME])
    off_the_day = step.regular and not step.months and 0.2 < step.length % 1 < 0.8
    return keys if off_the_day and keys[TIME].nunique() > 2 else days
