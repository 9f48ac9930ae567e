"""What can be read off a system's equations: infections, hazards, derivatives and linear terms."""

from dataclasses import dataclass

from bnode_stan.model.expressions import (
    ONE,
    ZERO,
    Expression,
    Name,
    call,
    coefficient,
    names,
    substitute,
    total,
    vanishes_with,
)
from bnode_stan.model.networks import Network
from bnode_stan.model.system import Flow, System


def is_infection(system: System, flow: Flow) -> bool:
    """Whether the flow is in proportion to its source, and driven by another state."""
    drivers = names(flow.rate) & set(system.states) - {flow.source}
    return bool(flow.source and drivers and vanishes_with(flow.rate, flow.source))


def hazard(flow: Flow) -> Expression:
    """The rate for each member of the source, if the flow is in proportion to it, or else the whole rate."""
    each = (
        coefficient(flow.rate, flow.source) if flow.source and vanishes_with(flow.rate, flow.source) else None
    )
    return each or flow.rate


@dataclass(frozen=True)
class LinearUse:
    """An equation that reads: state' = offset + factor * output."""

    state: str
    factor: Expression
    offset: Expression


def linear_use(system: System, network: Network, output: str) -> LinearUse | None:
    for state, tree in system.equations.items():
        factor = coefficient(tree, output)
        if factor not in (None, ZERO) and names(tree) & set(network.output_names) == {output}:
            assert factor is not None
            return LinearUse(state, factor, substitute(tree, {output: ZERO}))
    return None


def linear_uses(system: System, network: Network) -> list[LinearUse]:
    return [use for output in network.output_names if (use := linear_use(system, network, output))]


def whitened_network(system: System) -> Network | None:
    """The first network whose every output is a linear term of an equation on segments.

    With events there is none, as the regression that whitens a layer would take each jump for the network's work.
    """
    for network in system.networks if system.noisy_states and not system.events else ():
        linear = all(linear_use(system, network, output) for output in network.output_names)
        if linear and network.layers.hidden and network not in system.networks_in(*system.initial.values()):
            return network
    return None


def shares_factorisation(system: System, network: Network) -> bool:
    """Default scales give every state the same ratio of gain to noise, so one factorisation can serve all."""
    return network.layers.scaled and all(use.factor == ONE for use in linear_uses(system, network))


def realised(system: System, flow: Flow) -> Expression:
    """A flow's rate, with the process noise that it took."""
    noisy = system.noise and flow.written in system.noise.sizes
    return flow.rate * call("exp", Name(flow.noise)) if noisy else flow.rate


def change(system: System, state: str) -> Expression:
    """The time derivative of one of the user's states, in its own units."""

    def solved(name: str) -> Expression:
        if name in system.equations:
            return system.equations[name]
        entering = total(realised(system, flow) for flow in system.flows if flow.target == name)
        return entering - total(realised(system, flow) for flow in system.flows if flow.source == name)

    for name, (link, natural) in system.links.items():
        if natural == state:
            x = system.reported[state]
            return (x if link == "log" else x - x * x) * solved(name)
    if state in system.states:
        return solved(state)
    # It is the sum of its stages or, as the last state under zero_sum, what the others leave.
    left = [solved(name) * (coefficient(system.reported[state], name) or 0) for name in system.states]
    return total(left)
