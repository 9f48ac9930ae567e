"""A [neural_ode] section, spelled out as states, a network, and equations or flows."""

from itertools import pairwise

from bnode_stan.errors import InputError
from bnode_stan.model.builder import Builder
from bnode_stan.model.expressions import ONE, ZERO, Expression, Name, Number, call, total
from bnode_stan.model.networks import Network
from bnode_stan.model.observations import Observation
from bnode_stan.model.priors import Prior, standard_prior
from bnode_stan.model.schema import NeuralOdeSection
from bnode_stan.model.system import PACE, TOTAL, Flow, scale
from bnode_stan.wording import located, suggestion

_LINKS = {"positive": "log", "logit": "logit"}


def add_neural_ode(builder: Builder, section: NeuralOdeSection) -> None:
    _check(section)
    for state in section.states:
        builder.declare(state, "a state", Name(state))
    starts = _starts(builder, section)
    for state in section.states:
        builder.add_state(state, starts[state], _LINKS.get(section.constraint))
    if section.constraint == "zero_sum":
        # The last state is what the others leave, so process noise keeps the sum too.
        last = section.states[-1]
        del builder.initial[last]
        builder.reported[last] = total(starts.values()) - total(map(Name, builder.initial))
    for number in range(1, section.hidden_states + 1):
        builder.declare(f"hidden{number}", "an added state", Name(f"hidden{number}"))
        builder.add_state(f"hidden{number}", ZERO)

    ends = _simplex_ends(builder, section) if section.constraint == "simplex" else []
    free = [state for state in builder.initial if not (ends and state in section.states)]
    inputs = tuple(map(Name, [*builder.initial, *builder.covariates]))
    network = Network("field", inputs, len(ends) + len(free), section)
    builder.networks.append(network)
    outputs = list(map(Name, network.output_names))
    pace = PACE if section.scaled else ONE
    for (source, target), output in zip(ends, outputs, strict=False):
        builder.flows.append(Flow(source, target, pace * call("exp", output) * Name(source)))
    builder.equations.update(zip(free, outputs[len(ends) :], strict=True))
    _observe(builder, section)


def _check(section: NeuralOdeSection) -> None:
    count = len(section.states)
    for key, values in (("initial", section.initial), ("noise", section.noise)):
        if isinstance(values, list) and len(values) != count:
            raise InputError(f"neural_ode.{key} has {len(values)} values for {count} states. Give one each.")
    for state in section.unobserved:
        if state not in section.states:
            raise InputError(f'neural_ode.unobserved names "{state}". {suggestion(state, section.states)}')
    if section.constraint in ("zero_sum", "simplex") and count < 2:
        raise InputError(f"The constraint {section.constraint} needs at least two states.")
    if section.constraint != "simplex" and (section.flows or section.total):
        raise InputError('neural_ode.flows and neural_ode.total go with constraint = "simplex".')
    if section.total and section.initial:
        raise InputError("neural_ode.initial already fixes the total. Leave out neural_ode.total.")


def _starts(builder: Builder, section: NeuralOdeSection) -> dict[str, Expression]:
    if section.initial is not None:
        starts = {}
        for state, term in zip(section.states, section.initial, strict=True):
            with located(f"neural_ode.initial for {state}", term):
                starts[state] = builder.number_or_parameter(f"{state}_initial", term)
                _check_start(starts[state], section)
        return starts
    starts = {s: builder.add_parameter(f"{s}_initial", _start_prior(s, section)) for s in section.states}
    if section.constraint != "simplex":
        return starts
    whole = Number(section.total) if section.total else TOTAL
    return {state: whole * share / total(starts.values()) for state, share in starts.items()}


def _check_start(start: Expression, section: NeuralOdeSection) -> None:
    if isinstance(start, Number):
        allowed, need = {
            "positive": (start.value > 0, "above 0"),
            "logit": (0 < start.value < 1, "between 0 and 1"),
            "simplex": (start.value >= 0, "0 or more"),
        }.get(section.constraint, (True, ""))
        if not allowed:
            raise InputError(f"under the constraint {section.constraint} it must be {need}.")


def _start_prior(state: str, section: NeuralOdeSection) -> Prior:
    match section.constraint:
        case "positive":
            logged = f"log({state})"
            return standard_prior("lognormal", scale("centre", logged), scale("spread", logged) * 2)
        case "logit":
            return standard_prior("beta", ONE, ONE)
        case "simplex":
            return standard_prior("exponential", ONE)  # once normalised, uniform on the simplex
    return standard_prior("normal", scale("centre", state), scale("spread", state) * 2)


def _simplex_ends(builder: Builder, section: NeuralOdeSection) -> list[tuple[str, str]]:
    """By default each state flows to the next."""
    if section.flows is None:
        return list(pairwise(section.states))
    ends = []
    for text in section.flows:
        with located("neural_ode.flows", text):
            source, target = builder.flow_ends(text)
            if source is None or target is None:
                raise InputError("a simplex is closed, so each flow needs both its ends.")
            ends.append((source, target))
    if lonely := set(section.states) - {state for pair in ends for state in pair}:
        raise InputError(f"neural_ode.flows leaves out {', '.join(sorted(lonely))}. Link every state.")
    return list(dict.fromkeys(ends))


def _observe(builder: Builder, section: NeuralOdeSection) -> None:
    noises = section.noise if isinstance(section.noise, list) else [section.noise] * len(section.states)
    for state, term in zip(section.states, noises, strict=True):
        if state in section.unobserved:
            continue
        with located(f"neural_ode.noise for {state}", term):
            if term is None:
                typical = call("log", scale("spread", state) * 0.1)
                sd = builder.add_parameter(f"{state}_noise", standard_prior("lognormal", typical, ONE))
            else:
                sd = builder.positive(f"{state}_noise", term)
        builder.observations[state] = Observation("normal", {"mean": builder.reported[state], "sd": sd})
