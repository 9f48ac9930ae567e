"""Fitting the pretrained forecaster: the network reads the table, and NUTS updates it on its own past errors."""

from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.data.periods import single_spans
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.draws.replicates import verdict_on
from bnode_stan.draws.summary import scalars
from bnode_stan.draws.verdict import Finding, Verdict
from bnode_stan.engines.cmdstan import Compiled
from bnode_stan.engines.metric import Metric
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.fitting.methods.base import Sampling
from bnode_stan.fitting.until_converged import diagnosed, sample_enough
from bnode_stan.pretrained.library import functions_block, stan, stan_file
from bnode_stan.pretrained.model import Forecaster
from bnode_stan.pretrained.panel import MOST_STEPS, steps_in_block
from bnode_stan.pretrained.projection import Hindsight, Reader
from bnode_stan.pretrained.tables import Laid, laid_out
from bnode_stan.results import datasets
from bnode_stan.results.forecaster_fit import (
    ADJUSTMENTS,
    AHEAD,
    ForecasterFit,
    check_reach,
    one_step_forecasts,
    projection_group,
)
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.nuts.chains import NutsChains
from bnode_stan.samplers.runner import Run
from bnode_stan.samplers.settings import Nuts
from bnode_stan.samplers.stan_targets import StanTarget
from bnode_stan.wording import quoted

_WARMUP = 40  # The parameters are standardised, so only the step needs tuning.
_ACCEPTANCE = 0.92  # The density is steep where a spread is small, and longer steps diverge there.
_WATCHED_SERIES = 10  # The least of thousands of rough estimates of an ESS would always be too low.


def fit_forecaster(
    model: Forecaster, frame: pd.DataFrame, sampling: Sampling, horizon: int, others: list[str]
) -> ForecasterFit:
    """`others` names any options that were given, and that only a `Model` can honour."""
    check_reach(horizon)
    if unsuited := [*others, *["sampler"] * (not isinstance(sampling.settings, Nuts))]:
        raise InputError(
            f"The pretrained forecaster takes no {unsuited[0]}. Leave it out, or fit the epidemic model."
        )
    model, frame = model.settled(frame)
    frame = model.recent(frame)
    laid = laid_out(model, frame)
    plan, reader = sampling.plan, Reader(laid.panel, model.weights)
    hindsight = reader.hindsight()
    groups, diagnostics = _updated(hindsight, laid, sampling)
    groups |= _projections(reader, hindsight, laid)
    seen = xr.DataArray(
        np.where(laid.censored, np.nan, laid.panel.values), {TIME: laid.times, SERIES: laid.names}
    )
    groups["observed_data"] = seen.to_dataset(name=tree_name(model.value))
    for name in "observed_data", "posterior", "projection", "hindsight":
        named = groups[name].assign_coords({SERIES: laid.names.to_numpy(dtype=str)})
        groups[name] = named if SERIES in frame else named.squeeze(SERIES, drop=True)
    tree = xr.DataTree.from_dict(groups | {"constant_data": datasets.frame_dataset(frame)})
    verdict = _judged(model, tree, laid, diagnostics)
    tree.attrs = {"sampler": "nuts", "engine": plan.engine, "seed": str(plan.seed), "verdict": verdict.state}
    tree.attrs |= {"converged": int(diagnostics.converged), "bnode_stan_version": version("bnode_stan")}
    return ForecasterFit(model, frame, plan.seed, verdict, tree)


def _projections(reader: Reader, hindsight: Hindsight, laid: Laid) -> dict[str, xr.Dataset]:
    future, block = laid.future(MOST_STEPS), steps_in_block(laid.panel.period)
    latest = single_spans(laid.times[-len(hindsight.next_steps.level) :], laid.step)
    return {
        "projection": projection_group(
            reader.ahead(), future.times, laid.relative_lengths(future), np.arange(1, MOST_STEPS + 1) / block
        ),
        "hindsight": projection_group(
            hindsight.next_steps,
            latest.times,
            laid.relative_lengths(latest),
            np.full(len(latest.times), 1 / block),
        ),
    }


def _updated(
    hindsight: Hindsight, laid: Laid, sampling: Sampling
) -> tuple[dict[str, xr.Dataset], Diagnostics]:
    """The groups of the update's draws, and whether its chains converged."""
    plan, count = sampling.plan, len(laid.names)
    data = {"N": count, "n_totals": len(hindsight.totals), "sums": hindsight.sums, "totals": hindsight.totals}
    program = StanProgram(functions_block("update") + stan_file("posterior"), data)
    starts = np.random.default_rng([plan.seed, 0]).standard_normal((plan.chains, 3 * count + 2 * (count > 1)))
    settings = replace(
        sampling.settings, target_acceptance=sampling.settings.target_acceptance or _ACCEPTANCE
    )
    engine = (Compiled if plan.engine == "cmdstan" else InProcess)(program)
    chains = NutsChains(
        engine, StanTarget(program), settings, sampling.cores, starts, Metric(np.ones(starts.shape[1]))
    )
    run = Run(
        chains,
        seed=plan.seed,
        warmup=_WARMUP if plan.warmup is None else plan.warmup,
        thin=plan.thin,
        progress=sampling.progress,
    )

    def examine(drawn: Draws) -> tuple[xr.Dataset, Diagnostics]:
        posterior = _posterior(drawn.positions, laid.names)
        watched = posterior.isel({AHEAD: [0, -1]}, missing_dims="ignore")
        watched = watched.isel({SERIES: slice(None, None, -(-count // _WATCHED_SERIES))})
        return posterior, diagnosed(
            drawn, scalars(watched.squeeze(SERIES, drop=True) if count == 1 else watched, map(str, watched))
        )

    drawn, posterior, diagnostics = sample_enough(run, sampling, examine, 2 * starts.shape[1])
    statistics = xr.Dataset(
        {name: (("chain", "draw"), x) for name, x in drawn.statistics.items()},
        posterior["bias"].isel({SERIES: 0}, drop=True).coords,
    )
    return {"posterior": posterior, "sample_stats": statistics}, diagnostics


def _posterior(positions: Floats, names: pd.Index) -> xr.Dataset:
    """From the standardised parameters of posterior.stan, which have no constraints."""
    chains, draws, count = *positions.shape[:2], len(names)
    standard = positions[..., : 3 * count].reshape(-1, 3, count).transpose(0, 2, 1).reshape(-1, 3)
    own = stan("adjustments", standard=standard).T.reshape(3, chains, draws, count)
    posterior = xr.Dataset(
        {name: (("chain", "draw", SERIES), x) for name, x in zip(ADJUSTMENTS, own, strict=True)},
        {"chain": range(chains), "draw": range(draws), SERIES: names},
    )
    if count == 1:
        return posterior
    steps = np.arange(1, MOST_STEPS + 1)
    together = [
        stan("correlations", standard=x, horizon=1.0 * steps) for x in positions[..., -2:].reshape(-1, 2)
    ]
    correlation = ("chain", "draw", AHEAD), np.reshape(together, (chains, draws, -1))
    return posterior.assign(correlation=correlation).assign_coords({AHEAD: steps})


def _judged(model: Forecaster, tree: xr.DataTree, laid: Laid, diagnostics: Diagnostics) -> Verdict:
    outside = " and of the total" * (model.total is not None)
    left_out = [
        Finding("left out", f"{quoted(name)} is left out of the forecast{outside}: it {reason}.", model.value)
        for name, reason in laid.left_out.items()
    ]
    return verdict_on(one_step_forecasts(model, tree), diagnostics, left_out)
