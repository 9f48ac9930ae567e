"""Running draws forward in Stan: the common part of forecasts and simulations."""

from collections.abc import Mapping

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.engines.in_process import InProcess
from bnode_stan.program.dataset import Points
from bnode_stan.program.problem import Problem

_TRIAL_DRAWS = 24
_MOST_HALVINGS = 10


def run_forward(
    problem: Problem, values: Mapping[str, Floats], points: Points, seed: int, *, from_start: bool = False
) -> dict[str, Floats]:
    """The forecast program's output for draws of its parameters, each (draws, ...) under its Stan name.

    The future may move faster than the past did, so fixed steps are halved until they agree with half of
    themselves, and draws that rk45 cannot solve go to bdf. What still fails is NaN.
    """

    def solved(variant: Problem, positions: Floats) -> dict[str, Floats]:
        return InProcess(variant.forecast_program(points, from_start=from_start)).generate(positions, seed)

    order = problem.forecast_program(points, from_start=from_start).parameter_names()
    # Stan stores matrices by column.
    positions = np.hstack([values[name].reshape(len(values[name]), -1, order="F") for name in order])
    if problem.stepping.method != "rk4":
        output = solved(problem.stepped(tolerance=1e-9), positions)
        failed = np.isnan(output["last_state"]).any(axis=(1, 2))
        if failed.any():
            other = problem.stepped(method="bdf", tolerance=1e-9, max_steps=100_000)
            for name, again in solved(other, positions[failed]).items():
                output[name][failed] = again
        return output
    trial = positions[:: max(len(positions) // _TRIAL_DRAWS, 1)]
    coarse = solved(problem, trial)["future_states"]
    for _ in range(_MOST_HALVINGS):
        problem = problem.stepped(step=problem.stepping.step / 2)
        fine = solved(problem, trial)["future_states"]
        too_many = (points.numbers[-1] - points.numbers[0]) / problem.stepping.step > 10_000
        if _agree(coarse, fine) or too_many:
            break
        coarse = fine
    return solved(problem, positions)


def _agree(coarse: Floats, fine: Floats) -> bool:
    """Whether nine draws in ten differ little beside the spread of the draws, or beside their own size."""
    with np.errstate(all="ignore"):
        finite = np.where(np.isfinite(fine), fine, 0)
        spread = np.subtract(*np.quantile(finite, [0.75, 0.25], axis=0))
        allowed = 0.05 * spread + 1e-6 * np.abs(finite).max(axis=-1, keepdims=True) + 1e-5 * np.abs(finite)
        return bool((np.abs(coarse - fine) <= allowed).all(axis=(1, 2)).mean() >= 0.9)
