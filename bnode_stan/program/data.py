"""The values of the data that the programs declare."""

from typing import Any

import numpy as np

from bnode_stan.errors import InputError
from bnode_stan.problem.dataset import Points, time_text
from bnode_stan.problem.problem import Problem
from bnode_stan.program.grid import Grid
from bnode_stan.program.networks import network_data
from bnode_stan.program.parts import Parts
from bnode_stan.program.paths.exact import FUTURE


def shared_data(problem: Problem, parts: Parts) -> dict[str, Any]:
    data, symbols, stepping = problem.data, parts.symbols, problem.stepping
    values: dict[str, Any] = {symbols.value(name): problem.known[name] for name in parts.known}
    for name, covariate in data.covariates.items():
        opening = [covariate.at(series, np.array(data.start)) for series in range(data.n_series)]
        values[symbols.of("opening", name)] = np.array(opening)
    values |= {"n_series": data.n_series, "start_time": data.start, "max_steps": stepping.max_steps}
    values["tolerance"] = [stepping.tolerance, stepping.tolerance * stepping.floor * problem.smallest]
    return values | network_data(symbols, problem.scales) | parts.path.values(problem)


def future_data(problem: Problem, parts: Parts, points: Points, from_start: bool = False) -> dict[str, Any]:
    start = problem.data.start if from_start else problem.data.points.numbers[-1]
    knots = problem.knots_between(start, points.numbers, backward=from_start)
    return Grid(problem, start, points, knots, resumed=not from_start).data(parts.symbols, FUTURE)


def fit_data(problem: Problem, parts: Parts, horizon: int) -> dict[str, Any]:
    system, data = problem.system, problem.data
    if system.noise and data.points.numbers[-1] <= data.start:
        raise InputError("Process noise needs data at two times or more. Add data, or turn it off.")
    grid = Grid(problem, data.start, data.points, problem.knots, parts.path.in_segments)
    values = shared_data(problem, parts) | grid.data(parts.symbols)
    values |= future_data(problem, parts, data.future(system, horizon))
    for column in parts.columns:
        for (count, points, numbers, _), table in zip(
            column.groups(), (data.values, data.limits), strict=False
        ):
            flat = table[column.name].ravel()
            where = np.flatnonzero(np.isfinite(flat))
            values[count], values[points] = len(where), where + 1
            values[numbers] = np.ceil(flat[where]).astype(int) if column.seen.counts else flat[where]
        if column.seen.has_trials:
            over = np.argwhere(
                data.values[column.name] > values[column.of("trials")].reshape(data.n_series, -1)
            )
            if len(over):
                when = time_text(data.points.times, over[0][1])
                raise InputError(
                    f'In column "{column.name}", the count at {when} is above the binomial\'s n.'
                )
    values["log_prior_mass"] = sum(map(problem.log_prior_mass, system.parameters))
    return values | {"power": problem.power, "free_power": 0, "report_likelihood": 0}
