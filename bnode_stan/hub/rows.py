"""Simulated paths as the rows that a round asks for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bnode_stan.arrays import Floats, Integers
from bnode_stan.data.vintages import WEEK
from bnode_stan.errors import InputError
from bnode_stan.hub import flusight
from bnode_stan.hub.tasks import OUTPUT_COLUMNS, ModelTask, Output, Round, Samples
from bnode_stan.hub.trajectories import Trajectories
from bnode_stan.wording import listed

_PMF_UNITS = 2**14  # multiples of its inverse print in full, and add up exactly in any order
_OF_A_NUMBER = {"quantile", "median", "sample"}
_DECIMALS = 7  # of a proportion
_LATE_CORRECTION = 0.015  # the scale of Student's t, in logs
_IDS_OF_A_UNIT = 100_000
_Values = tuple[list[str], Floats]  # output type ids, and values as (ids, locations)


@dataclass(frozen=True)
class Request:
    """What a round asks about one weekly target. Related targets are found by FluSight's way of naming them."""

    round: Round
    reference_date: pd.Timestamp
    target: str

    def __post_init__(self) -> None:
        known = {self.round.round_id, "target", "horizon", "target_end_date", "location"}
        if unknown := set(self.round.task_columns) - known:
            raise InputError(
                f"The hub's tasks have {listed(sorted(unknown))}, which this model cannot forecast by."
            )
        if not {"horizon", "location"} <= set(self.round.task_columns):
            raise InputError("The hub's tasks need a horizon and a location for this model to forecast them.")

    @property
    def rate_change(self) -> str:
        return self.target.replace(" inc ", " ") + " rate change"

    @property
    def peak_size(self) -> str:
        return "peak " + self.target.removeprefix("wk ")

    @property
    def peak_week(self) -> str:
        return "peak week " + self.target.removeprefix("wk ")

    def tasks(self, target: str) -> list[ModelTask]:
        return [task for task in self.round.model_tasks if target in targets_of(task)]

    def horizons(self, task: ModelTask) -> dict[int, pd.Timestamp]:
        """The weeks to forecast. Those already past are left out unless the hub requires them."""
        choices, ends = task.task_ids["horizon"], task.allowed("target_end_date")
        wanted = [int(name) for name in choices.required] + [
            int(name) for name in choices.optional if int(name) >= 0
        ]
        weeks = {horizon: self.reference_date + horizon * WEEK for horizon in sorted(wanted)}
        return {
            horizon: week for horizon, week in weeks.items() if ends == [""] or f"{week:%Y-%m-%d}" in ends
        }

    @property
    def season(self) -> pd.DatetimeIndex:
        """The weeks in which the peak may fall: those that the hub lists, moved to the reference date's year."""
        outputs = [
            task.output_type["pmf"] for task in self.tasks(self.peak_week) if "pmf" in task.output_type
        ]
        if not outputs:
            return pd.DatetimeIndex([])
        weeks = pd.DatetimeIndex(outputs[0].output_type_id.allowed).sort_values()
        years = round((self.reference_date - weeks[len(weeks) // 2]).days / 365.25)
        return weeks + round(years * 365.25 / 7) * WEEK

    @property
    def last_horizon_week(self) -> pd.Timestamp:
        tasks = self.tasks(self.target) + self.tasks(self.rate_change)
        return max([self.reference_date, *(week for task in tasks for week in self.horizons(task).values())])

    @property
    def last_week(self) -> pd.Timestamp:
        return max([self.last_horizon_week, *self.season])


def targets_of(task: ModelTask) -> list[str]:
    return (
        task.allowed("target") if "target" in task.task_ids else [t.target_id for t in task.target_metadata]
    )


def weekly_targets(round_: Round, day: pd.Timestamp | None = None) -> dict[str, bool]:
    """The targets that are a number for each week, and whether each is a count or else a proportion."""
    found = {}
    for task in round_.model_tasks:
        other_rounds = day is not None and round_.round_id_from_variable
        other_rounds = other_rounds and f"{day:%Y-%m-%d}" not in task.allowed(round_.round_id)
        if other_rounds or task.allowed("horizon") == [""] or not set(task.output_type) & _OF_A_NUMBER:
            continue
        units = {about.target_id: about.target_units.lower() for about in task.target_metadata}
        for name in targets_of(task):
            if not any(word in units.get(name, "") for word in ("percent", "rate")):
                found[name] = "proportion" not in units.get(name, "")
    return found


def submission_rows(
    requests: Sequence[Request], drawn: Mapping[str, Trajectories], rng: np.random.Generator
) -> pd.DataFrame:
    """Every output that the round asks for and the paths can give, under the hub's columns."""
    pieces, round_, day = [], requests[0].round, requests[0].reference_date
    units: dict[tuple[object, ...], int] = {}
    for request in requests:
        paths = drawn[request.target]
        for task, target, horizon, output_type, (ids, values) in _outputs(request, paths, rng):
            piece = pd.DataFrame(
                {
                    round_.round_id: f"{day:%Y-%m-%d}",
                    "target": target,
                    "horizon": "" if horizon is None else str(horizon),
                    "target_end_date": "" if horizon is None else f"{day + horizon * WEEK:%Y-%m-%d}",
                    "location": paths.locations.index.repeat(len(ids)),
                    "output_type": output_type,
                    "output_type_id": ids * len(paths.locations),
                    "value": values.T.ravel(),
                }
            )
            if samples := task.output_type[output_type].output_type_id_params:
                piece["output_type_id"] = _sample_ids(piece, samples, round_, units)
            pieces.append(piece[piece["location"].isin(task.allowed("location"))])
    if not sum(map(len, pieces)):
        raise InputError("The round asks for nothing that the data can give. Check --tasks and --locations.")
    rows = pd.concat(pieces, ignore_index=True)
    return rows[[name for name in rows if name in (*round_.task_columns, *OUTPUT_COLUMNS)]]


def _outputs(
    request: Request, paths: Trajectories, rng: np.random.Generator
) -> Iterator[tuple[ModelTask, str, int | None, str, _Values]]:
    def week(date: pd.Timestamp) -> Floats:
        return paths.at(pd.DatetimeIndex([date]))[:, 0]

    shuffled = rng.permutation(len(paths.values))
    for task in request.tasks(request.target):
        for horizon, date in request.horizons(task).items():
            for kind, values in _summaries(task, week(date)[shuffled], paths.counts):
                yield task, request.target, horizon, kind, values

    population = paths.locations["population"].to_numpy()
    for task in request.tasks(request.rate_change):
        for horizon, date in request.horizons(task).items():
            if horizon in flusight.THRESHOLDS:
                change = week(date) - week(request.reference_date - WEEK)
                pmf = probabilities(
                    flusight.rate_change(change, population, horizon), len(flusight.RATE_CHANGES)
                )
                yield task, request.rate_change, horizon, "pmf", (list(flusight.RATE_CHANGES), pmf)

    if len(request.season):
        season = paths.at(request.season)
        # A peak is scored months later, after rare corrections that recent vintages do not foretell.
        corrections = stdtrit(2, (np.arange(len(season)) + 0.5) / len(season)).clip(-30, 30)[:, None]
        peaks = season.max(axis=1)[shuffled] * np.exp(_LATE_CORRECTION * corrections)
        peaks = rng.permutation(np.minimum(peaks, np.ceil(population) - 1))
        for task in request.tasks(request.peak_size):
            for kind, values in _summaries(task, peaks, paths.counts):
                yield task, request.peak_size, None, kind, values
        weeks = list(request.season.strftime("%Y-%m-%d"))
        for task in request.tasks(request.peak_week):
            if set(weeks) == set(task.output_type["pmf"].output_type_id.allowed):
                ties_broken = season + rng.random(season.shape)
                pmf = probabilities(ties_broken.argmax(axis=1), len(weeks))
                yield task, request.peak_week, None, "pmf", (weeks, pmf)


def _summaries(task: ModelTask, values: Floats, counts: bool) -> Iterator[tuple[str, _Values]]:
    """Values as (paths, locations), in each of the task's output types that suits a number."""
    decimals = 0 if counts else _DECIMALS
    for kind, output in task.output_type.items():
        if kind == "quantile":
            levels = sorted(output.output_type_id.allowed, key=float)
            yield kind, (levels, np.quantile(values, list(map(float, levels)), axis=0).round(decimals))
        elif kind == "median":
            yield kind, ([""], np.quantile(values, [0.5], axis=0).round(decimals))
        elif kind == "sample":
            yield kind, _samples(output, values.round(decimals))


def _samples(output: Output, values: Floats) -> _Values:
    wanted = output.output_type_id_params
    count = int(np.clip(100, wanted.min_samples_per_task, wanted.max_samples_per_task)) if wanted else 100
    if count > len(values):
        raise InputError(f"The hub asks for {count} trajectories. Give --paths at least that many.")
    return [str(index + 1) for index in range(count)], values[:count]


def _sample_ids(
    piece: pd.DataFrame, samples: Samples, round_: Round, units: dict[tuple[object, ...], int]
) -> "pd.Series[str]":
    """An id names one trajectory, so it differs between targets, and between whatever else the hub treats as
    modelled apart. `units` holds the number that precedes the ids of each of those so far.
    """
    apart = {
        *(round_.task_columns if samples.compound_taskid_set is None else samples.compound_taskid_set),
        "target",
    }
    unit, found = pd.MultiIndex.from_frame(piece[[name for name in piece if name in apart]]).factorize()
    before = np.array([units.setdefault(key, len(units) * _IDS_OF_A_UNIT) for key in found])
    number: pd.Series[int] = piece["output_type_id"].astype(int) + before[unit]
    return ("s" if samples.type == "character" else "") + number.astype(str)


def probabilities(outcomes: Integers, categories: int) -> Floats:
    """(paths, locations) -> (categories, locations). No category is impossible, and each sum is exactly 1."""
    tally = (outcomes == np.arange(categories)[:, None, None]).sum(axis=1) + 0.5
    shares = np.cumsum(tally, axis=0) / tally.sum(axis=0)
    units = np.diff(np.round(shares * (_PMF_UNITS - categories)), axis=0, prepend=0) + 1
    return np.asarray(units / _PMF_UNITS)
