"""The checks that the hubs' R package, hubValidations, makes of a submission's rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnode_stan.hub import flusight
from bnode_stan.hub.config import HubConfig
from bnode_stan.hub.tasks import OUTPUT_COLUMNS, ModelTask, Output, Round, Samples
from bnode_stan.wording import counted, listed, quoted

_PMF_TOLERANCE = 1.5e-8  # that of R's all.equal
_DAYS = {"day": 1, "week": 7}


class Finding(NamedTuple):
    """Something wrong with a submission. Some rules are asked for by a hub, but no file is `refused` for them."""

    text: str
    refused: bool = True


def check_rows(
    rows: pd.DataFrame, round_: Round, hub: HubConfig, population: "pd.Series[float]"
) -> Iterator[Finding]:
    """Each kind of fault once, with its first row. All columns but `value` must be text."""
    keys = round_.task_columns
    wanted = [*keys, *OUTPUT_COLUMNS]
    if sorted(rows.columns) != sorted(wanted):
        missing = listed(name for name in wanted if name not in rows) or "none"
        extra = listed(rows.columns[~rows.columns.isin(wanted) | rows.columns.duplicated()]) or "none"
        yield Finding(f"The columns must be {listed(wanted, 20)}. Missing: {missing}. Extra: {extra}.")
        return
    # Only astype reads the last digit exactly, which decides whether nearly equal quantiles cross.
    rows = rows.assign(value=rows["value"].where(pd.to_numeric(rows["value"], errors="coerce").notna()))
    rows = rows.astype({"value": float})
    if round_.round_id in rows:
        yield from _fault(
            rows[round_.round_id] != rows[round_.round_id].iloc[0], "a file holds one round only"
        )
    yield from _fault(~np.isfinite(rows["value"]), "the value is not a number")
    derived = round_.derived_task_ids or hub.tasks.derived_task_ids or []
    yield from _fault(rows.drop(columns=["value", *derived]).duplicated(), "the row repeats an earlier one")

    matches = [_matches(rows, task, keys) for task in round_.model_tasks]
    yield from _unasked(rows, matches)
    earlier_ids: set[str] = set()
    for task, match in zip(round_.model_tasks, matches, strict=True):
        own = rows[match.all(axis=1)]
        yield from _missing_tasks(own, task, keys, [round_.round_id, "target_end_date", *derived])
        yield from _target_faults(own, task, round_.round_id, hub, population)
        for kind, output in task.output_type.items():
            given = own[own["output_type"] == kind]
            yield from _output_faults(given, kind, output, keys)
            if (samples := output.output_type_id_params) and len(given):
                ids = given["output_type_id"]
                yield from _fault(
                    ids.isin(earlier_ids), "the sample's id is also used for another model task"
                )
                yield from _sample_faults(given, samples, [key for key in keys if key not in derived])
                earlier_ids |= set(ids.unique())


def _fault(rows: "pd.Series[bool]", message: str, *, refused: bool = True) -> Iterator[Finding]:
    if count := int(rows.sum()):
        where = f"Row {rows.idxmax()}{f' and {count - 1:,} more' if count > 1 else ''}"
        yield Finding(
            f"{where}: {message}{'' if refused else ', though the hub does not check this'}.", refused
        )


def _matches(rows: pd.DataFrame, task: ModelTask, keys: list[str]) -> pd.DataFrame:
    """Which cells hold something that the task allows."""
    match = pd.DataFrame({key: rows[key].isin(task.allowed(key)) for key in keys})
    match["output_type"] = rows["output_type"].isin(task.output_type)
    match["output_type_id"] = True
    for kind, output in task.output_type.items():
        if kind != "sample":
            allowed = rows["output_type_id"].isin(output.output_type_id.allowed)
            match["output_type_id"] &= (rows["output_type"] != kind) | allowed
    return match


def _unasked(rows: pd.DataFrame, matches: list[pd.DataFrame]) -> Iterator[Finding]:
    """Rows that belong to no task, by the column that keeps each from the task that it is nearest to."""
    cells = np.stack([match.to_numpy() for match in matches])
    nearest = (cells * np.where(matches[0].columns == "target", 3, 1)).sum(axis=2).argmax(axis=0)
    wrong = pd.DataFrame(~cells[nearest, np.arange(len(rows))], rows.index, matches[0].columns)
    for column in wrong.columns:
        values = listed(rows.loc[wrong[column], column].unique(), 3)
        yield from _fault(wrong[column], f"the hub does not allow {column} {values} here")


def _missing_tasks(
    rows: pd.DataFrame, task: ModelTask, keys: list[str], fixed: list[str]
) -> Iterator[Finding]:
    """Required values that are absent. The `fixed` columns follow from the round and the other columns."""
    free = [key for key in keys if key not in fixed and task.allowed(key) != [""]]
    compulsory = [key for key in free if task.task_ids[key].required]
    required = [kind for kind, output in task.output_type.items() if output.required]
    if compulsory == free and (absent := set(required) - set(rows["output_type"].unique())):
        targets = listed(target.target_id for target in task.target_metadata)
        yield Finding(f"The required {listed(sorted(absent))} of the target {targets} is missing.")
    # From version 4 of the schema, which brought is_required, each output type is checked on its own.
    apart = any(output.is_required is not None for output in task.output_type.values())
    for key in compulsory:
        others = [other for other in free if other != key] + ["output_type"] * apart
        yield from _lacking(rows, others, key, task.task_ids[key].required)
    yield from _lacking(rows, keys, "output_type", required, refused=not apart)


def _lacking(
    rows: pd.DataFrame, within: list[str], column: str, required: list[str], *, refused: bool = True
) -> Iterator[Finding]:
    """Groups of rows in which a column lacks some of its required values."""
    group = _groups(rows, within)
    short = rows[column].where(rows[column].isin(required)).groupby(group).transform("nunique") < len(
        required
    )
    if short.any():
        present = set(rows[column][group == group[short].iloc[0]])
        absent = listed(value for value in required if value not in present)
        yield from _fault(short & ~group.duplicated(), f"this task lacks {column} {absent}", refused=refused)


def _groups(rows: pd.DataFrame, columns: list[str]) -> "pd.Series[int]":
    """A number for each combination of the columns' values."""
    return rows.groupby(columns).ngroup() if columns else pd.Series(0, rows.index)


