"""Paths from a model's priors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from bnode_stan.arrays import Floats
from bnode_stan.checks import check_whole
from bnode_stan.data.frame import TIME
from bnode_stan.data.spacing import spacing
from bnode_stan.errors import InputError
from bnode_stan.model.model import Model
from bnode_stan.problem import dataset
from bnode_stan.problem.bind import bind_dataset, covariate_roles
from bnode_stan.problem.problem import Problem
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.reading.read_table import read_table
from bnode_stan.results.forward import run_forward


def simulate(
    model: Model, times: Sequence[Any] | pd.Index, covariates: pd.DataFrame | None, seed: int
) -> pd.DataFrame:
    check_whole("seed", seed, 0)
    index = _times(times)
    model = model if spacing(pd.Series(index)).name == "daily" else model.replace(weekdays=[])
    problem, _ = bind_dataset(model, _blank_dataset(model, index, covariates))
    system, points = problem.system, problem.data.points
    output = from_prior(model, problem, 1, np.random.default_rng(seed))
    table = dict(zip(system.reported, output["future_states"][0], strict=False))
    states = [name for name in table if name not in system.derived]
    if not np.isfinite([table[name] for name in states]).all():
        raise InputError(
            "The solve failed: a state blew up or left the range of a function such as log. "
            "Check the values and the times, or try --solver bdf for a stiff system."
            + " Check too that no event makes a compartment negative."
            * bool(system.events)
        )
    for state in system.compartments:
        if table[state].min() < -1e-9 * np.abs(table[state]).max():
            raise InputError(
                f'The compartment "{state}" goes negative. Make the flows out of it vanish with it.'
            )
    means = {
        f"{column}_mean": x[0] for column, x in ParameterLayout(problem).columns(output, "expected").items()
    }
    return pd.DataFrame({TIME: points.times} | table | means)


def from_prior(
    model: Model, problem: Problem, count: int, rng: Generator, held: Mapping[str, float] | None = None
) -> dict[str, Floats]:
    """The forecast program's output at the problem's own times, for draws from the priors."""
    if model.solver == "auto":
        problem = problem.stepped(method="rk45", max_steps=2000)
    values = prior_draws(problem, count, rng, held)
    return run_forward(problem, values, problem.data.points, int(rng.integers(2**31)), from_start=True)


def prior_draws(
    problem: Problem, count: int, rng: Generator, held: Mapping[str, float] | None = None
) -> dict[str, Floats]:
    """Draws of the forecast program's parameters, to run from the start."""
    system, layout, n_series = problem.system, ParameterLayout(problem), problem.data.n_series
    values = {
        "last_state": np.zeros((count, len(system.states), n_series)),
        "last_noise": np.zeros((count, len(system.noisy_flows), n_series)),
    }
    for name, prior in system.grouped.parameters.items():
        if prior.name == "flat":
            raise InputError(
                f"{name} has a flat prior, which cannot be drawn from. Pass --set {name}=NUMBER."
            )
    drawn = system.prior_quantiles(
        lambda name: rng.random((count, *(problem.shape_of(name) or (1,)))), problem.known, held or {}
    )
    values |= layout.stan_values({x: drawn[x].reshape(count, *problem.shape_of(x)) for x in drawn}, 1)
    for layer, weights in system.weight_priors.items():
        values[layout.stan_names[layer]] = weights.draw(count, rng)
    return values


def _times(times: Sequence[Any] | pd.Index) -> pd.Index:
    try:
        index: pd.Index = pd.Index(times)
        if not isinstance(index, pd.DatetimeIndex):
            numbers = pd.Index(pd.to_numeric(index.to_numpy(), errors="coerce"))
            index = (
                numbers.astype(float) if numbers.notna().any() else pd.to_datetime(index, format="ISO8601")
            )
    except (ValueError, TypeError):
        index = pd.Index([])
    finite = isinstance(index, pd.DatetimeIndex) or np.isfinite(index.to_numpy(dtype=float)).all()
    if index.empty or index.hasnans or not (finite and index.is_monotonic_increasing and index.is_unique):
        raise InputError("The times must be numbers, or ISO dates, that increase, such as 0,1,2.")
    return index


def _blank_dataset(model: Model, times: pd.Index, covariates: pd.DataFrame | None) -> dataset.Dataset:
    system = model.system
    clock = dataset.clock_for(system, pd.Series(times), times[0])
    if system.covariates and covariates is None:
        raise InputError(f"The model reads {', '.join(system.covariates)}. Give a table with --covariates.")
    held = {}
    if system.covariates and covariates is not None:
        held = dataset.covariates(system, read_table(covariates, **covariate_roles(system)), clock, [])
    points = dataset.regular_points(system, clock, times, 1)
    blank = {column: np.full((1, len(times)), np.nan) for column in system.observations}
    start = dataset.start_time(points, points, [], model.t0)
    return dataset.Dataset(clock, start, [], points, blank, blank, held, times[-1:])
