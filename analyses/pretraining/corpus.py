"""The public surveillance data as panels, and the diseases, countries and years that are set aside as the test."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bnode_stan.pretrained.panel import DAY, MONTH, WEEK, Panel
from bnode_stan.pretrained.training.archive import Source

PERIODS = {"day": DAY, "week": WEEK, "month": MONTH}

TEST_COUNTRIES = {
    *("Australia", "Belgium", "Canada", "Haiti", "Hong Kong"),
    *("Philippines", "Sierra Leone", "Sri Lanka", "Taiwan", "West Africa"),
}
TEST_DISEASES = {"cholera", "ebola", "mumps", "norovirus", "zika"}
TEST_FROM = float(np.datetime64("2024-08-01").astype(int))
# Of the countries that are named neither here nor above, a seventh are drawn for the test by a checksum of their names.
_NEVER_DRAWN = {
    *("Japan", "UK", "US", "Vietnam"),
    *("Brazil", "China", "Colombia", "Denmark", "Germany", "Malaysia", "Peru", "Thailand"),
}
_SPELLINGS = {"Taiwan*": "Taiwan", "Viet Nam": "Vietnam", "Korea, South": "South Korea"}
_SPELLINGS |= {"United States Of America": "US"}
_SPELLINGS |= dict.fromkeys(["United Kingdom", "England", "Wales", "Scotland", "Northern Ireland"], "UK")

# These files gather unrelated countries, whose series would not share a user's file.
_BY_COUNTRY = ("daily_covid_admissions", "epicasting", "globalid_national", "historic_cities", "outbreaks")
_MOST_FORECAST = ("covid", "dengue", "influenza", "rsv")
_PROVISIONAL = ("globalid_national", "us_nndss_enteric")


@dataclass(frozen=True)
class Record:
    """One signal of one disease, in the places of one source."""

    source: str
    disease: str
    signal: str
    places: np.ndarray
    panel: Panel

    @property
    def set_aside(self) -> np.ndarray:
        """Which places belong to the test, in every year."""
        return np.array([self.disease in TEST_DISEASES or is_test_country(place) for place in self.places])

    def part(self, places: np.ndarray, before: float = np.inf) -> "Record | None":
        """Some of the places, up to a day. None if no series is left with 12 values."""
        panel = self.panel
        rows = panel.ends <= before
        places = places & (np.isfinite(panel.values[rows]).sum(axis=0) >= 12)
        if not places.any():
            return None
        seen = np.flatnonzero(rows & np.isfinite(panel.values[:, places]).any(axis=1))
        rows = slice(seen[0], seen[-1] + 1)
        companion = None if panel.companion is None else panel.companion[rows, places]
        cut = replace(panel, values=panel.values[rows, places], ends=panel.ends[rows], companion=companion)
        return replace(self, places=self.places[places], panel=cut)


def _country(place: str) -> str:
    first = place.split("/")[0]
    return _SPELLINGS.get(first, first)


def is_test_country(place: str) -> bool:
    country = _country(place)
    drawn = country not in _NEVER_DRAWN and zlib.crc32(country.lower().encode()) % 7 == 0
    return drawn or country in TEST_COUNTRIES


def _tables(folder: Path) -> Iterator[pd.DataFrame]:
    """Each with source, disease, signal, step, counts, group, place, date and value."""
    for file in sorted((folder / "corpus").glob("*.parquet")):
        table = pd.read_parquet(file).astype(dict.fromkeys(["disease", "place", "signal", "step"], "str"))
        country = table["place"].str.split("/").str[0]
        large = table.groupby(country)["place"].transform("nunique") > 3
        group = (
            country if file.stem in _BY_COUNTRY else country.where(large & (file.stem == "opendengue"), "")
        )
        yield table.assign(source=file.stem, counts=True, group=group)

    def american(table: pd.DataFrame, disease: str, signal: str) -> pd.DataFrame:
        place = "US/" + table["location"].map(states).fillna(table["location"])
        fixed = {"source": "us_hubs", "step": "week", "group": "", "disease": disease, "signal": signal}
        return table[["date", "value"]].assign(place=place, counts=signal == "admissions", **fixed)

    flusight = folder / "flusight"
    states = pd.read_csv(flusight / "locations.csv", dtype=str).set_index("location")["location_name"]
    for name, signal in (
        ("target-hospital-admissions", "admissions"),
        ("target-ed-visits-prop", "share of visits"),
    ):
        yield american(pd.read_csv(flusight / f"{name}.csv", dtype={"location": str}), "influenza", signal)
    for hub, disease in ("covid", "covid-19"), ("rsv", "rsv"):
        vintages = pd.read_parquet(folder / "hubs" / hub / "target-data" / "time-series.parquet")
        final = vintages.sort_values("as_of").drop_duplicates(
            ["target", "location", "target_end_date"], keep="last"
        )
        for target, rows in final.rename(columns={"target_end_date": "date", "observation": "value"}).groupby(
            "target"
        ):
            yield american(rows, disease, "share of visits" if "prop" in target else "admissions")
    ilinet = pd.read_csv(folder / "ilinet" / "ilinet_states.csv.gz").query("total_patients > 0")
    names = {"region": "location", "week_end": "date", "unweighted_ili": "value"}
    yield american(ilinet.rename(columns=names), "influenza", "percent ILI")


def _panel(rows: pd.DataFrame, step: str, counts: bool) -> tuple[np.ndarray, Panel]:
    dates = pd.to_datetime(rows["date"]).to_numpy()
    if step == "month":
        index = dates.astype("M8[M]").astype(int)
        ends = np.arange(index.min() + 1, index.max() + 2).astype("M8[M]").astype("M8[D]").astype(float)
    else:
        days, length = dates.astype("M8[D]").astype(int), int(PERIODS[step])
        weekday = np.bincount(days % length).argmax()
        index = (days - weekday + length // 2) // length
        ends = np.arange(index.min(), index.max() + 1.0) * length + weekday
    column, places = pd.factorize(rows["place"])
    values = np.full((len(ends), len(places)), np.nan)
    values[index - index.min(), column] = rows["value"].round() if counts else rows["value"]
    return np.array(places), Panel(values, ends, PERIODS[step], counts)


def _with_companions(records: list[Record]) -> Iterator[Record]:
    """Each series gets another signal of its disease, source and place, if there is one."""
    signals: dict[tuple, list[tuple[Record, int]]] = {}
    for record in records:
        for column, place in enumerate(record.places):
            key = record.source, record.disease, record.panel.period, place
            signals.setdefault(key, []).append((record, column))
    for record in records:
        panel, companion = record.panel, np.full(record.panel.values.shape, np.nan)
        for column, place in enumerate(record.places):
            others = [
                x for x in signals[record.source, record.disease, panel.period, place] if x[0] is not record
            ]
            if others:
                other, its_column = others[column % len(others)]
                values = pd.Series(other.panel.values[:, its_column], other.panel.ends)
                companion[:, column] = values.reindex(panel.ends)
        yield (
            replace(record, panel=replace(panel, companion=companion))
            if np.isfinite(companion).any()
            else record
        )


def records(folder: Path) -> list[Record]:
    keys = ["source", "disease", "signal", "step", "counts", "group"]
    found = [
        Record(source, disease, signal, *_panel(rows, step, bool(counts)))
        for table in _tables(folder)
        for (source, disease, signal, step, counts, _), rows in table.groupby(keys)
    ]
    return list(_with_companions(found))


def sources(everything: list[Record], *, without_test: bool = False, before: float = np.inf) -> list[Source]:
    """What to train on. The diseases that are most often forecast weigh more, and provisional counts less."""
    before = min(before, TEST_FROM) if without_test else before
    parts = (record.part(~(record.set_aside & without_test), before) for record in everything)
    return [
        Source(
            part.panel,
            (2.5 if any(word in part.disease for word in _MOST_FORECAST) else 1)
            * (0.4 if part.source in _PROVISIONAL else 1),
        )
        for part in parts
        if part
    ]
