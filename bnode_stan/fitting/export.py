"""A model and its data as plain Stan files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.checks import check_whole
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.files import write_bytes
from bnode_stan.fitting.methods.nuts import NutsSampling
from bnode_stan.fitting.noise_size import with_noise_measured
from bnode_stan.fitting.plan import Plan
from bnode_stan.fitting.solver_choice import MOST_ERROR, improved, step_error
from bnode_stan.fitting.starts import find_solver_and_starts
from bnode_stan.model.model import Model
from bnode_stan.model.structure import whitened_network
from bnode_stan.problem import parameterisation
from bnode_stan.problem.bind import Bound, bind, columns_of, first_method
from bnode_stan.problem.problem import Problem
from bnode_stan.program.fit import fit_blocks, fit_program
from bnode_stan.program.notes import explained
from bnode_stan.program.parts import Parts
from bnode_stan.program.plain.program import plain_program, plain_values
from bnode_stan.samplers.settings import Nuts
from bnode_stan.samplers.threads import Workers

_TRIAL, _TRIAL_WARMUP, _TRIAL_DRAWS = Nuts(max_depth=5), 60, 16


def stan_code(model: Model, frame: pd.DataFrame | None) -> str:
    columns_of(model)
    if frame is None:
        system = model.replace(weekdays=[]).system
        form = (
            parameterisation.Segments(whitened_network(system))
            if system.noisy_states
            else parameterisation.plain(system)
        )
        parts = Parts(system, first_method(model), form, several_series=False, censored=[])
        return explained(fit_blocks(parts), parts).text()
    return _program(model, frame, 0).code


def stan_data(model: Model, frame: pd.DataFrame, horizon: int) -> dict[str, Any]:
    return _as_lists(_program(model, frame, horizon).data)


def _program(model: Model, frame: pd.DataFrame, horizon: int) -> StanProgram:
    check_whole("horizon", horizon, 0)
    return _tuned(_bound(model, frame).problem, horizon)


def _bound(model: Model, frame: pd.DataFrame) -> Bound:
    if model.reporting_delay or model.incomplete:
        raise InputError(
            "An exported program has no nowcast, and takes every count as final. Leave out --reporting-delay and "
            "--incomplete, and drop the rows that are still filling up."
        )
    return bind(model, frame)


def _tuned(problem: Problem, horizon: int) -> StanProgram:
    program = fit_program(problem, generate=True, horizon=horizon)
    assert program.blocks is not None
    return StanProgram.of(explained(program.blocks, Parts.of(problem)), program.data)


def _checked(model: Model, problem: Problem, starts: Floats, seed: int) -> Problem:
    """With a solver that serves the draws of a short run, since nothing checks it once it is exported."""
    trial = NutsSampling(_TRIAL, Plan(len(starts), _TRIAL_WARMUP, cores=1, seed=seed), lambda _: None)
    while (not problem.stepping.adaptive and not model.step) or problem.forcing.moving:
        positions = trial.begin(problem, starts).draws(_TRIAL_DRAWS).positions
        better = improved(model, problem, positions, step_error(problem, positions), 0.8 * MOST_ERROR)
        if better is problem:
            break
        problem, starts = better, positions[:, -1]
    return problem


def _as_lists(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def export(
    model: Model,
    frame: pd.DataFrame,
    folder: str | Path,
    *,
    horizon: int = 0,
    seed: int = 1,
    plain: bool = False,
) -> None:
    """Write model.stan, data.json and inits.json, with the solver and the start that a fit would take.

    Parameters
    ----------
    model, frame
        The model, and a table that holds the columns that it reads.
    folder
        Where to write the three files. Nothing is returned.
    horizon
        How many steps the program's generated quantities forecast.
    seed
        Decides the starting values.
    plain
        Write the model as a Stan user would, to edit and to run on new data. It has the same posterior.
    """
    for name, text in exported(model, frame, horizon, seed, plain).items():
        write_bytes(text.encode(), Path(folder) / name)


def exported(
    model: Model, frame: pd.DataFrame, horizon: int, seed: int, plain: bool = False
) -> dict[str, str]:
    """The text of each file, under its name."""
    check_whole("horizon", horizon, 0)
    check_whole("seed", seed, 0)
    bound = with_noise_measured(_bound(model, frame))
    if plain:
        bound = bound._replace(problem=bound.problem.plain())
    problem, starts = find_solver_and_starts(bound, 4, np.random.default_rng([seed, 0]), Workers(1))
    if plain and not problem.stepping.adaptive:
        problem = problem.stepped(method="rk45")
    problem = _checked(bound.model, problem, starts[:2], seed)
    inits = InProcess(fit_program(problem)).constrain(starts[0]) | {"tempering_power": np.empty(0)}
    if plain:
        inits = plain_values(problem, inits)
    program = (plain_program if plain else _tuned)(problem, horizon)
    return {"model.stan": program.code, "data.json": _json(program.data), "inits.json": _json(inits)}


def _json(values: Mapping[str, Any]) -> str:
    """With a line for each name."""
    lines = [f'  "{name}": {json.dumps(value)}' for name, value in _as_lists(values).items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"
