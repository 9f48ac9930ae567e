"""Fitting the pretrained forecaster: the network reads the table, and NUTS updates it on its own past errors."""

from dataclasses import dataclass, replace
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
from bnode_stan.fitting.nowcast import Nowcast, nowcast, vintages_in
from bnode_stan.fitting.small_programs import sampled
from bnode_stan.nowcasts.ladder import Triangle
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


@dataclass(frozen=True)
class Signal:
    """One column to forecast: its settled forecaster, its latest values as a table and laid out, and its vintages."""

    model: Forecaster
    table: pd.DataFrame
    laid: Laid
    vintages: Triangle | None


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
    last = last_period(latest(frame), model.columns, spacing(frame[TIME])) if model.more else None
    signals = []
    for one, own in model.signals(frame) if model.more else [(model, frame)]:
        laid = laid_out(one, table := latest(own), last=last)
        signals.append(Signal(one, table, laid, vintages_in(own, one.value, laid)))
    parts = fit_signals(signals, sampling)
    return SignalsFit.of(model, latest(frame), parts) if model.more else parts[0]


def fit_signals(signals: list[Signal], sampling: Sampling) -> list[ForecasterFit]:
    """The first reads the second beside it, as its nowcast completes it, and each of the others reads the first."""
    recents = [nowcast(x.model, x.laid, x.vintages, sampling) for x in signals]
    whole = [
        replace(x.laid, panel=recent.completed(x.laid.panel)) if recent else x.laid
        for x, recent in zip(signals, recents, strict=True)
    ]
    if len(whole) > 1:
        whole = [own.beside(whole[0 if n else 1]) for n, own in enumerate(whole)]
    return [_fit_signal(*parts, sampling) for parts in zip(signals, whole, recents, strict=True)]


def _fit_signal(signal: Signal, whole: Laid, recent: Nowcast | None, sampling: Sampling) -> ForecasterFit:
    model, table, laid, plan = signal.model, signal.table, signal.laid, sampling.plan
    reader = Reader(whole.panel, model.weights)
    hindsight = reader.hindsight()
    groups, diagnostics = _updated(hindsight, laid, sampling)
    ahead = recent.projection(whole.panel, model.weights) if recent else reader.ahead()
    groups |= _projections(ahead, hindsight, laid)
    if recent:
        groups["nowcast"] = recent.group(laid.times)
        diagnostics = diagnostics if recent.diagnostics.converged else recent.diagnostics
    seen = xr.DataArray(
        np.where(laid.censored, np.nan, laid.panel.values), {TIME: laid.times, SERIES: laid.names}
    )
    groups["observed_data"] = seen.to_dataset(name=tree_name(model.value))
    for name in [name for name in groups if SERIES in groups[name].dims]:
        named = groups[name].assign_coords({SERIES: laid.names.to_numpy(dtype=str)})
        groups[name] = named if SERIES in table else named.squeeze(SERIES, drop=True)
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
