"""Which columns are values, and reading them with their companions."""

import re
from collections.abc import Collection, Mapping

import pandas as pd

from bnode_stan.data.frame import SERIES, TIME, below, since
from bnode_stan.errors import InputError
from bnode_stan.reading.cells import as_text, is_text
from bnode_stan.reading.column_names import calendar_part, is_replicate, is_unnamed, words
from bnode_stan.reading.numbers import NumberReader, holds_numbers
from bnode_stan.reading.times.column import Calendar, read_dates
from bnode_stan.wording import listed, quoted

_IDENTIFIER = re.compile(r"(.+ )?(id|code|fips)")


def numeric_columns(body: pd.DataFrame, used: Collection[str]) -> list[str]:
    """The columns of numbers, apart from identifiers, parts of the date, row numbers and companions."""
    companions = {companion(name) for name in body.columns for companion in (below, since)}
    spoken_for = {*used, *companions, TIME, SERIES}
    numeric = [name for name in body.columns if name not in spoken_for and holds_numbers(body[name])]
    measured = [
        name
        for name in numeric
        if not (
            _is_calendar(body[name]) or _IDENTIFIER.fullmatch(" ".join(words(name))) or is_replicate(name)
        )
    ]
    return [name for name in measured if not is_unnamed(name)] or [
        n for n in measured if not _numbers_rows(body[n])
    ]


def read_values(
    body: pd.DataFrame, columns: Mapping[str, str], times: pd.Series, numbers: NumberReader
) -> tuple[dict[str, pd.Series], list[str]]:
    """Each of the table's `columns` under its new name, followed by the companions that it needs."""
    values: dict[str, pd.Series] = {}
    notes = []
    for name, source in columns.items():
        if name in (TIME, SERIES):
            raise InputError(
                f"a value cannot be called {quoted(name)}. Rename the column, or change --value."
            )
        read = numbers.read(body[source])
        limits = read.below
        if below(source) in body:
            limits = limits.fillna(numbers.read(body[below(source)]).values.where(read.values.isna()))
        if read.words and read.values.isna().all() and limits.isna().all():
            raise InputError(
                f"column {quoted(source)} holds text ({listed(read.words, 3)}), not numbers. "
                "Name another with --value."
            )
        if read.words:
            notes.append(f"{listed(read.words, 3)} in {quoted(source)} read as missing")
        if read.assumed:
            notes.append('points read as decimal (pass --decimal "," if they mark thousands)')
        values[name] = read.values
        if limits.notna().any():
            values[below(name)] = limits
        if since(source) in body and (starts := _starts(body[since(source)], times, numbers)) is not None:
            values[since(name)] = starts
    return values, notes


def _is_calendar(column: pd.Series) -> bool:
    """Whether a column is a part of the date. `T` may be target cells, and `days` a length of stay."""
    name = str(column.name)
    if calendar_part(name) in (None, "time") or name.lower().endswith("s"):
        return False
    return bool(as_text(column).str.fullmatch(r"\d*(\.0)?").all())


def _numbers_rows(column: pd.Series) -> bool:
    return as_text(column).tolist() in ([str(i + first) for i in range(len(column))] for first in (0, 1))


def _starts(column: pd.Series, times: pd.Series, numbers: NumberReader) -> pd.Series | None:
    """The starts of periods, unless the column only happens to be named like them."""
    if is_text(column):
        column = read_dates(column, Calendar())[0] if times.dtype.kind == "M" else numbers.read(column).values
    fits = column.dtype.kind == times.dtype.kind and column.notna().any() and not (column >= times).any()
    return column if fits else None
