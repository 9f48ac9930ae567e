"""Simulated paths as the rows that a round asks for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats, Integers
from bnode_stan.data.vintages import WEEK
from bnode_stan.errors import InputError
from bnode_stan.hub import flusight
from bnode_stan.hub.tasks import OUTPUT_COLUMNS, ModelTask, Output, Round, Samples
from bnode_stan.hub.trajectories import Trajectories
from bnode_stan.reading.hubverse import COUNTS_ONLY
from bnode_stan.wording import listed, quoted

_PMF_UNITS = 2**14  # multiples of its inverse print in full, and add up exactly in any order
_Values = tuple[list[str], Floats]  # output type ids, and values as (ids, locations)


@dataclass(frozen=True)
class Request:
    """What a round asks about one weekly count. Related targets are found by FluSight's way of naming them."""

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
        for task in self.tasks(self.target):
            units = [
                about.target_units.lower() for about in task.target_metadata if about.target_id == self.target
            ]
            if any(word in unit for unit in units for word in ("proportion", "percent", "rate")):
                raise InputError(f"The target {quoted(self.target)} is a {units[0]}. {COUNTS_ONLY}")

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


def submission_rows(request: Request, paths: Trajectories, rng: np.random.Generator) -> pd.DataFrame:
    """Every output that the round asks for and the paths can give, under the hub's columns."""
    pieces = []
    for task, target, horizon, output_type, (ids, values) in _outputs(request, paths, rng):
        piece = pd.DataFrame(
            {
                request.round.round_id: f"{request.reference_date:%Y-%m-%d}",
                "target": target,
                "horizon": "" if horizon is None else str(horizon),
                "target_end_date": ""
                if horizon is None
                else f"{request.reference_date + horizon * WEEK:%Y-%m-%d}",
                "location": paths.locations.index.repeat(len(ids)),
                "output_type": output_type,
                "output_type_id": ids * len(paths.locations),
                "value": values.T.ravel(),
            }
        )
        if samples := task.output_type[output_type].output_type_id_params:
            piece["output_type_id"] = _sample_ids(piece, samples, request.round)
        pieces.append(piece[piece["location"].isin(task.allowed("location"))])
    if not sum(map(len, pieces)):
        raise InputError("The round asks for nothing that the data can give. Check --tasks and --locations.")
    rows = pd.concat(pieces, ignore_index=True)
    return rows[[name for name in rows if name in (*request.round.task_columns, *OUTPUT_COLUMNS)]]


def _outputs(
    request: Request, paths: Trajectories, rng: np.random.Generator
) -> Iterator[tuple[ModelTask, str, int | None, str, _Values]]:
    def week(date: pd.Timestamp) -> Floats:
        return paths.at(pd.DatetimeIndex([date]))[:, 0]

    shuffled = rng.permutation(len(paths.counts))
    for task in request.tasks(request.target):
        for horizon, date in request.horizons(task).items():
            for kind, values in _summaries(task, week(date)[shuffled]):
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
        for task in request.tasks(request.peak_size):
            for kind, values in _summaries(task, season.max(axis=1)[shuffled]):
                yield task, request.peak_size, None, kind, values
        weeks = list(request.season.strftime("%Y-%m-%d"))
        for task in request.tasks(request.peak_week):
            if set(weeks) == set(task.output_type["pmf"].output_type_id.allowed):
                ties_broken = season + rng.random(season.shape)
                pmf = probabilities(ties_broken.argmax(axis=1), len(weeks))
                yield task, request.peak_week, None, "pmf", (weeks, pmf)


def _summaries(task: ModelTask, counts: Floats) -> Iterator[tuple[str, _Values]]:
    """Counts as (paths, locations), in each of the task's output types that suits a count."""
    for kind, output in task.output_type.items():
        if kind == "quantile":
            levels = sorted(output.output_type_id.allowed, key=float)
            yield kind, (levels, whole_quantiles(counts, [float(level) for level in levels]))
        elif kind == "median":
            yield kind, ([""], whole_quantiles(counts, [0.5]))
        elif kind == "sample":
            yield kind, _samples(output, counts)


def whole_quantiles(counts: Floats, levels: Sequence[float]) -> Floats:
    """(paths, ...) -> (levels, ...)."""
    return np.asarray(np.quantile(counts, levels, axis=0).round())


def _samples(output: Output, counts: Floats) -> _Values:
    wanted = output.output_type_id_params
    count = int(np.clip(100, wanted.min_samples_per_task, wanted.max_samples_per_task)) if wanted else 100
    if count > len(counts):
        raise InputError(f"The hub asks for {count} trajectories. Give --paths at least that many.")
    return [str(index + 1) for index in range(count)], counts[:count]


def _sample_ids(piece: pd.DataFrame, samples: Samples, round_: Round) -> "pd.Series[str]":
    """An id names one trajectory, so it differs between the tasks that the hub treats as modelled apart."""
    apart = round_.task_columns if samples.compound_taskid_set is None else samples.compound_taskid_set
    number = piece["output_type_id"].astype(int)
    count = samples.max_samples_per_task
    if "location" in apart:
        number += count * pd.factorize(piece["location"])[0]
    if {"horizon", "target_end_date"} & set(apart):
        number += (
            count * piece["location"].nunique() * (pd.to_numeric(piece["horizon"]).fillna(0).astype(int) + 1)
        )
    return ("s" if samples.type == "character" else "") + number.astype(str)


def probabilities(outcomes: Integers, categories: int) -> Floats:
    """(paths, locations) -> (categories, locations). No category is impossible, and each sum is exactly 1."""
    tally = (outcomes == np.arange(categories)[:, None, None]).sum(axis=1) + 0.5
    shares = np.cumsum(tally, axis=0) / tally.sum(axis=0)
    units = np.diff(np.round(shares * (_PMF_UNITS - categories)), axis=0, prepend=0) + 1
    return np.asarray(units / _PMF_UNITS)
