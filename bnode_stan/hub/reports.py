"""A hub's weekly counts, as they stood on any day."""

from dataclasses import dataclass, replace
from datetime import date

import pandas as pd

from bnode_stan.data.score_columns import Source, opened, respelled, target_rows
from bnode_stan.data.wording import counted, listed, quoted
from bnode_stan.errors import InputError

WEEK = pd.Timedelta(days=7)
COUNTS_ONLY = (
    "This model forecasts weekly counts, not proportions or rates. Give it a count, such as admissions."
)


@dataclass(frozen=True)
class Reports:
    """Counts by week and location for each vintage, oldest first. Data with no vintages have one, undated."""

    vintages: dict[pd.Timestamp, pd.DataFrame]
    notes: tuple[str, ...] = ()
    target: str | None = None  # if the data or the user named it

    def issued_by(self, day: pd.Timestamp | None) -> "Reports":
        kept = {issued: counts for issued, counts in self.vintages.items() if day is None or issued <= day}
        return replace(self, vintages=kept)

    def known(self, day: pd.Timestamp | None) -> pd.DataFrame:
        """The counts known on a day, of the weeks that ended before it. With no day, all of the latest."""
        issues = list(self.issued_by(day).vintages.values())
        counts = issues[-1] if issues else pd.DataFrame(index=pd.DatetimeIndex([]))
        return counts if day is None else counts[counts.index < day]

    def as_of(self, day: pd.Timestamp | None) -> pd.DataFrame:
        """The same from the first week with a count to the last, of which there must be one."""
        counts = self.known(day)
        if (last := counts.last_valid_index()) is None:
            when = "" if day is None else f" by {day:%Y-%m-%d}"
            raise InputError(f"No counts had been reported{when}. Check the date and the data.")
        return counts.loc[counts.first_valid_index() : last]

    def issued_in_week_to(self, day: pd.Timestamp) -> bool:
        return any(day - WEEK < issued <= day for issued in self.vintages)


def read_day(day: str | date, option: str) -> pd.Timestamp:
    try:
        return pd.Timestamp(date.fromisoformat(day) if isinstance(day, str) else day).normalize()
    except ValueError as error:
        raise InputError(f"{option} is {quoted(day)}. Write a date as 2024-01-06.") from error


def read_reports(source: Source, locations: pd.DataFrame, target: str | None = None) -> Reports:
    """Read `date, location, value[, as_of]`. A vintage may hold the whole table or only what changed."""
    with opened(source) as columns:
        rows = target_rows(columns, target)
        target = columns.text("target").iloc[0] if columns.find("target") else target
        fractions = rows["value"][rows["value"] % 1 > 0]
        if len(fractions) > (rows["value"] > 0).sum() / 2:
            raise InputError(f"its values, such as {fractions.iloc[-1]:g}, are not counts. {COUNTS_ONLY}")
        rows["location"] = respelled(rows["location"], set(locations.index))
        strangers = sorted(set(rows["location"]) - set(locations.index))
        rows = rows[rows["location"].isin(locations.index)]
        if rows.empty:
            raise InputError(f"its locations, {listed(strangers)}, are not those of --locations.")
        if rows["date"].dt.day_of_week.nunique() > 1:
            raise InputError("its dates fall on several days of the week. Give one row for each week.")
    notes = [f"Left out {listed(strangers)}: not among the locations."] if strangers else []
    impossible = (rows["value"] < 0) | (rows["value"] > rows["location"].map(locations["population"]))
    if impossible.any():
        notes.append(
            f"Took {counted(int(impossible.sum()), 'count')} below zero or above the population as missing, "
            f"in {listed(rows['location'][impossible].unique())}."
        )
    rows = rows.assign(value=rows["value"].mask(impossible), as_of=rows.get("as_of", pd.Timestamp("1900")))

    weeks = pd.date_range(rows["date"].min(), rows["date"].max(), freq=WEEK)
    counts = pd.DataFrame(float("nan"), weeks, locations.index)
    vintages = {}
    for issued, vintage in rows.groupby("as_of"):
        values = counts.to_numpy(copy=True)
        cells = (
            weeks.get_indexer(pd.Index(vintage["date"])),
            locations.index.get_indexer(pd.Index(vintage["location"])),
        )
        values[cells] = vintage["value"]
        vintages[pd.Timestamp(str(issued))] = counts = pd.DataFrame(values, weeks, locations.index)
    return Reports(vintages, tuple(notes), target)
