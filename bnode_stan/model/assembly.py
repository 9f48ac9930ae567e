"""From a description to a checked system."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter

import numpy as np

from bnode_stan.data.frame import cell_name
from bnode_stan.errors import InputError
from bnode_stan.model.builder import RESERVED, Builder
from bnode_stan.model.declarations import without_brackets
from bnode_stan.model.delays import FILTERS, with_filters
from bnode_stan.model.events import add_events
from bnode_stan.model.expressions import (
    ZERO,
    Call,
    Expression,
    Name,
    Number,
    call,
    names,
    paired_total,
    substitute,
)
from bnode_stan.model.flows import add_flow, incidence
from bnode_stan.model.groups import Groups, in_words, is_matrix, matrices_in, placed
from bnode_stan.model.networks import Network
from bnode_stan.model.neural_ode import add_neural_ode
from bnode_stan.model.observations import Observation, observation
from bnode_stan.model.parsing import MAX_DEPTH, names_read, parse, parse_distribution, spelling
from bnode_stan.model.process_noise import noise_section, process_noise
from bnode_stan.model.schema import Description, NetworkSection, Term
from bnode_stan.model.stages import staged
from bnode_stan.model.system import Event, System, observed
from bnode_stan.model.weekdays import add_weekdays
from bnode_stan.wording import located, suggestion

MAX_WEIGHTS = 100_000
MAX_STATES = 200
MAX_STATE_CELLS = 5_000
MAX_TERMS = 10_000


def assemble(description: Description) -> System:
    description, groups = without_brackets(description)
    builder = Builder(description, groups)
    _declare(builder, description)
    if description.neural_ode:
        if clash := [
            key
            for key in ("initial", "flows", "equations", "networks", "groups")
            if getattr(description, key)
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
    if section and groups and not builder.flows:
        if description.process_noise is not None:
            raise InputError(
                "With groups, process noise acts only on flows. Write [flows], or leave the noise out."
            )
        section = None
    if section and not builder.flows and not description.neural_ode:
        _log_positive_states(builder)
    noise = process_noise(builder, section) if section else None
    _check_size(builder, description.stages)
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
        groups=groups,
        derived=frozenset(description.derived),
    )
    system = replace(system, per_series=_per_series(system, description))
    _check_matrices(system)
    return with_filters(staged(system, description.stages))


def _declare(builder: Builder, description: Description) -> None:
    groups = builder.groups
    for group in groups.labels:
        if group in description.observe:
            raise InputError(f'"{group}" names both a group and an observed column. Rename one.')
        builder.declare(group, "a group", None)
    fixed = {name: term for name, term in description.parameters.items() if not isinstance(term, str)}
    for name, value in [*description.constants.items(), *fixed.items()]:
        builder.declare(name, "a constant", Name(name))
        if np.ndim(value) and not groups.shape(name):
            raise InputError(f'The constant "{name}" is a list, so it needs a group, as in "{name}[age]".')
        numbers = np.broadcast_to(value, groups.sizes(groups.shape(name))).ravel().tolist()
        builder.constants |= dict(zip(groups.cells(name), numbers, strict=True))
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
            builder.parameters[name] = builder.read_prior(str(description.parameters[name]), name)
            for tree in builder.parameters[name].arguments:
                builder.refuse(
                    tree, roles=("derived",), reason="but a prior takes only numbers and constants"
                )


def _add_networks_and_derived(builder: Builder, description: Description) -> None:
    """Derived quantities are written out wherever they are used, so they may come in any order."""
    first, groups = len(builder.networks), builder.groups
    for name, section in description.networks.items():
        builder.declare(name, "a network", None)
        builder.networks.append(_network(name, section, groups))
    _check_size(builder, {})
    for state, tree in builder.reported.items():
        builder.values[spelling(state)] = tree
    spelt, needs, trees = {spelling(name): name for name in description.derived}, {}, {}
    for name, term in description.derived.items():
        with located(f"derived.{name}", term):
            needs[name] = [spelt[word] for word in sorted(names_read(term, builder.scope())) if word in spelt]
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise InputError(f"Derived quantities depend on each other: {' -> '.join(error.args[1])}.") from None
    for name in order:
        with located(f"derived.{name}", description.derived[name]):
            tree = parse(description.derived[name], builder.scope())
            if _too_large(tree):
                raise InputError(
                    f"written out, it passes {MAX_TERMS:,} terms or {MAX_DEPTH} levels. Simplify it."
                )
            # With no brackets, it takes the groups of its expression.
            shape = groups.shape(name) or groups.of(tree)
            groups.check_within(tree, shape, name)
            if is_matrix(shape) and not groups.of(tree):
                raise InputError("it is one number and no matrix. Leave out the brackets.")
        groups.add(name, shape)
        builder.values[spelling(name)] = trees[name] = groups.spread(tree, shape)
    builder.reported |= {
        name: trees[name] for name in description.derived if not is_matrix(groups.shape(name))
    }
    for index, (name, section) in enumerate(description.networks.items(), first):
        inputs, labels = [], []
        for term in section.inputs:
            with located(f"networks.{name}.inputs", term):
                tree = parse(term, builder.scope())
                builder.refuse(tree, roles=("network",), reason="but a network cannot read a network")
                # The network reads every label of a group that it is not shared over.
                whole = tuple(dict.fromkeys(x for x in groups.of(tree) if x not in groups.shape(name)))
                groups.check_within(tree, (*groups.shape(name), *whole), name)
                inputs += [groups.picked(tree, at) for at in groups.places(whole)]
                labels += [cell_name(str(term), at) for at in groups.combinations(whole)]
        builder.networks[index] = replace(
            builder.networks[index], inputs=tuple(inputs), input_labels=tuple(labels)
        )


def _network(name: str, section: NetworkSection, groups: Groups) -> Network:
    """With no inputs yet. Its outputs have the groups that it is shared over, or the one that they stand for."""
    if isinstance(section.outputs, int):
        network = Network(name, (), section.outputs, section)
        for index, output in enumerate(network.output_names if groups.shape(name) else ()):
            groups.add(output, groups.shape(name), [f"{cell}[{index}]" for cell in groups.cells(name)])
        return network
    with located(f"networks.{name}.outputs", section.outputs):
        if section.outputs not in groups.labels:
            raise InputError(f"it is a number, or a group. {suggestion(section.outputs, groups.labels)}")
        if groups.shape(name):
            raise InputError("a network that is shared over groups has a plain number of outputs.")
    numbered = Network(name, (), len(groups.labels[section.outputs]), section)
    network = replace(numbered, output_group=section.outputs)
    groups.add(network.output_names[0], (section.outputs,), numbered.output_names)
    return network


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
            start = _start(builder, state, term)
            inputs = [
                x for net in builder.networks if names(start) & set(net.output_names) for x in net.inputs
            ]
            for tree in (start, *inputs):
                builder.refuse(tree, roles=("state",), reason="a state. Give both through a parameter")
            builder.add_state(state, start)
    builder.reported |= derived
    for text, term in description.flows.items():
        with located(f'the flow "{text}"', term):
            add_flow(builder, text, term)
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
            builder.groups.check_within(builder.equations[state], builder.groups.shape(state), state)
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


def _start(builder: Builder, state: str, term: Term | list[Term]) -> Expression:
    """A list has a term for each label of the state's first group."""
    groups, shape = builder.groups, builder.groups.shape(state)
    trees = [parse(part, builder.scope()) for part in (term if isinstance(term, list) else [term])]
    for tree in trees:
        groups.check_within(tree, shape, state)
    if not isinstance(term, list):
        return trees[0]
    places = groups.places(shape[:1])
    if not shape or len(trees) != len(places):
        raise InputError(
            f"a list has a value for each label, and {state} has {in_words(shape)}: {len(places)}."
        )
    return paired_total([placed(groups.picked(tree, at), at) for tree, at in zip(trees, places, strict=True)])


