"""From a model and a frame to a problem that can be solved, and good starts for it."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from bnode_stan.arrays import Floats
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.fitting.solver_choice import is_stiff, may_refine, refined, step_error
from bnode_stan.fitting.starts import find_starts, guesses
from bnode_stan.model.model import Model
from bnode_stan.problem.bind import bind, bind_dataset
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.sketch import Sketch
from bnode_stan.samplers.threads import Workers

_GROSS_ERROR = 0.5  # nats, at a start; smaller errors are judged on the draws


def prepare(
    model: Model, frame: pd.DataFrame, chains: int, rng: Generator, workers: Workers
) -> tuple[Problem, Floats]:
    problem, sketch = bind(model, frame)
    engine = InProcess(problem.fit_program())
    if engine.size == 0:
        raise InputError("The model has no unknown parameters, so there is nothing to fit. Give one a prior.")
    probes = np.array([engine.unconstrain(values) for values in guesses(problem, sketch, 5, rng, 0.6)])
    undecided = model.solver == "auto" and problem.stepping.method == "rk45"
    if undecided and is_stiff(problem, probes):
        problem = problem.stepped(method="bdf")
    relaxed = _relaxed(model, problem)
    while True:
        found = find_starts(problem, sketch, relaxed, chains, rng, workers)
        error = np.inf
        if found:
            problem, probes = _following(*found), found[1]
            error = step_error(problem, probes[:1]) if may_refine(model, problem) else 0
        if error < _GROSS_ERROR:
            if undecided:  # the priors' guesses may be stiffer than the posterior, or less so
                problem = problem.stepped(method="bdf" if is_stiff(problem, probes) else "rk45")
            return problem, probes
        if not (found or (problem.stepping.method == "rk4" and may_refine(model, problem))):
            raise InputError(
                "The density is zero, or the solve fails, at every start tried. Check for a log or a root of "
                "something that can be negative, an sd that can be zero, a compartment that starts or goes "
                "below zero, and priors that exclude the data. For a stiff system, try --solver bdf."
            )
        problem = refined(problem, error, probes)


def improved(model: Model, problem: Problem, positions: Floats, error: float, allowed: float) -> Problem:
    """The problem itself if its solver serves these (chains, draws) positions, or else one with a better solver."""
    if (followed := _following(problem, positions)) is not problem:
        return followed
    return (
        refined(problem, error, positions[:, -1])
        if error > allowed and may_refine(model, problem)
        else problem
    )


def _following(problem: Problem, positions: Floats) -> Problem:
    if not problem.forcing.moving:
        return problem
    return problem.following(InProcess(problem.fit_program()).constrain(positions))


def _relaxed(model: Model, problem: Problem) -> tuple[Problem, Sketch] | None:
    """The same equations on segments, if they are exact and every state can be pinned to its data."""
    system = problem.system
    if (
        system.noise
        or system.flows
        or problem.stepping.method == "bdf"
        or len(problem.data.points.numbers) < 4
    ):
        return None
    same = {
        name: value
        for name, value in problem.scales.items()
        if name.startswith(("centres", "spreads", "gains"))
    }
    loosened = model.with_noise(True, solver="rk4", scales=same)
    return bind_dataset(loosened, problem.data)
