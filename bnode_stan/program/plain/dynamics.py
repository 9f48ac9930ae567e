"""The functions of a plain program: the networks, the right-hand side, and the events."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

from bnode_stan.engines.blocks import braced
from bnode_stan.model.expressions import Expression, Name, Shape, call, total
from bnode_stan.model.networks import Network
from bnode_stan.model.system import TIME_NAME, Event
from bnode_stan.program.plain.names import Names
from bnode_stan.program.plain.scope import SCALES, Scope, network_arguments, solved_names
from bnode_stan.program.plain.shapes import Shapes

_ACTIVATIONS = {
    "tanh": "tanh({})",
    "sigmoid": "inv_logit({})",
    "relu": "fmax({}, 0)",
    "softplus": "log1p_exp({})",
}


@dataclass(frozen=True)
class Function:
    """A function of the time, the states, and then of all else that its `trees` read, and of any process `noises`."""

    names: Names
    name: str
    trees: list[Expression]
    noises: tuple[str, ...] = ()

    @property
    def _read(self) -> list[str]:
        system = self.names.system
        outputs = {name for network in system.networks for name in network.output_names}
        used = system.mentioned(*self.trees) - {TIME_NAME, *system.initial, *outputs}
        return [
            *(name for name in system.parameters if name in used),
            *sorted(used - set(system.parameters)),
            *self.noises,
        ]

    @property
    def _weights(self) -> dict[str, str]:
        networks = self.names.system.networks_in(*self.trees)
        return {
            name: kind
            for network in networks
            for name, kind in network_arguments(self.names, network).items()
        }

    def definition(self, body: list[str]) -> list[str]:
        shapes = Shapes(self.names.system.groups)
        items = [shapes.declared(self.names.of(name), shapes.groups.shape(name)) for name in self._read]
        declared = ["real t", "vector state", *(f"{item.kind} {item.name}" for item in items)]
        declared += [f"{kind} {name}" for name, kind in self._weights.items()]
        return braced(f"vector {self.name}({', '.join(declared)})", body)

    def passed(self, given: Mapping[str, str]) -> list[str]:
        """The arguments after the time and the states."""
        return [*(given.get(name) or self.names.of(name) for name in self._read), *self._weights]


def rhs(names: Names) -> Function:
    return Function(names, "rhs", names.system.rates, tuple(flow.noise for flow in names.system.noisy_flows))


def events(names: Names) -> list[Function]:
    return [
        Function(names, names.of(f"after(event{number})"), list(event.values.values()))
        for number, event in enumerate(names.system.events, 1)
    ]


def functions(names: Names) -> list[str]:
    system = names.system
    each = [_network(names, network) for network in system.networks]
    each.append(_rhs(names))
    each += [_event(function, event) for function, event in zip(events(names), system.events, strict=True)]
    return [line for lines in each for line in ("", *lines)][1:]


def _network(names: Names, network: Network) -> list[str]:
    layers, scaled = [f"layer{n}" for n in range(1, len(network.shapes) + 1)], network.layers.scaled
    declared = [
        "vector inputs",
        *(f"matrix {layer}" for layer in layers),
        *(f"vector {kind}" for kind in SCALES),
    ]
    body = [f"vector[{len(network.inputs)}] units0 = (inputs - centres) ./ spreads;"]
    for number, (layer, (units, columns)) in enumerate(zip(layers, network.shapes, strict=True)):
        root = f" / sqrt({columns - 1})" * (scaled and columns > 2)
        value = f"{layer} * append_row(units{number}{root}, 1)"
        hidden = (
            f"vector[{units}] units{number + 1} = {_ACTIVATIONS[network.layers.activation].format(value)};"
        )
        body.append(f"return gains .* ({value});" if layer == layers[-1] else hidden)
    return [
        "// A neural network. Each layer has a row for each of its units, with the biases in the last column.",
        *braced(f"vector {names.of(network.name, 'network')}({', '.join(declared)})", body),
    ]


def _rhs(names: Names) -> list[str]:
    system, scope = names.system, Scope(names, "state")
    for state in filter(system.mentioned(*system.rates).__contains__, system.states):
        scope.value(state)
    noises = {flow.noise for flow in system.noisy_flows}
    for flow in system.flows:
        rate = flow.rate * call("exp", Name(flow.noise)) if flow.noise in noises else flow.rate
        scope.define(flow.name, scope.filled(rate, flow.groups), flow.groups)
    changes = []
    for state in system.states:
        change = total(x.entering(Name(x.name), scope.groups) for x in system.flows if x.target == state)
        for flow in (flow for flow in system.flows if flow.source == state):
            change -= flow.leaving(Name(flow.name), scope.groups)
        shape = system.groups.shape(state)
        changes.append(
            scope.define(f"d{state}/dt", scope.filled(system.equations.get(state, change), shape), shape)
        )
    returned = scope.stacked([*changes, *(Name(flow.name) for flow in system.counted_flows)])
    counted = ", ".join(names.of(flow.name) for flow in system.counted_flows)
    order = ", ".join(map(names.of, system.states)) + f", and the running total of {counted}" * bool(counted)
    comment = textwrap.wrap(f"The right-hand side of the ODE. Its states are {order}.", 105)
    return [
        *(f"// {line}" for line in comment),
        *rhs(names).definition([*scope.lines, f"return {returned};"]),
    ]


def _event(function: Function, event: Event) -> list[str]:
    system, scope = function.names.system, Scope(function.names, "state")
    after = {name: scope.part("state", name) for name in solved_names(system)}
    for state, tree in event.values.items():
        shape = system.groups.shape(state)
        new = scope.shapes.flat(
            scope.text(scope.define(f"{state}: after", scope.filled(tree, shape), shape)), shape
        )
        if state in system.flowing:  # it may be emptied, to within rounding
            left = f"{new} + 1e-9 * abs({after[state]})"
            scope.lines += refusal([(left, shape)], "an event makes a compartment negative")
            new = f"({new} + abs({new})) / 2"
        after[state] = new
    returned = scope.shapes.stacked((text, system.groups.shape(name)[:1]) for name, text in after.items())
    return [
        "// The states just after an event, from those just before it.",
        *function.definition([*scope.lines, f"return {returned};"]),
    ]


def refusal(amounts: list[tuple[str, Shape]], reason: str = "a compartment is negative") -> list[str]:
    """Lines that reject the draw if any of the amounts, which are numbers or vectors, is negative."""
    rejection = [f'reject("{reason}");']
    if not any(shape for _, shape in amounts):
        return braced(f"if ({' || '.join(f'{x} < 0' for x, _ in amounts)})", rejection) * bool(amounts)
    each = [f"min({x})" if shape else x for x, shape in amounts]
    lowest = f"min([{', '.join(each)}])" if len(each) > 1 else each[0]
    return braced("", [f"real lowest = {lowest};", *braced("if (lowest < 0)", rejection)])
