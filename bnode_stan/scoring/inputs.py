"""Quantile forecasts in any of their layouts."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.errors import InputError
from bnode_stan.reading.hubverse import choose_target
from bnode_stan.reading.known_columns import Columns, Source, opened
from bnode_stan.wording import quoted

TASK = [SERIES, "variable", "horizon", TIME]
SINCE = "since"  # the time of the period that a forecast or an observation follows on from
Sources = Source | Sequence[Source]


def read_forecasts(sources: Sources, target: str | None = None) -> pd.DataFrame:
    """`model, series, variable, horizon, time, quantile, value` from files, folders of them, or data frames.

    A model is named by a column, or else by its file. Files of one name whose tasks collide are
    different models, and are named by their paths.
    """
    found = expanded(sources)
    tables = [_forecasts_in(source, target) for source in found]
    if len({table[TIME].dtype.kind for table in tables}) > 1:
        raise InputError("Some forecasts have dates and others have numbers for times. Score them apart.")
    for label in (_short_name, _long_name):
        named = [
            table if "model" in table else table.assign(model=label(source, place))
            for place, (source, table) in enumerate(zip(found, tables, strict=True))
        ]
        rows = pd.concat(named, ignore_index=True)
        if not (repeated := rows.duplicated(["model", *TASK, "quantile"])).any():
            return rows
    first = rows[repeated].iloc[0]
    raise InputError(
        f"{quoted(first['model'])} has two forecasts of quantile {first['quantile']:g} for {first[TIME]}. "
        "Give each forecast once."
    )


def expanded(sources: Sources) -> list[Source]:
    """The sources, with each folder replaced by the CSV and Parquet files anywhere in it."""
    found: list[Source] = []
    for source in [sources] if isinstance(sources, str | Path | pd.DataFrame) else sources:
        if isinstance(source, pd.DataFrame) or not Path(source).is_dir():
            found.append(source)
        else:
            files = sorted(path for path in Path(source).rglob("*") if path.suffix in (".csv", ".parquet"))
            found += [path for path in files if path.name == "forecast.csv"] or files
    if not found:
        raise InputError("There are no forecasts to score. Name files, or a folder that holds some.")
    return found


def _short_name(source: Source, place: int) -> str:
    if isinstance(source, pd.DataFrame):
        return "forecast"
    return re.sub(r"^\d{4}-\d\d-\d\d-|(\.\w{2,7})+$", "", Path(source).name)


def _long_name(source: Source, place: int) -> str:
    if isinstance(source, pd.DataFrame):
        return f"forecast {place + 1}"
    return _short_name(source, place) if re.match(r"\d{4}-", Path(source).name) else str(source)


def _forecasts_in(source: Source, target: str | None) -> pd.DataFrame:
    with opened(source) as columns:
        _keep_scored_rows(columns, target)
        rows = _tasks_of(columns)
        if wide := [name for name in columns.body if re.fullmatch(r"q0?\.\d+", str(name))]:
            pieces = [
                rows.assign(quantile=float(str(name)[1:]), value=columns.numbers(str(name))) for name in wide
            ]
            rows = pd.concat(pieces)
        else:
            rows = rows.assign(
                quantile=columns.numbers("quantile", "output_type_id"), value=columns.numbers("value")
            )
        if (unfit := rows["value"].isna() | ~rows["quantile"].between(0, 1, inclusive="neither")).any():
            raise InputError(
                f"row {unfit.idxmax()} needs a value, and a quantile level between 0 and 1. Mend it."
            )
        return rows.assign(quantile=rows["quantile"].round(10))


def _keep_scored_rows(columns: Columns, target: str | None) -> None:
    """Hubs score quantiles from horizon 0 on, and one target at a time."""
    if columns.find("output_type"):
        columns.keep(columns.text("output_type") == "quantile")
    if columns.find("horizon"):
        columns.keep(columns.numbers("horizon") >= 0)
    if columns.body.empty:
        raise InputError(
            "it has no quantile forecasts of a horizon from 0 on. Check that it is the right file."
        )
    if name := columns.find("target") or (target and columns.find("variable")):
        columns.keep(columns.text(name) == choose_target(set(columns.text(name)), target))


def _tasks_of(columns: Columns) -> pd.DataFrame:
    rows = pd.DataFrame(index=columns.body.index)
    for name, spellings in (SERIES, (SERIES, "location")), ("variable", ("variable",)):
        rows[name] = columns.text(*spellings) if columns.find(*spellings) else ""
    if columns.find("model", "model_id"):
        rows["model"] = columns.text("model", "model_id")
    if columns.find("reference_date") and not columns.find(TIME, "target_end_date"):
        rows[TIME] = columns.dates("reference_date") + pd.to_timedelta(
            7 * columns.numbers("horizon"), unit="D"
        )
    else:
        rows[TIME] = columns.times(TIME, "target_end_date")
    if columns.find(SINCE):
        rows[SINCE] = columns.times(SINCE)
    if columns.find("horizon"):
        horizon = columns.numbers("horizon")
    else:
        origin = columns.text("origin") if columns.find("origin") else pd.Series("", rows.index)
        runs = [origin, rows[SERIES], rows.get("model", origin)]
        horizon = rows[TIME].groupby(runs).rank(method="dense")
    return rows.assign(horizon=horizon.astype(int))
