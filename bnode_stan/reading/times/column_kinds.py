"""What kind of time a column holds, judged from its name and a sample of its cells."""

import re
from typing import Literal

import pandas as pd

from bnode_stan.reading.cells import as_text, is_text
from bnode_stan.reading.column_names import calendar_part, is_unnamed, words
from bnode_stan.reading.numbers import read_cell
from bnode_stan.reading.times.cell import read_stamp
from bnode_stan.reading.times.column import Calendar, formatted

YEAR = r"(?:1[5-9]|2[01])\d\d"
SEASON = rf"({YEAR}) ?[-/–] ?(?:\d\d){{1,2}}"
COMPACT_DATE = rf"({YEAR})(0[1-9]|1[0-2])([0-3]\d)"
COMPACT_PERIOD = rf"({YEAR})([0-5]\d)"

TimeKind = Literal["date", "period", "serial", "epoch"]


def time_kind(column: pd.Series, calendar: Calendar) -> TimeKind | None:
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

    if mostly(COMPACT_DATE) and (
        part or is_unnamed(name) or all(re.fullmatch(COMPACT_DATE, t) for t in texts)
    ):
        return "date"
    if calendar.date_format and (
        part == "date" or any(formatted(text, calendar.date_format) for text in texts[:5])
    ):
        return "date"
    if mostly(COMPACT_PERIOD) and (
        part in ("week", "month", "date")
        or (calendar.weeks and is_text(column) and all(re.fullmatch(COMPACT_PERIOD, t) for t in texts))
    ):
        return "period"
    if mostly(r"[2-6]\d{4}([.,]\d+)?") and (part == "date" or (part == "week" and len(words(name)) > 1)):
        return "serial"
    return "epoch" if part == "date" and mostly(r"1\d{9}(\d{3})?") else None


def is_clock(column: pd.Series) -> bool:
    return is_text(column) and share_matching(column, r"(?i)\d{1,2}:\d\d(:\d\d)? ?([ap]m)?") >= 0.5


def share_matching(column: pd.Series, pattern: str) -> float:
    texts = _sample(column).tolist()
    return sum(bool(re.fullmatch(pattern, text)) for text in texts) / max(len(texts), 1)


def time_text(column: pd.Series) -> pd.Series:
    """Text in which 2020.0 is 2020."""
    return as_text(column).str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def _sample(column: pd.Series) -> pd.Series:
    said = column[column != ""] if is_text(column) else column.dropna()
    texts = time_text(said.iloc[:: max(1, len(said) // 100)])
    return texts[[read_cell(text).kind != "missing" for text in texts.tolist()]]
