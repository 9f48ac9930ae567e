"""Evaluating expressions on a fit's draws. Paths and networks come from Stan, and only arithmetic is done here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.checks import check_horizon
from bnode_stan.data.frame import SERIES, TIME, cell_name
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import Expression, Name, Number, call, evaluate, substitute
from bnode_stan.model.networks import Network
from bnode_stan.model.parsing import Scope, parse, spelling
from bnode_stan.model.structure import change, realised
from bnode_stan.model.system import DAY, SPACING, TIME_NAME, System
from bnode_stan.model.written_out import Writer
from bnode_stan.program.apply_network import network_outputs
from bnode_stan.results.fit import Fit
from bnode_stan.results.forecaster_fit import ForecasterFit
from bnode_stan.results.forward import predict
from bnode_stan.wording import located, suggestion


def check_single(fit: Fit | ForecasterFit) -> None:
    if isinstance(fit, ForecasterFit):
        raise InputError(
            "This needs a model's states and parameters, and the pretrained forecaster has none that are named. "
            "Fit epidemic(...), or pass --epidemic."
        )
    if not isinstance(fit, Fit):
        raise InputError(
            'This takes one Fit. Of series fitted apart, pass one, such as fits.series["north"].'
        )


def user_states(fit: Fit) -> list[str]:
    return [name for name in fit.model.system.reported if name not in fit.model.system.derived]


def _read(fit: Fit, text: str) -> dict[tuple[str, ...], Expression]:
    """In the model's names, with flow(S, I) for a flow's rate and change(x) for a state's derivative.

    There is a tree under the labels of each cell, or under none if the expression has no groups.
    """
    cells, system = fit.model.system, fit.model.system.grouped
    states, flows = [name for name in system.reported if name not in system.derived], system.unstaged.flows
    groups = system.groups.copy()
    changes: dict[str, Expression] = {}

    def flow(ends: list[str]) -> Expression:
        for known in flows:
            if ends == [spelling(known.source or ""), spelling(known.target or "")]:
                return next(realised(system, f) for f in system.flows if f.name == known.name)
        listed = ", ".join(f'flow("{f.source or ""}", "{f.target or ""}")' for f in flows) or "none"
        raise InputError(f"it names no flow. The model's flows: {listed}.")

    def derivative(given: list[str]) -> Expression:
        named = {spelling(state): state for state in states}
        if len(given) != 1 or given[0] not in named:
            raise InputError(f"change() takes one state. {suggestion(''.join(given), states)}")
        state, name = named[given[0]], f"change({given[0]})"
        groups.add(name, groups.shape(state))
        for own, cell in zip(groups.cells(name), groups.cells(state), strict=True):
            changes[own] = change(cells, cell)
        return Name(name)

    values: dict[str, Expression] = {"pi": Number(math.pi), "dt": SPACING, "day": DAY}
    values |= {
        name: Name(name)
        for name in (TIME_NAME, *system.constant_names, *system.parameters, *system.covariates)
    }
    outputs: dict[str, list[Expression]] = {
        spelling(network.name): list(map(Name, network.output_names)) for network in system.networks
    }
    known = {spelling(name): tree for name, tree in (values | system.reported).items()}
    with located("the expression", text):
        tree = parse(text, Scope(known, outputs, {"flow": flow, "change": derivative}, groups))
    shape = groups.of(tree)
    trees = Writer(groups).cells(tree, shape)
    return {at: substitute(x, changes) for at, x in zip(groups.combinations(shape), trees, strict=True)}


def read_expressions(fit: Fit, texts: Mapping[str, str]) -> dict[str, Expression]:
    """The tree of each text under its name. One with groups has a tree for each cell, as in x[child]."""
    return {cell_name(name, at): x for name, text in texts.items() for at, x in _read(fit, text).items()}


@dataclass(frozen=True)
class FittedValues:
    """All that an expression can mention, each of which broadcasts to `shape`: (draws, times, series)."""

    fit: Fit
    times: pd.Index
    shape: tuple[int, ...]
    values: dict[str, Any]
    layers: dict[str, Floats]
    future: xr.Dataset | None  # the forecast that the later times come from, with all its draws

    def __call__(self, tree: Expression) -> Floats:
        values = dict(self.values)
        for network in self.fit.model.system.networks_in(tree):
            outputs = self.apply(network, np.stack([self(x) for x in network.inputs], axis=1))
            values |= dict(zip(network.output_names, np.moveaxis(outputs, 1, 0), strict=True))
        return np.broadcast_to(evaluate(tree, values), self.shape)

    def apply(self, network: Network, inputs: Floats) -> Floats:
        """From (draws, inputs, ...) to (draws, outputs, ...)."""
        layers = [self.layers[name] for name in network.layer_names]
        flat = network_outputs(self.fit.problem, network, layers, inputs.reshape(*inputs.shape[:2], -1))
        return flat.reshape(*flat.shape[:2], *inputs.shape[2:])

    def at(self, states: dict[str, Floats]) -> "FittedValues":
        """At points, with the given values of some states, and all else that varies at its median."""
        count = len(next(iter(states.values())))
        held = {
            name: np.nanmedian(x, axis=(1, 2), keepdims=True) if np.ndim(x) == 3 else x
            for name, x in self.values.items()
        }
        moved = _as_solved(self.fit.model.system, {name: x[None, :, None] for name, x in states.items()})
        return replace(self, times=pd.RangeIndex(count), shape=(self.shape[0], count, 1), values=held | moved)

    def labelled(self, values: Floats) -> xr.DataArray:
        series = self.fit.problem.data.series
        found = xr.DataArray(
            np.array(values), dims=("draw", TIME, SERIES), coords={TIME: np.asarray(self.times)}
        )
        return found.assign_coords({SERIES: series}) if series else found.squeeze(SERIES)


def _as_solved(system: System, states: dict[str, Floats]) -> dict[str, Floats]:
    linked = {
        name: evaluate(call(link, Name(state)), states)
        for name, (link, state) in system.links.items()
        if state in states
    }
    return system.even_stages(states) | states | linked


def fitted_values(fit: Fit, horizon: int = 0, most: int | None = None) -> FittedValues:
    """Over the fitted times and `horizon` steps of the forecast, for at most `most` draws."""
    check_single(fit)
    problem, posterior = fit.problem, fit.tree["posterior"].to_dataset()
    system, data = problem.system, problem.data
    groups, times = {"": posterior}, data.points.times
    if horizon != 0:
        check_horizon(horizon)
        groups["_state"] = predict(problem, posterior, fit.tree["last"].to_dataset(), horizon, fit.seed)
        times = times.append(groups["_state"].get_index(TIME))
    count = max(group.sizes["chain"] * group.sizes["draw"] for group in groups.values())
    chosen = np.linspace(0, count - 1, min(most or count, count)).round().astype(int)

    def drawn(group: xr.Dataset, name: str) -> Floats:
        if tree_name(name) not in group:
            raise InputError(f'The saved fit lacks "{name}". Fit again.')
        flat = group[tree_name(name)].to_numpy().reshape(-1, *group[tree_name(name)].shape[2:])
        return np.asarray(flat[chosen % len(flat)])  # an optimum's one draw serves every future

    shape = (len(chosen), len(times), data.n_series)
    moving = {
        name: np.concatenate([drawn(group, name + end) for end, group in groups.items()], axis=1).reshape(
            shape
        )
        for name in (
            *user_states(fit),
            *chain(*system.stages.values()),
            *(flow.noise for flow in system.noisy_flows),
        )
    }
    numbers = data.clock.numbers(times)
    values = problem.known | _as_solved(system, moving) | {TIME_NAME: numbers[None, :, None]}
    values |= {name: drawn(posterior, name).reshape(len(chosen), 1, -1) for name in system.parameters}
    for name, covariate in data.covariates.items():
        values[name] = np.stack([covariate.at(s, numbers) for s in range(data.n_series)], axis=-1)[None]
    layers = {name: drawn(posterior, name) for network in system.networks for name in network.layer_names}
    return FittedValues(fit, times, shape, values, layers, groups.get("_state"))
