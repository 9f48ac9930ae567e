"""A model and its data as plain Stan files."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.checks import check_whole
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.files import write_bytes
from bnode_stan.fitting.methods.nuts import NutsSampling
from bnode_stan.fitting.plan import Plan
from bnode_stan.fitting.solver_choice import MOST_ERROR, improved, step_error
from bnode_stan.fitting.starts import find_solver_and_starts
from bnode_stan.model.model import Model
from bnode_stan.model.structure import whitened_network
from bnode_stan.problem.bind import bind, columns_of, first_method
from bnode_stan.problem.parameterisation import Segments, plain
from bnode_stan.problem.problem import Problem
from bnode_stan.program.fit import fit_blocks, fit_program
from bnode_stan.program.parts import Parts
from bnode_stan.samplers.settings import Nuts
from bnode_stan.samplers.threads import Workers

_TRIAL, _TRIAL_WARMUP, _TRIAL_DRAWS = Nuts(max_depth=5), 60, 16


def stan_code(model: Model, frame: pd.DataFrame | None) -> str:
    columns_of(model)
    if frame is None:
        system = model.replace(weekdays=[]).system
        form = Segments(whitened_network(system)) if system.noisy_states else plain(system)
        return fit_blocks(Parts(system, first_method(model), form, several_series=False, censored=[])).text()
    return _program(model, frame, 0).code


def stan_data(model: Model, frame: pd.DataFrame, horizon: int) -> dict[str, Any]:
    return _plain(dict(_program(model, frame, horizon).data))


def _program(model: Model, frame: pd.DataFrame, horizon: int) -> StanProgram:
    check_whole("horizon", horizon, 0)
    return fit_program(bind(model, frame).problem, generate=True, horizon=horizon)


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


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def export(model: Model, frame: pd.DataFrame, folder: str | Path, *, horizon: int = 0, seed: int = 1) -> None:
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
    """
    for name, text in exported(model, frame, horizon, seed).items():
        write_bytes(text.encode(), Path(folder) / name)


def exported(model: Model, frame: pd.DataFrame, horizon: int, seed: int) -> dict[str, str]:
    """The text of each file, under its name."""
    check_whole("horizon", horizon, 0)
    check_whole("seed", seed, 0)
    bound = bind(model, frame)
    problem, starts = find_solver_and_starts(bound, 4, np.random.default_rng([seed, 0]), Workers(1))
    problem = _checked(bound.model, problem, starts[:2], seed)
    program = fit_program(problem, generate=True, horizon=horizon)
    inits = InProcess(fit_program(problem)).constrain(starts[0]) | {"tempering_power": np.empty(0)}
    data = json.dumps(_plain(dict(program.data)))
    return {"model.stan": program.code, "data.json": data, "inits.json": json.dumps(_plain(inits))}
