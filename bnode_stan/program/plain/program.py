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
from bnode_stan.program.plain.shapes import Shapes
from bnode_stan.program.plain.timeline import Data, Timeline
from bnode_stan.program.variables import ParameterLayout

_SCALE_NOTES = ("the network reads (input - centre) / spread", "", "and its outputs are multiplied by these")


def plain_program(problem: Problem, horizon: int = 0) -> StanProgram:
    """For a problem with an adaptive solver. With a `horizon`, the generated quantities hold a forecast."""
    system = problem.system.grouped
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
    labels = {"series": problem.data.series} if timeline.series else {}
    heading = [
        f"The labels of {timeline.names.of(name) if name in system.groups.labels else name} are {json.dumps(own)}."
        for name, own in (labels | system.groups.labels).items()
    ]
    if any(len(shape) > 2 for shape in system.groups.shapes.values()):
        heading.append(
            "With three groups or more, the last gives the columns, and down the rows the first changes fastest."
        )
    blocks = StanBlocks(
        "\n".join(["Written by bnode export --plain. Edit it as you like.", *heading]),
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
    system, n_series, layout = problem.system.grouped, problem.data.n_series, ParameterLayout(problem)
    of, symbols, cells = Names(system).of, layout.symbols, layout.named(tuned)
    values = {of(name): Shapes(system.groups).gathered(name, cells) for name in system.parameters}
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
    groups = timeline.system.groups
    item = Shapes(groups).declared(timeline.names.of(name), groups.shape(name), meaning(name))
    return item.within(timeline.by_series * own)


def _constants(timeline: Timeline, others: list[Expression]) -> Data:
    system, problem, of = timeline.system, timeline.problem, timeline.names.of
    priors = [
        x for prior in system.parameters.values() for x in (*prior.arguments, prior.lower, prior.upper) if x
    ]
    used = timeline.read | names(*priors, *others)
    order = {cell: place for place, cell in enumerate(problem.known)}
    known = {order[first]: name for name in used if (first := system.groups.cells(name)[0]) in order}
    found: Data = [
        (_declared(timeline, name), Shapes(system.groups).gathered(name, problem.known))
        for _, name in sorted(known.items())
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
                text = Scope(timeline.names, given=timeline.given()).of_data(tree, system.groups.shape(name))
                bounds[side] = text.removesuffix(".0")
            if tree and timeline.series and names(tree) & system.column_scales:
                shape = system.groups.shape(name)
                text = Shapes(system.groups).cast(text, shape if system.groups.of(tree) else (), shape)
                filled = timeline.for_each_series([f"{of(name, side)}[series] = {text};"])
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
        shape, flat = system.groups.shape(name), scope.shapes.flat
        value = flat(scope.value(name), shape)
        arguments = ", ".join(
            flat(scope.of_data(x, shape), shape * bool(system.groups.of(x))) for x in prior.arguments
        )
        logs = f"sum(log({value}))" if shape else f"log({value})"
        line = {
            "flat": f"// {of(name)} has a flat prior.",
            "loguniform": f"target += -{logs};  // uniform in its log, between its bounds",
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
    scope, tempered = timeline.reading("path"), timeline.problem.power != 1
    lines = [line for column in columns for line in column.likelihood(scope, tempered)]
    return _over_rows(timeline, "n_times", lines)


def _one_term_a_row(timeline: Timeline, columns: list[Column]) -> bool:
    return len(columns) == 1 and columns[0].one_term_a_row and not timeline.series


def _count(timeline: Timeline, columns: list[Column]) -> list[str]:
    if _one_term_a_row(timeline, columns):
        return []
    counted = _over_rows(timeline, "n_times", [line for column in columns for line in column.count()])
    return ["int n_terms = 0;  // of the likelihood", *counted]


def _generated(timeline: Timeline, columns: list[Column], continued: list[str]) -> list[str]:
    system, path = timeline.system, "whole" if continued else "path"
    scope, simple = timeline.reading(path, stored=True), _one_term_a_row(timeline, columns)
    items = [
        scope.shapes.declared(timeline.names.of(name), system.groups.shape(name)) for name in system.reported
    ]
    declared = [str(item.within((*timeline.by_series, timeline.rows))) for item in items]

    def store(term: str) -> list[str]:
        return [f"log_lik[row] = {term};"] if simple else [f"log_lik[term] = {term};", "term += 1;"]

    declared += [line for column in columns for line in column.declared()]
    declared.append(f"vector[{'n_times' if simple else 'n_terms'}] log_lik;")
    for name in system.reported:
        scope.value(name)
    lines = scope.take()
    terms: list[str] = []
    for column in columns:
        drawn, scored = column.generated(scope, path, store)
        lines, terms = lines + drawn, terms + scored
    body = _over_rows(
        timeline, timeline.rows, lines + (braced("if (row <= n_times)", terms) if continued else terms)
    )
    if continued:
        body = [timeline.declared("whole"), *_for_series(timeline, continued), *body]
    body = ["int term = 1;"] * (not simple) + body
    return declared + (body if simple and not continued else braced("", body))
