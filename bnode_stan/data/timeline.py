"""Which columns tell the time, and the time of each row."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnode_stan.data.cells import as_text, is_text, joined
from bnode_stan.data.dates import Calendar, formatted, read_dates
from bnode_stan.data.frame import TIME, since
from bnode_stan.data.names import calendar_part, is_unnamed, plain, words
from bnode_stan.data.numbers import NumberReader, holds_numbers, read_cell
from bnode_stan.data.stamps import MONTHS, read_stamp
from bnode_stan.data.weeks import years_in_seasons
from bnode_stan.data.wording import listed, quoted
from bnode_stan.errors import InputError

_YEAR = r"(?:1[5-9]|2[01])\d\d"
_SEASON = rf"({_YEAR}) ?[-/–] ?(?:\d\d){{1,2}}"
_COMPACT_DATE = rf"({_YEAR})(0[1-9]|1[0-2])([0-3]\d)"
_COMPACT_PERIOD = rf"({_YEAR})([0-5]\d)"
_COUNTER = r"(?i)^(?:day|week|wk|month|year|[wdt])[ _]?(\d+)$"
_NUMBER_OR_NAME = r"\D{0,6}[\d.,eE+-]+\W?|[^\W\d]{3,10}\.?"
_SERIAL_ORIGIN = pd.Timestamp("1899-12-30")
_COMBINATIONS = (("year", "month", "day"), ("year", "week"), ("year", "month"), ("year", "quarter"))


def time_candidates(body: pd.DataFrame, calendar: Calendar) -> list[list[str]]:
    """Each way in which the table could tell the time, of the best kind that it has."""
    companions = {since(name) for name in body.columns}
    names = [name for name in body.columns if name not in companions]
    if names[:1] == [TIME] and not is_text(body[TIME]):
        return [[TIME]]
    kinds = {name: _kind(body[name], calendar) for name in names}
    if dates := [name for name in names if kinds[name] == "date"]:
        clocks = [name for name in names if calendar_part(name) == "time" and _is_clock(body[name])]
        # A date that never changes tells when the table was made.
        if any(_varies(body[name]) for name in dates) or clocks or not _others(body, names, kinds):
            return [[name, *clocks[:1]] for name in dates]
    return _others(body, names, kinds)


def choose_time(body: pd.DataFrame, calendar: Calendar, numbers: NumberReader) -> list[str]:
    candidates = time_candidates(body, calendar)
    if not candidates:
        raise InputError(
            f"no column holds dates or is named as time. The columns are {listed(body.columns, 20)}. "
            "Name one with --time, with --date-format if its dates are unusual, "
            "or pass --separator if the columns are split wrongly."
        )
    if len(candidates) > 1:
        candidates = [names for names in candidates if _varies(body[names[0]])] or candidates
    if len(candidates) == 1:
        return candidates[0]
    # Beside any other candidate, a capital T is a temperature or a kind of cell.
    candidates = [names for names in candidates if names != ["T"]]
    for bare in (TIME, "date", "t"):
        if found := [names for names in candidates if plain(names[0]) == bare or len(candidates) == 1]:
            return found[0]
    times = pd.DataFrame(
        {i: read_times(body, names, calendar, numbers)[0] for i, names in enumerate(candidates)}
    )
    times = times.dropna(how="all")
    if len(times) > 1 and all(dtype.kind == "M" for dtype in times.dtypes):
        # The first and last days of the same periods: a period is dated by its last day.
        days = times.apply(lambda column: (column - times[0]).dt.days)
        if (days.nunique(dropna=False) == 1).all() and days.iloc[0].abs().isin([0, 4, 6, 7]).all():
            return candidates[int(days.max().argmax())]
    raise InputError(
        f"the time could be any of {listed(names[0] for names in candidates)}. Name one with --time."
    )


def read_times(
    body: pd.DataFrame, names: Sequence[str], calendar: Calendar, numbers: NumberReader
) -> tuple[pd.Series, list[str]]:
    """The time of each row, missing where a row has none, and notes on the choices made."""
    if len(names) > 1:
        return read_dates(_in_one_text(body, names, calendar), calendar)
    column = body[names[0]]
    if column.dtype.kind == "M":
        return column, []
    kind = _kind(column, calendar)
    if kind == "epoch":
        counts = _numbers(column, numbers)
        seconds = counts.where(counts < 1e11, counts / 1000)
        return pd.to_datetime(seconds.where(seconds.between(0, 4e9)), unit="s").dt.as_unit("us"), []
    if kind == "serial":
        days = _numbers(column, numbers)
        dates = _SERIAL_ORIGIN + pd.to_timedelta(
            (days.where(days.between(1, 100_000)) * 86_400).round(), unit="s"
        )
        return dates.dt.as_unit("us"), []
    if kind or (calendar.date_format and is_text(column)):
        texts = _time_text(column)
        if not calendar.date_format:
            texts = texts.str.replace(f"^{_COMPACT_DATE}$", r"\1-\2-\3", regex=True)
            texts = texts.str.replace(f"^{_COMPACT_PERIOD}$", r"\1-\2", regex=True)
        return read_dates(texts, calendar)
    times = _numbers(column, numbers)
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


def _others(body: pd.DataFrame, names: list[str], kinds: dict[str, str | None]) -> list[list[str]]:
    """Ways to tell the time without a date: weeks or months, in one column or several, or plain numbers."""
    parts: dict[str | None, list[str]] = {}
    for name in names:
        if (part := calendar_part(name)) and not kinds[name] and _share(body[name], _NUMBER_OR_NAME) >= 0.5:
            parts.setdefault(part, []).append(name)
    if labelled := [[name] for name in names if kinds[name] in ("period", "serial", "epoch")]:
        weekly = [one for one in labelled if calendar_part(one[0]) == "week"]
        if weekly or not ("year" in parts and "week" in parts):
            return weekly or labelled
    years = [name for name in parts.get("year", []) if _share(body[name], _YEAR) >= 0.5]
    for combination in _COMBINATIONS:
        if years and all(part in parts for part in combination):
            days = [parts[part][0] for part in combination[2:]]
            return [[name, *days, _year_beside(name, years)] for name in parts[combination[1]]]
    seasons = [
        name
        for name in names
        if "week" in parts and is_text(body[name]) and _share(body[name], _SEASON) >= 0.5
    ]
    if seasons:
        return [[name, seasons[0]] for name in parts["week"]]
    counters = [name for found in parts.values() for name in found]
    return [
        [name] for name in counters if holds_numbers(body[name]) or _share(body[name], r"\D{0,6}\d+") >= 0.5
    ]


def _year_beside(name: str, years: list[str]) -> str:
    """Beside ISO_WEEK, the year is ISO_YEAR."""
    return max(years, key=lambda year: len(set(words(year)) & set(words(name))))


def _time_text(column: pd.Series) -> pd.Series:
    """Text in which 2020.0 is 2020."""
    return as_text(column).str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def _sample(column: pd.Series) -> pd.Series:
    said = column[column != ""] if is_text(column) else column.dropna()
    texts = _time_text(said.iloc[:: max(1, len(said) // 100)])
    return texts[[read_cell(text).kind != "missing" for text in texts.tolist()]]


def _share(column: pd.Series, pattern: str) -> float:
    texts = _sample(column).tolist()
    return sum(bool(re.fullmatch(pattern, text)) for text in texts) / max(len(texts), 1)


def _varies(column: pd.Series) -> bool:
    if not is_text(column):
        return column.nunique() > 1
    return column[column.str.contains(r"\d") & (column.str.len() < 40)].nunique() > 1


def _is_clock(column: pd.Series) -> bool:
    return is_text(column) and _share(column, r"(?i)\d{1,2}:\d\d(:\d\d)? ?([ap]m)?") >= 0.5


def _kind(column: pd.Series, calendar: Calendar) -> str | None:
    """Dates, periods such as weeks, a spreadsheet's serial day numbers, Unix's epoch time, or None."""
    if column.dtype.kind == "M":
        return "date"
    name = str(column.name)
    part = calendar_part(name)
    if not is_text(column) and not part:
        return None
    texts = [text for text in _sample(column).tolist() if re.search(r"\d", text)]
    stamps = [stamp for text in texts if (stamp := read_stamp(text))]
    if stamps and 2 * len(stamps) >= len(texts) and 10 * len(stamps) >= len(_sample(column)):
        if any(stamp.kind in ("date", "day or month first") for stamp in stamps):
            return "date"
        seasons = all(s.kind == "week or month" and s.first == (s.year + 1) % 100 for s in stamps)
        return None if seasons and part not in ("week", "month") else "period"

    def mostly(pattern: str) -> bool:
        return 2 * sum(bool(re.fullmatch(pattern, text)) for text in texts) > len(texts)

    if mostly(_COMPACT_DATE) and (
        part or is_unnamed(name) or all(re.fullmatch(_COMPACT_DATE, t) for t in texts)
    ):
        return "date"
    if calendar.date_format and (
        part == "date" or any(formatted(text, calendar.date_format) for text in texts[:5])
    ):
        return "date"
    if mostly(_COMPACT_PERIOD) and (
        part in ("week", "month", "date")
        or (calendar.weeks and is_text(column) and all(re.fullmatch(_COMPACT_PERIOD, t) for t in texts))
    ):
        return "period"
    if mostly(r"[2-6]\d{4}([.,]\d+)?") and (part == "date" or (part == "week" and len(words(name)) > 1)):
        return "serial"
    return "epoch" if part == "date" and mostly(r"1\d{9}(\d{3})?") else None


def _numbers(column: pd.Series, numbers: NumberReader) -> pd.Series:
    if not is_text(column):
        return numbers.read(column).values
    texts = column.str.replace(_COUNTER, r"\1", regex=True)
    cells = {text: read_cell(text) for text in texts[~texts.str.fullmatch(r"[0-9.]+")].unique().tolist()}
    other = [text for text, cell in cells.items() if cell.kind == "other" or cell.limit]
    return numbers.read(texts.mask(texts.isin(other), "")).values


def _in_one_text(body: pd.DataFrame, names: Sequence[str], calendar: Calendar) -> pd.Series:
    """A time that is spread over columns, as one text for each row."""
    title = ", ".join(names)
    texts = {name: _time_text(body[name]) for name in names}
    if calendar.date_format or (len(names) == 2 and _is_clock(body[names[1]])):
        return joined(list(texts.values()), " ").rename(title)
    year = next((name for name in names if _share(body[name], f"{_YEAR}|{_SEASON}") >= 0.5), None)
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
    if part == "week" and _share(years, _SEASON) >= 0.5:
        first = pd.to_numeric(years.str.extract(_SEASON)[0])
        years = as_text(years_in_seasons(first, pd.to_numeric(number, errors="coerce")))
    if day:
        whole = years + "-" + number + "-" + day[0]
    elif part == "quarter":
        whole = years + "-Q" + number
    elif part == "month" or (part != "week" and not calendar.weeks and _share(number, r"0?\d|1[0-2]") == 1):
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
