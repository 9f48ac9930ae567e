"""Running draws forward in Stan: the common part of forecasts and simulations."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.engines.stanli import InProcess
from bnode_stan.model.expressions import Name
from bnode_stan.problem.dataset import Points
from bnode_stan.problem.problem import Problem
from bnode_stan.program.forecast import forecast_program
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.results import datasets

_DRAWS_FROM_A_POINT = 2000
_TRIAL_DRAWS = 24
_MOST_HALVINGS = 10
_BRIEF_STEPS = 1000  # of an adaptive solver, from one time to the next


def run_forward(
    problem: Problem, values: Mapping[str, Floats], points: Points, seed: int, *, from_start: bool = False
) -> dict[str, Floats]:
    """The forecast program's output for draws of its parameters, each (draws, ...) under its Stan name.

    The future may move faster than the past did, so fixed steps are halved until they agree with half of
    themselves. If they never do, rk45 takes over, and draws that it cannot solve go to bdf. What still fails is NaN.
    """

    def solved(variant: Problem, positions: Floats) -> dict[str, Floats]:
        return InProcess(forecast_program(variant, points, from_start=from_start)).generate(positions, seed)

    problem = replace(problem, followed=problem.forcing_at(ParameterLayout(problem).named(values)))
    positions = forecast_program(problem, points, from_start=from_start).positions(values)
    trial = positions[:: max(len(positions) // _TRIAL_DRAWS, 1)]
    problem = _without_stand_in(problem)
    if not problem.stepping.adaptive:
        coarse = solved(problem, trial)["future_states"]
        for _ in range(_MOST_HALVINGS):
            problem = problem.stepped(step=problem.stepping.step / 2)
            fine = solved(problem, trial)["future_states"]
            if _agree(coarse, fine):
                return solved(problem, positions)
            if (points.numbers[-1] - points.numbers[0]) / problem.stepping.step > 10_000:
                break
            coarse = fine
        problem = problem.stepped(method="rk45")
    problem = problem.stepped(tolerance=min(problem.stepping.tolerance, 1e-9))
    # A state far smaller than the data and the starts is lost within the usual absolute tolerance.
    lower = problem.stepped(floor=problem.stepping.floor * 1e-12)
    usual, closer = (solved(variant, trial)["future_states"] for variant in (problem, lower))
    if not _agree(usual, closer) and np.isfinite(closer).sum() >= np.isfinite(usual).sum():
        problem = lower
    output = solved(problem, positions)
    failed = np.isnan(output["last_state"]).any(axis=(1, 2))
    if failed.any():
        other = problem.stepped(method="bdf", max_steps=100_000)
        for name, again in solved(other, positions[failed]).items():
            output[name][failed] = again
    return output


def run_briefly(problem: Problem, values: Mapping[str, Floats], seed: int) -> dict[str, Floats]:
    """From the start through the data's times, at a small and bounded cost: in one pass of the fit's own solver."""
    problem = replace(problem, followed=problem.forcing_at(ParameterLayout(problem).named(values)))
    brief = _without_stand_in(problem).stepped(step=problem.stepping.step / 2, max_steps=_BRIEF_STEPS)
    program = forecast_program(brief, problem.data.points, from_start=True)
    return InProcess(program).generate(program.positions(values), seed)


def _without_stand_in(problem: Problem) -> Problem:
    """Running forward needs no gradient, and may go where the fixed steps were never checked."""
    return (
        problem.stepped(method="rk45")
        if problem.stepping.stand_in and not problem.stepping.adaptive
        else problem
    )


def _agree(coarse: Floats, fine: Floats) -> bool:
    """Whether nine draws in ten differ little beside the spread of the draws, or beside their own size."""
    with np.errstate(all="ignore"):
        finite = np.where(np.isfinite(fine), fine, 0)
        spread = np.subtract(*np.quantile(finite, [0.75, 0.25], axis=0))
        allowed = 0.05 * spread + 1e-6 * np.abs(finite).max(axis=-1, keepdims=True) + 1e-5 * np.abs(finite)
        close = (np.abs(coarse - fine) <= allowed) | ~(np.isfinite(coarse) | np.isfinite(fine))
        return bool(close.all(axis=(1, 2)).mean() >= 0.9)


def predict(problem: Problem, fitted: xr.Dataset, last: Any, horizon: int, seed: int) -> xr.Dataset:
    values = datasets.forward_values(problem, fitted, last)
    if len(values["last_state"]) == 1:  # an optimum, around which the noise alone makes the bands
        values = {name: np.repeat(x, _DRAWS_FROM_A_POINT, axis=0) for name, x in values.items()}
    points = problem.data.future(problem.system, horizon)
    stream = int(np.random.default_rng([seed, 3]).integers(2**31))
    output = run_forward(problem, values, points, stream)
    _cap(problem, output)
    return datasets.predictions(problem, output, points.times, fitted.sizes["chain"])


def _cap(problem: Problem, output: dict[str, Floats]) -> None:
    """Hold the counts of a compartment to its closed population, as the data must be."""
    system, drawn = problem.system.unstaged, ParameterLayout(problem).columns(output, "forecast")
    for group in system.closed_groups:
        rows = [list(system.reported).index(state) for state in group]
        everyone = np.floor(output["future_states"][:, rows].sum(axis=1) * (1 + 1e-9))
        for column, seen in system.observations.items():
            if seen.counts and isinstance(seen.centre, Name) and seen.centre.text in group:
                np.minimum(drawn[column], everyone, out=drawn[column])
