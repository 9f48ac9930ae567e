"""Checking a submission against its hub's tasks.json, as the hub will."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bnode_stan.errors import InputError
from bnode_stan.hub import flusight
from bnode_stan.hub.tasks import OUTPUT_COLUMNS, ModelTask, Output, Round, Samples, Tasks, read_tasks
from bnode_stan.reading.cells import as_text
from bnode_stan.reading.hubverse import read_locations
from bnode_stan.reading.known_columns import Source
from bnode_stan.wording import counted, listed, quoted

MODEL_ID = r"[A-Za-z0-9_+]+-[A-Za-z0-9_+]+"
_PMF_TOLERANCE = 1.5e-8  # that of R's all.equal
_DAYS = {"day": 1, "week": 7}


@dataclass(frozen=True)
class Validation:
    """The hub would refuse the file for any of the `problems`. The `notes` are not about its contents."""

    rows: int
    problems: tuple[str, ...]
    notes: tuple[str, ...] = ()

    @property
    def valid(self) -> bool:
        return not self.problems


def validate_hub(file: str | Path, *, tasks: str | Path, locations: Source) -> Validation:
    """Check a submission to any hubverse hub, as the hub will.

    Parameters
    ----------
    file
        The submission, as CSV or Parquet.
    tasks, locations
        The hub's tasks.json, and its table of `location, population`.

    Returns
    -------
    A `Validation`, with the `problems` for which the hub would refuse the file.
    """
    path, hub, population = Path(file), read_tasks(tasks), read_locations(locations)["population"]
    rows = _read_as_the_hub_does(path)
    named = re.fullmatch(rf"(.+)-{MODEL_ID}\.(?:csv|parquet)", path.name)
    round_id = named[1] if named and re.fullmatch(r"\d{4}-\d\d-\d\d", named[1]) else None
    notes = [] if round_id else ["The hub needs the file to be named ROUND-TEAM-MODEL.csv."]
    try:
        round_ = _round_of(rows, hub, round_id or (named[1] if named else ""))
    except InputError as error:
        return Validation(len(rows), (str(error),), tuple(notes))
    problems = list(problems_in(rows, round_, population))
    if round_id and round_.round_id in rows and set(rows[round_.round_id]) != {round_id}:
        problems.append(f"The file's name says {round_id}, and its {round_.round_id} does not.")
    return Validation(len(rows), tuple(problems), tuple(notes))


def _read_as_the_hub_does(path: Path) -> pd.DataFrame:
    """Text by row number. The lenient reader of users' tables would pass files that a hub refuses."""
    try:
        if path.suffix == ".parquet":
            rows = pd.read_parquet(path).apply(as_text)
        else:
            rows = pd.read_csv(path, dtype=str, keep_default_na=False)
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}). Check the path.") from error
    except ValueError as error:
        raise InputError(
            f"{path} is not plain UTF-8 CSV or Parquet ({str(error).strip()}). Save it as one."
        ) from error
    if rows.empty:
        raise InputError(f"{path} has no rows. Check that it was written whole.")
    return rows.fillna("").replace("NA", "").set_axis(pd.RangeIndex(2, len(rows) + 2))


def _round_of(rows: pd.DataFrame, hub: Tasks, named: str) -> Round:
    columns = [round_.round_id for round_ in hub.rounds if round_.round_id_from_variable]
    present = [name for name in columns if name in rows]
    if not present and columns and len(hub.rounds) == 1:
        return hub.rounds[0]
    return hub.round_for(rows[present[0]].iloc[0] if present else named)


def problems_in(rows: pd.DataFrame, round_: Round, population: "pd.Series[float]") -> Iterator[str]:
    """Each kind of fault once, with its first row. All columns but `value` must be text."""
    keys = round_.task_columns
    wanted = [*keys, *OUTPUT_COLUMNS]
    if set(rows) != set(wanted):
        missing = listed(name for name in wanted if name not in rows) or "none"
        extra = listed(name for name in rows if name not in wanted) or "none"
        yield f"The columns must be {listed(wanted, 20)}. Missing: {missing}. Extra: {extra}."
        return
    rows = rows.assign(value=pd.to_numeric(rows["value"], errors="coerce"))
    if round_.round_id in rows:
        yield from _fault(
            rows[round_.round_id] != rows[round_.round_id].iloc[0], "a file holds one round only"
        )
    yield from _fault(~np.isfinite(rows["value"]), "the value is not a number")
    yield from _fault(rows.duplicated(wanted[:-1]), "the row repeats an earlier one")

    matches = [_matches(rows, task, keys) for task in round_.model_tasks]
    yield from _unasked(rows, matches)
    for task, match in zip(round_.model_tasks, matches, strict=True):
        own = rows[match.all(axis=1)]
        yield from _missing_tasks(own, task, keys, round_.round_id)
        yield from _target_faults(own, task, round_.round_id, population)
        for kind, output in task.output_type.items():
            yield from _output_faults(own, kind, output, keys)


