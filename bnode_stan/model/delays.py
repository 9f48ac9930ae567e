"""`delayed()` and `average()` in an observation, written out as further states of the ODE.

Both are linear filters, so a few states can carry all the past that they need. Solvers, forecasts and exports then
treat them like any others.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bnode_stan.errors import InputError
from bnode_stan.model.expressions import (
    ONE,
    ZERO,
    Call,
    Expression,
    Name,
    Number,
    Shape,
    call,
    evaluate,
    names,
    substitute,
    total,
)
from bnode_stan.model.groups import is_matrix
from bnode_stan.model.schema import MAX_STAGES
from bnode_stan.model.system import SPACING, Flow, System
from bnode_stan.model.written_out import Writer
from bnode_stan.wording import located

_FORMS = {
    "delayed": "delayed(x, mean, sd), or delayed(x, mean, sd, stages)",
    "average": "average(x), or average(x, window)",
}
_FITTED_STAGES = 10  # at least, which allow an sd down to a third of the mean
_WINDOW_STATES = 8


def _form(function: str, fewest: int) -> Callable[[list[Expression]], Expression]:
    def form(arguments: list[Expression]) -> Expression:
        if len(arguments) - fewest not in (0, 1) or isinstance(arguments[0], Number):
            raise InputError(
                f"write {_FORMS[function]}, where x is an incidence or an expression of the states."
            )
        return Call(function, tuple(arguments))

    return form


FILTERS = {"delayed": _form("delayed", 3), "average": _form("average", 1)}


def _rewritten(tree: Expression, filtered: Callable[..., Expression]) -> Expression:
    """From the inside out. `filtered` takes a filter's name and its arguments."""
    if not isinstance(tree, Call):
        return tree
    parts = tuple(_rewritten(part, filtered) for part in tree.arguments)
    return filtered(tree.function, *parts) if tree.function in FILTERS else replace(tree, arguments=parts)


def with_filters(system: System) -> System:
    """Its `unstaged` system has none of their states, and reads each x as it is."""

    def stripped(tree: Expression) -> Expression:
        return _rewritten(tree, lambda _, x, *__: x)

    if all(stripped(tree) == tree for tree in system.observing):
        return system
    if system.noisy_states:
        raise InputError(
            "delayed() and average() cannot go with process noise on states. "
            "Write the model with [flows], or set process_noise = false."
        )
    filters, observations, simple = _Filters(system), {}, system.unstaged
    for column, seen in system.observations.items():
        with located(f"observe.{column}", seen.family):
            observations[column] = seen.mapped(lambda tree: _rewritten(tree, filters.add))
    return replace(
        system,
        initial=filters.initial,
        equations=filters.equations,
        flows=tuple(filters.flows),
        observations=observations,
        groups=filters.groups,
        _unstaged=replace(
            simple, observations={x: seen.mapped(stripped) for x, seen in simple.observations.items()}
        ),
    )


def has_filters(system: System) -> bool:
    """Whether they have added states or flows to it."""
    own = {*system.unstaged.initial, *(stage for chain in system.stages.values() for stage in chain)}
    return not own >= set(system.initial) or any(not (flow.source or flow.target) for flow in system.flows)


