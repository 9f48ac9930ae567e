"""`fit`: sample until the answer has converged or the budget is spent."""

from dataclasses import replace
from functools import partial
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
from bnode_stan.fitting.late_reports import late_reports
from bnode_stan.fitting.methods import sampling_for
from bnode_stan.fitting.methods.base import Sampling
from bnode_stan.fitting.noise_size import with_noise_measured
from bnode_stan.fitting.plan import Plan
from bnode_stan.fitting.progress import progress_bar
from bnode_stan.fitting.solver_choice import MOST_ERROR, cheapest, improved
from bnode_stan.fitting.until_converged import diagnosed, sample_enough
from bnode_stan.fitting.update import fit_forecaster
from bnode_stan.fitting.warm_starts import Start, starting_points
from bnode_stan.model.model import Model
from bnode_stan.pretrained.model import Forecaster
from bnode_stan.problem.bind import Tidy
from bnode_stan.problem.dataset import values_in_a_draw
from bnode_stan.problem.problem import Problem
from bnode_stan.program.fit import fit_program
from bnode_stan.results import datasets
from bnode_stan.results.fit import Fit
from bnode_stan.results.forecast import WATCHED_TIMES, watched_trends
from bnode_stan.results.forward import predict
from bnode_stan.results.judging import judged
from bnode_stan.results.prior_groups import prior_groups
from bnode_stan.samplers.draws import Draws
from bnode_stan.wording import counted

_TRIAL_DRAWS = 25  # a chain, on which the solver's step is first checked
_Output = tuple[dict[str, Floats], xr.Dataset | None]  # Stan's at the draws, and the forecast that was judged


