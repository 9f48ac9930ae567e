"""From a file or a data frame to the tidy frame that models are fitted to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from bnode_stan.data.frame import AS_OF, SETTLED, TIME, has_vintages, key_columns, latest, value_columns
from bnode_stan.errors import InputError
from bnode_stan.reading.cells import Grid
from bnode_stan.reading.column_names import matching, split_names
from bnode_stan.reading.formats.detect import file_grids, frame_grid
from bnode_stan.reading.meaning.gaps import MEANINGS, Gaps
from bnode_stan.reading.meaning.interpret import Meaning, interpreted
from bnode_stan.reading.numbers import NumberReader
from bnode_stan.reading.tables.find_header import Table, find_table
from bnode_stan.reading.tables.groups import ColumnGroups, cell_columns, implied_groups, tidy_groups
from bnode_stan.reading.tables.long import Request, Tidied, tidy_long
from bnode_stan.reading.tables.vintages import tidy_vintages
from bnode_stan.reading.tables.wide import tidy_wide, time_columns
from bnode_stan.reading.times.choose_columns import time_candidates
from bnode_stan.reading.times.column import Calendar
from bnode_stan.reading.times.weeks import NUMBERINGS, Numbering
from bnode_stan.wording import counted, moment, quoted


def read_table(
    source: str | Path | pd.DataFrame,
    *,
    time: str | Sequence[str] | None = None,
    value: str | Sequence[str] | None = None,
    where: Mapping[str, str] | None = None,
    by: str | None = None,
    cumulative: bool | None = None,
    gaps: Gaps | None = None,
    counts: bool | Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    groups: ColumnGroups | None = None,
    as_of: str | bool = False,
    weeks: Numbering | None = None,
    sheet: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    count_rows: bool = False,
    encoding: str | None = None,
    separator: str | None = None,
) -> pd.DataFrame:
    """Read a table as it was published. No option is needed where the table leaves no doubt.

    Parameters
    ----------
    source
        A CSV, TSV, workbook or Parquet file, which may be compressed, or a data frame.
    time
        The column of times, or the columns that make one up, such as a year and a week.
    value
        The columns to read, which come back under these names. By default, every column of numbers.
    where
        Keep only the rows that have this text in these columns.
    by
        The column that tells series apart, or several joined by commas.
    cumulative
        Whether the values are running totals, to be turned into new counts.
    gaps
        What blank cells and absent rows mean: "missing", "zero", or "accumulate" if the next value covers them.
    counts
        Whether the values count new events in each period, or which columns do. Others, such as people ill now
        and measurements, cover no period and may be repeated. By default, any whole numbers may be counts.
    covariates
        Which of the columns are covariates, to be read as they stand whatever `cumulative` and `gaps` say.
    groups
        The labels of each name's groups, as in {"cases": {"age": ["child", "adult"]}}. A `value` such as "cases[child]"
        is then also found in the column `cases`, in the rows whose `age` is "child". By default it is looked for
        in whichever column holds the labels.
    as_of
        Keep the vintages, for a nowcast: the column that dates each report, or True to look for one named `as_of` or
        `report_date`, or for a reporting triangle. The frame then has a column `as_of`, and each value as it stood.
    weeks
        How weeks are numbered: "mmwr", "iso", or "consecutive" for an agency's own calendar.
    sheet
        A workbook's sheet. By default, the first that holds a table.
    date_format
        A `strptime` format, such as "%d/%m/%Y".
    decimal
        The decimal mark, "." or ",", for numbers such as 1,234.
    count_rows
        Each row is one case, to be counted.
    encoding, separator
        Those of a text file.

    Returns
    -------
    The frame of `bnode_stan.data.frame`, sorted by time and series. `describe` says what was read.

    Raises
    ------
    InputError
        If the table is malformed or ambiguous. The message names the option that settles it.
    """
    if weeks not in (None, *NUMBERINGS):
        raise InputError(f"--weeks is mmwr, iso or consecutive, not {quoted(weeks)}.")
    if gaps not in (None, *MEANINGS):
        raise InputError(f"--gaps is missing, zero or accumulate, not {quoted(gaps)}.")
    if decimal not in (None, ".", ","):
        raise InputError(f'--decimal is "." or ",", not {quoted(decimal)}.')
    if not isinstance(source, str | Path | pd.DataFrame):
        raise InputError(
            f"the data must be a file's path or a pandas DataFrame, not {type(source).__name__}."
        )
    meaning = Meaning(cumulative, gaps, [counts] if isinstance(counts, str) else counts, covariates)
    settled = source.attrs.get(SETTLED) if isinstance(source, pd.DataFrame) else None
    request = Request(
        time, value, where or {}, by, count_rows, Calendar(weeks, date_format), decimal, meaning, settled
    )
    try:
        if isinstance(source, pd.DataFrame):
            table = find_table(frame_grid(source), [])
        else:
            grids = file_grids(Path(source), sheet=sheet, encoding=encoding, separator=separator)
            table = _first_table(grids, request, groups or {})
        if groups is None and isinstance(value, list):
            groups = implied_groups(value, table.body)
        tidy = partial(_tidy, as_of=as_of)
        tidied = tidy_groups(table, request, groups, tidy) if groups else tidy(table, request)
        frame = tidied.frame.sort_values(key_columns(tidied.frame), ignore_index=True, kind="stable")
        interpret = _interpreted_vintages if has_vintages(frame) else interpreted
        frame, notes = interpret(frame, meaning, tidied.calendar, settled)
    except InputError as error:
        origin = "The data frame" if isinstance(source, pd.DataFrame) else Path(source).name or source
        raise InputError(f"{origin}: {error}") from error.__cause__
    frame.attrs["notes"] = list(dict.fromkeys([*table.notes, *tidied.notes, *notes]))
    return frame


def _interpreted_vintages(
    frame: pd.DataFrame, meaning: Meaning, calendar: pd.Series, settled: Sequence[str] | None
) -> tuple[pd.DataFrame, list[str]]:
    """The latest values settle what all of them mean."""
    if meaning.cumulative or meaning.gaps == "accumulate":
        raise InputError("a nowcast needs each period's own count. Keep one vintage with --where.")
    keys, last = key_columns(frame), frame[AS_OF].max()
    newest, notes = interpreted(latest(frame), meaning, calendar, settled)
    # Rows that were added, such as the zeros of --gaps zero, have stood since their own time.
    added = newest[
        newest.merge(frame[keys].drop_duplicates(), "left", indicator=True)["_merge"] == "left_only"
    ]
    whole = pd.concat([frame, added.assign(**{AS_OF: added[TIME].clip(upper=last)})[list(frame)]])
    whole = whole.sort_values([*keys, AS_OF], ignore_index=True)
    if meaning.gaps == "zero":
        whole = whole.fillna(dict.fromkeys(value_columns(frame), 0.0))
    whole.attrs = newest.attrs
    return whole, [*notes, f"{counted(frame[AS_OF].nunique(), 'vintage')}, the last of {moment(last)}"]


def _first_table(grids: Iterable[Grid], request: Request, groups: ColumnGroups) -> Table:
    """The first table that has times and the columns asked for, past any cover sheet; or else the largest."""
    # The cells of a name with groups may be laid out in several ways.
    values = [
        name for name in split_names(request.value, cell_columns(groups)) if name not in cell_columns(groups)
    ]
    wanted = [*split_names(request.time, []), *values, *request.where]
    largest: Table | None = None
    refusal = InputError("it has no visible sheet. Name one with --sheet.")
    for grid in grids:
        try:
            table = find_table(grid, wanted)
        except InputError as error:
            refusal = error
            continue
        body = table.body
        if not grid.one_of_several or time_columns(body, request):
            return table
        timed = len(body) > 2 and (request.time or time_candidates(body, request.calendar))
        if timed and all(matching(name, body.columns) for name in wanted):
            return table
        if largest is None or body.size > largest.body.size:
            largest = table
    if largest is None:
        raise refusal
    return largest


def _tidy(table: Table, request: Request, as_of: str | bool) -> Tidied:
    body = table.body
    context = " ".join([table.titles, *body.columns[:100]])
    request = replace(request, calendar=replace(request.calendar, context=context, from_1904=table.from_1904))
    if dated := time_columns(body, request):
        return tidy_wide(table, dated, request)
    numbers = NumberReader(body, table.separator, request.decimal)
    return (as_of and tidy_vintages(body, request, numbers, as_of)) or tidy_long(body, request, numbers)
