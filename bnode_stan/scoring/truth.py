"""The observations that forecasts are scored against, and which goes with which forecast."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from bnode_stan.data.frame import SERIES, TIME, series_rows, since, value_columns
from bnode_stan.data.periods import follows_on
from bnode_stan.data.spacing import elapsed, spacing
from bnode_stan.errors import InputError
from bnode_stan.reading.hubverse import respelled, target_rows
from bnode_stan.reading.known_columns import Source, opened
from bnode_stan.reading.meaning.gaps import Gaps
from bnode_stan.reading.read_table import read_table
from bnode_stan.scoring.inputs import SINCE, TASK, repeats
from bnode_stan.wording import counted, listed, moment

REPLICATE = "replicate"
_CELL = [SERIES, "variable", TIME]


def read_truth(truth: Source, forecasts: pd.DataFrame, target: str | None, gaps: Gaps | None) -> pd.DataFrame:
    """A tidy frame with a column for each variable that is forecast. Of several vintages, the last is the truth."""
    variables = list(forecasts["variable"].unique())
    with opened(truth) as columns:
        unnamed = len(variables) == 1 and not (variables[0] and columns.find(variables[0]))
        by = columns.find(SERIES, "location")
        if unnamed and columns.find("location"):
            rows = target_rows(columns, target)
            rows = rows.sort_values("as_of") if "as_of" in rows else rows
            frame = rows.drop_duplicates(["date", "location"], keep="last")[["date", "location", "value"]]
            return frame.set_axis([TIME, SERIES, variables[0]], axis=1)
    frame = read_table(truth, value=None if unnamed else variables, by=by, gaps=gaps)
    if not unnamed:
        return frame
    values = value_columns(frame)
    if len(values) > 1 and "value" not in values:
        raise InputError(f"The truth has columns {listed(values)}. Name the one that was forecast `value`.")
    old = "value" if "value" in values else values[0]
    return frame.rename(columns={old: variables[0], since(old): since(variables[0])})


def paired(
    rows: pd.DataFrame, truth: pd.DataFrame, exclude: Collection[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The forecasts' rows that can be scored, with `observed`, and notes that name all the others."""
    if truth[TIME].dtype.kind != rows[TIME].dtype.kind:
        raise InputError("The forecasts and the truth do not both have dates, or both numbers, for times.")
    rows, truth = _same_names(rows, truth)
    rows, notes = without(rows, exclude)
    observed = _long(truth, list(rows["variable"].unique()))
    rows = rows.merge(observed, how="left", on=_CELL)
    causes = {
        "of series that the truth lacks": ~rows[SERIES].isin(truth[SERIES]),
        "with no observation": rows["observed"].isna(),
        "whose observation covers another span of time": ~_same_spans(rows),
    }
    kept, left_out = pd.Series(True, rows.index), []
    for cause, lacking in causes.items():
        if len(tasks := rows[kept & lacking].drop_duplicates(["model", *TASK])):
            left_out.append(f"{counted(len(tasks), 'forecast')} {cause}, {named(tasks)}")
        kept &= ~lacking
    if not kept.any():
        raise InputError(
            f"The truth has no value for any series and time that was forecast: {'; '.join(left_out)}. "
            f"The truth's rows are {named(truth)}. {_remedy(rows, truth)}"
        )
    _check_periods(rows.assign(observed=rows["observed"].where(kept)), truth)
    return rows[kept], notes + [f"Left out {text}." for text in left_out]


def without(rows: pd.DataFrame, exclude: Collection[str]) -> tuple[pd.DataFrame, list[str]]:
    """The rows of the other series, and a note if any name is not that of a series."""
    series = set(rows[SERIES].unique())
    excluded = set(respelled(pd.Series(list(exclude), dtype="str"), series))
    if series <= excluded:
        raise InputError("Every series is excluded. Leave some in.")
    unknown = sorted(excluded - series)
    notes = [f"No forecast has the series {listed(unknown)} to exclude."] if unknown else []
    return rows[~rows[SERIES].isin(excluded)], notes


