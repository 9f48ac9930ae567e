"""The blocks of a plain program, its data, and values of its parameters."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.engines.blocks import Declaration, StanBlocks, braced
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.model.expressions import Expression, names
from bnode_stan.model.system import scale
from bnode_stan.problem.problem import Problem
from bnode_stan.program.library import linked
from bnode_stan.program.notes import meaning
from bnode_stan.program.plain.columns import Column
from bnode_stan.program.plain.dynamics import functions
from bnode_stan.program.plain.names import Names
from bnode_stan.program.plain.noise import noise_of
from bnode_stan.program.plain.scope import SCALES, Scope
from bnode_stan.program.plain.timeline import Data, Timeline
from bnode_stan.program.symbols import Symbols

_SCALE_NOTES = ("the network reads (input - centre) / spread", "", "and its outputs are multiplied by these")


def plain_program(problem: Problem, horizon: int = 0) -> StanProgram:
    """For a problem with an adaptive solver. With a `horizon`, the generated quantities hold a forecast."""
    system = problem.system
    timeline = Timeline(problem, Names(system), problem.data.future(system, horizon) if horizon else None)
    noise, columns = noise_of(timeline), [Column(timeline, name) for name in system.observations]
    data = [*timeline.data(), *(item for column in columns for item in column.data())]
    data += [*_constants(timeline, noise.trees()), *noise.data()]
    bounds, parameters = _parameters(timeline)
    prepared = timeline.prepared([array for column in columns for array in column.starts()])
    prepared += [
        *(line for column in columns for line in column.prepared()),
        *_count(timeline, columns),
        *bounds,
    ]
    process = noise.priors() and ["", "// Process noise", *_for_series(timeline, noise.priors())]
    series = f"\nIts series are {json.dumps(problem.data.series)}." * bool(timeline.series)
    blocks = StanBlocks(
        f"Written by bnode export --plain. Edit it as you like.{series}",
        functions(timeline.names),
        [item for item, _ in data],
        [*parameters, *noise.parameters()],
        [*noise.declared(), timeline.declared("path"), *timeline.for_each_series(noise.solved())],
        ["// Priors", *_priors(timeline), *process, "", "// Likelihood", *_likelihood(timeline, columns)],
        _generated(timeline, columns, noise.continued() if horizon else []),
        prepared,
    )
    return StanProgram.of(linked(blocks, __package__), {item.name: value for item, value in data})


def plain_values(problem: Problem, tuned: Mapping[str, Floats]) -> dict[str, Any]:
    """The plain program's parameters, from those of the tuned program for `problem.plain()`."""
    system, n_series = problem.system, problem.data.n_series
    of, symbols = Names(system).of, Symbols(system, n_series > 1)
    values = {of(name): tuned[symbols.value(name)] for name in system.parameters}
    values |= {of(layer): tuned[symbols.of("w", layer)] for layer in system.weight_priors}
    paths = {of(flow.noise, "raw"): tuned[symbols.of("z", flow.name)].T for flow in system.noisy_flows}
    if system.noisy_states:
        centre, spread = (
            [problem.scales[scale(kind, x).text] for x in system.states] for kind in ("centre", "spread")
        )
        paths["noisy_states"] = (centre + spread * tuned["knots"].T).reshape(n_series, -1, len(system.states))
    return values | {name: x if n_series > 1 else x[0] for name, x in paths.items()}


def _for_series(timeline: Timeline, lines: list[str]) -> list[str]:
    return timeline.for_each_series(lines) if timeline.series and lines else lines


def _declared(timeline: Timeline, name: str) -> Declaration:
    own = name in timeline.system.per_series | timeline.system.column_scales
    return Declaration("real", timeline.names.of(name), note=meaning(name)).within(timeline.by_series * own)


def _constants(timeline: Timeline, others: list[Expression]) -> Data:
    system, problem, of = timeline.system, timeline.problem, timeline.names.of
    priors = [
        x for prior in system.parameters.values() for x in (*prior.arguments, prior.lower, prior.upper) if x
    ]
    used = timeline.read | names(*priors, *others)
    found: Data = [
        (_declared(timeline, name), value) for name, value in problem.known.items() if name in used
    ]
    for network in system.networks:
        for kind, note in zip(SCALES, _SCALE_NOTES, strict=True):
            values = problem.scales[scale(kind, network.name).text]
            found.append(
                (Declaration("vector", of(network.name, kind), (np.size(values),), note=note), values)
            )
    if problem.power != 1:
        found.append(
            (
                Declaration("real", "temperature", lower=0, note="divides the log likelihood"),
                1 / problem.power,
            )
        )
    return found