def fit(
    model: Model | Forecaster,
    frame: pd.DataFrame | Tidy,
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
    """Fit a model to a table, and sample until the draws have converged or the budget is spent.

    Parameters
    ----------
    model, frame
        A `Model` or `forecaster(...)`, and a table that holds the columns that it reads.
    sampler
        "nuts", "rwmh", "sgld", "pt", "adaptive-pt", "sft1" or "sft2"; or "map" or "mle" for one best point.
    engine
        "stanli" runs Stan in process. "cmdstan" compiles the program, and runs only NUTS.
    temperature, solver
        Replace the model's own.
    chains, warmup, draws, thin
        The number of chains; the iterations of each before its first draw; its draws; and the iterations from one
        draw to the next. Without `draws`, sampling goes on until it converges or spends the budget.
    cores, seed
        How many cores to use, by default all, and a seed, which gives the same draws on any number of them.
    horizon
        How many steps of the forecast's trend must converge, beside the parameters and paths.
    budget
        Evaluations of the density, over all chains, after which no more draws are asked for. By default 2 million,
        or 4 million for rwmh and pt.
    start
        An earlier fit, or its file, whose draws start the chains; "prior" for plain draws from the priors; or values,
        such as {"beta": 0.5}. By default the best of many guesses, optimised a little.
    checkpoints
        A folder in which a long run saves its state, so that the same call resumes or extends it.
    progress
        Whether to show progress on standard error.
    settings
        The sampler's own, such as `target_acceptance`. docs/samplers.md lists them.

    Returns
    -------
    The `Fit`, or for the forecaster a `ForecasterFit`. Its `verdict` says whether it can be trusted.
    """
    wanted = "a Model or a Forecaster, such as forecaster('cases')"
    check("model", model, lambda given: isinstance(given, Model | Forecaster), wanted)
    changes = {key: x for key, x in {"temperature": temperature, "solver": solver}.items() if x is not None}
    check_horizon(horizon)
    plan = Plan(chains, warmup, draws, thin, cores, seed, budget, checkpoints, engine)
    kind, chosen = sampling_for(sampler, settings)
    # Threaded linear algebra rounds differently on each number of cores, and would fight the chains for them.
    with threadpool_limits(1), progress_bar(progress) as report:
        sampling = kind(chosen, plan, report)
        if isinstance(model, Forecaster):
            model, table = (model, frame.frame) if isinstance(frame, Tidy) else model.settled(frame)
            return fit_forecaster(model, table, sampling, horizon, [*changes, *["start"] * bool(start)])
        late = late_reports(
            sampling.fitted_model(model.replace(**changes) if changes else model), frame, plan
        )
        bound = late.bound
        bound = with_noise_measured(bound, sampling.cores)
        problem, starts = starting_points(
            bound, start, chains, np.random.default_rng([seed, 0]), sampling.workers
        )
        if sampling.local:
            problem = cheapest(bound.model, problem, starts)
        problem, drawn, (output, future), diagnostics = _sampled(
            bound.model, problem, starts, sampling, horizon
        )
    diagnostics = replace(diagnostics, problems=(*diagnostics.problems, *late.problems))
    if left_out := bound.frame.attrs.get("left_out"):
        recent = f"The model's window left out the first {counted(left_out, 'row')}. --window 0 fits all."
        diagnostics = replace(diagnostics, notes=(*diagnostics.notes, recent))
    groups = datasets.fitted_groups(problem, output, drawn.statistics) | sampling.groups(problem, drawn)
    groups |= prior_groups(problem, np.random.default_rng([seed, 5])) | late.groups
    tree = xr.DataTree.from_dict(groups | {"constant_data": datasets.frame_dataset(bound.frame)})
    tree.attrs = {
        "sampler": sampler,
        "engine": engine,
        "seed": str(seed),
        "converged": int(diagnostics.converged),
    }
    tree.attrs |= {f"{name}_version": version(name) for name in ("bnode_stan", "stanli", "cmdstanpy")}
    replicates = _replicates_of_a_point(problem, drawn, seed) if sampling.one_point else None
    verdict = judged(problem.system, problem.known, tree, diagnostics, replicates)
    verdict = replace(verdict, findings=(*late.findings, *verdict.findings))
    future = None if late.groups else future  # Forecasts come from the model as it was given.
    tree.attrs["verdict"] = verdict.state
    return Fit(
        bound.model, bound.frame, problem.scales, problem.stepping, sampler, seed, verdict, tree, future
    )


def _sampled(
    model: Model, problem: Problem, starts: Floats, sampling: Sampling, horizon: int
) -> tuple[Problem, Draws, _Output, Diagnostics]:
    """Sample until the draws converge, and begin again with a better solver whenever they show a need for one."""
    times = len(problem.data.points.numbers) + horizon
    values = starts.shape[1] + values_in_a_draw(problem.system, times, problem.data.n_series)
    while True:
        run = sampling.begin(problem, starts)
        drawn = run.draws(min(sampling.plan.draws or _TRIAL_DRAWS, _TRIAL_DRAWS))
        # The first check is stricter, so that the last one seldom undoes a finished run.
        better = improved(
            model, problem, drawn.positions, sampling.solver_error(problem, drawn), 0.8 * MOST_ERROR
        )
        if better is problem:
            examine = partial(_examined, model, problem, sampling, horizon)
            drawn, output, diagnostics = sample_enough(run, sampling, examine, values)
            error = sampling.solver_error(problem, drawn)
            if (better := improved(model, problem, drawn.positions, error, MOST_ERROR)) is problem:
                break
        problem, starts = better, drawn.positions[:, -1]
    if error > MOST_ERROR:
        coarse = (
            "Even at its tightest tolerance the solver is too coarse for these data. The system may be chaotic."
            if problem.stepping.adaptive
            else f"A step of {model.step:g} is too coarse for these data. Shorten it, or leave it out."
        )
        diagnostics = replace(diagnostics, problems=(*diagnostics.problems, coarse))
    return problem, drawn, output, diagnostics


def _examined(
    model: Model, problem: Problem, sampling: Sampling, horizon: int, drawn: Draws
) -> tuple[_Output, Diagnostics]:
    """Judge the draws on named parameters, paths and trends: never on weights, and never on fresh noise.

    Added hidden states are as arbitrary as weights: negated or swapped, they give the same data.
    """
    system, seed = problem.system, sampling.plan.seed
    output = sampling.generate(
        problem, drawn.positions, int(np.random.default_rng([seed, 2]).integers(2**31))
    )
    drawn = replace(drawn, problems=(*drawn.problems, *sampling.problems))
    if sampling.one_point:
        return (output, None), diagnosed(drawn, None, sampling.notes)
    posterior = datasets.posterior(problem, output)
    added = {f"hidden{i + 1}" for i in range(model.neural_ode.hidden_states if model.neural_ode else 0)}
    meant = [name for name in (*system.parameters, *system.reported) if name not in added]
    watched = scalars(posterior, meant, WATCHED_TIMES)
    future = predict(problem, posterior, output, horizon, seed)
    if future.sizes["draw"] == posterior.sizes["draw"]:
        watched |= watched_trends(future, list(system.observations))
    return (output, future), diagnosed(drawn, watched, sampling.notes)


def _replicates_of_a_point(problem: Problem, drawn: Draws, seed: int) -> xr.Dataset:
    repeated = np.repeat(drawn.positions, 2 * LEAST_DRAWS, axis=1)
    stream = int(np.random.default_rng([seed, 6]).integers(2**31))
    return datasets.replicates(
        problem, InProcess(fit_program(problem, generate=True)).generate(repeated, stream)
    )
