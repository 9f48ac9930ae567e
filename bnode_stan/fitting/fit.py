"""`fit`: sample until the answer has converged or the budget is spent."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from bnode_stan.arrays import Floats
from bnode_stan.checks import check, check_horizon
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.replicates import LEAST_DRAWS
from bnode_stan.draws.summary import scalars
from bnode_stan.engines.stanli import InProcess
from bnode_stan.fitting.preparing import improved
from bnode_stan.fitting.progress import progress_bar
from bnode_stan.fitting.sampling import Plan, Runs, sampler_settings, usable_cores
from bnode_stan.fitting.smooth_runs import SmoothLadder
from bnode_stan.fitting.smoothing import check_smoothable
from bnode_stan.fitting.solver_choice import MOST_ERROR, step_error
from bnode_stan.fitting.until_converged import diagnosed, sample_enough
from bnode_stan.fitting.update import fit_forecaster
from bnode_stan.fitting.warm_starts import Start, starting_points
from bnode_stan.model.model import Model
from bnode_stan.pretrained.model import Forecaster
from bnode_stan.problem.bind import settled, tidy
from bnode_stan.problem.dataset import values_in_a_draw
from bnode_stan.problem.problem import Problem
from bnode_stan.results import datasets
from bnode_stan.results.fit import Fit
from bnode_stan.results.forecast import WATCHED_TIMES, watched_trends
from bnode_stan.results.forward import predict
from bnode_stan.results.judging import judged
from bnode_stan.results.prior_groups import prior_groups
from bnode_stan.results.tempering_groups import ladder_groups
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.settings import Optimise, SmoothTempering
from bnode_stan.samplers.threads import Workers
from bnode_stan.wording import counted

_TRIAL_DRAWS = 25  # a chain, on which the solver's step is first checked


def fit(
    model: Model | Forecaster,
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
    budget: int | None = None,
    start: Start = None,
    checkpoints: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> Any:
    """Fit a model to a frame. `Fit.verdict` says whether the result can be trusted.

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
        By default 2 million, or 4 million for rwmh and pt.
    start
        An earlier fit, or its file, whose draws start the chains; or "prior" for plain draws from the priors.
        By default the best of many guesses, climbed a little.
    checkpoints
        A folder in which a long run saves its state, so that the same call resumes or extends it.
    settings
        The sampler's own, such as `target_acceptance`.
    """
    wanted = "a Model or a Forecaster, such as forecaster('cases')"
    check("model", model, lambda given: isinstance(given, Model | Forecaster), wanted)
    changes = {key: x for key, x in {"temperature": temperature, "solver": solver}.items() if x is not None}
    check_horizon(horizon)
    cores = usable_cores() if cores is None else cores
    folder = None if checkpoints is None else Path(checkpoints)
    chosen = sampler_settings(sampler, settings)
    plan = Plan(chosen, engine, chains, warmup, draws, thin, cores, seed, folder, budget)
    if isinstance(model, Forecaster):
        return fit_forecaster(model, frame, plan, horizon, progress, [*changes, *["start"] * bool(start)])
    model = model.replace(**changes) if changes else model
    if isinstance(chosen, SmoothTempering):
        check_smoothable(model.system)
    quietened = sampler == "mle" and model.system.noise is not None
    # Free process noise would pass the path through the data and leave the parameters with no maximum.
    model = model.with_noise(False) if quietened else model
    frame = tidy(model, frame)
    model = settled(model, frame)
    workers = Workers(cores)
    # Threaded linear algebra rounds differently on each number of cores, and would fight the chains for them.
    with threadpool_limits(1), progress_bar(progress) as report:
        problem, starts = starting_points(
            model, frame, start, chains, np.random.default_rng([seed, 0]), workers
        )
        runs = Runs(plan, report)
        times = len(problem.data.points.numbers) + horizon
        values = starts.shape[1] + values_in_a_draw(problem.system, times, problem.data.n_series)
        while True:
            run = runs.begin(problem, starts)
            drawn = run.draws(min(draws or _TRIAL_DRAWS, _TRIAL_DRAWS))
            error = _step_error(problem, drawn, runs.smooth)
            # The first check is stricter, so that the last one seldom undoes a finished run.
            better = improved(model, problem, drawn.positions, error, 0.8 * MOST_ERROR)
            if better is problem:
                examiner = _Examiner(problem, plan, runs, horizon)
                drawn, (output, future), diagnostics = sample_enough(run, plan, examiner, values)
                error = _step_error(problem, drawn, runs.smooth)
                better = improved(model, problem, drawn.positions, error, MOST_ERROR)
                if better is problem:
                    break
            problem, starts = better, drawn.positions[:, -1]
    if error > MOST_ERROR:
        coarse = (
            f"A step of {model.step:g} is too coarse for these data. Shorten it, or leave it out."
            if problem.stepping.method == "rk4"
            else "Even at its tightest tolerance the solver is too coarse for these data. The system may be chaotic."
        )
        diagnostics = replace(diagnostics, problems=(*diagnostics.problems, coarse))
    if quietened:
        exact = (
            "Process noise has no maximum likelihood, so mle fitted the exact equations. map keeps the noise."
        )
        diagnostics = replace(diagnostics, notes=(*diagnostics.notes, exact))
    if left_out := frame.attrs.get("left_out"):
        recent = f"The model's window left out the first {counted(left_out, 'row')}. --window 0 fits all."
        diagnostics = replace(diagnostics, notes=(*diagnostics.notes, recent))
    groups = datasets.fitted_groups(problem, output, drawn.statistics)
    groups |= _tempering_groups(problem, drawn, runs.smooth)
    groups |= prior_groups(problem, np.random.default_rng([seed, 5]))
    tree = xr.DataTree.from_dict(groups | {"constant_data": datasets.frame_dataset(frame)})
    tree.attrs = {
        "sampler": sampler,
        "engine": engine,
        "seed": str(seed),
        "converged": int(diagnostics.converged),
    }
    tree.attrs |= {f"{name}_version": version(name) for name in ("bnode_stan", "stanli", "cmdstanpy")}
    replicates = _replicates_of_a_point(problem, drawn, seed) if isinstance(chosen, Optimise) else None
    verdict = judged(problem.system, problem.known, tree, diagnostics, replicates)
    tree.attrs["verdict"] = verdict.state
    return Fit(model, frame, problem.scales, problem.stepping, sampler, seed, verdict, tree, future)


def _replicates_of_a_point(problem: Problem, drawn: Draws, seed: int) -> xr.Dataset:
    repeated = np.repeat(drawn.positions, 2 * LEAST_DRAWS, axis=1)
    stream = int(np.random.default_rng([seed, 6]).integers(2**31))
    return datasets.replicates(
        problem, InProcess(problem.fit_program(generate=True)).generate(repeated, stream)
    )


def _step_error(problem: Problem, drawn: Draws, smooth: SmoothLadder | None) -> float:
    return 0.0 if smooth and not smooth.pinned else step_error(problem, drawn.positions)


def _tempering_groups(problem: Problem, drawn: Draws, smooth: SmoothLadder | None) -> dict[str, xr.Dataset]:
    report = drawn.tempering
    if report is None or report.rung_positions is None:
        return ladder_groups(report, {}) if report else {}
    values = InProcess(problem.fit_program()).constrain(report.rung_positions)
    sampled = [name for name in problem.system.parameters if not (smooth and name in smooth.unused())]
    named = {name: values[problem.parts.symbols.value(name)] for name in sampled}
    smooths = {"smooths": smooth.smooths(report.levels, report.rung_positions)} if smooth else {}
    return ladder_groups(report, named) | smooths


@dataclass(frozen=True)
class _Examiner:
    """Judges draws on named parameters, paths and trends: never on weights, and never on fresh noise."""

    problem: Problem
    plan: Plan
    runs: Runs
    horizon: int

    def __call__(self, drawn: Draws) -> tuple[tuple[dict[str, Floats], xr.Dataset | None], Diagnostics]:
        problem, system, smooth = self.problem, self.problem.system, self.runs.smooth
        stream = int(np.random.default_rng([self.plan.seed, 2]).integers(2**31))
        if smooth and not smooth.pinned:
            output = smooth.generate(drawn.positions, stream)
            drawn = replace(drawn, problems=(*drawn.problems, *smooth.found.problems))
        else:
            output = InProcess(problem.fit_program(generate=True)).generate(drawn.positions, stream)
        if isinstance(self.plan.settings, Optimise):
            note = (
                "This is one best point, so its forecast's bands leave out what is unknown about the model."
            )
            return (output, None), diagnosed(drawn, None, (note,))
        posterior = datasets.posterior(problem, output)
        watched = scalars(posterior, [*system.parameters, *system.reported], WATCHED_TIMES)
        future = predict(problem, posterior, output, self.horizon, self.plan.seed)
        if future.sizes["draw"] == posterior.sizes["draw"]:
            watched |= watched_trends(future, list(system.observations))
        return (output, future), diagnosed(drawn, watched, self.runs.notes)
