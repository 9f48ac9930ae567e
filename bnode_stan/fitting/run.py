"""`fit`: sample until the answer has converged or the budget is spent."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from bnode_stan.arrays import Floats
from bnode_stan.engines.in_process import InProcess
from bnode_stan.fitting import trees
from bnode_stan.fitting.binding import settled, tidy
from bnode_stan.fitting.model import Model
from bnode_stan.fitting.preparing import may_refine, prepare
from bnode_stan.fitting.progress import progress_bar
from bnode_stan.fitting.result import WATCHED_TIMES, Fit, check_horizon, predict, watched_trends
from bnode_stan.fitting.sampling import Plan, Runs, sampler_settings
from bnode_stan.fitting.stepping import MOST_ERROR, refined, step_error
from bnode_stan.program.problem import Problem
from bnode_stan.results.diagnostics import LEAST_ESS, Diagnostics, judge
from bnode_stan.results.summary import scalars
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.optimise import Optima
from bnode_stan.samplers.run import Run
from bnode_stan.samplers.settings import check, check_whole
from bnode_stan.samplers.workers import Workers

_FIRST_DRAWS = 1000  # over all chains; fewer would leave the outer quantiles to a handful
_MOST_DRAWS = 100_000
_TRIAL_DRAWS = 25  # a chain, on which the solver's step is first checked


def fit(
    model: Model,
    frame: pd.DataFrame,
    sampler: str = "nuts",
    *,
    engine: str = "stanli",
    temperature: float | None = None,
    solver: str | None = None,
    chains: int = 4,
    warmup: int | None = None,
    draws: int | None = None,
    thin: int | None = None,
    cores: int | None = None,
    seed: int = 1,
    horizon: int = 4,
    budget: int = 2_000_000,
    checkpoints: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> Fit:
    """Fit a model to a frame. `Fit.diagnostics` says whether it converged.

    Parameters
    ----------
    temperature, solver
        Replace the model's own.
    warmup, draws
        For each chain. Without `draws`, sampling goes on until it converges or spends the budget.
    seed
        Gives the same draws on any number of cores.
    horizon
        How many steps of the forecast's trend must converge, beside the parameters and paths.
    budget
        Evaluations of the density, over all chains, after which no more draws are asked for.
    checkpoints
        A folder in which a long run saves its state, so that the same call resumes or extends it.
    settings
        The sampler's own, such as `target_acceptance`.
    """
    check("model", model, lambda given: isinstance(given, Model), "a Model, such as epidemic('cases')")
    changes = {key: x for key, x in {"temperature": temperature, "solver": solver}.items() if x is not None}
    model = model.replace(**changes) if changes else model
    check_horizon(horizon)
    check_whole("budget", budget, 1)
    cores = usable_cores() if cores is None else cores
    folder = None if checkpoints is None else Path(checkpoints)
    plan = Plan(sampler_settings(sampler, settings), engine, chains, warmup, draws, thin, cores, seed, folder)
    frame = tidy(model, frame)
    model = settled(model, frame)
    workers = Workers(cores)
    # Threaded linear algebra rounds differently on each number of cores, and would fight the chains for them.
    with threadpool_limits(1), progress_bar(progress) as report:
        problem, starts = prepare(model, frame, chains, np.random.default_rng([seed, 0]), workers)
        runs = Runs(plan, report)
        while True:
            run = runs.begin(problem, starts)
            drawn = run.draws(min(draws or _TRIAL_DRAWS, _TRIAL_DRAWS))
            error = _step_error(problem, drawn)
            # The first check is stricter, so that the last one seldom undoes a finished run.
            if error <= 0.8 * MOST_ERROR or not may_refine(model, problem):
                drawn, output, verdict = _sample(run, plan, budget, _Examiner(problem, horizon, seed))
                error = _step_error(problem, drawn)
                if error <= MOST_ERROR or not may_refine(model, problem):
                    break
            starts = drawn.positions[:, -1]
            problem = refined(problem, error, starts)
    if error > MOST_ERROR:
        coarse = f"A step of {model.step:g} is too coarse for these data. Shorten it, or leave it out."
        verdict = replace(verdict, problems=(*verdict.problems, coarse))
    groups = trees.fitted_groups(problem, output, drawn.statistics)
    tree = xr.DataTree.from_dict(groups | {"constant_data": trees.frame_dataset(frame)})
    tree.attrs = {
        "sampler": sampler,
        "engine": engine,
        "seed": str(seed),
        "converged": int(verdict.converged),
    }
    tree.attrs |= {f"{name}_version": version(name) for name in ("bnode_stan", "stanli", "cmdstanpy")}
    return Fit(model, frame, problem.scales, problem.stepping, sampler, seed, verdict, tree)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _step_error(problem: Problem, drawn: Draws) -> float:
    return step_error(problem, drawn.positions) if problem.stepping.method == "rk4" else 0.0


@dataclass(frozen=True)
class _Examiner:
    """Judges draws on named parameters, paths and trends: never on weights, and never on fresh noise."""

    problem: Problem
    horizon: int
    seed: int

    def __call__(self, drawn: Draws) -> tuple[dict[str, Floats], Diagnostics]:
        problem, system = self.problem, self.problem.system
        stream = int(np.random.default_rng([self.seed, 2]).integers(2**31))
        output = InProcess(problem.fit_program(generate=True)).generate(drawn.positions, stream)
        counts: dict[str, Any] = {"evaluations": drawn.evaluations, "failures": drawn.failures}
        if drawn.positions.shape[:2] == (1, 1) and "acceptance_rate" not in drawn.statistics:
            note = (
                "This is one best point, so its forecast's bands leave out what is unknown about the model."
            )
            return output, Diagnostics(
                math.nan, "", math.nan, "", 1, 1, **counts, problems=drawn.problems, notes=(note,)
            )
        posterior = trees.posterior(problem, output)
        watched = scalars(posterior, [*system.parameters, *system.reported], WATCHED_TIMES)
        future = predict(problem, posterior, output, self.horizon, self.seed)
        if future.sizes["draw"] == posterior.sizes["draw"]:
            watched |= watched_trends(future, list(system.observations))
        notes = (
            "These draws are approximate: their bias does not shrink with more of them.",
        ) * drawn.approximate
        return output, judge(watched, **counts, problems=drawn.problems, notes=notes)


def _sample(
    run: Run | Optima,
    plan: Plan,
    budget: int,
    examine: Callable[[Draws], tuple[dict[str, Floats], Diagnostics]],
) -> tuple[Draws, dict[str, Floats], Diagnostics]:
    count = plan.draws or max(math.ceil(_FIRST_DRAWS / plan.chains), 50)
    while True:
        drawn = run.draws(count)
        output, verdict = examine(drawn)
        if verdict.converged or plan.draws or isinstance(run, Optima):
            return drawn, output, verdict
        # Aim a little past the length that the ESS asks for, but at most double, and keep within the budget.
        wanted = float(np.clip(1.2 * LEAST_ESS / max(np.nan_to_num(verdict.ess), 1), 1.4, 2))
        growth = min(wanted, budget / drawn.evaluations, _MOST_DRAWS / (count * plan.chains))
        if growth < 1.1:
            spent = f"Sampling stopped at its budget, after {drawn.evaluations:,} evaluations of the density."
            return drawn, output, replace(verdict, problems=(*verdict.problems, spent))
        count = 50 * math.ceil(count * growth / 50)
