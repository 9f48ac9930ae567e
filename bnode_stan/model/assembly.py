"""From a description to a checked system."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from bnode_stan.errors import InputError
from bnode_stan.model.builder import RESERVED, Builder
from bnode_stan.model.events import add_events
from bnode_stan.model.expressions import ZERO, Call, Expression, Name, Number, call, names, substitute, total
from bnode_stan.model.networks import Network
from bnode_stan.model.neural_ode import add_neural_ode
from bnode_stan.model.observations import observation
from bnode_stan.model.parsing import MAX_DEPTH, parse, parse_distribution, spelling
from bnode_stan.model.process_noise import noise_section, process_noise
from bnode_stan.model.schema import Description
from bnode_stan.model.stages import staged
from bnode_stan.model.system import Event, Flow, System
from bnode_stan.model.weekdays import add_weekdays
from bnode_stan.wording import located, suggestion

MAX_WEIGHTS = 100_000
MAX_STATES = 200
MAX_TERMS = 10_000


def assemble(description: Description) -> System:
    builder = Builder(description)
    _declare(builder, description)
    if description.neural_ode:
        if clash := [
            key for key in ("initial", "flows", "equations", "networks") if getattr(description, key)
        ]:
            raise InputError(f"[neural_ode] is the whole field, so the model cannot also have [{clash[0]}].")
        add_neural_ode(builder, description.neural_ode)
    elif not description.initial:
        raise InputError(
            "The model has no states. Give [initial] with [flows] or [equations], or [neural_ode]."
        )
    _add_networks_and_derived(builder, description)
    _add_dynamics(builder, description)
    _add_observations(builder, description)
    for column in description.weekdays:
        add_weekdays(builder, column)
    section = noise_section(description)
    if section and not builder.flows and not description.neural_ode:
        _log_positive_states(builder)
    noise = process_noise(builder, section) if section else None
    _check_size(builder, sum(count - 1 for count in description.stages.values()))
    system = System(
        builder.constants,
        builder.parameters,
        frozenset(),
        builder.covariates,
        tuple(builder.networks),
        builder.initial,
        builder.equations,
        tuple(builder.flows),
        builder.reported,
        builder.observations,
        noise,
        builder.links,
        tuple(builder.events),
    )
    return staged(replace(system, per_series=_per_series(system, description)), description.stages)


def _declare(builder: Builder, description: Description) -> None:
    fixed = {name: term for name, term in description.parameters.items() if not isinstance(term, str)}
    for name, value in [*description.constants.items(), *fixed.items()]:
        builder.declare(name, "a constant", Name(name))
        builder.constants[name] = value
    free = [name for name in description.parameters if name not in fixed]
    for role, declared in (
        ("a covariate", description.covariates),
        ("a state", description.initial),
        ("a parameter", free),
        ("a derived quantity", description.derived),
    ):
        for name in declared:
            builder.declare(name, role, Name(name))
    for name in free:
        with located(f"the prior of {name}", description.parameters[name]):
            builder.parameters[name] = builder.read_prior(str(description.parameters[name]))
            for tree in builder.parameters[name].arguments:
                builder.refuse(
                    tree, roles=("derived",), reason="but a prior takes only numbers and constants"
                )


def _add_networks_and_derived(builder: Builder, description: Description) -> None:
    """Derived quantities are written out wherever they are used, so they may come in any order."""
    first = len(builder.networks)
    for name, section in description.networks.items():
        builder.declare(name, "a network", None)
        builder.networks.append(Network(name, (), section.outputs, section))
    _check_size(builder)
    for state, tree in builder.reported.items():
        builder.values[spelling(state)] = tree
    trees = {}
    for name, term in description.derived.items():
        with located(f"derived.{name}", term):
            trees[name] = parse(term, builder.scope())
    try:
        order = list(
            TopologicalSorter({n: names(tree) & set(trees) for n, tree in trees.items()}).static_order()
        )
    except CycleError as error:
        raise InputError(f"Derived quantities depend on each other: {' -> '.join(error.args[1])}.") from None
    for name in order:
        builder.values[spelling(name)] = trees[name] = substitute(trees[name], trees)
        if _too_large(trees[name]):
            raise InputError(
                f"Written out, derived.{name} passes {MAX_TERMS:,} terms or {MAX_DEPTH} levels. Simplify it."
            )
    builder.reported |= trees
    for index, (name, section) in enumerate(description.networks.items(), first):
        inputs = []
        for term in section.inputs:
            with located(f"networks.{name}.inputs", term):
                inputs.append(parse(term, builder.scope()))
                builder.refuse(inputs[-1], roles=("network",), reason="but a network cannot read a network")
        builder.networks[index] = replace(builder.networks[index], inputs=tuple(inputs))


def _too_large(tree: Expression) -> bool:
    count, waiting = 0, [(tree, 0)]
    while waiting:
        node, depth = waiting.pop()
        count += 1
        if count > MAX_TERMS or depth > MAX_DEPTH:
            return True
        if isinstance(node, Call):
            waiting += [(argument, depth + 1) for argument in node.arguments]
    return False


def _add_dynamics(builder: Builder, description: Description) -> None:
    derived, builder.reported = builder.reported, {}
    for state, term in description.initial.items():
        with located(f"initial.{state}", term):
            start = parse(term, builder.scope())
            inputs = [
                x for net in builder.networks if names(start) & set(net.output_names) for x in net.inputs
            ]
            for tree in (start, *inputs):
                builder.refuse(tree, roles=("state",), reason="a state. Give both through a parameter")
            builder.add_state(state, start)
    builder.reported |= derived
    for text, term in description.flows.items():
        with located(f'the flow "{text}"', term):
            flow = Flow(*builder.flow_ends(text), parse(term, builder.scope()))
            if flow.name in [known.name for known in builder.flows]:
                raise InputError("that flow is given twice. Add the two rates.")
            builder.flows.append(flow)
    compartments = {end for flow in builder.flows for end in (flow.source, flow.target)}
    for state, term in description.equations.items():
        with located(f"equations.{state}", term):
            if state not in builder.initial:
                raise InputError(f'"{state}" has no initial value. {suggestion(state, builder.initial)}')
            if state in compartments:
                raise InputError(
                    f'"{state}" also has flows. Write this term as a flow, such as "-> {state}".'
                )
            builder.equations[state] = parse(term, builder.scope())
    add_events(builder, description)
    for state, start in builder.initial.items():
        if state not in compartments and state not in builder.equations:
            if not any(state in event.values for event in builder.events):
                raise InputError(
                    f'The state "{state}" has no flow and no equation. Add one, or make it a constant.'
                )
            builder.equations[state] = ZERO
        if state in compartments and isinstance(start, Number) and start.value < 0:
            raise InputError(f'The compartment "{state}" starts at {start.value:g}. It must be 0 or more.')


def _add_observations(builder: Builder, description: Description) -> None:
    def incidence(ends: list[str]) -> Expression:
        """The flow between two compartments, or all that enters one."""
        chosen = [
            flow
            for flow in builder.flows
            if ends
            in ([spelling(str(flow.source)), spelling(str(flow.target))], [spelling(str(flow.target))])
        ]
        if not chosen:
            known = ", ".join(f'"{flow.name}"' for flow in builder.flows) or "none"
            raise InputError(f"incidence({', '.join(ends)}) matches no flow. The model's flows: {known}.")
        return total(Name(flow.incidence) for flow in chosen)

    scope = replace(builder.scope(), lookups={**builder.scope().lookups, "incidence": incidence})
    for column, text in description.observe.items():
        with located(f"observe.{column}", text):
            if column in RESERVED[1:] or column in builder.covariates:
                raise InputError(f'"{column}" cannot be an observed column. Rename it.')
            seen = builder.observations[column] = observation(parse_distribution(text, scope))
            if trials := seen.arguments.get("n"):
                builder.refuse(
                    trials,
                    roles=("parameter", "state", "network"),
                    reason="but a binomial's n comes from constants and covariates. Try poisson or neg_binomial",
                )
                if names(trials) & {flow.incidence for flow in builder.flows}:
                    raise InputError("a binomial's n cannot be an incidence. Try poisson or neg_binomial.")
            for role in ("sd", "phi", "df"):
                if isinstance(tree := seen.arguments.get(role), Number) and tree.value <= 0:
                    raise InputError(f"its {role} must be above 0.")
            match seen.arguments:
                case {"p": Number(p), "phi": _} if not 0 <= p <= 1:
                    raise InputError("its p must lie between 0 and 1. Write beta_binomial(n, p, phi).")


def _log_positive_states(builder: Builder) -> None:
    """Put noise on the log of each state that its data show to be positive, so that it stays so."""
    positive = [
        state
        for state, start in builder.initial.items()
        if not any(
            isinstance(value, Number) and value.value <= 0
            for value in (start, *(event.values.get(state) for event in builder.events))
        )
        and any(
            (seen.counts or seen.family == "lognormal") and seen.centre == Name(state)
            for seen in builder.observations.values()
        )
    ]
    starts, builder.initial = builder.initial, {}
    for state, start in starts.items():
        builder.add_state(state, start, "log" if state in positive else None)
    natural = {state: builder.reported[state] for state in positive}
    builder.equations = {
        solved: substitute(builder.equations[state], natural) / natural.get(state, Number(1))
        for solved, state in zip(builder.initial, starts, strict=True)
    }
    solved_as = dict(zip(starts, builder.initial, strict=True))
    builder.events = [
        Event(
            event.times,
            {
                solved_as[state]: substitute(call("log", tree) if state in positive else tree, natural)
                for state, tree in event.values.items()
            },
        )
        for event in builder.events
    ]
    builder.reported = {name: substitute(tree, natural) for name, tree in builder.reported.items()}
    builder.networks = [
        replace(network, inputs=tuple(substitute(tree, natural) for tree in network.inputs))
        for network in builder.networks
    ]
    builder.observations = {
        column: seen.substituted(natural) for column, seen in builder.observations.items()
    }


def _check_size(builder: Builder, later_stages: int = 0) -> None:
    if (states := len(builder.initial) + later_stages) > MAX_STATES:
        raise InputError(f"The model has {states} states; the limit is {MAX_STATES}.")
    weights = sum(rows * columns for network in builder.networks for rows, columns in network.shapes)
    if weights > MAX_WEIGHTS:
        raise InputError(f"The networks have {weights:,} weights; the limit is {MAX_WEIGHTS:,}. Shrink them.")


def _per_series(system: System, description: Description) -> frozenset[str]:
    """Those asked for, those that only set starting values, and those whose prior differs by series."""
    for name in description.per_series:
        if name not in system.parameters and name not in system.constants:
            raise InputError(f'per_series names "{name}". {suggestion(name, system.parameters)}')
    noise = [system.noise.timescale, *system.noise.sizes.values()] if system.noise else []
    if shared := names(*noise) & set(description.per_series):
        raise InputError(f"per_series names {min(shared)}, but all series share their process noise's size.")
    later = system.mentioned(*noise, *system.rates, *system.jumps)
    starting = system.mentioned(*system.initial.values()) - later
    return frozenset(
        name
        for name, prior in system.parameters.items()
        if name in description.per_series
        or name in starting
        or names(*prior.arguments) & system.column_scales
    )
