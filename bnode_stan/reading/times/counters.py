"""Columns of years, and of the weeks, months or days that count through them, known by their values alone."""

import re
from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

from bnode_stan.reading.column_names import is_stratum, plain
from bnode_stan.reading.times.cell import MONTHS
from bnode_stan.reading.times.column_kinds import YEAR, share_matching, time_text
from bnode_stan.wording import argument, quoted

_COUNTER = r"[^\W\d]*\.? ?\d{1,2}\W?|[^\W\d]{3,10}\.?"
_PARTS = {4: "quarter", 12: "month", 52: "week", 53: "week", 54: "week"}
_MOST_COLUMNS = 20


def calendar_columns(body: pd.DataFrame) -> list[str]:
    """A year with its month and day, or else its week, month or quarter; the year last. Empty if there is none."""
    for year, years, counters in _candidates(body):
        for (month, months), (day, days) in permutations(counters.items(), 2):
            if _are_days(years, months, days):
                return [month, day, year]
        parts = {name: part_counted(years, numbers) for name, numbers in counters.items()}
        for name in sorted(filter(parts.get, parts), key=lambda name: parts[name] != "week"):
            # Twelve regions or four age groups would also come back every year, but each time in full.
            uneven = _distinct(year=years, number=counters[name]).groupby("year").size().nunique() > 1
            if parts[name] == "week" or uneven:
                return [name, year]
    return []


def calendar_advice(body: pd.DataFrame) -> str:
    """A sentence for columns that count through the years, but could be either a calendar or labels."""
    for year, years, counters in _candidates(body):
        for name, numbers in counters.items():
            if _count_up(_distinct(year=years, number=numbers)):
                return (
                    f" If {quoted(name)} numbers the months, quarters or weeks of {quoted(year)}, pass "
                    f"--time {argument(f'{year},{name}')}, with --weeks if they are weeks."
                )
    return ""


def part_counted(years: pd.Series, numbers: pd.Series) -> str | None:
    """Whether the numbers go up by one, and start again with the year, as weeks, months or quarters do."""
    pairs = _distinct(year=years, number=numbers)
    if not _count_up(pairs):
        return None
    lasts = pairs.groupby("year")["number"].max().iloc[:-1]
    if len(lasts):
        return _PARTS.get(int(lasts.max()))
    return "week" if pairs["number"].max() > 12 else None


def filled_years(column: pd.Series) -> pd.Series:
    """A year is often written only in its first row."""
    return time_text(column).replace("", np.nan).ffill().fillna("")


def part_numbers(texts: pd.Series) -> pd.Series:
    """The number in "7", "W07", "Week 7*" or "July"."""

    def number(text: str) -> str:
        found = re.fullmatch(r"[^\W\d]*\.? ?(\d+)(?:\.0*)?\W*", text)
        return found[1] if found else str(MONTHS.get(plain(text).rstrip("."), ""))

    return texts.map({text: number(text) for text in texts.unique()}).astype("str")


def _candidates(body: pd.DataFrame) -> Iterator[tuple[str, pd.Series, dict[str, pd.Series]]]:
    """Each column of years, by name, with the columns of small numbers beside it."""
    names = [str(name) for name in body.columns[:_MOST_COLUMNS]]
    for year in (name for name in names if share_matching(body[name], YEAR) >= 0.8):
        small = [
            name for name in names if not is_stratum(name) and share_matching(body[name], _COUNTER) >= 0.8
        ]
        yield year, filled_years(body[year]), {name: part_numbers(time_text(body[name])) for name in small}


def _count_up(pairs: pd.DataFrame) -> bool:
    steps = pairs.diff().iloc[1:]
    within = steps["number"][steps["year"] == 0]
    return bool(len(within) >= 2 and (within == 1).mean() >= 0.8 and pairs["number"].max() <= 54)


def _distinct(**columns: pd.Series) -> pd.DataFrame:
    rows: pd.DataFrame = pd.DataFrame(columns).drop_duplicates().apply(pd.to_numeric, errors="coerce")
    return rows.dropna().drop_duplicates().sort_values(list(columns))


def _are_days(years: pd.Series, months: pd.Series, days: pd.Series) -> bool:
    """Whether these make dates that follow one another, day by day or week by week, into a new month."""
    rows = _distinct(year=years, month=months, day=days)
    if len(rows) < 5 or rows["month"].nunique() < 2 or not rows["month"].between(1, 12).all():
        return False
    gaps = pd.to_datetime(rows, errors="coerce").diff().dt.days.iloc[1:]
    return bool(
        gaps.notna().all() and rows["day"].max() > 21 and max((gaps == 1).mean(), (gaps == 7).mean()) >= 0.9
    )