def _fault(rows: "pd.Series[bool]", message: str) -> Iterator[str]:
    if count := int(rows.sum()):
        yield f"Row {rows.idxmax()}{f' and {count - 1:,} more' if count > 1 else ''}: {message}."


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


def _unasked(rows: pd.DataFrame, matches: list[pd.DataFrame]) -> Iterator[str]:
    """Rows that belong to no task, by the column that keeps each from the task that it is nearest to."""
    cells = np.stack([match.to_numpy() for match in matches])
    nearest = (cells * np.where(matches[0].columns == "target", 3, 1)).sum(axis=2).argmax(axis=0)
    wrong = pd.DataFrame(~cells[nearest, np.arange(len(rows))], rows.index, matches[0].columns)
    for column in wrong.columns:
        values = listed(rows.loc[wrong[column], column].unique(), 3)
        yield from _fault(wrong[column], f"the hub does not allow {column} {values} here")


def _missing_tasks(rows: pd.DataFrame, task: ModelTask, keys: list[str], round_column: str) -> Iterator[str]:
    free = [key for key in keys if key not in (round_column, "target_end_date") and task.allowed(key) != [""]]
    compulsory = [key for key in free if task.task_ids[key].required]
    if rows.empty and compulsory == free and any(output.required for output in task.output_type.values()):
        yield f"The required target {listed(target.target_id for target in task.target_metadata)} is missing."
    for key in compulsory:
        others = [other for other in free if other != key]
        yield from _lacking(rows, others, key, task.task_ids[key].required)
    yield from _lacking(
        rows, keys, "output_type", [kind for kind, output in task.output_type.items() if output.required]
    )


def _lacking(rows: pd.DataFrame, within: list[str], column: str, required: list[str]) -> Iterator[str]:
    """Groups of rows in which a column lacks some of its required values."""
    group = rows.groupby(within).ngroup() if within else pd.Series(0, rows.index)
    short = rows[column].where(rows[column].isin(required)).groupby(group).transform("nunique") < len(
        required
    )
    if short.any():
        present = set(rows[column][group == group[short].iloc[0]])
        absent = listed(value for value in required if value not in present)
        yield from _fault(short & ~group.duplicated(), f"this task lacks {column} {absent}")


def _target_faults(
    rows: pd.DataFrame, task: ModelTask, round_column: str, population: "pd.Series[float]"
) -> Iterator[str]:
    for target in task.target_metadata:
        own = rows[rows["target"] == target.target_id] if "target" in rows else rows
        dated = all(task.allowed(key) != [""] for key in (round_column, "horizon", "target_end_date"))
        if dated and target.time_unit in _DAYS:
            days = (pd.to_datetime(own["target_end_date"]) - pd.to_datetime(own[round_column])).dt.days
            yield from _fault(
                days != _DAYS[target.time_unit] * own["horizon"].astype(int),
                f"target_end_date is not horizon {target.time_unit}s after {round_column}",
            )
        amounts = own[~own["output_type"].isin(["pmf", "cdf"])]
        if target.target_units == "count" and "location" in amounts:
            too_many = amounts["value"] >= amounts["location"].map(population).astype(float)
            yield from _fault(too_many, "the count is not below the location's population")
        if target.target_id in flusight.WHOLE_TARGETS:
            yield from _fault(amounts["value"] % 1 > 0, f"{quoted(target.target_id)} must be an integer")


def _output_faults(rows: pd.DataFrame, kind: str, output: Output, keys: list[str]) -> Iterator[str]:
    rows = rows[rows["output_type"] == kind]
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
    if output.output_type_id_params:
        yield from _sample_faults(rows, output.output_type_id_params, keys)


def _sample_faults(rows: pd.DataFrame, samples: Samples, keys: list[str]) -> Iterator[str]:
    ids, first = rows["output_type_id"], ~rows.duplicated(keys)
    yield from _fault(ids == "", "the sample has no id")
    if samples.type == "integer":
        yield from _fault(~ids.str.fullmatch(r"-?\d*"), "a sample's id must be an integer")
    if samples.max_length is not None:
        longest = counted(samples.max_length, "character")
        yield from _fault(ids.str.len() > samples.max_length, f"the sample's id is over {longest}")
    least, most = samples.min_samples_per_task, samples.max_samples_per_task
    count = rows.groupby(keys)["output_type_id"].transform("nunique")
    wanted = least if least == most else f"{least} to {most}"
    yield from _fault(~count.between(least, most) & first, f"this task does not have {wanted} samples")
    if samples.compound_taskid_set is not None:
        together = (
            rows.groupby(samples.compound_taskid_set)
            if samples.compound_taskid_set
            else rows.groupby(0 * count)
        )
        shared = listed(key for key in keys if key not in samples.compound_taskid_set)
        apart = together["output_type_id"].transform("nunique") != count
        yield from _fault(apart & first, f"the samples' ids are not shared across {shared}")
