"""Tables with dates as columns, turned into one row for each date."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from bnode_stan.data.cells import as_text, is_text
from bnode_stan.data.limits import check_size
from bnode_stan.data.names import matching
from bnode_stan.data.stamps import read_stamp
from bnode_stan.data.wording import counted

HEADER = "(header)"
VALUE = "value"

_COUNTED = re.compile(r"(?:day|week|wk|w|d|t)[ _]?\d{1,4}", re.IGNORECASE)
_YEAR = re.compile(r"(?:1[6-9]|20)\d\d")


def time_headers(names: Sequence[str]) -> list[int]:
    """Which headers are times, if the table has them as columns: dates, weeks, years, or "Day 1" onwards."""
    # A repeated header has been numbered, as in "2020-03-01 (2)".
    stamped = [j for j, name in enumerate(names) if read_stamp(re.sub(r" \(\d+\)$", "", name))]
    if len({names[j] for j in stamped}) >= 2:
        return stamped
    years = [j for j, name in enumerate(names) if _YEAR.fullmatch(name)]
    steps = {int(names[b]) - int(names[a]) for a, b in pairwise(years)}
    if len(years) >= 3 and steps in ({1}, {-1}) and not any(names[j].isdecimal() for j in range(years[0])):
        return years
    numbered = [j for j, name in enumerate(names) if _COUNTED.fullmatch(name)]
    return numbered if len(numbered) >= 3 and len(numbered) >= len(names) / 2 else []


def lengthen(body: pd.DataFrame, places: Sequence[int]) -> pd.DataFrame:
    """One row for each cell under the headers at `places`. Rows keep their numbers."""
    check_size(rows=len(body) * len(places))
    cells = body.iloc[:, list(places)]
    labels = body.drop(columns=cells.columns).rename(columns={VALUE: f"{VALUE} (label)"})
    long = labels.iloc[np.tile(np.arange(len(body)), len(places))]
    headers = cells.columns.str.replace(r" \(\d+\)$", "", regex=True).repeat(len(body))
    return long.assign(**{HEADER: headers.array, VALUE: _stacked(cells).array})


def rows_named(body: pd.DataFrame, labels: Sequence[str], wanted: Sequence[str]) -> str | None:
    """The column of labels that holds every one of `wanted`, so that those rows are the values."""
    for name in labels:
        texts = as_text(body[name]).unique().tolist()
        if wanted and all(matching(one, texts) for one in wanted):
            return name
    return None


def without_footnotes(body: pd.DataFrame, places: Sequence[int]) -> tuple[pd.DataFrame, list[str]]:
    """Leave out the rows that have nothing under any date."""
    cells = as_text(_stacked(body.iloc[:, list(places)]))
    filled = (cells != "").to_numpy().reshape(len(places), len(body)).any(axis=0)
    if filled.all() or not filled.any():
        return body, []
    return body[filled], [f"left out {counted(int((~filled).sum()), 'row')} with no values"]


def all_values(body: pd.DataFrame, places: Sequence[int]) -> pd.DataFrame:
    """Every value as one column, for evidence of how the table writes its numbers."""
    return pd.DataFrame({VALUE: _stacked(body.iloc[:, list(places)]).array})


def _stacked(cells: pd.DataFrame) -> pd.Series:
    columns = [column for _, column in cells.items()]
    if any(is_text(column) for column in columns):
        columns = [column if is_text(column) else as_text(column) for column in columns]
    return pd.concat(columns, ignore_index=True)
