"""Tables with known columns, such as a hub's files, and the observations that forecasts are judged by."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from bnode_stan.data.cells import as_text
from bnode_stan.data.dates import Calendar, read_dates
from bnode_stan.data.layout import Table, find_table
from bnode_stan.data.names import matching, plain
from bnode_stan.data.numbers import NumberReader, holds_numbers
from bnode_stan.data.sources import file_grids, frame_grid
from bnode_stan.data.wording import listed, located, quoted
from bnode_stan.errors import InputError

Source = str | Path | pd.DataFrame


class Columns:
    """A table's columns by name, as text, numbers or times. Of several names, the first present is read."""

    def __init__(self, table: Table) -> None:
        self.body = table.body
        self._numbers = NumberReader(table.body, table.separator)

    def find(self, *names: str) -> str | None:
        return next((found for name in names for found in matching(name, self.body.columns)), None)

    def keep(self, rows: "pd.Series[bool]") -> None:
        self.body = self.body[rows]

    def text(self, *names: str) -> "pd.Series[str]":
        return as_text(self._column(names))

    def numbers(self, *names: str) -> "pd.Series[float]":
        return self._numbers.read(self._column(names)).values

    def dates(self, *names: str) -> "pd.Series[pd.Timestamp]":
        column = self._column(names)
        dates = column if column.dtype.kind == "M" else read_dates(as_text(column), Calendar())[0]
        if dates.isna().any():
            undated = as_text(column)[dates.isna()].iloc[0]
            raise InputError(f"{located(as_text(column), undated)} is not a date. Write it as 2024-01-06.")
        return dates

    def times(self, *names: str) -> "pd.Series[pd.Timestamp] | pd.Series[float]":
        return self.numbers(*names) if holds_numbers(self._column(names)) else self.dates(*names)

    def _column(self, names: tuple[str, ...]) -> pd.Series:
        if (name := self.find(*names)) is None:
            raise InputError(
                f"it needs a column {' or '.join(map(quoted, names))}, "
                f"and has {listed(self.body.columns, 12)}. Check that it is the right file."
            )
        return self.body[name]


@contextmanager
def opened(source: Source) -> Iterator[Columns]:
    """The source's columns. An InputError raised while they are read gains the source's name."""
    try:
        if isinstance(source, pd.DataFrame):
            grid = frame_grid(source)
        else:
            grid = next(file_grids(Path(source).expanduser(), sheet=None, encoding=None, separator=None))
        yield Columns(find_table(grid, ["location"]))
    except InputError as error:
        origin = "The data frame" if isinstance(source, pd.DataFrame) else Path(source).name
        raise InputError(f"{origin}: {error}") from error.__cause__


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
