"""The time of each row, from one column or several."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnode_stan.data.cells import as_text, is_text, joined
from bnode_stan.data.dates import Calendar, read_dates
from bnode_stan.data.names import calendar_part, plain
from bnode_stan.data.numbers import NumberReader, read_cell
from bnode_stan.data.stamps import MONTHS
from bnode_stan.data.time_kinds import (
    COMPACT_DATE,
    COMPACT_PERIOD,
    SEASON,
    YEAR,
    is_clock,
    share_matching,
    time_kind,
    time_text,
)
from bnode_stan.data.weeks import years_in_seasons
from bnode_stan.data.wording import listed, quoted
from bnode_stan.errors import InputError

_COUNTER = r"(?i)^(?:day|week|wk|month|year|[wdt])[ _]?(\d+)$"
_SERIAL_ORIGIN = pd.Timestamp("1899-12-30")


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
        dates = _SERIAL_ORIGIN + pd.to_timedelta(
            (days.where(days.between(1, 100_000)) * 86_400).round(), unit="s"
        )
        return dates.dt.as_unit("us"), []
    if kind or (calendar.date_format and is_text(column)):
        texts = time_text(column)
        if not calendar.date_format:
            texts = texts.str.replace(f"^{COMPACT_DATE}$", r"\1-\2-\3", regex=True)
            texts = texts.str.replace(f"^{COMPACT_PERIOD}$", r"\1-\2", regex=True)
        return read_dates(texts, calendar)
    times = _numeric_times(column, numbers)
    part = calendar_part(names[0])
    if (calendar.weeks and part == "week") or _passes_new_year(times, part):
        raise InputError(
            f"the {part}s in {quoted(names[0])} need their year. "
            f"Add a column for it, and name both, as in --time YEAR,{str(part).upper()}."
        )
    return times, []


def _passes_new_year(times: pd.Series, part: str | None) -> bool:
    """Whether week or month numbers start again without repeating, so that sorting would scramble them."""
    if part not in ("week", "month"):
        return False
    last = 52 if part == "week" else 12
    order = times.dropna().drop_duplicates()
    jumps = order.diff().abs() > last / 2
    in_order = order.is_monotonic_increasing or order.is_monotonic_decreasing
    return bool(jumps.sum() == 1 and not in_order and order.max() <= last + 1)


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
    # A year is often written only in its first row.
    years = texts[year].replace("", np.nan).ffill().fillna("")
    number, *day = (_part_numbers(texts[name]) for name in rest_names)
    part = calendar_part(rest_names[0])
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


def _part_numbers(texts: pd.Series) -> pd.Series:
    """The number in "7", "W07", "Week 7*" or "July"."""

    def number(text: str) -> str:
        found = re.fullmatch(r"[^\W\d]*\.? ?(\d+)(?:\.0*)?\W*", text)
        return found[1] if found else str(MONTHS.get(plain(text).rstrip("."), ""))

    return texts.map({text: number(text) for text in texts.unique()}).astype("str")
