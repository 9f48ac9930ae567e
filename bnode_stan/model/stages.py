"""Erlang stages: a compartment written out as a chain, with the same mean stay."""

from collections.abc import Mapping
from dataclasses import replace

from bnode_stan.errors import InputError
from bnode_stan.model.expressions import ONE, ZERO, Call, Expression, Name, call, substitute, total
from bnode_stan.model.groups import Groups
from bnode_stan.model.system import Event, Flow, System
from bnode_stan.wording import located, suggestion


def staged(system: System, counts: Mapping[str, int]) -> System:
    """The system with that many stages in each named compartment, whose name then stands for their sum.

    People start in the first stage and enter there. Each way out moves them along the chain at `count` times its
    rate for each member, and takes them out of the last stage. So the mean stay and each way's share are kept.
    """
    for state, count in counts.items():
        with located(f"stages.{state}", count):
            if state not in system.compartments:
                raise InputError(f'"{state}" is no compartment. {suggestion(state, system.compartments)}')
            if state not in [flow.source for flow in system.flows]:
                raise InputError(f'nothing flows out of "{state}", so it has no stay to divide.')
    stages = {x: [f"stage({x}, {i + 1})" for i in range(count)] for x, count in counts.items() if count > 1}
    if not stages:
        return system
    groups = system.groups.copy()
    for state, chain in stages.items():
        for stage in chain:
            groups.add(stage, groups.shape(state))
    sums = {state: total(map(Name, chain)) for state, chain in stages.items()}

    def summed(trees: Mapping[str, Expression]) -> dict[str, Expression]:
        return {name: substitute(tree, sums) for name, tree in trees.items()}

    links = [link for flow in system.flows for link in _links(flow, stages, groups)]
    for link in links:
        groups.add(link.incidence, link.groups)
    return replace(
        system,
        initial={
            stage: ZERO if later else start
            for state, start in system.initial.items()
            for later, stage in enumerate(stages.get(state, [state]))
        },
        flows=tuple(replace(link, rate=substitute(link.rate, sums)) for link in links),
        equations=summed(system.equations),
        reported=summed(system.reported),
        networks=tuple(
            replace(network, inputs=tuple(substitute(tree, sums) for tree in network.inputs))
            for network in system.networks
        ),
        observations={column: seen.substituted(sums) for column, seen in system.observations.items()},
        events=tuple(Event(e.times, summed(_shared_out(e.values, stages))) for e in system.events),
        stages=stages,
        groups=groups,
        _unstaged=system,
    )


def _links(flow: Flow, stages: Mapping[str, list[str]], groups: Groups) -> list[Flow]:
    """The flows that take this one's place. The last, which reaches its target, keeps its name."""
    target = stages[flow.target][0] if flow.target and flow.target in stages else flow.target
    if not flow.source or flow.source not in stages:
        return [replace(flow, target=target, part_of=flow.name)]

    def members(state: str) -> Expression:
        return groups.picked(Name(state), dict(flow.source_at))

    chain, each = stages[flow.source], _per_member(flow.rate, members(flow.source))
    if each is None:
        raise InputError(
            f'"{flow.source}" has stages, so the flow "{flow.name}" must have {flow.source} as a factor, '
            f'as in "rate * {flow.source}". Rewrite the flow, or leave out the stages.'
        )
    link = replace(flow, part_of=flow.name)
    if flow.source == flow.target:  # People who age keep their stage.
        return [
            replace(link, source=x, target=x, rate=each * members(x), within=x != chain[-1]) for x in chain
        ]
    inner = replace(link, within=True, target_at=flow.source_at, shift="")
    return [
        replace(
            link if onward == target else inner, source=x, target=onward, rate=each * len(chain) * members(x)
        )
        for x, onward in zip(chain, [*chain[1:], target], strict=True)
    ]


def _shared_out(values: Mapping[str, Expression], stages: Mapping[str, list[str]]) -> dict[str, Expression]:
    """An event's values for each stage. A gain enters the first, and a loss is taken from all in proportion."""
    found = {state: value for state, value in values.items() if state not in stages}
    for state in (state for state in values if state in stages):
        change = values[state] - Name(state)
        # Unlike Stan's fmax, these pass a NaN on.
        gain, loss = (call("abs", change) + change) / 2, (call("abs", change) - change) / 2
        kept = ONE - loss / (Name(state) + 1e-100)
        found |= {stage: Name(stage) * kept for stage in stages[state]}
        found[stages[state][0]] += gain
    return found


def _per_member(rate: Expression, state: Expression) -> Expression | None:
    """The rate with one factor of the state taken out, or None if it has none."""
    if rate == state or not isinstance(rate, Call):
        return ONE if rate == state else ZERO if rate == ZERO else None
    parts = [_per_member(argument, state) for argument in rate.arguments]
    if rate.function in ("+", "-", "negate") and all(parts):
        return call(rate.function, *filter(None, parts))
    if rate.function in ("*", "/") and parts[0]:
        return call(rate.function, parts[0], rate.arguments[1])
    if rate.function == "*" and parts[1]:
        return rate.arguments[0] * parts[1]
    return None