def _add_observations(builder: Builder, description: Description) -> None:
    scope = builder.scope()
    scope = replace(scope, lookups={**scope.lookups, "incidence": partial(incidence, builder)}, forms=FILTERS)
    for column, text in description.observe.items():
        with located(f"observe.{column}", text):
            if column in RESERVED[1:] or column in builder.covariates:
                raise InputError(f'"{column}" cannot be an observed column. Rename it.')
            seen = builder.observations[column] = observation(parse_distribution(text, scope))
            for tree in seen.written.values():
                builder.groups.check_within(tree, builder.groups.shape(observed(column)), column)
            if seen.is_shares:
                builder.observations[column] = _as_shares(seen, builder.groups, column)
            if trials := seen.arguments.get("n"):
                builder.refuse(
                    trials,
                    roles=("parameter", "state", "network"),
                    reason="but a binomial's n comes from constants and covariates. Try poisson or neg_binomial",
                )
                if names(trials) & {flow.incidence for flow in builder.flows}:
                    raise InputError("a binomial's n cannot be an incidence. Try poisson or neg_binomial.")
            for role in ("sd", "phi", "df"):
                if isinstance(given := seen.arguments.get(role), Number) and given.value <= 0:
                    raise InputError(f"its {role} must be above 0.")
            match seen.arguments:
                case {"p": Number(p), "phi": _} if not 0 <= p <= 1:
                    raise InputError("its p must lie between 0 and 1. Write beta_binomial(n, p, phi).")


