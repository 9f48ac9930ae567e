"""A system under construction, and the names declared so far."""

import math
import re
from dataclasses import replace
from functools import partial

from bnode_stan.errors import InputError
from bnode_stan.model.expressions import ONE, ZERO, Expression, Name, Number, call, names, substitute
from bnode_stan.model.groups import At, Groups, split_key
from bnode_stan.model.networks import Network
from bnode_stan.model.observations import Observation
from bnode_stan.model.parsing import Scope, parse, parse_distribution, refuse_lookalikes, spelling
from bnode_stan.model.priors import PRIORS, Prior, prior
from bnode_stan.model.schema import Description, Term
from bnode_stan.model.system import COLUMN_SCALES, DAY, SPACING, TIME_NAME, Event, Flow, observed, scale
from bnode_stan.wording import suggestion

RESERVED = (TIME_NAME, "time", "chain", "draw", "series")
_INVERSES = {"log": "exp", "logit": "inv_logit"}


class Builder:
    def __init__(self, description: Description, groups: Groups) -> None:
        self.groups = groups
        self.constants: dict[str, float] = {}
        self.parameters: dict[str, Prior] = {}
        self.covariates = tuple(description.covariates)
        self.networks: list[Network] = []
        self.initial: dict[str, Expression] = {}
        self.equations: dict[str, Expression] = {}
        self.flows: list[Flow] = []
        self.events: list[Event] = []
        self.reported: dict[str, Expression] = {}
        self.observations: dict[str, Observation] = {}
        self.links: dict[str, tuple[str, str]] = {}
        self.roles: dict[str, str] = {}
        self.values: dict[str, Expression] = {TIME_NAME: Name(TIME_NAME), "pi": Number(math.pi)}
        self.values |= {"dt": SPACING, "day": DAY}
        self._columns = [
            *description.observe,
            *(description.neural_ode.states if description.neural_ode else []),
        ]

    def declare(self, name: str, role: str, value: Expression | None) -> None:
        if name in RESERVED or not name.strip():
            raise InputError(f'"{name}" cannot name {role}: {", ".join(RESERVED)} are taken. Rename it.')
        if name in self.roles:
            raise InputError(f'"{name}" names both {self.roles[name]} and {role}. Rename one.')
        self.roles[name] = role
        self.values.pop(spelling(name), None)
        if value is not None:
            self.values[spelling(name)] = value

    def scope(self) -> Scope:
        outputs: dict[str, list[Expression]] = {
            spelling(network.name): list(map(Name, network.output_names)) for network in self.networks
        }
        lookups = {kind: partial(self._of_column, kind) for kind in COLUMN_SCALES}
        return Scope(self.values, outputs, lookups, self.groups)

    def _of_column(self, kind: str, arguments: list[str]) -> Expression:
        columns = {spelling(column): column for column in self._columns} | {c: c for c in self._columns}
        if len(arguments) != 1 or arguments[0] not in columns:
            advice = "To add up over a group, write total()." if self.groups and kind == "sum" else ""
            raise InputError(
                f"{kind}() takes one observed column. {advice or suggestion(''.join(arguments), columns)}"
            )
        column = columns[arguments[0]]
        cells = [scale(kind, cell).text for cell in self.groups.cells(observed(column))]
        self.groups.add(scale(kind, column).text, self.groups.shape(observed(column)), cells)
        return scale(kind, column)

    def refuse(self, tree: Expression, *, roles: tuple[str, ...], reason: str) -> None:
        """Stop if the tree mentions a name whose role holds one of the given words."""
        for name in sorted(names(tree)):
            role = "time" if name == TIME_NAME else self.roles.get(name.split("[")[0], "")
            if any(word in role for word in roles):
                raise InputError(f'it mentions "{name}", {reason}.')

    def add_state(self, state: str, start: Expression, link: str | None = None) -> None:
        """With a link, the solver advances the state's log or logit."""
        solved = f"{link}({state})" if link else state
        self.initial[solved] = call(link, start) if link else start
        self.reported[state] = call(_INVERSES[link], Name(solved)) if link else Name(state)
        if link:
            self.links[solved] = (link, state)

    def add_parameter(self, name: str, its_prior: Prior) -> Expression:
        """A parameter that the model did not declare, unless it holds one of that name fixed."""
        if name not in self.constants and name not in self.parameters:
            self.declare(name, "a parameter", Name(name))
            self.parameters[name] = its_prior
        return Name(name)

    def read_prior(self, text: str, name: str) -> Prior:
        """The prior of a parameter with groups may be hierarchical: it may mention the parameters above it."""
        written, shape = parse_distribution(text, self.scope()), self.groups.shape(name)
        trees = (*written.arguments, *written.keywords.values())
        above = dict.fromkeys(self.parameters if shape else (), ONE)
        allowed = "numbers, constants and the parameters above it" if shape else "numbers and constants"
        for tree in trees:
            self.refuse(
                substitute(tree, above),
                roles=("parameter", "state", "covariate", "network", "time"),
                reason=f"but a prior takes only {allowed}. Build a hierarchy under [derived]",
            )
            self.groups.check_within(tree, shape, name)
        found = prior(written)
        if names(*trees) & set(above) and (found.truncated or "uniform" in found.name):
            raise InputError(
                "a prior that mentions parameters cannot have bounds. Try lognormal, gamma or beta."
            )
        return found

    def number_or_parameter(self, name: str, term: Term) -> Expression:
        """A term that may also be a prior, which then gets a parameter of the given name."""
        head = re.match(r"\s*(\w+)\s*\(", str(term))
        if head and head[1] in PRIORS:
            return self.add_parameter(name, self.read_prior(str(term), name))
        tree = parse(term, self.scope())
        self.refuse(tree, roles=("state", "covariate", "network", "time"), reason="which changes over time")
        if grouped := sorted(filter(self.groups.shape, names(tree))):
            raise InputError(f'it mentions "{grouped[0]}", which has groups, but it is one number for all.')
        return tree

    def positive(self, name: str, term: Term) -> Expression:
        tree = self.number_or_parameter(name, term)
        if isinstance(tree, Number) and tree.value <= 0:
            raise InputError("it must be above 0.")
        if name in self.parameters and self.parameters[name].lower is None:
            self.parameters[name] = replace(self.parameters[name], lower=ZERO, truncated=True)
        return tree

    def flow_ends(self, text: str) -> tuple[str | None, str | None]:
        ends = [end.strip() or None for end in text.replace("\u2192", "->").split("->")]
        if len(ends) != 2 or ends[0] == ends[1]:
            refuse_lookalikes(text)
            raise InputError('a flow is named like "S -> I", or "-> S" and "I ->" to enter and leave.')
        for end in filter(None, ends):
            self._check_state(end)
        return ends[0], ends[1]

    def _check_state(self, name: str) -> None:
        states = [known for known, role in self.roles.items() if role == "a state"]
        if name not in states:
            raise InputError(f'"{name}" has no initial value. {suggestion(name, states)}')

    def state_at(self, text: str) -> tuple[str, At]:
        """The state in a key such as S[child], and the labels that the key names, with or without quotes."""
        name, inside = split_key(text.strip())
        self._check_state(name)
        return name, self.groups.at(name, inside or "")
