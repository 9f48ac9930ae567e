"""Forecasts in any of their layouts."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.errors import InputError
from bnode_stan.reading.hubverse import choose_target
from bnode_stan.reading.known_columns import Columns, Source, opened
from bnode_stan.wording import counted, listed, moment, quoted

TASK = [SERIES, "variable", "horizon", TIME]
SINCE = "since"  # the time of the period that a forecast or an observation follows on from
Sources = Source | Sequence[Source]
OutputType = Literal["quantile", "pmf", "sample"]
# For each output type, the column that tells the rows of one forecast apart.
IDS = {"quantile": "quantile", "pmf": "category", "sample": "sample"}
_ROUNDING = 1e-9  # the share of a quantile by which the arithmetic that made it may have moved it
_PMF_TOLERANCE = 1e-3


def read_forecasts(
    sources: Sources, target: str | None = None, output_type: OutputType = "quantile"
) -> tuple[pd.DataFrame, list[str]]:
    """`model, series, variable, horizon, time, value` and one of `IDS`, and a note of any files left out.

    A model is named by a column, or else by its file. Files of one name whose tasks collide are
    different models, and are named by their paths.
    """
    found, tables, lacking = [], [], []
    for source in expanded(sources):
        with opened(source) as columns:
            if cause := _keep_scored_rows(columns, target, output_type):
                lacking.append(f"{'The data frame' if isinstance(source, pd.DataFrame) else source}: {cause}")
            else:
                found.append(source)
                tables.append(_forecasts_in(columns, output_type))
    if not tables:
        raise InputError(lacking[0])
    notes = [f"Left out {counted(len(lacking), 'file')}, starting with {lacking[0]}"] if lacking else []
    if len({table[TIME].dtype.kind for table in tables}) > 1:
        raise InputError("Some forecasts have dates and others have numbers for times. Score them apart.")
    for label in (_short_name, _long_name):
        named = [
            table if "model" in table else table.assign(model=label(source, place))
            for place, (source, table) in enumerate(zip(found, tables, strict=True))
        ]
        rows = pd.concat(named, ignore_index=True)
        if not (repeated := repeats(rows)).any():
            _check_distributions(rows)
            return rows, notes
    first, name = rows[repeated].iloc[0], IDS[output_type]
    raise InputError(
        f"{quoted(first['model'])} has two forecasts of {name} {first[name]} for {first[TIME]}. "
        "Give each forecast once."
    )


def repeats(rows: pd.DataFrame) -> "pd.Series[bool]":
    return rows.duplicated(["model", *TASK, *(name for name in IDS.values() if name in rows)])


def _check_distributions(rows: pd.DataFrame) -> None:
    """Refuse what is no distribution, and so could score better than an honest forecast."""
    keys = ["model", *TASK]
    if "quantile" in rows:
        rows = rows.sort_values("quantile", kind="stable")
        wrong = rows.groupby(keys)["value"].diff() < -_ROUNDING * rows["value"].abs()
        fault, remedy = "crossed quantiles", "Each must be at least as large as the one below it."
    elif "category" in rows:
        total = rows.groupby(keys)["value"].transform("sum")
        wrong = (rows["value"] < 0) | ((total - 1).abs() > _PMF_TOLERANCE)
        fault, remedy = "impossible probabilities", "They must sum to 1, and none may be negative."
    else:
        return
    if wrong.any():
        first = rows[wrong].iloc[0]
        whose = "".join(f"{quoted(first[name])} " for name in (SERIES, "variable") if first[name])
        raise InputError(
            f"Found {fault} in {counted(len(rows[wrong].drop_duplicates(keys)), 'forecast')}, such as that of "
            f"{quoted(first['model'])} for {whose}at {moment(first[TIME])}, horizon {first['horizon']}. {remedy}"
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


def _forecasts_in(columns: Columns, output_type: OutputType) -> pd.DataFrame:
    rows = _tasks_of(columns)
    if output_type != "quantile":
        rows = rows.assign(
            **{IDS[output_type]: columns.text("output_type_id")}, value=columns.numbers("value")
        )
        if (unfit := rows["value"].isna() | (rows[IDS[output_type]] == "")).any():
            raise InputError(f"row {unfit.idxmax()} needs a value and an output_type_id. Mend it.")
        origins = ("reference_date", "origin_date", "origin")
        return rows.assign(origin=columns.text(*origins) if columns.find(*origins) else "")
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


def _keep_scored_rows(columns: Columns, target: str | None, output_type: OutputType) -> str | None:
    """Hubs score from horizon 0 on, and one target at a time. If no row is left, return the cause."""
    kinds = (
        columns.text("output_type")
        if columns.find("output_type")
        else pd.Series("quantile", columns.body.index)
    )
    columns.keep(kinds == output_type)
    if columns.body.empty and (others := sorted(set(kinds) & set(IDS))):
        return f"it has no {output_type} forecasts. Choose from {listed(others)} with --output-type."
    if columns.find("horizon"):
        horizon = columns.numbers("horizon")
        columns.keep((horizon >= 0) | (horizon.isna() & (output_type == "pmf")))
    if columns.body.empty:
        return f"it has no {output_type} forecasts of a horizon from 0 on. Check that it is the right file."
    if name := columns.find("target") or (target and columns.find("variable")):
        targets = columns.text(name)
        if target and target not in set(targets):
            return (
                f"the targets are {listed(sorted(set(targets)))} for {output_type} forecasts. "
                "Name one of them with --target, or choose another --output-type."
            )
        columns.keep(targets == choose_target(set(targets), target))
    return None


def _tasks_of(columns: Columns) -> pd.DataFrame:
    rows = pd.DataFrame(index=columns.body.index)
    for name, spellings in (SERIES, (SERIES, "location")), ("variable", ("variable",)):
        rows[name] = columns.text(*spellings) if columns.find(*spellings) else ""
    if columns.find("model", "model_id"):
        rows["model"] = columns.text("model", "model_id")
    if columns.find("horizon") and columns.numbers("horizon").isna().all():
        # A forecast of a whole season, such as its peak week, is dated by its round.
        return rows.assign(**{TIME: columns.dates("reference_date", "origin_date")}, horizon=0)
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