def named(tasks: pd.DataFrame) -> str:
    """The series and the times of some rows."""
    series, times = sorted(set(tasks[SERIES]) - {""}), [moment(time) for time in sorted(set(tasks[TIME]))]
    when = ", ".join(times) if len(times) <= 4 else f"{len(times):,} times from {times[0]} to {times[-1]}"
    return f"for {listed(series, 12)} at {when}" if series else f"at {when}"


def _same_names(rows: pd.DataFrame, truth: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables with their series spelled as the truth spells them. A lone series needs no name."""
    series, known = set(rows[SERIES].unique()), set(truth[SERIES].unique()) if SERIES in truth else {""}
    if "" not in series | known:
        respelt = rows.assign(**{SERIES: respelled(rows[SERIES], known)})
        # One model's "1" and "01" are two series.
        return (rows if repeats(respelt).any() else respelt), truth
    if len(series) > 1 or len(known) > 1:
        raise InputError(
            "Only one of the forecasts and the truth has several series. "
            "Pick or name them in the truth with `bnode read TRUTH --where ...` or `--by ...`."
        )
    return rows, truth.assign(**{SERIES: series.pop()})


def _long(truth: pd.DataFrame, variables: list[str]) -> pd.DataFrame:
    """A row for each observation, with the time that it follows on from, and whether that is one step back."""
    tables = []
    for name in variables:
        table = truth[[TIME, SERIES]].assign(variable=name, observed=truth[name])
        if since(name) in truth:
            for rows in series_rows(truth).values():
                own, step = truth.iloc[rows], spacing(truth[TIME].iloc[rows])
                starts = follows_on(own, name, step)
                single = np.abs(elapsed(starts, step.shift(pd.Index(own[TIME]), -1))) < 0.02 * step.length
                tables.append(table.iloc[rows].assign(follows=starts, single=single))
        else:
            tables.append(table)
    observed = pd.concat(tables, ignore_index=True).dropna(subset="observed")
    replicate = observed.groupby(_CELL).cumcount() + 1
    return observed.assign(**{REPLICATE: replicate}) if (replicate > 1).any() else observed


def _same_spans(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Quantiles cannot be added up, so a count of several periods scores only a forecast of just those."""
    if "follows" not in rows:
        return pd.Series(True, rows.index)
    stated = rows[SINCE] if SINCE in rows else rows[TIME].where(np.zeros(len(rows), dtype=bool))
    same = np.abs(elapsed(stated, rows["follows"])) <= 0.02 * elapsed(rows["follows"], rows[TIME])
    return rows["follows"].isna() | same | (stated.isna() & rows["single"].eq(True))


def _check_periods(rows: pd.DataFrame, truth: pd.DataFrame) -> None:
    """Refuse, say, daily counts against weekly ones. Levels have no period, and show it by being of one size."""
    own, theirs = spacing(rows[TIME]), spacing(truth[TIME])
    stretch = np.log(theirs.length / own.length)
    if abs(stretch) < 1 or rows["horizon"].nunique() < 2 or SINCE in rows:
        return
    both = rows[(rows["value"] > 0) & (rows["observed"] > 0)]
    if np.log(both["observed"] / both["value"]).median() / stretch > 0.5:
        raise InputError(
            f"The forecasts are {own.name} and the truth is {theirs.name}, so they count over different periods. "
            "Forecast from a table that is spaced like the truth."
        )


def _remedy(rows: pd.DataFrame, truth: pd.DataFrame) -> str:
    days = [
        set(table[TIME].dt.day_name()) if table[TIME].dtype.kind == "M" else set() for table in (rows, truth)
    ]
    if len(days[0]) == len(days[1]) == 1 and days[0] != days[1]:
        return (
            f"The forecasts fall on {days[0].pop()}s and the truth on {days[1].pop()}s. "
            "Date the weeks alike in both files: MMWR weeks end on Saturday, and ISO weeks on Sunday."
        )
    return "Check both files."