def _as_shares(seen: Observation, groups: Groups, column: str) -> Observation:
    """With weights that add up to 1 over the column's last group."""
    shape, weights = groups.shape(observed(column)), seen.written["weights"]
    if not shape:
        raise InputError(
            f'{seen.family} shares counts out over a group. Give it one, as in "{column}[strain]".'
        )
    if shape[-1] not in groups.of(weights):
        raise InputError(f"its weights must differ over {shape[-1]}, the last of the column's groups.")
    if shape[-1] in groups.of(seen.written.get("phi", ZERO)):
        raise InputError(f"its phi must be the same for all of {shape[-1]}.")
    weights += 1e-100  # which gives even shares where there is nobody yet
    return replace(seen, written=seen.written | {"weights": weights / groups.summed(weights, shape[-1:])})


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


def _check_matrices(system: System) -> None:
    """One matrix multiplies the values of all times and series at once, so it must be the same for all of them."""
    trees = [
        *system.initial.values(),
        *system.reported.values(),
        *system.rates,
        *system.jumps,
        *system.observing,
    ]
    trees += [tree for network in system.networks for tree in network.inputs]
    trees += [tree for prior in system.parameters.values() for tree in prior.arguments]
    matrices = [name for name in system.parameters if is_matrix(system.groups.shape(name))]
    if varying := names(*matrices_in(*trees), *map(Name, matrices)) & set(
        system.dimensions(several_series=True)
    ):
        raise InputError(
            f'A matrix is computed from "{min(varying)}", which varies over time or by series. '
            "That may only multiply whole matrices, as in (home + open * school) @ I."
        )


def _check_size(builder: Builder, stages: Mapping[str, int]) -> None:
    if (states := sum(stages.get(state, 1) for state in builder.initial)) > MAX_STATES:
        raise InputError(f"The model has {states} states; the limit is {MAX_STATES}.")
    cells = sum(stages.get(state, 1) * len(builder.groups.cells(state)) for state in builder.initial)
    if cells > MAX_STATE_CELLS:
        raise InputError(
            f"Over their groups, the states have {cells:,} cells; the limit is {MAX_STATE_CELLS:,}."
        )
    weights = sum(rows * columns for network in builder.networks for rows, columns in network.shapes)
    if weights > MAX_WEIGHTS:
        raise InputError(f"The networks have {weights:,} weights; the limit is {MAX_WEIGHTS:,}. Shrink them.")


def _per_series(system: System, description: Description) -> frozenset[str]:
    """Those asked for, those that only set starting values, and those whose prior differs by series."""
    for name in description.per_series:
        if name not in system.parameters and system.groups.cells(name)[0] not in system.constants:
            raise InputError(f'per_series names "{name}". {suggestion(name, system.parameters)}')
    noise = [system.noise.timescale, *system.noise.sizes.values()] if system.noise else []
    if shared := names(*noise) & set(description.per_series):
        raise InputError(f"per_series names {min(shared)}, but all series share their process noise's size.")
    priors = [tree for prior in system.parameters.values() for tree in prior.arguments]
    later = system.mentioned(*noise, *system.rates, *system.jumps, *priors)
    starting = system.mentioned(*system.initial.values()) - later
    found: set[str] = set()
    starting -= names(*matrices_in(*system.initial.values()))
    for name, prior in system.parameters.items():
        if name in (*description.per_series, *starting) or names(*prior.arguments) & (
            system.column_scales | found
        ):
            found.add(name)
    return frozenset(found)
