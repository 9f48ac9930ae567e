"""Fitting the pretrained forecaster: the network reads the table, and NUTS updates it on its own past errors."""

from importlib.metadata import version

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME, latest
from bnode_stan.data.periods import last_period, single_spans
from bnode_stan.data.spacing import spacing
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.draws.replicates import verdict_on
from bnode_stan.draws.summary import scalars
from bnode_stan.draws.verdict import Finding, Verdict
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.errors import InputError
from bnode_stan.fitting.methods.base import Sampling
from bnode_stan.fitting.nowcast import nowcast
from bnode_stan.fitting.small_programs import sampled
from bnode_stan.pretrained.library import functions_block, stan, stan_file
from bnode_stan.pretrained.model import Forecaster
from bnode_stan.pretrained.panel import MOST_STEPS, steps_in_block
from bnode_stan.pretrained.projection import Hindsight, Projection, Reader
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
from bnode_stan.results.signals_fit import SignalsFit
from bnode_stan.samplers.settings import Nuts
from bnode_stan.wording import quoted

_WATCHED_SERIES = 10  # The least of thousands of rough estimates of an ESS would always be too low.


def fit_forecaster(
    model: Forecaster, frame: pd.DataFrame, sampling: Sampling, horizon: int, others: list[str]
) -> ForecasterFit:
    """For a settled forecaster and its frame. `others` names any given options that only a `Model` can honour."""
    check_reach(horizon)
    if unsuited := [*others, *["sampler"] * (not isinstance(sampling.settings, Nuts))]:
        raise InputError(
            f"The pretrained forecaster takes no {unsuited[0]}. Leave it out, or fit the epidemic model."
        )
    frame = model.recent(frame)
    if not model.more:
        return _fit_column(model, frame, laid_out(model, latest(frame)), sampling)
    signals, last = model.signals(frame), last_period(latest(frame), model.columns, spacing(frame[TIME]))
    laid = [laid_out(one, latest(own), last=last) for one, own in signals]
    parts = [
        _fit_column(*signals[n], laid[n].beside(laid[0 if n else 1]), sampling) for n in range(len(laid))
    ]
    return SignalsFit.of(model, latest(frame), parts)


def _fit_column(model: Forecaster, frame: pd.DataFrame, laid: Laid, sampling: Sampling) -> ForecasterFit:
    plan, recent = sampling.plan, nowcast(model, frame, laid, sampling)
    reader = Reader(
        recent.completed(np.median(recent.draws, axis=(0, 1))) if recent else laid.panel, model.weights
    )
    hindsight = reader.hindsight()
    groups, diagnostics = _updated(hindsight, laid, sampling)
    groups |= _projections(recent.projection(model.weights) if recent else reader.ahead(), hindsight, laid)
    if recent:
        groups["nowcast"] = recent.group(laid.times)
        diagnostics = diagnostics if recent.diagnostics.converged else recent.diagnostics
    seen = xr.DataArray(
        np.where(laid.censored, np.nan, laid.panel.values), {TIME: laid.times, SERIES: laid.names}
    )
    groups["observed_data"] = seen.to_dataset(name=tree_name(model.value))
    for name in [name for name in groups if SERIES in groups[name].dims]:
        named = groups[name].assign_coords({SERIES: laid.names.to_numpy(dtype=str)})
        groups[name] = named if SERIES in frame else named.squeeze(SERIES, drop=True)
    table = latest(frame)
    tree = xr.DataTree.from_dict(groups | {"constant_data": datasets.frame_dataset(table)})
    verdict = _judged(model, tree, laid, diagnostics, recent.findings if recent else [])
    tree.attrs = {"sampler": "nuts", "engine": plan.engine, "seed": str(plan.seed), "verdict": verdict.state}
    tree.attrs |= {"converged": int(diagnostics.converged), "bnode_stan_version": version("bnode_stan")}
    return ForecasterFit(model, table, plan.seed, verdict, tree)


def _projections(ahead: Projection, hindsight: Hindsight, laid: Laid) -> dict[str, xr.Dataset]:
    future, block = laid.future(MOST_STEPS), steps_in_block(laid.panel.period)
    checked = single_spans(laid.times[-len(hindsight.next_steps.level) :], laid.step)
    return {
        "projection": projection_group(
            ahead, future.times, laid.relative_lengths(future), np.arange(1, MOST_STEPS + 1) / block
        ),
        "hindsight": projection_group(
            hindsight.next_steps,
            checked.times,
            laid.relative_lengths(checked),
            np.full(len(checked.times), 1 / block),
        ),
    }


def _updated(
    hindsight: Hindsight, laid: Laid, sampling: Sampling
) -> tuple[dict[str, xr.Dataset], Diagnostics]:
    """The groups of the update's draws, and whether its chains converged."""
    count = len(laid.names)
    data = {"N": count, "n_totals": len(hindsight.totals), "sums": hindsight.sums, "totals": hindsight.totals}
    program = StanProgram(functions_block("update") + stan_file("posterior"), data)

    def read(positions: Floats) -> tuple[xr.Dataset, dict[str, Floats]]:
        posterior = _posterior(positions, laid.names)
        series = slice(None, None, -(-count // _WATCHED_SERIES)) if count > 1 else 0
        watched = posterior.isel({AHEAD: [0, -1], SERIES: series}, missing_dims="ignore")
        return posterior, scalars(watched, map(str, watched))

    drawn, posterior, diagnostics = sampled(program, 3 * count + 2 * (count > 1), sampling, read)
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


def _judged(
    model: Forecaster, tree: xr.DataTree, laid: Laid, diagnostics: Diagnostics, others: list[Finding]
) -> Verdict:
    outside = " and of the total" * (model.total is not None)
    left_out = [
        Finding("left out", f"{quoted(name)} is left out of the forecast{outside}: it {reason}.", model.value)
        for name, reason in laid.left_out.items()
    ]
    return verdict_on(one_step_forecasts(model, tree), diagnostics, [*left_out, *others])
