"""The functions of a plain program: the networks, the right-hand side, and the events."""

from collections.abc import Mapping
from dataclasses import dataclass

from bnode_stan.engines.blocks import braced
from bnode_stan.model.expressions import Expression, Name, total
from bnode_stan.model.networks import Network
from bnode_stan.model.system import TIME_NAME, Event
from bnode_stan.program.plain.names import Names
from bnode_stan.program.plain.scope import SCALES, Scope, network_arguments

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
        declared = ["real t", "vector state", *(f"real {self.names.of(name)}" for name in self._read)]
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
    for flow in system.flows:
        noisy = any(flow.noise == other.noise for other in system.noisy_flows)
        rate = f"{scope.text(flow.rate, 2)} * exp({names.of(flow.noise)})" if noisy else scope.text(flow.rate)
        scope.define(flow.name, rate)
    changes = []
    for state in system.states:
        change = total(Name(flow.name) for flow in system.flows if flow.target == state)
        for flow in (flow for flow in system.flows if flow.source == state):
            change -= Name(flow.name)
        scope.define(f"d{state}/dt", scope.text(system.equations.get(state, change)))
        changes.append(Name(f"d{state}/dt"))
    returned = scope.vector([*changes, *(Name(flow.name) for flow in system.counted_flows)])
    counted = ", ".join(names.of(flow.name) for flow in system.counted_flows)
    order = ", ".join(map(names.of, system.states)) + f", and then the running total of {counted}" * bool(
        counted
    )
    return [
        f"// The right-hand side of the ODE. Its states are {order}.",
        *rhs(names).definition([*scope.lines, f"return {returned};"]),
    ]


def _event(function: Function, event: Event) -> list[str]:
    system, scope = function.names.system, Scope(function.names, "state")
    after = {state: f"state[{place}]" for place, state in enumerate(system.states, 1)}
    for state, tree in event.values.items():
        scope.define(new := f"{state}: after", scope.text(tree))
        if state in system.flowing:  # it may be emptied, to within rounding
            overdrawn = f"if (!({scope.value(new)} >= -1e-9 * abs({after[state]})))"
            scope.lines += braced(overdrawn, ['reject("an event makes a compartment negative");'])
        after[state] = f"fmax({scope.value(new)}, 0)" if state in system.flowing else scope.value(new)
    totals = [f"state[{len(after) + number}]" for number in range(1, len(system.counted_flows) + 1)]
    return [
        "// The states just after an event, from those just before it.",
        *function.definition([*scope.lines, f"return [{', '.join([*after.values(), *totals])}]';"]),
    ]
