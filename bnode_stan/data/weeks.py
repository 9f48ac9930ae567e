"""MMWR weeks, which end on Saturday, and ISO weeks, which end on Sunday."""

import datetime
import re
from collections.abc import Collection
from functools import cache
from typing import Literal

import pandas as pd

from bnode_stan.data.names import words
from bnode_stan.errors import InputError

WeekSystem = Literal["mmwr", "iso"]
SYSTEMS: tuple[WeekSystem, ...] = ("mmwr", "iso")

# The countries whose languages these are number their weeks by ISO 8601.
_CUES: dict[WeekSystem, re.Pattern[str]] = {
    "mmwr": re.compile(r"mmwr\w*|cdc|ilinet|ilitotal|fluview|nrevss|epi week|semana epi\w*|ew"),
    "iso": re.compile(r"iso (week|year|yearweek|8601)|kw|\w*woche|u|uge|uke|vecka|viikko|semaine"),
}


@cache
def week_end(year: int, week: int, system: WeekSystem) -> datetime.date | None:
    """The last day of a week, or None if the year has no such week."""
    from epiweeks import Week

    try:
        end: datetime.date = Week(year, week, "cdc" if system == "mmwr" else "iso").enddate()
    except (ValueError, OverflowError):
        return None
    return end


def week_system(
    weeks: Collection[tuple[int, int]], labels: str, context: str, iso_notation: bool
) -> WeekSystem:
    """Tell the system from the years that have a week 53, or else from what the table calls its weeks."""
    possible = [s for s in SYSTEMS if all(week_end(year, week, s) for year, week in weeks if week == 53)]
    if len(possible) == 1:
        return possible[0]
    for text in (labels, context):
        said = " ".join(words(text))
        named = [s for s in SYSTEMS if re.search(rf"\b({_CUES[s].pattern})\b", said)]
        if len(named) == 1:
            return named[0]
    if iso_notation:
        return "iso"
    # A year that runs from week 52 straight into week 1 rules out the system that gives it a week 53.
    present = set(weeks)
    short = [
        year
        for year, week in present
        if week == 52 and (year + 1, 1) in present and (year, 53) not in present
    ]
    gapless = [s for s in possible if not any(week_end(year, 53, s) for year in short)]
    if len(gapless) == 1:
        return gapless[0]
    raise InputError(
        "the weeks could be MMWR weeks, which end on Saturday, or ISO weeks, which end on Sunday, "
        "and nothing in the table settles it. Pass --weeks mmwr or --weeks iso."
    )


def years_in_seasons(seasons: pd.Series, weeks: pd.Series) -> pd.Series:
    """The year of each week of a season such as 2019-20, given the year in which each season begins."""
    rows = pd.DataFrame({"season": seasons.array, "week": weeks.array}).dropna().drop_duplicates()
    openings = []
    for _, season in rows.groupby("season"):
        newest_first = (season["week"].diff() % 53).median() > 26
        order = season["week"][::-1] if newest_first else season["week"]
        if (order.diff() < 0).sum() == 1:
            openings.append(order.iloc[0])
    opening = min([*openings, 40])
    if not openings and rows["week"].between(21, 39).any():
        raise InputError("the week in which a season begins is unclear. Add a column for the calendar year.")
    return seasons + (weeks < opening)
