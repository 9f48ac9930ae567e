"""A column of dates, weeks, months or quarters, read with all its rows as evidence."""

import datetime
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bnode_stan.data.spacing import spacing
from bnode_stan.errors import InputError
from bnode_stan.reading.column_names import calendar_part, words
from bnode_stan.reading.times.cell import Stamp, full_year, read_stamp
from bnode_stan.reading.times.weeks import SYSTEMS, Numbering, own_week_ends, week_end, week_system
from bnode_stan.wording import cell_in_words, quoted

Dated = dict[str, datetime.datetime | None]


@dataclass(frozen=True)
class Calendar:
    """What the user has said about dates, and the table's titles and headers as clues."""

    weeks: Numbering | None = None
    date_format: str | None = None
    context: str = ""
    from_1904: bool = False  # where a workbook's serial dates count from


def read_dates(column: pd.Series, calendar: Calendar) -> tuple[pd.Series, list[str]]:
    """Dates, NaT where a cell is no date at all, and notes on the choices made."""
    codes, distinct = pd.factorize(column)
    texts: list[str] = distinct.tolist()
    notes: list[str] = []
    if calendar.date_format:
        dated = _in_format(column, texts, calendar.date_format)
    else:
        stamps = {text: stamp for text in texts if (stamp := read_stamp(text))}
        dated = _from_stamps(column, _settle_kinds(column, stamps, calendar), calendar, notes)
    for text, date in dated.items():
        if date is None:
            raise InputError(
                f"{cell_in_words(column, text)} is not in the calendar. Correct it, or pass --date-format."
            )
    dates = pd.DatetimeIndex([dated.get(text) for text in texts]).as_unit("us")
    return pd.Series(dates[codes], index=column.index), notes


def formatted(text: str, date_format: str) -> datetime.datetime | None:
    """The date in a given format, which need not mention a time of day that follows it."""
    for attempt in (text, text.split(" ")[0]):
        with suppress(ValueError, re.error):
            return datetime.datetime.strptime(attempt, date_format).replace(tzinfo=None)
    return None


def _in_format(column: pd.Series, texts: list[str], date_format: str) -> Dated:
    dated: Dated = {text: date for text in texts if (date := formatted(text, date_format))}
    misfits = [] if dated else texts[:1]
    for text in texts:
        if text not in dated and (stamp := read_stamp(text)):
            # A spreadsheet's own dates come as ISO dates, whatever the format of those typed as text.
            if stamp.kind == "date" and text[4] == "-":
                dated[text] = _day(stamp.year, stamp.first, stamp.second, stamp.seconds)
                misfits = [other for other in misfits if other != text]
            else:
                misfits.append(text)
    if misfits:
        raise InputError(
            f"{cell_in_words(column, misfits[0])} does not fit --date-format {quoted(date_format)}. "
            'Write the format as in "%d/%m/%Y".'
        )
    return dated


def _settle_kinds(column: pd.Series, stamps: dict[str, Stamp], calendar: Calendar) -> dict[str, Stamp]:
    """Decide whether 2020-03 is a week or a month, and leave out subtotals by month among days."""
    kinds = {stamp.kind for stamp in stamps.values()}
    if "short month" in kinds:
        short = {text: stamp for text, stamp in stamps.items() if stamp.kind == "short month"}
        if len({stamp.year for stamp in short.values()}) > len({stamp.first for stamp in short.values()}):
            raise InputError(
                f"{cell_in_words(column, next(iter(short)))} seems to have no year. "
                'Add the year, or pass --date-format "%b-%y" if these are months.'
            )
    if kinds & {"date", "day or month first"}:
        return {text: stamp for text, stamp in stamps.items() if stamp.kind in ("date", "day or month first")}
    if "week or month" in kinds:
        name = str(column.name)
        weekly = calendar_part(name) != "month" and (
            calendar.weeks is not None
            or "week" in kinds
            or any(calendar_part(word) == "week" for word in words(name))
            or any(stamp.first > 12 for stamp in stamps.values())
        )
        stamps = {
            text: stamp._replace(kind="week" if weekly else "month")
            if stamp.kind == "week or month"
            else stamp
            for text, stamp in stamps.items()
        }
    for finest in (("week",), ("month", "short month")):
        if found := {text: stamp for text, stamp in stamps.items() if stamp.kind in finest}:
            return found
    return stamps


