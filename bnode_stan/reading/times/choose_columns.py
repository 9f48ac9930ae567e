"""Which of a table's columns tell the time."""

from itertools import permutations

import pandas as pd

from bnode_stan.data.frame import TIME, since
from bnode_stan.errors import InputError
from bnode_stan.reading.cells import is_text
from bnode_stan.reading.column_names import calendar_part, plain, words
from bnode_stan.reading.numbers import NumberReader, holds_numbers
from bnode_stan.reading.times.column import Calendar
from bnode_stan.reading.times.column_kinds import SEASON, YEAR, TimeKind, is_clock, share_matching, time_kind
from bnode_stan.reading.times.combine_columns import read_times
from bnode_stan.reading.times.counters import calendar_advice, calendar_columns
from bnode_stan.wording import argument, counted, listed

_NUMBER_OR_NAME = r"\D{0,6}[\d.,eE+-]+\W?|[^\W\d]{3,10}\.?"
_COMBINATIONS = (("year", "month", "day"), ("year", "week"), ("year", "month"), ("year", "quarter"))


def choose_time(body: pd.DataFrame, calendar: Calendar, numbers: NumberReader) -> list[str]:
    candidates = time_candidates(body, calendar)
    if not candidates:
        raise InputError(
            f"no column holds dates or is named as time. The columns are {listed(body.columns, 20)}. "
            "Name one with --time, with --date-format if its dates are unusual, "
            f"or pass --separator if the columns are split wrongly.{calendar_advice(body)}"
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
        for starts, ends in permutations(range(len(candidates)), 2):
            if _period_starts(times[starts], times[ends]) is not None:
                return candidates[ends]
    raise InputError(
        f"the time could be any of {listed(names[0] for names in candidates)}. Name one with --time."
    )


def stated_starts(
    body: pd.DataFrame, time: list[str], ends: pd.Series, calendar: Calendar, numbers: NumberReader
) -> pd.Series | None:
    """The time that each row's period follows on from, if another column holds the periods' first days."""
    for names in time_candidates(body, calendar) if ends.dtype.kind == "M" else ():
        if names != time and time_kind(body[names[0]], calendar) in ("date", "serial"):
            try:
                others = read_times(body, names, calendar, numbers)[0]
            except InputError:  # Dates that were not asked for need not be readable.
                continue
            if (starts := _period_starts(others, ends)) is not None:
                return starts
            if _period_starts(ends, others) is not None:
                days = (others - ends).groupby(ends.array).max().dt.days + 1
                if days.iloc[-1] < 0.9 * days.iloc[:-1].min():
                    raise InputError(
                        f"the last period has only {counted(int(days.iloc[-1]), 'day')}, which its start cannot "
                        f"show. Date the periods by their ends, with --time {argument(names[0])}."
                    )
    return None


def _period_starts(firsts: pd.Series, ends: pd.Series) -> pd.Series | None:
    """The time that each period follows on from, if the two columns bound periods that mostly adjoin."""
    periods = pd.DataFrame({"first": firsts, "end": ends}).dropna().drop_duplicates().sort_values("first")
    breaks = (periods["first"] - periods["end"].shift()).dt.days.dropna()
    if breaks.empty or (breaks < 0).any() or not (periods["end"] >= periods["first"]).all():
        return None
    # A period's last day is usually given, but it may be the first day of the next.
    days = breaks.min()
    adjoin = days <= 1 and (breaks == days).mean() >= 0.7 and (periods["end"] > periods["first"]).mean() > 0.5
    return firsts - pd.Timedelta(days=days) if adjoin else None


def time_candidates(body: pd.DataFrame, calendar: Calendar) -> list[list[str]]:
    """Each way in which the table could tell the time, of the best kind that it has."""
    companions = {since(name) for name in body.columns}
    names = [name for name in body.columns if name not in companions]
    if names[:1] == [TIME] and not is_text(body[TIME]):
        return [[TIME]]
    kinds = {name: time_kind(body[name], calendar) for name in names}
    if dates := [name for name in names if kinds[name] == "date"]:
        clocks = [name for name in names if calendar_part(name) == "time" and is_clock(body[name])]
        # A date that never changes tells when the table was made.
        if any(_varies(body[name]) for name in dates) or clocks or not _without_dates(body, names, kinds):
            return [[name, *clocks[:1]] for name in dates]
    return _without_dates(body, names, kinds)


def _without_dates(
    body: pd.DataFrame, names: list[str], kinds: dict[str, TimeKind | None]
) -> list[list[str]]:
    """Ways to tell the time without a date: weeks or months, in one column or several, or plain numbers."""
    parts: dict[str | None, list[str]] = {}
    for name in names:
        if (
            (part := calendar_part(name))
            and not kinds[name]
            and share_matching(body[name], _NUMBER_OR_NAME) >= 0.5
        ):
            parts.setdefault(part, []).append(name)
    if labelled := [[name] for name in names if kinds[name] in ("period", "serial", "epoch")]:
        weekly = [one for one in labelled if calendar_part(one[0]) == "week"]
        if weekly or not ("year" in parts and "week" in parts):
            return weekly or labelled
    years = [name for name in parts.get("year", []) if share_matching(body[name], YEAR) >= 0.5]
    named = [parts_of for parts_of in _COMBINATIONS if years and all(part in parts for part in parts_of)]
    if not (named and {"day", "week"} & set(named[0])):
        found = calendar_columns(body[[name for name in names if not kinds[name]]])
        if not all(map(calendar_part, found)):
            return [found]
    if named:
        days = [parts[part][0] for part in named[0][2:]]
        return [[name, *days, _year_beside(name, years)] for name in parts[named[0][1]]]
    seasons = [
        name
        for name in names
        if "week" in parts and is_text(body[name]) and share_matching(body[name], SEASON) >= 0.5
    ]
    if seasons:
        return [[name, seasons[0]] for name in parts["week"]]
    counters = [name for found in parts.values() for name in found]
    return [
        [name]
        for name in counters
        if holds_numbers(body[name]) or share_matching(body[name], r"\D{0,6}\d+") >= 0.5
    ]


def _year_beside(name: str, years: list[str]) -> str:
    """Beside ISO_WEEK, the year is ISO_YEAR."""
    return max(years, key=lambda year: len(set(words(year)) & set(words(name))))


def _varies(column: pd.Series) -> bool:
    if not is_text(column):
        return column.nunique() > 1
    return column[column.str.contains(r"\d") & (column.str.len() < 40)].nunique() > 1
