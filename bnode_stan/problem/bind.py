"""Binding a model to a frame."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME, reported
from bnode_stan.data.periods import cut, spans_several
from bnode_stan.data.spacing import spacing
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import Expression, Name, Number, coefficient, evaluate, names, total
from bnode_stan.model.groups import split_key
from bnode_stan.model.model import Model
from bnode_stan.model.parsing import Scope, parse
from bnode_stan.model.system import Flow, System, observed, scale
from bnode_stan.problem.choose_parameterisation import parameterised
from bnode_stan.problem.dataset import Dataset, check_events, clock_and_rows, dataset, time_text
from bnode_stan.problem.parameterisation import plain
from bnode_stan.problem.problem import Problem, Stepping
from bnode_stan.problem.scales import measure, medians
from bnode_stan.problem.sketch import Sketch
from bnode_stan.reading.read_table import read_table
from bnode_stan.wording import located

_MOST_FIRST_STEPS = 64  # in a period


class Tidy(NamedTuple):
    """A frame that `read_table` has just read with `roles_in` the model, and that need not be read again."""

    frame: pd.DataFrame


class Bound(NamedTuple):
    """The model with its choices settled, the rows that it fits, their problem, and a rough picture of them."""

    model: Model
    frame: pd.DataFrame
    problem: Problem
    sketch: Sketch


def columns_of(model: Model) -> list[str]:
    if not model.system.observations:
        raise InputError('The model observes nothing. Add [observe], with a line such as y = "normal(x, 1)".')
    return [*model.system.observations, *model.system.covariates]


def roles_in(model: Model) -> dict[str, Any]:
    """The arguments that tell `read_table` which columns the model reads, and as what."""
    system = model.system
    counts = [column for column in system.observations if system.holds_new_counts(column)]
    roles = {"value": columns_of(model), "counts": counts, "covariates": list(system.covariates)}
    return roles | {"groups": _groups_of_columns(system)}


def covariate_roles(system: System) -> dict[str, Any]:
    """The same for a table of covariates alone."""
    return {"value": list(system.covariates), "counts": False, "groups": _groups_of_columns(system)}


def _groups_of_columns(system: System) -> dict[str, dict[str, tuple[str, ...]]]:
    """For each observed column or covariate that has groups, the labels of each."""
    grouped, groups = system.grouped, system.grouped.groups
    shapes = {column: groups.shape(observed(column)) for column in grouped.observations}
    shapes |= {name: groups.shape(name) for name in grouped.covariates}
    return {name: {x: groups.labels[x] for x in shape} for name, shape in shapes.items() if shape}


def tidy(model: Model, given: pd.DataFrame | Tidy) -> pd.DataFrame:
    """The frame's times, series and the columns that the model reads, within its window."""
    frame = (
        given.frame.reset_index(drop=True)
        if isinstance(given, Tidy)
        else read_table(given, **roles_in(model))
    )
    if not model.window:
        return frame
    clock, seen = clock_and_rows(model.system, frame)
    with located("window", model.window):
        units = {"dt": Number(clock.spacing.length), "day": Number(clock.day)}
        length = float(evaluate(parse(model.window, Scope(units)), {}))
        if length < 0:
            raise InputError("it must be a length of time, or 0 for all of it.")
    inside = clock.numbers(frame[TIME]) > clock.numbers(seen[TIME]).max() - length * (1 - 1e-9)
    if inside.all() or length == 0:
        return frame
    if clock.origin is not None and any(isinstance(e.times[0], float) for e in model.system.events):
        raise InputError("The window moves the first date, from which events count days. Give their dates.")
    for name in model.system.covariates:
        frame[name] = (frame.groupby(SERIES)[name] if SERIES in frame else frame[name]).ffill()
    recent = cut(frame, inside)
    recent.attrs["left_out"] = int((~inside).sum())
    return recent


def _settled(model: Model, frame: pd.DataFrame) -> Model:
    """The model, with the choices made that wait for the data."""
    if model.weekdays:
        daily = spacing(frame[TIME]).name == "daily" and frame[TIME].nunique() >= 14
        # A count that covers several days says nothing of the weekday that it is dated by.
        cells_of = model.system.grouped.cells_of
        by_day = [
            key
            for key in model.weekdays
            if daily
            and all(
                spans_several(frame, column).sum() <= 0.1 * reported(frame, column).sum()
                for column in cells_of(split_key(key)[0] if model.groups else key)
            )
        ]
        model = model if by_day == list(model.weekdays) else model.replace(weekdays=by_day)
    return _with_way_back(model, frame)


