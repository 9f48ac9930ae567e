"""The tidy frame that models are fitted to.

It has a `time` column (dates or numbers, ascending), a `series` column of text if it holds several
series, and one float column for each value. A missing value is NaN. Two optional companions of a
value column say more about its rows, and are NaN or NaT elsewhere.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bnode_stan.errors import InputError

TIME = "time"
SERIES = "series"
AS_OF = "as_of"
"""A frame of vintages has this last column, and a row for each value as it stood on that day. See `latest`."""
SETTLED = "settled"
"""In a frame's `attrs`, the columns that reading left in no doubt. Any cut of its rows inherits them."""


def below(column: str) -> str:
    """The companion that holds the limit of a censored value: 5 for `<5`. The value itself is NaN."""
    return f"{column}_below"


def since(column: str) -> str:
    """The companion that holds the time of the period that a count follows on from. Blank is one step back."""
    return f"{column}_since"


def cell_name(name: str, labels: Iterable[str]) -> str:
    """What one cell of a name with groups is called, such as cases[child]. A frame has a column for each cell."""
    inside = ", ".join(labels)
    return f"{name}[{inside}]" if inside else name


def value_columns(frame: pd.DataFrame) -> list[str]:
    """The columns of a tidy frame that hold values: not its time, its series or their companions."""
    companions = {companion(name) for name in frame.columns for companion in (below, since)}
    keys = (TIME, SERIES, *[AS_OF] * has_vintages(frame))
    return [name for name in frame.columns if name not in keys and name not in companions]


def has_vintages(frame: pd.DataFrame) -> bool:
    return AS_OF in frame and frame[AS_OF].dtype.kind == "M"


def latest(frame: pd.DataFrame) -> pd.DataFrame:
    """The last vintage of each row, which is an ordinary tidy frame."""
    if not has_vintages(frame):
        return frame
    newest = frame.sort_values(AS_OF, kind="stable").drop_duplicates(key_columns(frame), keep="last")
    return newest.drop(columns=AS_OF).sort_values(key_columns(frame), ignore_index=True)


def key_columns(frame: pd.DataFrame) -> list[str]:
    return [key for key in (TIME, SERIES) if key in frame]


def reported(frame: pd.DataFrame, column: str) -> np.ndarray:
    """Which rows hold a value of the column, exact or censored."""
    return frame.reindex(columns=[column, below(column)]).notna().any(axis=1).to_numpy()


def series_rows(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """The places of each series' rows. A lone series without a name is under the empty string."""
    if SERIES not in frame:
        return {"": np.arange(len(frame))}
    return {str(name): np.asarray(rows) for name, rows in frame.groupby(SERIES).indices.items()}


def split_series(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    if SERIES not in frame:
        raise InputError(
            "The data hold one series, so there is nothing to fit apart. Name a column with --by."
        )
    return {str(name): rows.drop(columns=SERIES) for name, rows in frame.groupby(SERIES, sort=False)}
