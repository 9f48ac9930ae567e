"""The time of each row, from one column or several."""

from collections.abc import Sequence

import pandas as pd

from bnode_stan.errors import InputError
from bnode_stan.reading.cells import as_text, is_text, joined
from bnode_stan.reading.column_names import calendar_part
from bnode_stan.reading.numbers import NumberReader, read_cell
from bnode_stan.reading.times.column import Calendar, read_dates
from bnode_stan.reading.times.column_kinds import (
    COMPACT_DATE,
    COMPACT_PERIOD,
    SEASON,
    YEAR,
    is_clock,
    share_matching,
    time_kind,
    time_text,
)
from bnode_stan.reading.times.counters import filled_years, part_counted, part_numbers
from bnode_stan.reading.times.weeks import SYSTEMS, years_in_seasons
from bnode_stan.wording import listed, quoted

_COUNTER = r"(?i)^(?:day|week|wk|month|year|[wdt])[ _]?(\d+)$"


def read_times(
    body: pd.DataFrame, names: Sequence[str], calendar: Calendar, numbers: NumberReader
) -> tuple[pd.Series, list[str]]:
    """The time of each row, missing where a row has none, and notes on the choices made."""
    if len(names) > 1:
        return read_dates(_in_one_text(body, names, calendar), calendar)
    column = body[names[0]]
    if column.dtype.kind == "M":
        return column, []
    kind = time_kind(column, calendar)
    if kind == "epoch":
        counts = _numeric_times(column, numbers)
        seconds = counts.where(counts < 1e11, counts / 1000)
        return pd.to_datetime(seconds.where(seconds.between(0, 4e9)), unit="s").dt.as_unit("us"), []
    if kind == "serial":
        days = _numeric_times(column, numbers)
        dates = pd.Timestamp("1904-01-01" if calendar.from_1904 else "1899-12-30") + pd.to_timedelta(
            (days.where(days.between(1, 100_000)) * 86_400).round(), unit="s"
        )
        return dates.dt.as_unit("us"), []
    if kind or (calendar.date_format and is_text(column)):
        texts = time_text(column)
        if not calendar.date_format:
            texts = texts.str.replace(f"^{COMPACT_DATE}$", r"\1-\2-\3", regex=True)
            texts = texts.str.replace(f"^{COMPACT_PERIOD}$", r"\1-\2", regex=True)
        return read_dates(texts, calendar)
    times, part = _numeric_times(column, numbers), calendar_part(names[0])
    if part == "week" and calendar.weeks in SYSTEMS:
        raise InputError(f"the weeks in {quoted(names[0])} need their year. {_add_year('week')}.")
    return counted_on(times.rename(names[0]), part, calendar), []


def counted_on(numbers: pd.Series, part: str | None, calendar: Calendar) -> pd.Series:
    """Numbers of weeks or months with no year. If they start again, sorting would scramble them."""
    last = 12 if part == "month" else 52
    known = numbers.dropna()
    if known.empty or known.max() > last + 2:
        return numbers
    if calendar.weeks == "consecutive":
        steps = known.diff().fillna(0)
        forward = -1 if steps[steps != 0].median() < 0 else 1
        # At a new year the count goes on from the year's last week, which is 52 or more.
        lengths = (known.shift() if forward > 0 else known).clip(lower=last)
        years = forward * lengths.where(forward * steps < -last / 2, 0).cumsum()
        return pd.Series(known + years - years.min(), index=numbers.index)
    order = known.drop_duplicates()
    in_order = order.is_monotonic_increasing or order.is_monotonic_decreasing
    if part is None and known.max() >= last and (order.diff().abs() == 1).sum() == len(order) - 2:
        part = "week"
    if part in ("week", "month") and not in_order and (order.diff().abs() > last / 2).sum() == 1:
        other = ", or pass --weeks consecutive" * (part == "week")
        raise InputError(f"the {part}s in {quoted(numbers.name)} need their year. {_add_year(part)}{other}.")
    return numbers


def _add_year(part: str) -> str:
    return f"Add a column for it, and name both, as in --time YEAR,{part.upper()}"


def _numeric_times(column: pd.Series, numbers: NumberReader) -> pd.Series:
    if not is_text(column):
        return numbers.read(column).values
    texts = column.str.replace(_COUNTER, r"\1", regex=True)
    cells = {text: read_cell(text) for text in texts[~texts.str.fullmatch(r"[0-9.]+")].unique().tolist()}
    other = [text for text, cell in cells.items() if cell.kind == "other" or cell.limit]
    return numbers.read(texts.mask(texts.isin(other), "")).values


def _in_one_text(body: pd.DataFrame, names: Sequence[str], calendar: Calendar) -> pd.Series:
    """A time that is spread over columns, as one text for each row."""
    title = ", ".join(names)
    texts = {name: time_text(body[name]) for name in names}
    if calendar.date_format or (len(names) == 2 and is_clock(body[names[1]])):
        return joined(list(texts.values()), " ").rename(title)
    year = next((name for name in names if share_matching(body[name], f"{YEAR}|{SEASON}") >= 0.5), None)
    rest_names = [name for name in names if name != year]
    if year is None or len(rest_names) > 2:
        raise InputError(
            f"{listed(names)} do not make up a time. Give --time one column, or a year with a week, "
            "a quarter, a month, or a month and a day."
        )
    rest_names.sort(key=lambda name: calendar_part(name) == "day")
    years = filled_years(body[year])
    number, *day = (part_numbers(texts[name]) for name in rest_names)
    part = calendar_part(rest_names[0]) or (None if calendar.weeks else part_counted(years, number))
    if part == "week" and share_matching(years, SEASON) >= 0.5:
        first = pd.to_numeric(years.str.extract(SEASON)[0])
        years = as_text(years_in_seasons(first, pd.to_numeric(number, errors="coerce")))
    if day:
        whole = years + "-" + number + "-" + day[0]
    elif part == "quarter":
        whole = years + "-Q" + number
    elif part == "month" or (
        part != "week" and not calendar.weeks and share_matching(number, r"0?\d|1[0-2]") == 1
    ):
        whole = years + "-M" + number
    elif part == "day":
        raise InputError(f"{listed(names)} have no month. Add its column to --time.")
    else:
        whole = years + " week " + number
    return whole.where(number.str.fullmatch(r"\d+") & years.str.fullmatch(r"\d+"), "").rename(title)
