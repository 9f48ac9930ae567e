"""Forecasts under other futures, from the same draws and the same noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Mask
from bnode_stan.checks import check, check_horizon
from bnode_stan.data.frame import SERIES
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.draws.summary import LEVELS, by_series, quantile_table, quantiles
from bnode_stan.errors import InputError
from bnode_stan.model.groups import split_key
from bnode_stan.model.system import Event, System
from bnode_stan.results.fit import Fit
from bnode_stan.results.forward import predict
from bnode_stan.wording import suggestion
from bnode_stan.workflow.derive import Axes
from bnode_stan.workflow.evaluate import check_single

BASELINE = "baseline"


@dataclass(frozen=True)
class Scenario:
    """Changes that hold from the last observation on.

    `set` gives values to parameters and constants. `multiply` scales those, or flows such as "S -> I". `events`
    are added to the model's own, and written like them: [{"at": 30.5, "set": {"S": "0.7 * S"}}].
    A name with groups takes one number, or one for each cell; "N[child]" picks a label.
    """

    covariates: pd.DataFrame | None = None
    set: Mapping[str, Any] = field(default_factory=dict)
    multiply: Mapping[str, Any] = field(default_factory=dict)
    events: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True)
class Scenarios:
    """Each scenario's draws, laid out like a fit's `predictions`, with the unchanged forecast as "baseline"."""

    draws: dict[str, xr.Dataset]
    columns: tuple[str, ...]
    seen: xr.Dataset

    @property
    def table(self) -> pd.DataFrame:
        """Each column's expected value summed over the horizon, and its difference from the baseline, draw by draw."""
        rows = []
        for column in self.columns:
            totals = {name: by_series(group, f"{column}_mean") for name, group in self.draws.items()}
            for name, each in totals.items():
                for series, drawn in each.items():
                    row: dict[str, Any] = (
                        {"scenario": name} | ({SERIES: series} if series else {}) | {"variable": column}
                    )
                    for kind, values in (("total", drawn), ("difference", drawn - totals[BASELINE][series])):
                        found = quantiles(values.sum("time", skipna=False), (0.05, 0.5, 0.95))
                        row |= {f"{kind}_q{level}": x for level, x in zip((5, 50, 95), found, strict=True)}
                    rows.append(row)
        return pd.DataFrame(rows)

    def quantiles(self, levels: Sequence[float] = LEVELS) -> pd.DataFrame:
        """scenario, time, [series,] variable, quantile, value."""
        tables = {name: quantile_table(group, self.columns, levels) for name, group in self.draws.items()}
        return pd.concat(tables, names=["scenario"]).reset_index(level=0).reset_index(drop=True)

    def plot(self, ax: Axes = None) -> Any:
        from bnode_stan.plots.curves import plot_scenarios

        return plot_scenarios(self.seen, self.draws, self.columns, ax)


def scenarios(fit: Fit, horizon: int, alternatives: Mapping[str, Scenario]) -> Scenarios:
    """Forecast as things are and under other futures, from the same draws and the same noise.

    Parameters
    ----------
    fit
        The result of `fit`. Of series fitted apart, pass one, such as `fits.series["north"]`.
    horizon
        How many steps to forecast.
    alternatives
        Each `Scenario` under its name.

    Returns
    -------
    `Scenarios`, whose `table` has the difference that each makes.
    """
    check_single(fit)
    check_horizon(horizon)
    if BASELINE in alternatives:
        raise InputError(f'"{BASELINE}" names the forecast with no change. Give the scenario another name.')
    drawn = {}
    for name, scenario in {BASELINE: Scenario(), **alternatives}.items():
        check(
            name, scenario, lambda given: isinstance(given, Scenario), 'a Scenario(multiply={"S -> I": 0.5})'
        )
        drawn[name] = _forecast(fit, horizon, scenario)
    return Scenarios(drawn, tuple(fit.model.system.observations), fit.seen_per_period())


def _is_ahead(fit: Fit, event: Event) -> Mask:
    data = fit.problem.data
    last = data.points.numbers[-1]
    return np.asarray(data.clock.event_times(event) > last + 1e-9 * max(1, abs(last)))


def _with_events(fit: Fit, events: Sequence[Mapping[str, Any]]) -> System:
    check("events", events, lambda given: isinstance(given, list | tuple), "a list")
    own = fit.model.system
    if not events:
        return own
    system = fit.model.replace(events=[*fit.model.to_dict().get("events", []), *events]).system
    if not all(_is_ahead(fit, event).all() for event in system.events[len(own.events) :]):
        raise InputError("A scenario's events must come after the last observation. Put others in the model.")
    if changed := [state for solved, (_, state) in own.links.items() if solved not in system.links]:
        raise InputError(f'The fit follows the log of "{changed[0]}", so an event must leave it above 0.')
    return system


def _forecast(fit: Fit, horizon: int, scenario: Scenario) -> xr.Dataset:
    problem = fit.problem if scenario.covariates is None else fit.under(scenario.covariates)
    system, posterior = _with_events(fit, scenario.events), fit.tree["posterior"].to_dataset()
    grouped, constants = system.grouped, dict(system.constants)
    factors = {flow.written: 1.0 for flow in system.flows}
    felt = [*system.rates, *system.observing]
    felt += [system.noise.timescale, *system.noise.sizes.values()] if system.noise else []
    ahead = [event for event in system.events if _is_ahead(fit, event).any()]
    felt += [tree for event in ahead for tree in event.values.values()]
    movable = system.mentioned(*felt) & {*constants, *system.parameters}
    # A name acts on the future if any of its cells does.
    movable |= {
        x for name in grouped.groups.shapes if movable & set(own := grouped.groups.cells(name)) for x in own
    }
    scaled = {}
    for name, factor in scenario.multiply.items():
        if (flow := " -> ".join(end.strip() for end in name.split("->")).strip()) in factors:
            check(name, factor, lambda x: math.isfinite(x) and x >= 0, "a finite number, 0 or more")
            factors[flow] *= factor
        else:
            scaled[name] = factor
    changes = [(name, 0.0, x) for name, x in grouped.groups.by_cell(scenario.set).items()]
    changes += [(name, x, 0.0) for name, x in grouped.groups.by_cell(scaled).items()]
    for name, factor, value in changes:
        check(name, (factor, value), lambda pair: all(map(math.isfinite, pair)), "a finite number")
        if name not in movable:
            known = [*sorted({split_key(x)[0] for x in movable}), *factors]
            raise InputError(
                f'"{name}" is no parameter or constant that acts on the future. {suggestion(name, known)}'
            )
        if name in constants:
            constants[name] = factor * constants[name] + value
        else:
            changed = posterior[tree_name(name)] = factor * posterior[tree_name(name)] + value
            lower = system.parameters[name].bounds(problem.known)[0]
            if np.all(lower == 0) and float(changed.min()) < 0:
                raise InputError(f'The scenario makes "{name}" negative, and its prior rules that out.')
    flows = tuple(replace(flow, rate=flow.rate * factors[flow.written]) for flow in grouped.flows)
    problem = replace(problem, system=replace(grouped, constants=constants, flows=flows).written_out)
    return predict(problem, posterior, fit.tree["last"].to_dataset(), horizon, fit.seed)
