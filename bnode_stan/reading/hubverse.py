"""A hub's tables: its target data, their vintages, and its locations."""

import re
from collections.abc import Collection, Mapping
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


def read_day(day: str | date, option: str) -> pd.Timestamp:
    try:
        return pd.Timestamp(date.fromisoformat(day) if isinstance(day, str) else day).normalize()
    except ValueError as error:
        raise InputError(f"{option} is {quoted(day)}. Write a date as 2024-01-06.") from error


def read_reports(source: Source, locations: pd.DataFrame, target: str | None = None) -> Reports:
    """One target, as `date, location, value[, as_of]`. A vintage may hold the whole table or only what changed."""
    with opened(source) as columns:
        rows = target_rows(columns, target)
        target = columns.text("target").iloc[0] if columns.find("target") else target
        return _reports(
            rows, locations, target, counts=not (_has_fractions(rows) and rows["value"].median() <= 1)
        )


def read_targets(
    source: Source, locations: pd.DataFrame, asked: Mapping[str, bool], target: str | None
) -> dict[str, Reports]:
    """Those of the `asked` targets that the data hold, each with whether it is a count or else a proportion.

    The first is `target`, or else the weekly admissions. Data that name no target are taken to be of that one.
    """
    if not asked:
        raise InputError(
            "The hub asks for no weekly count or proportion, which is all that this model forecasts."
        )
    with opened(source) as columns:
        whole, held = columns.body, set(columns.text("target")) if columns.find("target") else None
        names = [name for name in asked if held is None or name in held]
        if not names:
            raise InputError(f"it holds {listed(sorted(held or ()))}, and the hub asks for {listed(asked)}.")
        chief = choose_target(names, target or (None if held is None else _admissions(names) or names[0]))
        found = {}
        for name in dict.fromkeys([chief, *(names if held else ())]):
            columns.body = whole
            found[name] = _reports(target_rows(columns, name), locations, name, asked[name])
        return found


def _has_fractions(rows: pd.DataFrame) -> bool:
    return bool((rows["value"] % 1 > 0).sum() > (rows["value"] > 0).sum() / 2)


def _reports(rows: pd.DataFrame, locations: pd.DataFrame, target: str | None, counts: bool) -> Reports:
    if _has_fractions(rows) if counts else (rows["value"] > 1).mean() > 0.05:
        example = rows["value"][rows["value"] % 1 > 0 if counts else rows["value"] > 1].iloc[-1]
        raise InputError(
            f"its values, such as {example:g}, are not {'counts' if counts else 'proportions, from 0 to 1'}. "
            "Check the file, or name their target with --target."
        )
    rows["location"] = respelled(rows["location"], set(locations.index))
    strangers = sorted(set(rows["location"]) - set(locations.index))
    rows = rows[rows["location"].isin(locations.index)]
    if rows.empty:
        raise InputError(f"its locations, {listed(strangers)}, are not those of --locations.")
    if rows["date"].dt.day_of_week.nunique() > 1:
        raise InputError("its dates fall on several days of the week. Give one row for each week.")
    notes = [f"Left out {listed(strangers)}: not among the locations."] if strangers else []
    most = rows["location"].map(locations["population"]) if counts else 1
    impossible = (rows["value"] < 0) | (rows["value"] > most)
    if impossible.any():
        notes.append(
            f"Took {counted(int(impossible.sum()), 'count' if counts else 'proportion')} below zero or above "
            f"{'the population' if counts else 1} as missing, in {listed(rows['location'][impossible].unique())}."
        )
    rows = rows.assign(value=rows["value"].mask(impossible), as_of=rows.get("as_of", pd.Timestamp("1900")))

    weeks = pd.date_range(rows["date"].min(), rows["date"].max(), freq=WEEK)
    table = pd.DataFrame(float("nan"), weeks, locations.index)
    vintages = {}
    for issued, vintage in rows.groupby("as_of"):
        values = table.to_numpy(copy=True)
        cells = (
            weeks.get_indexer(pd.Index(vintage["date"])),
            locations.index.get_indexer(pd.Index(vintage["location"])),
        )
        values[cells] = vintage["value"]
        vintages[pd.Timestamp(str(issued))] = table = pd.DataFrame(values, weeks, locations.index)
    return Reports(vintages, tuple(notes), target, counts)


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
    if wanted is None and len(targets) == 1:
        return next(iter(targets))
    wanted = wanted or _admissions(targets)
    if wanted is None or wanted not in targets:
        raise InputError(f"the targets are {listed(sorted(targets))}. Name one of them with --target.")
    return wanted


def _admissions(targets: Collection[str]) -> str | None:
    found = [name for name in targets if name.startswith("wk inc") and name.endswith("hosp")]
    return found[0] if len(found) == 1 else None


def respelled(codes: "pd.Series[str]", known: Collection[str]) -> "pd.Series[str]":
    """Names as the known ones are spelled, where they differ only in case, accents, or zeros as in 01 and 1.0."""

    def bare(code: str) -> str:
        return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", plain(code))

    alike = {bare(code): code for code in known}
    spellings = {code: code if code in known else alike.get(bare(code), code) for code in codes.unique()}
    return codes.map(spellings).astype("str")