def _with_way_back(model: Model, frame: pd.DataFrame) -> Model:
    """Close a simplex's chain of flows into a ring, if the data also move back along it."""
    section = model.neural_ode
    if not section or section.constraint != "simplex" or section.flows or section.unobserved:
        return model
    data = dataset(model.system, frame, model.t0).typical()
    smooth = Sketch(model.system, data).columns
    upstream = np.cumsum([smooth[state] for state in section.states[:-1]], axis=0)
    noise = np.sqrt(
        np.cumsum([np.nanvar(data.values[state] - smooth[state]) for state in section.states[:-1]])
    )
    rise = (upstream - np.minimum.accumulate(upstream, axis=-1)).max(axis=(1, 2))
    if (rise <= 3 * noise + 0.05 * np.ptp(upstream, axis=(1, 2))).all():
        return model
    ring = [f"{source} -> {target}" for source, target in pairwise([*section.states, section.states[0]])]
    return model.replace(neural_ode=model.to_dict()["neural_ode"] | {"flows": ring})


def first_method(model: Model) -> str:
    if model.solver != "auto":
        return model.solver
    # An adaptive solver's gradient costs the square of the number of states, and stages, delays and groups add many.
    system = model.system
    fixed = (
        system.networks or system.noise or system.unstaged is not system or system.has_groups or model.step
    )
    return "rk4" if fixed else "rk45"


def _first_step(system: System, period: float, known: dict[str, Any]) -> float:
    """A reporting period. The solver for groups has no floors, so its step is also at most 1.5 of the briefest stay."""
    if not system.has_groups:
        return period
    usual, leaving = known | medians(system, known), dict.fromkeys(system.states, 0.0)
    for flow in system.flows:
        if flow.source and names(flow.rate) - {flow.source} <= usual.keys():
            each = evaluate(coefficient(flow.rate, flow.source) or Number(0), usual)
            leaving[flow.source] += float(np.nan_to_num(each).max())
    return period / int(np.clip(np.ceil(period * max(leaving.values()) / 1.5), 1, _MOST_FIRST_STEPS))


def bind(model: Model, frame: pd.DataFrame | Tidy) -> Bound:
    """Read the frame against the model. All that can be refused before sampling is refused here."""
    frame = tidy(model, frame)
    model = _settled(model, frame)
    problem, sketch = bind_dataset(model, dataset(model.system, frame, model.t0))
    _check_population(problem)
    return Bound(model, frame, problem, sketch)


def bind_dataset(model: Model, data: Dataset) -> tuple[Problem, Sketch]:
    check_events(model.system, data)
    sketch = Sketch(model.system.unstaged, data.typical())
    # Of all the scales, only a column's sum is of the values as they were reported.
    sums = {
        scale("sum", column).text: np.nansum(np.fmax(values, data.limits[column] / 2), axis=1).tolist()
        for column, values in data.values.items()
    }
    scales = measure(sketch, sums | model.scales)
    step = model.step or _first_step(model.system, data.clock.spacing.length, model.system.constants | scales)
    stepping = Stepping(first_method(model), step)
    problem = Problem(model.system, data, scales, stepping, plain(model.system), 1 / model.temperature)
    return parameterised(problem, sketch), _Respread(sketch.system, data, sketch)


@dataclass(frozen=True)
class _Respread(Sketch):
    """The sketch of the typical values, given at every point of the data."""

    typical: Sketch

    @cached_property
    def columns(self) -> dict[str, Floats]:
        places = np.searchsorted(self.typical.data.points.numbers, self.data.points.numbers)
        return {column: values[:, places] for column, values in self.typical.columns.items()}


def _check_population(problem: Problem) -> None:
    """Refuse counts that a closed population of known size cannot have produced."""
    system, known, data = problem.system.unstaged, problem.known, problem.data
    levels = np.array([[0.3], [0.7]])
    tried = known | system.prior_quantiles(lambda _: levels, known)
    counted: dict[Expression, Flow] = {Name(flow.incidence): flow for flow in system.counted_flows}
    for group in system.closed_groups:
        everyone = total(system.initial[state] for state in group)
        reset = any(state in event.values for event in system.events for state in group)
        if reset or not names(everyone) <= tried.keys():
            continue
        sizes = evaluate(everyone, tried)
        if np.ptp(sizes) > 1e-9 * abs(sizes.max()):
            continue
        size = float(sizes.max())
        for column, seen in system.observations.items():
            counts = np.nan_to_num(data.values[column])
            shown = seen.signal
            flow = counted.get(shown) if isinstance(shown, Name) else None
            flow = flow if flow and flow.source in group else None
            if seen.counts and flow:
                # Each person passes once, and again as often as known rates can bring them back.
                returns = [
                    coefficient(f.rate, str(f.source)) for f in system.flows if f.target == flow.source
                ]
                if not all(rate and names(rate) <= set(known) for rate in returns):
                    continue
                rate = sum(float(evaluate(rate, known).max()) for rate in returns if rate)
                counts = counts.cumsum(axis=1)
                over = np.argwhere(counts > size * (1 + rate * (data.points.numbers - data.start)))
            else:
                over = np.argwhere((counts > size) & (seen.counts and shown in list(map(Name, group))))
            if len(over):
                what = "add up to" if flow else "reach"
                raise InputError(
                    f'The population of {size:.10g} is below the counts in "{column}", which {what} '
                    f"{counts[tuple(over[0])]:.10g} by {time_text(data.points.times, over[0][1])}. "
                    f"Raise the population{', or pass --prevalence for people ill now' if flow else ''}."
                )
