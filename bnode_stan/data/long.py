"""Tables with a row for each time, or for each case, as tidy frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from bnode_stan.data import linelist
from bnode_stan.data.dates import Calendar
from bnode_stan.data.frame import SERIES, TIME, since
from bnode_stan.data.names import calendar_part, find_column, matching, split_names
from bnode_stan.data.numbers import NumberReader
from bnode_stan.data.spacing import spacing
from bnode_stan.data.strata import refuse_repeats, rows_where, series_labels
from bnode_stan.data.time_choice import choose_time
from bnode_stan.data.timeline import read_times
from bnode_stan.data.undated import dated_rows
from bnode_stan.data.values import numeric_columns, read_values
from bnode_stan.data.wording import counted, listed
from bnode_stan.errors import InputError


@dataclass(frozen=True)
class Request:
    """What the user asked of a table."""

    time: str | Sequence[str] | None
    value: str | Sequence[str] | None
    where: Mapping[str, str]
    by: str | None
    count_rows: bool
    calendar: Calendar
    decimal: str | None


def tidy_long(body: pd.DataFrame, request: Request, numbers: NumberReader) -> tuple[pd.DataFrame, list[str]]:
    """The tidy frame, in the table's own order, and notes on what was left out or decided."""
    columns = list(body.columns)
    time = _found(request.time, columns, "--time") or choose_time(body, request.calendar, numbers)
    by = _found(request.by, columns, "--by") or matching(SERIES, columns)[:1]
    used = [*time, *by, *(find_column(name, columns, "--where") for name in request.where)]
    body, keys, notes = _keyed_rows(body, time, by, request, numbers)

    wanted = split_names(request.value, columns)
    present = bool(wanted) and all(matching(name, columns) for name in wanted)
    numeric = [] if present else numeric_columns(body, used)
    may_be_cases = not present and len(wanted) < 2
    if request.count_rows or (may_be_cases and linelist.is_line_list(body, _by_day(keys)[TIME], numeric)):
        if len(wanted) > 1:
            raise InputError("--count-rows gives one column. Give --value one name for it, or none.")
        periodic = len(time) > 1 or calendar_part(time[0]) in ("week", "month", "quarter")
        frame = linelist.count_rows(_by_day(keys), wanted[0] if wanted else linelist.COUNT, periodic)
        return frame, [*notes, f"counted from a line list of {counted(len(keys), 'row')}"]

    sources = {name: find_column(name, columns, "--value") for name in wanted or numeric}
    if not sources:
        raise InputError(
            f"no column but the time holds numbers. The columns are {listed(columns, 20)}. "
            "Name one with --value, or pass --count-rows if each row is one case."
        )
    if keys.duplicated().any():
        copies = body.duplicated().to_numpy()
        # Among many equal rows, equality is chance and not a row pasted twice.
        if copies.sum() <= (~copies).sum() and not keys[~copies].duplicated().any():
            body, keys = body[~copies], keys[~copies]
            notes.append(f"left out {counted(int(copies.sum()), 'exact duplicate row')}")
        refuse_repeats(keys, body.drop(columns=[*used, *(sources.values() if wanted else [])]), by)
    values, more = read_values(body, sources, keys[TIME], numbers)
    if not any(since(name) in values for name in sources):
        keys = _without_clock(keys)
    return pd.DataFrame({name: cells.array for name, cells in (*keys.items(), *values.items())}), notes + more


def _found(wanted: str | Sequence[str] | None, columns: list[str], option: str) -> list[str]:
    return [find_column(name, columns, option) for name in split_names(wanted, columns)]


def _keyed_rows(
    body: pd.DataFrame, time: list[str], by: list[str], request: Request, numbers: NumberReader
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The rows of data that were asked for, and their times and series."""
    # Every row is evidence of how dates are written, even those that are then filtered out.
    times, notes = read_times(body, time, request.calendar, numbers)
    if request.where:
        chosen = rows_where(body, request.where)
        body, times = body[chosen], times[chosen]
    dated, more = dated_rows(body, times, time)
    if not dated.all():
        body, times = body[dated.to_numpy()], times[dated.to_numpy()]
    keys = times.to_frame(TIME)
    if by:
        keys[SERIES] = series_labels(body, by).array
    return body, keys, notes + more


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