def _from_stamps(
    column: pd.Series, stamps: Mapping[str, Stamp], calendar: Calendar, notes: list[str]
) -> Dated:
    if any(stamp.kind == "week" for stamp in stamps.values()):
        return _weeks(column, stamps, calendar, notes)
    dated: Dated = {
        text: _day(year, 3 * first - 2 if kind == "quarter" else first, second, seconds)
        for text, (kind, year, first, second, seconds, _) in stamps.items()
        if kind != "day or month first"
    }
    if unordered := {text: stamp for text, stamp in stamps.items() if text not in dated}:
        dated |= _in_order(column, unordered)
    return dated


def _weeks(column: pd.Series, stamps: Mapping[str, Stamp], calendar: Calendar, notes: list[str]) -> Dated:
    weeks = {text: (stamp.year, stamp.first) for text, stamp in stamps.items()}
    if calendar.weeks == "consecutive":
        notes.append("weeks taken as consecutive, and dated by Saturdays back from the last")
        ends = own_week_ends(weeks.values())
        return {text: _day(ends[week].year, ends[week].month, ends[week].day) for text, week in weeks.items()}
    styles = {stamp.style for stamp in stamps.values()}
    system = calendar.weeks or week_system(
        weeks.values(), " ".join([str(column.name), *styles]), calendar.context, iso_notation=styles == {"w"}
    )
    notes.append(f"{system.upper()} weeks, dated by their {'Saturday' if system == 'mmwr' else 'Sunday'}")
    dated: Dated = {}
    for text, (year, week) in weeks.items():
        if (end := week_end(year, week, system)) is None:
            fitting = (other for other in SYSTEMS if all(week_end(*one, other) for one in weeks.values()))
            raise InputError(
                f"{cell_in_words(column, text)} does not exist: {year} has no {system.upper()} week {week}. "
                f"Correct it, or pass --weeks {next(fitting, 'consecutive')}."
            )
        dated[text] = _day(end.year, end.month, end.day)
    return dated


def _in_order(column: pd.Series, stamps: Mapping[str, Stamp]) -> Dated:
    """Read 03/04/2020 in the one order that suits every row, or that alone leaves the dates evenly spaced."""
    day_first: Dated = {t: _day(s.year, s.second, s.first, s.seconds) for t, s in stamps.items()}
    month_first: Dated = {t: _day(s.year, s.first, s.second, s.seconds) for t, s in stamps.items()}
    styles = {stamp.style for stamp in stamps.values()}
    possible = [order for order in (day_first, month_first) if all(order.values())]
    if all(style.endswith("yy") for style in styles) and all(text[:2].isdigit() for text in stamps):
        year_first: Dated = {
            t: _day(full_year(s.first), s.second, s.year % 100, s.seconds) for t, s in stamps.items()
        }
        if possible and all(year_first.values()) and all(_span(year_first) * 3 < _span(o) for o in possible):
            raise InputError(
                f"{cell_in_words(column, next(iter(stamps)))} could begin or end with its year. "
                f'Pass --date-format, as in "{next(iter(styles))[0].join(["%y", "%m", "%d"])}".'
            )
    if len(possible) == 1 or day_first == month_first:
        return (possible or [day_first])[0]
    if not possible:
        only_day = [text for text in stamps if day_first[text] and not month_first[text]]
        only_month = [text for text in stamps if month_first[text] and not day_first[text]]
        if only_day and only_month:
            raise InputError(
                f"{cell_in_words(column, only_day[0])} has the day first, but {quoted(only_month[0])} has the "
                "month first. Write all the dates in one order."
            )
        return month_first if only_month else day_first
    if styles <= {".", ".yy"}:
        return day_first
    if len(even := [order for order in possible if _is_even(order)]) == 1:
        return even[0]
    text = next(text for text in stamps if day_first[text] != month_first[text])
    mark, year = stamps[text].style[0], "%y" if stamps[text].style.endswith("yy") else "%Y"
    one, other = (f"{date.day} {date:%B}" for order in possible if (date := order[text]))
    raise InputError(
        f"{cell_in_words(column, text)} could be {one} or {other}, and no other row settles it. "
        f'Pass --date-format "%d{mark}%m{mark}{year}" or "%m{mark}%d{mark}{year}".'
    )


def _day(year: int, month: int, day: int, seconds: float = 0.0) -> datetime.datetime | None:
    try:
        return datetime.datetime(year, month, day) + datetime.timedelta(seconds=seconds)
    except (ValueError, OverflowError):
        return None


def _days(dated: Dated) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(list(dated.values())).normalize().unique().sort_values()


def _span(dated: Dated) -> pd.Timedelta:
    days = _days(dated)
    return days[-1] - days[0]


def _is_even(dated: Dated) -> bool:
    days = _days(dated)
    return len(days) >= 3 and bool(np.all(spacing(days.to_series()).shift(days[:-1], 1) == days[1:]))
