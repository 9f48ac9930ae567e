"""From a file or a data frame to the tidy frame that models are fitted to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from bnode_stan.data import linelist, wide
from bnode_stan.data.cells import Grid
from bnode_stan.data.cumulative import differences, looks_cumulative
from bnode_stan.data.dates import Calendar
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.data.layout import Table, find_table
from bnode_stan.data.names import calendar_part, find_column, matching, split_names
from bnode_stan.data.numbers import NumberReader
from bnode_stan.data.sources import file_grids, frame_grid
from bnode_stan.data.spacing import spacing
from bnode_stan.data.strata import refuse_repeats, rows_where, series_labels
from bnode_stan.data.summary import describe, value_columns
from bnode_stan.data.timeline import choose_time, read_times, time_candidates
from bnode_stan.data.undated import dated_rows
from bnode_stan.data.values import numeric_columns, read_values
from bnode_stan.data.weeks import SYSTEMS
from bnode_stan.data.wording import counted, listed, quoted
from bnode_stan.errors import InputError

__all__ = ["describe", "read_table", "value_columns"]


@dataclass(frozen=True)
class _Request:
    """What the user asked of a table."""

    time: str | Sequence[str] | None
    value: str | Sequence[str] | None
    where: Mapping[str, str]
    by: str | None
    count_rows: bool
    calendar: Calendar
    decimal: str | None


def read_table(
    source: str | Path | pd.DataFrame,
    *,
    time: str | Sequence[str] | None = None,
    value: str | Sequence[str] | None = None,
    where: Mapping[str, str] | None = None,
    by: str | None = None,
    cumulative: bool = False,
    weeks: Literal["mmwr", "iso"] | None = None,
    sheet: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    count_rows: bool = False,
    encoding: str | None = None,
    separator: str | None = None,
) -> pd.DataFrame:
    """Read a table as it was published. No option is needed where the table leaves no doubt.

    Parameters
    ----------
    source
        A CSV, TSV, workbook or Parquet file, which may be compressed, or a data frame.
    time
        The column of times, or the columns that make one up, such as a year and a week.
    value
        The columns to read, which come back under these names. By default, every column of numbers.
    where
        Keep only the rows that have this text in these columns.
    by
        The column that tells series apart, or several joined by commas.
    cumulative
        The values are running totals, to be turned into new counts.
    weeks
        How weeks are numbered.
    sheet
        A workbook's sheet. By default, the first that holds a table.
    date_format
        A `strptime` format, such as "%d/%m/%Y".
    decimal
        The decimal mark, "." or ",", for numbers such as 1,234.
    count_rows
        Each row is one case, to be counted.
    encoding, separator
        Those of a text file.

    Returns
    -------
    The frame of `bnode_stan.data.frame`, sorted by time and series. `describe` says what was read.

    Raises
    ------
    InputError
        If the table is malformed or ambiguous. The message names the option that settles it.
    """
    if weeks not in (None, *SYSTEMS):
        raise InputError(f"--weeks is mmwr or iso, not {quoted(weeks)}.")
    if decimal not in (None, ".", ","):
        raise InputError(f'--decimal is "." or ",", not {quoted(decimal)}.')
    if not isinstance(source, str | Path | pd.DataFrame):
        raise InputError(
            f"the data must be a file's path or a pandas DataFrame, not {type(source).__name__}."
        )
    request = _Request(time, value, where or {}, by, count_rows, Calendar(weeks, date_format), decimal)
    try:
        if isinstance(source, pd.DataFrame):
            grids: Iterable[Grid] = [frame_grid(source)]
        else:
            grids = file_grids(Path(source).expanduser(), sheet=sheet, encoding=encoding, separator=separator)
        table = _first_table(grids, request)
        frame, notes = _tidy(table, request)
        for name in value_columns(frame):
            if cumulative:
                frame, more = differences(frame, name)
                notes += more
            elif not isinstance(source, pd.DataFrame) and _is_sole_total(frame, name):
                notes.append(f"{quoted(name)} hardly ever falls (pass --cumulative if it is a running total)")
    except InputError as error:
        origin = "The data frame" if isinstance(source, pd.DataFrame) else Path(source).name or source
        raise InputError(f"{origin}: {error}") from error.__cause__
    frame.attrs["notes"] = list(dict.fromkeys([*table.notes, *notes]))
    return frame


def _is_sole_total(frame: pd.DataFrame, name: str) -> bool:
    return len(value_columns(frame)) == 1 and looks_cumulative(frame, name)


def _first_table(grids: Iterable[Grid], request: _Request) -> Table:
    """The table in the first grid that has times and the columns asked for, past any cover sheet."""
    wanted = split_names(request.time, []) + split_names(request.value, []) + list(request.where)
    others: list[Table | InputError] = []
    for grid in grids:
        try:
            table = find_table(grid, wanted)
        except InputError as error:
            others.append(error)
            continue
        if grid.named or not grid.notes:
            return table
        names = list(table.body.columns)
        timed = len(table.body) > 2 and (request.time or time_candidates(table.body, request.calendar))
        if wide.time_headers(names) or (timed and all(matching(name, names) for name in wanted)):
            return table
        others.append(table)
    if tables := [table for table in others if isinstance(table, Table)]:
        return max(tables, key=lambda table: table.body.size)
    raise next(
        (error for error in others if isinstance(error, InputError)),
        InputError("it has no visible sheet. Name one with --sheet."),
    )


def _tidy(table: Table, request: _Request) -> tuple[pd.DataFrame, list[str]]:
    body = table.body
    calendar = replace(request.calendar, context=" ".join([table.titles, *body.columns[:100]]))
    request = replace(request, calendar=calendar)
    places = wide.time_headers(list(body.columns))
    named_time = any(matching(name, body.columns) for name in split_names(request.time, body.columns))
    if places and not named_time:
        return _tidy_wide(table, places, request)
    return _tidy_long(body, request, NumberReader(body, table.separator, request.decimal))


def _tidy_wide(table: Table, places: list[int], request: _Request) -> tuple[pd.DataFrame, list[str]]:
    body = table.body[rows_where(table.body, request.where)]
    labels = list(body.columns.delete(places))
    wanted = split_names(request.value, [])
    naming = None if wanted == [wide.VALUE] else wide.rows_named(body, labels, wanted)
    if naming is None and len(wanted) > 1:
        raise InputError(
            f"the dates are columns, and no rows are labelled {listed(wanted)}. Give --value the rows' labels."
        )
    body, notes = wide.without_footnotes(body, places)
    evidence = NumberReader(wide.all_values(table.body, places), table.separator, request.decimal)
    frames = []
    for name in wanted or [wide.VALUE]:
        rows = body[rows_where(body, {naming: name})] if naming else body
        long = wide.lengthen(rows, places)
        one = replace(request, time=[wide.HEADER], value=[wide.VALUE], where={})
        frame, more = _tidy_long(long, one, evidence)
        frames.append(frame.rename(columns=lambda column, name=name: column.replace(wide.VALUE, name, 1)))
        notes += more
    merged = frames[0]
    for frame in frames[1:]:
        merged = merged.merge(frame, how="outer", on=[key for key in (TIME, SERIES) if key in frame])
    return merged, notes


def _tidy_long(
    body: pd.DataFrame, request: _Request, numbers: NumberReader
) -> tuple[pd.DataFrame, list[str]]:
    columns = list(body.columns)
    time = [find_column(name, columns, "--time") for name in split_names(request.time, columns)]
    time = time or choose_time(body, request.calendar, numbers)
    by = [find_column(name, columns, "--by") for name in split_names(request.by, columns)]
    by = by or matching(SERIES, columns)[:1]
    # Every row is evidence of how dates are written, even those that are then filtered out.
    times, notes = read_times(body, time, request.calendar, numbers)
    if request.where:
        chosen = rows_where(body, request.where)
        body, times = body[chosen], times[chosen]
    dated, more = dated_rows(body, times, time)
    notes += more
    if not dated.all():
        body, times = body[dated.to_numpy()], times[dated.to_numpy()]
    keys = pd.DataFrame(
        {TIME: times.array} | ({SERIES: series_labels(body, by).array} if by else {}), index=body.index
    )
    used = [*time, *by, *(find_column(name, columns, "--where") for name in request.where)]
    wanted = split_names(request.value, columns)
    found = bool(wanted) and all(matching(name, columns) for name in wanted)
    numeric = [] if found else numeric_columns(body, used)

    if request.count_rows or (
        not found and len(wanted) < 2 and linelist.is_line_list(body, _by_day(keys), numeric)
    ):
        if len(wanted) > 1:
            raise InputError("--count-rows gives one column. Give --value one name for it, or none.")
        periodic = len(time) > 1 or calendar_part(time[0]) in ("week", "month", "quarter")
        frame = linelist.count_rows(keys, wanted[0] if wanted else linelist.COUNT, periodic)
        return _sorted(frame), [*notes, f"counted from a line list of {counted(len(keys), 'row')}"]

    sources = {name: find_column(name, columns, "--value") for name in wanted} or {
        name: name for name in numeric
    }
    if not sources:
        raise InputError(
            f"no column but the time holds numbers. The columns are {listed(columns, 20)}. "
            "Name one with --value, or pass --count-rows if each row is one case."
        )
    if keys.duplicated().any():
        copies = body.duplicated().to_numpy()
        # Among many equal rows, equality is chance and not a row pasted twice.
        if copies.any() and not keys[~copies].duplicated().any() and copies.sum() <= (~copies).sum():
            body, keys = body[~copies], keys[~copies]
            notes.append(f"left out {counted(int(copies.sum()), 'exact duplicate row')}")
        refuse_repeats(keys, body.drop(columns=[*used, *(sources.values() if wanted else [])]), by)
    values, more = read_values(body, sources, keys[TIME], numbers)
    if not any(name.endswith("_since") for name in values):
        keys = _without_clock(keys)
    frame = pd.DataFrame({name: column.array for name, column in (*keys.items(), *values.items())})
    return _sorted(frame), notes + more


def _by_day(keys: pd.DataFrame) -> pd.DataFrame:
    return keys.assign(**{TIME: keys[TIME].dt.normalize()}) if keys[TIME].dtype.kind == "M" else keys


def _without_clock(keys: pd.DataFrame) -> pd.DataFrame:
    """Daily reports are often stamped with the hour at which they were made, which is no part of the data."""
    days = _by_day(keys)
    if days[TIME].equals(keys[TIME]) or days.duplicated().any():
        return keys
    step = spacing(keys[TIME])
    off_the_day = (
        step.regular and not step.months and 0.2 < step.length % 1 < 0.8 and keys[TIME].nunique() > 2
    )
    return keys if off_the_day else days


def _sorted(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sort_values([key for key in (TIME, SERIES) if key in frame], ignore_index=True)