class _Filters:
    """The system's states, equations and flows, with those of the filters so far."""

    def __init__(self, system: System) -> None:
        self.system, self.groups = system, system.groups.copy()
        self.initial, self.equations, self.flows = (
            dict(system.initial),
            dict(system.equations),
            list(system.flows),
        )
        self._added: dict[tuple[Expression | str, ...], Expression] = {}

    def add(self, function: str, x: Expression, *settings: Expression) -> Expression:
        if (key := (function, x, *settings)) not in self._added:
            if varying := names(*settings) & set(self.system.dimensions(False)) | names(*settings) & set(
                self.initial
            ):
                raise InputError(
                    f'only the x of {function}() may change over time, and "{min(varying)}" does.'
                )
            shape = self.groups.of(Call(function, (x, *settings)))
            if is_matrix(shape):
                raise InputError(f"{function}() takes no matrix.")
            label = f"{'delay' if function == 'delayed' else 'window'}{len(self._added) + 1}"
            self._added[key] = (self._delayed if function == "delayed" else self._average)(
                label, shape, x, *settings
            )
        return self._added[key]

    def _state(self, name: str, shape: Shape, start: Expression, change: Expression | None = None) -> Name:
        self.groups.add(name, shape)
        self.initial[name] = start
        if change is not None:
            self.equations[name] = change
        return Name(name)

    def _flow(self, flow: Flow) -> Expression:
        """Returns its incidence."""
        self.groups.add(flow.incidence, flow.groups)
        self.flows.append(flow)
        return Name(flow.incidence)

    def _counted(self, label: str, shape: Shape, rate: Expression) -> Expression:
        """The integral of the rate over the reporting period, as a flow that moves nobody."""
        return self._flow(Flow(None, None, rate, f"counted({label})", groups=shape))

    def _counts(self, x: Expression) -> list[Flow]:
        """The flows of whose incidences x is a weighted sum. There are none if x is a level."""
        flows = [flow for flow in self.flows if flow.incidence in names(x)]
        if flows and not _is_linear(x, {flow.incidence for flow in flows}):
            raise InputError(
                "x may multiply and add up incidences. Put any other arithmetic outside the brackets."
            )
        return flows

    def _pool(self, name: str, shape: Shape, x: Expression, leaving: Expression) -> Expression:
        """A compartment that takes in the flows in x, with their process noise. Returns the rate of its outflow."""
        pool, flows = self._state(name, shape, ZERO), self._counts(x)
        for flow in flows:
            alone = {other.incidence: ZERO for other in flows}
            rate = substitute(x, alone | {flow.incidence: self.groups.spread(flow.rate, flow.groups)})
            self._flow(Flow(None, name, rate, flow.written, within=True, groups=shape))
        self._flow(Flow(name, None, leaving * pool, groups=shape))
        return leaving * pool

    def _start(self, x: Expression) -> Expression:
        """A level is taken to have stood at this, its first value, before the path began."""
        if self.system.networks_in(x):
            raise InputError("x may not read a network, except through an incidence.")
        return substitute(
            x,
            {
                state: self.groups.spread(start, self.groups.shape(state))
                for state, start in self.initial.items()
            },
        )

    def _delayed(
        self,
        label: str,
        shape: Shape,
        x: Expression,
        mean: Expression,
        sd: Expression,
        stages: Expression | None = None,
    ) -> Expression:
        """A chain of stages with one rate, each of which is skipped at some odds. Those give the mean and the sd."""
        count, own = self._stages(mean, sd, stages), self.groups.of(mean * sd)
        skipping = call("max", call("pow", sd / mean, 2) * count - 1, 0) / 2
        # As states that never change, these are worked out once and not at every step.
        rate, odds = (
            self._state(f"{name}({label})", own, tree, ZERO) if names(tree) else tree
            for name, tree in (("rate", Number(float(count)) / (skipping + 1) / mean), ("odds", skipping))
        )
        counted = bool(self._counts(x))
        start = ZERO if counted else self._start(x)
        passed = [self._pool(f"stage({label}, 1)", shape, x, rate) if counted else x]
        for number in range(1 + counted, count + 1):
            name = f"stage({label}, {number})"
            self.groups.add(name, shape)
            passed.append(self._state(name, shape, start, rate * (passed[-1] - Name(name))))
        # The number of stages taken is binomial. Its weights are summed by Horner's rule.
        mixed = ZERO if counted else x
        for taken, stage in enumerate(passed[-count:], 1):
            mixed = mixed * odds + stage * math.comb(count, taken)
        mixed /= call("pow", odds + 1, count)
        return (
            self._counted(label, shape, mixed) + x * call("pow", odds / (odds + 1), count)
            if counted
            else mixed
        )

    def _stages(self, mean: Expression, sd: Expression, given: Expression | None) -> int:
        if given is not None and not (isinstance(given, Number) and given.value in range(1, MAX_STAGES + 1)):
            raise InputError(f"the stages of a delay are a whole number from 1 to {MAX_STAGES}.")
        means, sds = self._usual(mean, sd)
        if (means <= 0).any() or (sds <= 0).any():
            raise InputError(
                "a delay's mean and sd must be above 0, and so must the medians of their priors."
            )
        needed = math.ceil(np.nanmax((means / sds) ** 2, initial=1) - 1e-9)
        fitted = any(self.groups.cells(name)[0] not in self.system.constants for name in names(mean, sd))
        usual = min(max(2 * needed, _FITTED_STAGES) if fitted else needed, MAX_STAGES)
        count = int(given.value) if isinstance(given, Number) else usual
        if needed > count:
            remedy = f"Write delayed(x, mean, sd, {needed}), or more" if needed <= MAX_STAGES else "Widen it"
            raise InputError(
                f"with {count} stages, a delay's sd is at least {count**-0.5:.2f} of its mean. {remedy}."
            )
        return count

    def _usual(self, *trees: Expression) -> list[np.ndarray]:
        """Each cell's value at the medians of the priors, or NaN where that waits for the data."""
        known: dict[str, np.ndarray | float] = dict(self.system.constants)
        for name, prior in self.system.written_out.parameters.items() if names(*trees) else ():
            if names(*filter(None, (*prior.arguments, prior.lower, prior.upper))) <= set(known):
                known[name] = prior.quantile(np.array(0.5), known)
        writer, shape = Writer(self.groups), self.groups.of(Call("+", trees))
        cells = [writer.cells(tree, shape) for tree in trees]
        return [
            np.array([evaluate(x, known) if names(x) <= set(known) else np.nan for x in own]) for own in cells
        ]

    def _average(
        self, label: str, shape: Shape, x: Expression, window: Expression | None = None
    ) -> Expression:
        counted = bool(self._counts(x))
        if window is None:
            if counted:
                raise InputError("an incidence is already of the reporting period. Give average() a window.")
            return self._counted(label, shape, x) / self._counted(f"length of {label}", (), ONE)
        if (self._usual(window)[0] <= 0).any():
            raise InputError("the window of average() must be above 0.")
        # The states are the window's Legendre coefficients, of which the first is its mean (a Pade approximation).
        read = self._pool(f"pool({label})", shape, x, ONE / window) if counted else x
        terms = [Name(f"term({label}, {n + 1})") for n in range(_WINDOW_STATES)]
        for n, term in enumerate(terms):
            held = total(other * (-1) ** max(n - m, 0) for m, other in enumerate(terms))
            change = (read * (-1) ** n - held) * (2 * n + 1) / window
            self._state(term.text, shape, ZERO if counted or n else self._start(x), change)
        # What enters the pool is what leaves it, plus the window times the slope of that.
        return (terms[0] + read - total(terms)) * SPACING if counted else terms[0]


def _is_linear(tree: Expression, inputs: set[str]) -> bool:
    """Whether the tree is a weighted sum of the inputs, with no constant term."""
    if not isinstance(tree, Call):
        return isinstance(tree, Name) and tree.text in inputs
    if tree.function in ("+", "-", "negate"):
        return all(_is_linear(part, inputs) for part in tree.arguments)
    reading = [part for part in tree.arguments if names(part) & inputs]
    product = (
        tree.function == "*" or bool(tree.group) or (tree.function == "/" and reading == [tree.arguments[0]])
    )
    return product and len(reading) == 1 and _is_linear(reading[0], inputs)
