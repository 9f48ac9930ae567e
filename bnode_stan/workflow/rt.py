"""R_t and the growth rate by date of infection, from a fit's counts and a generation time that the user gives."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from bnode_stan.arrays import Floats
from bnode_stan.checks import check_horizon, check_mean_and_sd
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.data.spacing import Spacing, elapsed, spacing
from bnode_stan.draws import summary
from bnode_stan.draws.diagnostics import Diagnostics, worst_of
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.fitting.executors import run_all
from bnode_stan.fitting.methods.nuts import NutsSampling
from bnode_stan.fitting.plan import Plan
from bnode_stan.fitting.small_programs import sampled
from bnode_stan.nowcasts.lateness import TELLING
from bnode_stan.nowcasts.renewal import STEP, Counts, daily_weights, renewal
from bnode_stan.results.fit import Fit
from bnode_stan.results.forecaster_fit import ForecasterFit
from bnode_stan.results.many import Fits
from bnode_stan.samplers.optimise import best_starts
from bnode_stan.samplers.settings import Nuts
from bnode_stan.samplers.stan_targets import StanTarget
from bnode_stan.wording import quoted

LEAST_CASES = 10
_DAYS, _LONGEST_PERIOD, _LEAST_COUNTS = 140, 14, 5
_SMOOTHING = (
    6.0,
    3.0,
)  # With no generation time, this one only smooths the growth rate, which hardly depends on it.
_KEPT_DRAWS = 1000
_LIKE_COUNTS = 1000  # the mean that other values are scaled to


@dataclass(frozen=True)
class Rates:
    """Daily rates for each series that has 10 recent cases. A lone series without a name is under the empty string.

    Attributes
    ----------
    draws
        `growth_rate` in a day, and `rt` if a generation time was given, as (chain, draw, time). The coordinate `basis`
        is "data", "partial" where most of that day's infections are not yet counted, or "forecast".
    diagnostics
        Of the series that converged worst.
    """

    draws: dict[str, xr.Dataset]
    diagnostics: Diagnostics

    def quantiles(self, levels: Sequence[float] = summary.LEVELS) -> pd.DataFrame:
        """time, [series,] variable, quantile, value, basis."""
        tables = []
        for name, own in self.draws.items():
            table = summary.quantile_table(own, list(map(str, own)), levels)
            if name:
                table.insert(1, SERIES, name)
            tables.append(table.assign(basis=own["basis"].sel({TIME: table[TIME].to_numpy()}).to_numpy()))
        return pd.concat(tables).sort_values(TIME, kind="stable", ignore_index=True)

    def plot(self, ax: Any = None) -> Any:
        """R_t, or else the growth rate, with a panel for each series. Returns the axes."""
        from bnode_stan.plots.curves import plot_rates

        return plot_rates(self.draws, ax)


def rt(
    fit: Fit | ForecasterFit | Fits,
    generation_time: tuple[float, float] | None = None,
    delay: tuple[float, float] | None = None,
    *,
    horizon: int = 1,
    seed: int = 1,
    executor: Executor | str | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> Rates:
    """R_t and the growth rate over the last 20 weeks, from the renewal equation.

    Parameters
    ----------
    fit
        Of new counts by the day or the week; of several columns, the first. Only its data are used, and its nowcast.
    generation_time
        The mean and the standard deviation of the days between infections. Without it there is no R_t.
    delay
        The same of the days from infection to the counted event. Without it, rates are by the date of that event.
    horizon
        How many of the data's periods to forecast. R_t goes on as a random walk.
    seed
        Decides the draws.
    executor, cores, progress
        Those of `fit_apart`, for several series.

    Returns
    -------
    The draws, and whether they converged.
    """
    check_horizon(horizon)
    check_rate_options(generation_time, delay)
    step, series = spacing(fit.frame[TIME]), dict(_series(fit))
    check_spacing(step)
    recent = _DAYS // round(step.length)
    series = {name: own for name, own in series.items() if own["value"].iloc[-recent:].sum() >= LEAST_CASES}
    if not series:
        raise InputError(
            f"R_t needs {LEAST_CASES} cases in the last 20 weeks. Leave out --generation-time and --delay."
        )
    alone = cores if len(series) == 1 else 1
    tasks = [
        (own, name, step, generation_time, delay, horizon, Plan(seed=seed, cores=alone))
        for name, own in series.items()
    ]
    done = dict(run_all(_estimated, tasks, executor, cores, progress))
    draws = {name: done[index][0] for index, name in enumerate(series)}
    judged = {name: done[index][1] for index, name in enumerate(series)}
    return Rates(draws, judged.get("") or worst_of(judged))


def check_rate_options(
    generation_time: tuple[float, float] | None, delay: tuple[float, float] | None
) -> None:
    check_mean_and_sd("generation_time", generation_time, 1, 40)
    check_mean_and_sd("delay", delay, 0, 40)


def check_spacing(step: Spacing) -> None:
    if step.length % 1 or step.length > _LONGEST_PERIOD:
        raise InputError(f"R_t needs counts by the day or by the week, and these are {step.name}.")


def _series(fit: Fit | ForecasterFit | Fits) -> Iterator[tuple[str, pd.DataFrame]]:
    """For each series, its `value` over time, with the `share` of each that is in, and the `doubt` about that."""
    if isinstance(fit, Fits):
        yield from ((name, own) for name, one in fit.series.items() for _, own in _series(one))
        return
    if isinstance(fit, ForecasterFit):
        reports, counts = fit.reports(), fit.signals()[0].model.kind == "counts"
    else:
        system = fit.model.system.grouped
        column, *others = system.observations
        if others or not system.holds_new_counts(column) or system.observations[column].is_shares:
            raise InputError(
                "R_t from a generation time needs one column of new counts. For this model, use outlook."
            )
        reports, counts = _over_groups(fit, system.cells_of(column)), True
    for name in summary.split_by_series(reports["value"]):
        own = reports.sel({SERIES: name}, drop=True).to_dataframe() if name else reports.to_dataframe()
        scale = 1 if counts else _LIKE_COUNTS / (own["value"].mean() or 1)
        yield name, own.assign(value=scale * own["value"])


def _over_groups(fit: Fit, cells: list[str]) -> xr.Dataset:
    """Groups infect one another, so only their sum has a renewal equation."""
    each = xr.concat([fit.reports(cell) for cell in cells], "cell")
    final = each["value"].fillna(0) / each["share"].clip(TELLING) + 1e-9
    whole = each.weighted(final).mean("cell").assign(value=each["value"].sum("cell", skipna=False))
    return whole.assign(share=whole["share"].where((each["share"] > TELLING).all("cell"), 0))


def _estimated(
    reports: pd.DataFrame,
    name: str,
    step: Spacing,
    generation_time: tuple[float, float] | None,
    delay: tuple[float, float] | None,
    horizon: int,
    plan: Plan,
) -> tuple[xr.Dataset, Diagnostics]:
    period, last = round(step.length), reports.index[-1:]
    ago = np.round(elapsed(reports.index, last.to_numpy()) / period).astype(int)
    # Before the first case there is nothing to estimate.
    first = min(ago[(reports["value"] > 0).argmax()], _DAYS // period - 1)
    recent = (
        reports.groupby(ago)
        .mean()
        .reindex(range(max(first, _LEAST_COUNTS), -1, -1))
        .fillna({"share": 1, "doubt": 0})
    )
    if (recent["value"].notna() & (recent["share"] > TELLING)).sum() < _LEAST_COUNTS:
        raise InputError(
            f"R_t needs {_LEAST_COUNTS} recent counts, and {quoted(name or 'the table')} has fewer."
        )
    columns = {key: recent[key].to_numpy() for key in ("share", "doubt")}
    counts = Counts(
        recent["value"].to_numpy(), **columns, period=period, weekdays=period == 1 and len(recent) >= 14
    )
    mean, sd = generation_time or _SMOOTHING
    model = renewal(
        counts, daily_weights(mean, sd, 1), daily_weights(delay[0], delay[1], 0) if delay else np.ones(1)
    )
    engine, rng = InProcess(model.program), np.random.default_rng([plan.seed, 8])

    def read(positions: Floats) -> tuple[Floats, dict[str, Floats]]:
        logs = engine.generate(positions, 0)["log_R"]
        days = np.unique(np.linspace(0, logs.shape[-1] - 1, 10).astype(int))
        return logs, {f"R_t {logs.shape[-1] - 1 - day} days back": logs[..., day] for day in days}

    with threadpool_limits(1):
        sampling = NutsSampling(Nuts(), plan, lambda _: None)
        guesses = model.start + 0.01 * rng.standard_normal((plan.chains, len(model.start)))
        starts = best_starts(StanTarget(model.program), guesses, plan.chains, sampling.workers)
        _, logs, diagnostics = sampled(model.program, starts, sampling, read)
    logs = logs[:, :: max(logs.shape[0] * logs.shape[1] // _KEPT_DRAWS, 1)]
    walk = rng.laplace(0, STEP, (*logs.shape[:2], horizon * period)).cumsum(axis=-1)
    logs = np.concatenate([logs, logs[..., -1:] + walk], axis=-1)

    # For a gamma generation time, this is the steady growth that R_t would give.
    spread = max(sd / mean, 1e-3) ** 2
    rates = {"growth_rate": np.expm1(spread * logs) / (mean * spread)} | (
        {"rt": np.exp(logs)} if generation_time else {}
    )
    days = np.arange(1 - len(model.seen), horizon * period + 1)
    to_come = np.logical_and.accumulate(model.seen[::-1] < 0.5)[::-1]
    basis = np.append(np.where(to_come, "partial", "data"), ["forecast"] * walk.shape[-1])
    times = replace(step, length=1.0).shift(last.repeat(len(days)), days)
    coords = {TIME: times.to_numpy(), "basis": (TIME, basis)}
    return xr.Dataset({key: (("chain", "draw", TIME), x) for key, x in rates.items()}, coords), diagnostics
