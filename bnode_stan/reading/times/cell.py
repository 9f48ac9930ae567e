"""What one cell says about time: a date, a week, a month or a quarter."""

import datetime
import re
from typing import Literal, NamedTuple

from bnode_stan.reading.cells import FOOTNOTE_MARK
from bnode_stan.reading.column_names import plain

_MONTH_NAMES = (
    "january januar januari janvier enero janeiro gennaio janner",
    "february februar februari fevrier febrero fevereiro febbraio",
    "march marz maerz mrz maart mrt mars marts marzo marco",
    "april avril abril aprile",
    "may mai mei maj mayo maio maggio",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august augustus augusti aout agosto",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember decembre desember diciembre dezembro dicembre",
)
MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, start=1)
    for name in names.split()
    for length in (3, 4, len(name))
    if name[:length] != "jui"
}
_WEEK = r"(?:w|wk|week|kw|woche|u|uge|uke|v|vecka|s|se|semaine|semana|ew|epi ?week)"
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_ISO_WEEK_DATE = re.compile(r"(\d{4})-?w(\d\d)-?([1-7])")
_CLOCK = re.compile(
    r"(?:t|,? (?:at )?)(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap])?(?:\.?m\.?)?"
    r" ?(?:z|utc|gmt|[a-z]{2,3}t)? ?(?:[-+]\d\d:?(?:\d\d)?)?$"
)
_DRESSING = re.compile(
    r"^(?:week (?:ending|ended|of)|w/e|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)[.,:]* |^x(?=\d)|^'"
    rf"|(?<=\d)(?:st|nd|rd|th|er)\b| (?:de|of)(?= )|{FOOTNOTE_MARK}$|日$|(?<=\d)\.$"
)
_SPAN = re.compile(r"(.{6,}?)(?: (?:-|–|to|bis) |(?<=-\d\d)/(?=\d{4}-))(.{6,})")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/. ]|\. |年)(\d{1,2})(?:[-/. ]|\. |月)(\d{1,2})")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)")
_YEAR = r"(?P<year>(?:1[5-9]|2[01])\d\d)"
_NUMBER = r"(?P<number>\d{1,2})"
_JOINT = r"[-/_., ]*"

Kind = Literal["date", "day or month first", "week", "month", "short month", "quarter", "week or month"]

_PERIODS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("week", re.compile(rf"{_YEAR}{_JOINT}(?P<word>{_WEEK}){_JOINT}{_NUMBER}")),
    ("week", re.compile(rf"(?P<word>{_WEEK}){_JOINT}{_NUMBER}[-/_., ]+{_YEAR}")),
    ("week", re.compile(rf"{_NUMBER}{_JOINT}(?P<word>{_WEEK}){_JOINT}{_YEAR}")),
    ("quarter", re.compile(rf"{_YEAR}{_JOINT}[qk](?P<number>[1-4])")),
    ("quarter", re.compile(rf"[qk](?P<number>[1-4]){_JOINT}{_YEAR}")),
    ("month", re.compile(rf"{_YEAR}(?:-?m|年){_NUMBER}月?")),
    ("week or month", re.compile(rf"{_YEAR}[-/_ ]{_NUMBER}")),
    ("week or month", re.compile(rf"{_NUMBER}[-/_]{_YEAR}")),
)


class Stamp(NamedTuple):
    """The parts of a time, not yet checked against the calendar."""

    kind: Kind
    year: int
    first: int
    """The month, week or quarter; or the first number of 03/04/2020."""
    second: int = 1
    seconds: float = 0.0
    style: str = ""
    """The word for "week", or the marks of 03/04/2020: "/", and "/yy" for a year of two digits."""


def read_stamp(text: str) -> Stamp | None:
    if iso := _ISO_DATE.fullmatch(text):
        return Stamp("date", int(iso[1]), int(iso[2]), int(iso[3]))
    if not 5 <= len(text) <= 60:
        return None
    text = _DRESSING.sub("", text.lower() if text.isascii() else plain(text))
    if span := _SPAN.fullmatch(text):
        end = read_stamp(span[2])
        return end if end and end.kind in ("date", "day or month first") and read_stamp(span[1]) else None
    seconds = 0.0
    if clock := _CLOCK.search(text):
        hour = int(clock[1]) % 12 + 12 * (clock[4] == "p") if clock[4] else int(clock[1])
        seconds = hour * 3600 + int(clock[2]) * 60 + float(clock[3] or 0)
        text = text[: clock.start()]
    if parts := _YEAR_FIRST.fullmatch(text):
        return Stamp("date", int(parts[1]), int(parts[2]), int(parts[3]), seconds)
    if parts := _ISO_WEEK_DATE.fullmatch(text):
        try:
            day = datetime.date.fromisocalendar(*map(int, parts.groups()))
        except ValueError:
            return Stamp("date", int(parts[1]), 0)  # which is in no calendar
        return Stamp("date", day.year, day.month, day.day, seconds)
    if parts := _YEAR_LAST.fullmatch(text):
        style = parts[2] + ("yy" if len(parts[4]) == 2 else "")
        return Stamp(
            "day or month first", full_year(int(parts[4])), int(parts[1]), int(parts[3]), seconds, style
        )
    for kind, pattern in _PERIODS:
        if parts := pattern.fullmatch(text):
            return Stamp(
                kind, int(parts["year"]), int(parts["number"]), style=parts.groupdict().get("word", "")
            )
    return _with_month_name(text, seconds)


def full_year(year: int) -> int:
    """Two digits stand for 1969 to 2068, as in POSIX."""
    return year if year >= 100 else year + (1900 if year >= 69 else 2000)


def _with_month_name(text: str, seconds: float) -> Stamp | None:
    names, numbers = re.findall(r"[^-\d/., ']+", text), re.findall(r"\d+", text)
    if len(names) != 1 or names[0] not in MONTHS:
        return None
    month = MONTHS[names[0]]
    match [len(number) for number in numbers]:
        case [4]:
            return Stamp("month", int(numbers[0]), month)
        case [2] if text.startswith(f"{names[0]}-"):
            return Stamp("short month", full_year(int(numbers[0])), month)
        case [4, 1 | 2]:
            return Stamp("date", int(numbers[0]), month, int(numbers[1]), seconds)
        case [1 | 2, 2 | 4]:
            return Stamp("date", full_year(int(numbers[1])), month, int(numbers[0]), seconds)
    return None
