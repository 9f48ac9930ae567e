"""Tables with dates as columns, as tidy frames."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bnode_stan.data.frame import SERIES, TIME, below, key_columns
from bnode_stan.errors import InputError
from bnode_stan.reading.cells import as_text, is_text
from bnode_stan.reading.column_names import matching, split_names
from bnode_stan.reading.limits import check_size
from bnode_stan.reading.meaning.interpret import Meaning
from bnode_stan.reading.numbers import NumberReader
from bnode_stan.reading.tables.find_header import Table
from bnode_stan.reading.tables.long import Request, Tidied, tidy_long
from bnode_stan.reading.tables.series import rows_where
from bnode_stan.reading.times.cell import read_stamp
from bnode_stan.reading.times.choose_columns import time_candidates
from bnode_stan.reading.times.combine_columns import counted_on
from bnode_stan.reading.times.headers import header_text, numbered, time_headers
from bnode_stan.wording import counted, listed

VALUE = "value"
_HEADER = "(header)"


def time_columns(body: pd.DataFrame, request: Request) -> list[str]:
    """The columns whose headers are the table's times; none, where a column of its own tells the time."""
    names = list(body.columns)
    dated = [names[j] for j in time_headers(names)]
    if not dated or any(matching(name, names) for name in split_names(request.time, names)):
        return []
    # Beside a column of times, "2019-20" is a season and "W1" a state.
    stamp = read_stamp(header_text(dated[0]))
    doubtful = stamp is None or stamp.kind == "week or month"
    return [] if doubtful and time_candidates(body.drop(columns=dated), request.calendar) else dated


def tidy_wide(table: Table, dated: list[str], request: Request) -> Tidied:
    """One column of values, or one for each row whose label is among the values asked for."""
    cells = _stacked(table.body[dated])
    numbers = NumberReader(cells.to_frame(VALUE), table.separator, request.decimal)
    # Each row of `places` finds one of the table's rows in `cells`.
    places = np.arange(len(cells)).reshape(len(dated), -1).T
    labels = table.body.drop(columns=dated)
    keep = rows_where(labels, request.where)
    empty = ~(cells != "" if is_text(cells) else cells.notna()).to_numpy()[places].any(axis=1) & keep
    notes = []
    if 0 < empty.sum() < keep.sum():
        keep &= ~empty
        notes.append(f"left out {counted(int(empty.sum()), 'row')} with no values")
    labels, places = labels[keep].rename(columns={VALUE: f"{VALUE} (label)"}), places[keep]

    wanted = split_names(request.value, []) or [VALUE]
    naming = _column_naming(labels, wanted)
    headers = _header_times([header_text(name) for name in dated], request)
    frame = pd.DataFrame()
    for name in wanted:
        rows = np.flatnonzero(rows_where(labels, {naming: name} if naming else {}))
        check_size(rows=len(rows) * len(dated), columns=labels.shape[1] + 1)
        long = labels.iloc[np.tile(rows, len(dated))].assign(
            **{_HEADER: headers.repeat(len(rows)).array, VALUE: cells.array.take(places[rows].T.ravel())}
        )
        # Rows that share their dates are different series, never replicates.
        asked = replace(request, time=[_HEADER], value=[VALUE], where={}, meaning=Meaning(counts=True))
        read = tidy_long(long, asked, numbers)
        one = read.frame.rename(columns={VALUE: name, below(VALUE): below(name)})
        frame = one if frame.empty else frame.merge(one, how="outer", on=key_columns(one))
        notes += read.notes
    return Tidied(frame, notes, frame[TIME])


def _header_times(texts: list[str], request: Request) -> pd.Index:
    """The headers as text that reads as times. Weeks with no year are counted on from the first."""
    parts = [None if read_stamp(text) else numbered(text) for text in texts]
    numbers = [part[1] for part in parts if part]
    if len(numbers) < len(texts):
        return pd.Index(texts)
    times = counted_on(pd.Series(numbers, dtype=float, name=texts[0]), "week", request.calendar)
    return pd.Index([f"{time:g}" for time in times])


def _column_naming(labels: pd.DataFrame, wanted: Sequence[str]) -> str | None:
    """The column of labels that holds every one of `wanted`."""
    for name in labels.columns:
        texts = as_text(labels[name]).unique().tolist()
        if wanted != [VALUE] and all(matching(one, texts) for one in wanted):
            return name
    if len(wanted) > 1 or wanted[0] in (TIME, SERIES):
        raise InputError(
            f"the dates are columns, and no rows are labelled {listed(wanted)}. "
            "Give --value the rows' labels, or leave it out."
        )
    return None


def _stacked(cells: pd.DataFrame) -> pd.Series:
    """The columns end to end."""
    columns = [column for _, column in cells.items()]
    if len(set(cells.dtypes)) > 1:
        columns = [as_text(column) for column in columns]
    return pd.concat(columns, ignore_index=True)