def _target_faults(
    rows: pd.DataFrame, task: ModelTask, round_column: str, hub: HubConfig, population: "pd.Series[float]"
) -> Iterator[Finding]:
    for target in task.target_metadata:
        own = rows[rows["target"] == target.target_id] if "target" in rows else rows
        dated = all(task.allowed(key) != [""] for key in (round_column, "horizon", "target_end_date"))
        if dated and target.time_unit in _DAYS:
            days = (pd.to_datetime(own["target_end_date"]) - pd.to_datetime(own[round_column])).dt.days
            yield from _fault(
                days != _DAYS[target.time_unit] * own["horizon"].astype(int),
                f"target_end_date is not horizon {target.time_unit}s after {round_column}",
                refused=hub.runs("opt_check_tbl_horizon_timediff", target.target_id),
            )
        amounts = own[~own["output_type"].isin(["pmf", "cdf"])]
        if target.target_units == "count" and "location" in amounts:
            yield from _fault(
                amounts["value"] >= amounts["location"].map(population).astype(float),
                "the count is not below the location's population",
                refused=hub.runs("opt_check_tbl_counts_lt_popn", target.target_id),
            )
        if target.target_id in flusight.WHOLE_TARGETS:
            fractions = (amounts["value"] % 1 > 0) & (amounts["output_type"] == "quantile")
            yield from _fault(
                fractions, f"FluSight asks for integers in {quoted(target.target_id)}", refused=False
            )


def _output_faults(rows: pd.DataFrame, kind: str, output: Output, keys: list[str]) -> Iterator[Finding]:
    value, limits = rows["value"], output.value
    yield from _fault(value < limits.minimum, f"the value is below the minimum of {limits.minimum:g}")
    yield from _fault(value > limits.maximum, f"the value is above the maximum of {limits.maximum:g}")
    if limits.type == "integer":
        yield from _fault(value % 1 > 0, f"a {kind} must be an integer")
    yield from _lacking(rows, keys, "output_type_id", output.output_type_id.required)
    if kind in ("quantile", "cdf"):
        ids = output.output_type_id.allowed
        order = pd.to_numeric(pd.Series(ids, ids), errors="coerce").fillna(pd.Series(range(len(ids)), ids))
        rising = rows.iloc[np.argsort(rows["output_type_id"].map(order), kind="stable")]
        falls = rising.groupby(keys)["value"].diff().sort_index() < 0
        yield from _fault(falls, f"the {kind} decreases")
    if kind == "pmf":
        off = (rows.groupby(keys)["value"].transform("sum") - 1).abs() > _PMF_TOLERANCE
        yield from _fault(off & ~rows.duplicated(keys), "this task's pmf does not sum to 1")


def _sample_faults(rows: pd.DataFrame, samples: Samples, keys: list[str]) -> Iterator[Finding]:
    """The rows of one id are one joint draw. Its compound task ids are the columns that it holds constant."""
    ids = rows["output_type_id"]
    first = ~ids.duplicated()
    yield from _fault(ids == "", "the sample has no id")
    if samples.max_length is not None:
        longest = counted(samples.max_length, "character")
        yield from _fault(
            ids.str.len() > samples.max_length, f"the sample's id is over {longest}", refused=False
        )

    allowed = keys if samples.compound_taskid_set is None else samples.compound_taskid_set
    varied = [key for key in keys if rows[key].nunique() > 1]
    constant = rows[varied].groupby(ids).transform("nunique") == 1 if varied else rows[[]]
    compound = [key for key in varied if constant[key].mean() > 0.5]
    for key in varied:
        if key not in allowed:
            yield from _fault(constant[key] & first, f"the sample's id is not shared across {quoted(key)}")
        else:
            mixed = constant[key] != (key in compound)
            yield from _fault(
                mixed & first, f"some samples are joint across {quoted(key)} and others are not"
            )
    joint = [key for key in varied if key not in compound]
    short = ids.groupby(ids).transform("size") < _groups(rows, joint).nunique()
    yield from _fault(short & first, f"the sample does not cover every {listed(joint)} that others do")

    least, most = samples.min_samples_per_task, samples.max_samples_per_task
    task = _groups(rows, compound)
    count, wanted = ids.groupby(task).transform("nunique"), least if least == most else f"{least} to {most}"
    within = count.between(least, most)
    yield from _fault(~within & ~task.duplicated(), f"this task does not have {wanted} samples")
    unequal = within & (count < count[within].max())
    yield from _fault(unequal & ~task.duplicated(), "this task has fewer samples than others")
