"""Tables whose columns are known by name, such as a hub's files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from bnode_stan.errors import InputError
from bnode_stan.reading.cells import as_text
from bnode_stan.reading.column_names import matching
from bnode_stan.reading.formats.detect import file_grids, frame_grid
from bnode_stan.reading.numbers import NumberReader, holds_numbers
from bnode_stan.reading.tables.find_header import Table, find_table
from bnode_stan.reading.times.column import Calendar, read_dates
from bnode_stan.wording import cell_in_words, listed, quoted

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
            raise InputError(
                f"{cell_in_words(as_text(column), undated)} is not a date. Write it as 2024-01-06."
            )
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
