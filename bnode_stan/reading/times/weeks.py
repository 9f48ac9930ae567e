"""MMWR weeks, which end on Saturday, and ISO weeks, which end on Sunday."""

import datetime
import re
from collections.abc import Collection
from functools import cache
from itertools import pairwise
from typing import Literal

import pandas as pd

from bnode_stan.errors import InputError
from bnode_stan.reading.column_names import words
from bnode_stan.wording import listed

WeekSystem = Literal["mmwr", "iso"]
SYSTEMS: tuple[WeekSystem, ...] = ("mmwr", "iso")
Numbering = Literal["mmwr", "iso", "consecutive"]
NUMBERINGS: tuple[Numbering, ...] = (*SYSTEMS, "consecutive")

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


def own_week_ends(weeks: Collection[tuple[int, int]]) -> dict[tuple[int, int], datetime.date]:
    """Saturdays for the years and weeks of an agency's own calendar, counted back from the last as an MMWR week.

    A year has 52 weeks, or as many more as it shows. A number that is skipped within it is a gap.
    """
    ordered = sorted(set(weeks), reverse=True)
    year, week = ordered[0]
    end = datetime.date(year, 1, 4)  # which is always in week 1
    end += datetime.timedelta(days=(5 - end.weekday()) % 7, weeks=week - 1)
    ends = {ordered[0]: end}
    for (year, week), (earlier_year, earlier_week) in pairwise(ordered):
        steps = week - earlier_week
        if year > earlier_year:
            steps = max(52 - earlier_week, 0) + 52 * (year - earlier_year - 1) + max(week, 1)
        end -= datetime.timedelta(weeks=steps)
        ends[earlier_year, earlier_week] = end
    return ends


def week_system(
    weeks: Collection[tuple[int, int]], labels: str, context: str, iso_notation: bool
) -> WeekSystem:
    """Tell the system from the years that have a week 53, or else from what the table calls its weeks."""
    possible = [
        s for s in SYSTEMS if all(week_end(year, week, s) for year, week in weeks if not 0 < week < 53)
    ]
    if len(possible) == 1:
        return possible[0]
    for text in (labels, context):
        said = " ".join(words(text))
        named = [s for s in SYSTEMS if re.search(rf"\b({_CUES[s].pattern})\b", said)]
        if len(named) == 1:
            return named[0]
    if iso_notation:
        return "iso"
    if not possible:
        odd = sorted(f"{year} week {week}" for year, week in set(weeks) if not 0 < week < 53)
        raise InputError(
            f"neither MMWR nor ISO weeks have all of {listed(odd)}. "
            "Correct them, or pass --weeks consecutive if the calendar is the agency's own."
        )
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
