"""A hub's tables: its target data, their vintages, and its locations."""

import re
from collections.abc import Collection
from datetime import date

import pandas as pd

from bnode_stan.data.vintages import WEEK, Reports
from bnode_stan.errors import InputError
from bnode_stan.reading.column_names import plain
from bnode_stan.reading.known_columns import Columns, Source, opened
from bnode_stan.wording import counted, listed, quoted


def read_locations(source: Source) -> pd.DataFrame:
    """`name` and `population` by location code. A population that is not a positive number is NaN."""
    with opened(source) as columns:
        codes, population = columns.text("location"), columns.numbers("population")
        if codes.duplicated().any():
            raise InputError(f"it lists {listed(codes[codes.duplicated()])} twice. Keep one row for each.")
        names = columns.text("location_name", "name", "location")
        table = pd.DataFrame({"name": names, "population": population.where(population > 0)})
        return table.set_axis(pd.Index(codes, name="location"))


COUNTS_ONLY = (
    "This model forecasts weekly counts, not proportions or rates. Give it a count, such as admissions."
)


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


def target_rows(columns: Columns, target: str | None) -> pd.DataFrame:
    """A hub's target data as `date, location, value`, and `as_of` if they come in vintages."""
    if columns.find("target"):
        targets = columns.text("target")
        columns.keep(targets == choose_target(set(targets), target))
    rows = pd.DataFrame(
        {
            "date": columns.dates("date", "target_end_date", "time"),
            "location": columns.text("location"),
            "value": columns.numbers("value", "observation"),
        }
    )
    if columns.find("as_of"):
        rows["as_of"] = columns.dates("as_of").dt.normalize()
    rows = rows.drop_duplicates()
    if (repeated := rows.duplicated([name for name in rows if name != "value"])).any():
        first = rows[repeated].iloc[0]
        raise InputError(
            f"location {quoted(first['location'])} has two values for {first['date']:%Y-%m-%d}. "
            "Keep one, or tell vintages apart by a column as_of."
        )
    return rows


def choose_target(targets: Collection[str], wanted: str | None) -> str:
    """The target asked for; else the only one; else the one of weekly admissions."""
    admissions = [name for name in targets if name.startswith("wk inc") and name.endswith("hosp")]
    if wanted is None and len(targets) == 1:
        return next(iter(targets))
    if wanted is None and len(admissions) == 1:
        return admissions[0]
    if wanted is None or wanted not in targets:
        raise InputError(f"the targets are {listed(sorted(targets))}. Name one of them with --target.")
    return wanted


def respelled(codes: "pd.Series[str]", known: Collection[str]) -> "pd.Series[str]":
    """Names as the known ones are spelled, where they differ only in case, accents, or zeros as in 01 and 1.0."""

    def bare(code: str) -> str:
        return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", plain(code))

    alike = {bare(code): code for code in known}
    spellings = {code: code if code in known else alike.get(bare(code), code) for code in codes.unique()}
    return codes.map(spellings).astype("str")
