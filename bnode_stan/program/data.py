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
    values: dict[str, Any] = {
        symbols.value(name): symbols.gathered(name, problem.known) for name in parts.known
    }
    opening = {
        name: np.array([covariate.at(series, np.array(data.start)) for series in range(data.n_series)])
        for name, covariate in data.covariates.items()
    }
    values |= {symbols.of("opening", x): symbols.gathered(x, opening) for x in parts.system.covariates}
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
        cells = parts.system.cells_of(column.name)
        exact, limits = (np.array([table[cell] for cell in cells]) for table in (data.values, data.limits))
        values |= column.values(exact, limits)
        if column.seen.has_trials:
            trials = values[column.of("trials")].reshape(data.n_series, -1, len(cells))
            if len(over := np.argwhere(np.moveaxis(exact, 0, -1) > trials)):
                when = time_text(data.points.times, over[0][1])
                raise InputError(
                    f'In column "{cells[over[0][2]]}", the count at {when} is above the binomial\'s n.'
                )
    values["log_prior_mass"] = sum(map(problem.log_prior_mass, system.parameters))
    return values | {"power": problem.power, "free_power": 0, "report_likelihood": 0}