def _parameters(timeline: Timeline) -> tuple[list[str], list[Declaration]]:
    """Transformed data for any bounds that differ by series, and the named parameters and the weights."""
    system, of, prepared, found = timeline.system, timeline.names.of, [], []
    for name, prior in system.parameters.items():
        item, bounds = _declared(timeline, name), {}
        for side, tree in {"lower": prior.lower, "upper": prior.upper}.items():
            if tree:
                bounds[side] = Scope(timeline.names, given=timeline.given()).of_data(tree).removesuffix(".0")
            if tree and timeline.series and names(tree) & system.column_scales:
                filled = timeline.for_each_series([f"{of(name, side)}[series] = {bounds[side]};"])
                prepared += [str(replace(item, name=of(name, side))), *filled]
                bounds[side] = of(name, side)
        found.append(replace(item, lower=bounds.get("lower"), upper=bounds.get("upper")))
    weights = [
        Declaration("matrix", of(layer), prior.mean.shape) for layer, prior in system.weight_priors.items()
    ]
    return prepared, found + weights


def _priors(timeline: Timeline) -> list[str]:
    system, of = timeline.system, timeline.names.of
    scope = Scope(timeline.names, given=timeline.given())
    shared: list[str] = []
    own: list[str] = []
    for name, prior in system.parameters.items():
        value, arguments = scope.value(name), ", ".join(map(scope.of_data, prior.arguments))
        line = {
            "flat": f"// {of(name)} has a flat prior.",
            "loguniform": f"target += -log({value});  // uniform in its log, between its bounds",
            "laplace": f"{value} ~ double_exponential({arguments});",
        }.get(prior.name, f"{value} ~ {prior.name}({arguments});")
        (own if name in system.per_series and timeline.series else shared).append(line)
    for network in system.networks:
        family, spread = network.layers.prior, network.layers.prior_scale
        for layer in map(of, network.layer_names):
            shared.append(
                {
                    "flat": f"// {layer} has a flat prior.",
                    "p_norm": f"target += -sum(pow(abs({layer} / {spread!r}), {network.layers.p!r}));",
                    "laplace": f"to_vector({layer}) ~ double_exponential(0, {spread!r});",
                }.get(family, f"to_vector({layer}) ~ normal(0, {spread!r});")
            )
    return shared + _for_series(timeline, own)


def _over_rows(timeline: Timeline, count: str, lines: list[str]) -> list[str]:
    return _for_series(timeline, braced(f"for (row in 1:{count})", lines))


def _likelihood(timeline: Timeline, columns: list[Column]) -> list[str]:
    scope, lines = timeline.reading("path"), []
    for column in columns:
        terms = column.likelihood(scope, tempered=timeline.problem.power != 1)
        lines += [*scope.take(), *terms]
    return _over_rows(timeline, "n_times", lines)


def _one_term_a_row(timeline: Timeline, columns: list[Column]) -> bool:
    return len(columns) == 1 and columns[0].complete and not timeline.series


def _count(timeline: Timeline, columns: list[Column]) -> list[str]:
    if _one_term_a_row(timeline, columns):
        return []
    counted = _over_rows(timeline, "n_times", [line for column in columns for line in column.count()])
    return ["int n_terms = 0;  // of the likelihood", *counted]


def _generated(timeline: Timeline, columns: list[Column], continued: list[str]) -> list[str]:
    system, path, simple = (
        timeline.system,
        "whole" if continued else "path",
        _one_term_a_row(timeline, columns),
    )
    scope, shape = timeline.reading(path, stored=True), (*timeline.by_series, timeline.rows)
    declared = [str(Declaration("real", timeline.names.of(name), shape)) for name in system.reported]
    declared += [line for column in columns for line in column.declared()]
    declared.append(f"vector[{'n_times' if simple else 'n_terms'}] log_lik;")
    for name in system.reported:
        scope.value(name)
    lines = scope.take()
    terms: list[str] = []
    for column in columns:
        drawn, scored = column.generated(
            scope, path, "log_lik[row] = {};" if simple else "log_lik[term] = {};\nterm += 1;"
        )
        lines, terms = lines + drawn, terms + scored
    body = _over_rows(
        timeline, timeline.rows, lines + (braced("if (row <= n_times)", terms) if continued else terms)
    )
    if continued:
        body = [timeline.declared("whole"), *_for_series(timeline, continued), *body]
    body = ["int term = 1;"] * (not simple) + body
    return declared + (body if simple and not continued else braced("", body))
