"""Choosing a solver and its step or tolerance, and checking those against a far more accurate solve."""

import math
from dataclasses import replace

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.engines.stanli import InProcess
from bnode_stan.model.expressions import Name
from bnode_stan.model.model import Model
from bnode_stan.problem.forcing import MAX_STEPS
from bnode_stan.problem.problem import Problem
from bnode_stan.program.fit import fit_program
from bnode_stan.program.grid import Grid
from bnode_stan.program.variables import ParameterLayout

# The largest sd allowed of the solver's error in the log density. No posterior mean then moves by more of its own sds.
MOST_ERROR = 0.2
_CHECKED_DRAWS = 32
_FINEST = 64  # steps to a reporting period, beyond which an adaptive solver is the cheaper
_LEAST_TOLERANCE = 1e-12
_STATE_ERROR = 1e-3  # of a state's largest value, which counts as MOST_ERROR
_MOST_FIXED_STEPS = 2000  # that replace rk45; a longer program is slow to build


def _densities(problem: Problem, positions: Floats) -> Floats:
    engine = InProcess(fit_program(problem))
    return np.array([engine.log_density(position) for position in positions])


def is_stiff(problem: Problem, positions: Floats) -> bool:
    """Whether rk45 runs out of a modest number of steps at most of the positions where bdf solves."""
    modest = max(5000 // len(problem.data.points.numbers), 30)
    failed = positions[~np.isfinite(_densities(problem.stepped(method="rk45", max_steps=modest), positions))]
    if 2 * len(failed) <= len(positions):
        return False
    return bool(2 * np.isfinite(_densities(problem.stepped(method="bdf"), failed)).sum() > len(failed))


def _references(problem: Problem) -> list[Problem]:
    """Far more accurate solvers. With segments or groups, an adaptive one costs 100 times as much as short steps."""
    step, span = problem.stepping.step / 4, problem.data.points.numbers[-1] - problem.data.start
    if (problem.system.noisy_states or problem.system.has_groups) and 2 * span / step < MAX_STEPS:
        return [problem.stepped(step=step)]
    return [problem.stepped(method=method, tolerance=1e-8) for method in ("rk45", "bdf")]


def step_error(problem: Problem, positions: Floats) -> float:
    """The error that the solver makes at these draws, in nats.

    For fixed steps it is the sd of the error in the log density; for one draw, its size.
    """
    flat = positions.reshape(-1, positions.shape[-1])
    chosen = flat[np.unique(np.linspace(0, len(flat) - 1, _CHECKED_DRAWS).astype(int))]
    if problem.stepping.adaptive:
        return _tolerance_error(problem, chosen[::4])
    fixed = _densities(problem, chosen)
    for reference in _references(problem):
        with np.errstate(invalid="ignore"):
            errors = fixed - _densities(reference, chosen)
        if np.isfinite(errors).mean() > 0.9:
            errors = errors[np.isfinite(errors)]
            return float(errors.std() if len(errors) > 1 else abs(errors[0]))
    return math.inf


def _solved(problem: Problem, positions: Floats) -> dict[str, Floats]:
    return InProcess(fit_program(problem, generate=True)).generate(positions, 1)


def _errors(problem: Problem, own: dict[str, Floats], exact: dict[str, Floats]) -> tuple[Floats, Floats]:
    """At each draw, the error in the likelihood's terms and the largest in a state, both on MOST_ERROR's scale."""
    with np.errstate(all="ignore"):
        terms = np.linalg.norm(own["log_lik"] - exact["log_lik"], axis=-1)
        rows = [row for row, tree in enumerate(problem.system.reported.values()) if isinstance(tree, Name)]
        gaps, sizes = (
            np.abs(x[:, rows]).max(axis=-1) for x in (own["states"] - exact["states"], exact["states"])
        )
        states = np.where(sizes > 0, gaps / sizes, 0)
    return terms, states.max(axis=-1, initial=0) * MOST_ERROR / _STATE_ERROR


def _tolerance_error(problem: Problem, positions: Floats) -> float:
    """Of the likelihood's terms or of the states. Those are solved without derivatives, and so less closely."""
    own = _solved(problem, positions)
    errors = np.maximum(*_errors(problem, own, _solved(_tightened(problem), positions)))
    # A draw that fails here needs closer tolerances. One that fails only under those tells nothing.
    errors = np.where(np.isnan(own["log_lik"]).any(axis=-1), np.inf, np.nan_to_num(errors))
    return float(np.quantile(errors, 0.5, method="higher"))


def _tightened(problem: Problem) -> Problem:
    return problem.stepped(tolerance=problem.stepping.tolerance / 100, floor=problem.stepping.floor * 1e-4)


def sensitivities(problem: Problem) -> int:
    """How many copies of the system an adaptive solver adds for its gradient: one for each state and parameter."""
    system = problem.system
    return len(system.states) + len(system.mentioned(*system.rates) & set(system.parameters))


def cheapest(model: Model, problem: Problem, positions: Floats, *, near_data: bool = True) -> Problem:
    """With the solver that costs least of those that are accurate at these positions, unless one was asked for.

    rk45's cost grows with its `sensitivities`, so two fixed steps a reporting period are allowed for each. Steps
    are counted, and never timed, so that a seed gives the same draws on a busy machine. Unless the positions are
    `near_data`, the likelihood magnifies every error, and only the states are compared.
    """
    # The priors may be stiff where the posterior is not.
    if (
        model.solver == "auto"
        and problem.stepping.method == "bdf"
        and near_data
        and not is_stiff(problem, positions)
    ):
        problem = problem.stepped(method="rk45")
    if model.solver != "auto" or problem.stepping.method != "rk45":
        return problem
    period, span = problem.data.clock.spacing.length, problem.data.points.numbers[-1] - problem.data.start
    exact, count = _solved(_tightened(problem), positions), 1
    while count <= 2 * sensitivities(problem) and count * span / period <= _MOST_FIXED_STEPS:
        fixed = problem.stepped(method="rk4", step=period / count, stand_in=True)
        terms, states = _errors(problem, _solved(fixed, positions), exact)
        # The margin leaves room for draws that move faster than these.
        if (np.maximum(terms, states) <= MOST_ERROR / 4 if near_data else states <= 10 * MOST_ERROR).all():
            return fixed
        count = max(count + 1, round(1.4 * count))
    return problem


def may_refine(model: Model, problem: Problem) -> bool:
    stepping = problem.stepping
    return stepping.tolerance > 2 * _LEAST_TOLERANCE if stepping.adaptive else not model.step


def refined(problem: Problem, error: float, positions: Floats) -> Problem:
    """With a step that should bring the error well within bounds, or else with an adaptive solver.

    An adaptive solver gets tighter tolerances.
    """
    if problem.stepping.adaptive:
        return _tightened(problem)
    period = problem.data.clock.spacing.length
    present = max(round(period / problem.stepping.step), 1)
    wanted = max(math.ceil(present * min((4 * error / MOST_ERROR) ** 0.25, 4)), present + 1)
    if wanted <= _FINEST:
        return problem.stepped(step=period / wanted)
    return problem.stepped(method="bdf" if is_stiff(problem, positions) else "rk45")


def improved(model: Model, problem: Problem, positions: Floats, error: float, allowed: float) -> Problem:
    """The problem itself if its solver serves these (chains, draws) positions, or else one with a better solver."""
    if (followed := following(problem, positions)) is not problem:
        return followed
    return (
        refined(problem, error, positions[:, -1])
        if error > allowed and may_refine(model, problem)
        else problem
    )


def following(problem: Problem, positions: Floats) -> Problem:
    """This problem if its steps follow the terms in t at these draws, or else one whose steps do."""
    if not problem.forcing.moving:
        return problem
    draws = ParameterLayout(problem).named(InProcess(fit_program(problem)).constrain(positions))
    wanted, data = problem.forcing_at(draws), problem.data
    if not wanted.outruns(Grid(problem, data.start, data.points, problem.knots).edges):
        return problem
    return replace(problem, followed=replace(wanted, moving=problem.forcing.moving + wanted.moving))
