"""The checked system that every form of model comes down to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.model.expressions import Expression, Name, Shape, names, vanishes_with
from bnode_stan.model.networks import Network, WeightPrior
from bnode_stan.model.observations import Observation
from bnode_stan.model.priors import Prior

TIME_NAME = "t"
SPACING = Name("spacing()")
DAY = Name("day()")
PACE = Name("pace()")
COLUMN_SCALES = ("first", "sum", "peak")
TOTAL = Name("total()")


def scale(kind: str, of: str) -> Name:
    """A number measured from the data, such as spread(x), unless the model's [scales] sets it."""
    return Name(f"{kind}({of})")


@dataclass(frozen=True)
class Flow:
    source: str | None
    target: str | None
    rate: Expression
    part_of: str = ""  # in a system with stages, the name of the model's flow that this one helps to carry
    within: bool = False  # whether it leads from one stage of a compartment to the next

    @property
    def written(self) -> str:
        """The name of the flow in the model, whose process noise this one takes."""
        return self.part_of or f"{self.source or ''} -> {self.target or ''}".strip()

    @property
    def name(self) -> str:
        return f"{self.source} of {self.written}" if self.within else self.written

    @property
    def incidence(self) -> str:
        return f"incidence({self.name})"

    @property
    def noise(self) -> str:
        return f"noise({self.written})"


@dataclass(frozen=True)
class Event:
    """At each of the times, some of the solver's states take new values, all computed from those just before."""

    times: tuple[float | datetime, ...]
    values: dict[str, Expression]


@dataclass(frozen=True)
class Noise:
    """Process noise: on the log rates of flows if the system has any, else on its states."""

    sizes: dict[str, Expression]
    timescale: Expression
    step: float | None


@dataclass(frozen=True)
class System:
    constants: dict[str, float]
    parameters: dict[str, Prior]
    per_series: frozenset[str]
    covariates: tuple[str, ...]
    networks: tuple[Network, ...]
    initial: dict[str, Expression]  # the states that the solver advances, which may be logs or logits
    equations: dict[str, Expression]
    flows: tuple[Flow, ...]
    reported: dict[str, Expression]  # the user's states and derived quantities
    observations: dict[str, Observation]
    noise: Noise | None
    links: dict[str, tuple[str, str]]  # solver's state -> ("log" or "logit", the user's state)
    events: tuple[Event, ...] = ()
    stages: dict[str, list[str]] = field(default_factory=dict)  # the solver's states for such a compartment
    _unstaged: "System | None" = None

    @property
    def unstaged(self) -> "System":
        """The same model with every compartment in one piece."""
        return self._unstaged or self

    @property
    def recorded(self) -> dict[str, Expression]:
        """What a fit keeps of each path: all that is reported, and then each stage."""
        return self.reported | {stage: Name(stage) for chain in self.stages.values() for stage in chain}

    def even_stages(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values of stages, if those of their compartments were shared out evenly."""
        chains = {state: chain for state, chain in self.stages.items() if state in values}
        return {stage: values[state] / len(chain) for state, chain in chains.items() for stage in chain}

    @property
    def states(self) -> list[str]:
        return list(self.initial)

    @property
    def column_scales(self) -> set[str]:
        """The scales that each series has for itself."""
        return {scale(kind, column).text for kind in COLUMN_SCALES for column in self.observations}

    @property
    def noisy_states(self) -> bool:
        """Whether process noise moves the states themselves, as it does in a system without flows."""
        return self.noise is not None and not self.flows

    @property
    def proper(self) -> bool:
        """Whether no prior is flat."""
        priors = [prior.name for prior in self.parameters.values()]
        return "flat" not in priors + [prior.family for prior in self.weight_priors.values()]

    @property
    def weight_priors(self) -> dict[str, WeightPrior]:
        """The prior on every layer of every network, under the layer's name."""
        return {layer: prior for network in self.networks for layer, prior in network.priors.items()}

    @property
    def rates(self) -> list[Expression]:
        """All that a solver evaluates: each equation, and each flow's rate."""
        return [*self.equations.values(), *(flow.rate for flow in self.flows)]

    @property
    def jumps(self) -> list[Expression]:
        """The values that events give to states."""
        return [tree for event in self.events for tree in event.values.values()]

    @property
    def observing(self) -> list[Expression]:
        """The arguments of every observed column's family."""
        return [tree for seen in self.observations.values() for tree in seen.arguments.values()]

    def dimensions(self, several_series: bool) -> dict[str, Shape]:
        """The shape of each name that is more than one number."""
        along_path = [TIME_NAME, *self.initial, *self.covariates, *(flow.incidence for flow in self.flows)]
        along_path += [name for network in self.networks for name in network.output_names]
        own = self.per_series | self.column_scales if several_series else ()
        return dict.fromkeys(own, (SERIES,)) | dict.fromkeys(along_path, (TIME, SERIES))

    @property
    def noisy_flows(self) -> list[Flow]:
        return [flow for flow in self.flows if self.noise and flow.name in self.noise.sizes]

    @cached_property
    def counted_flows(self) -> list[Flow]:
        """Those whose incidence is observed."""
        used = names(*self.observing)
        return [flow for flow in self.flows if flow.incidence in used]

    @property
    def compartments(self) -> list[str]:
        """Under the model's own names."""
        return self.unstaged.flowing

    @cached_property
    def flowing(self) -> list[str]:
        """The solver's states that flows enter or leave: compartments, or their stages."""
        ends = {end for flow in self.flows for end in (flow.source, flow.target)}
        return [state for state in self.states if state in ends]

    @cached_property
    def never_negative(self) -> list[str]:
        """Compartments that cannot be overdrawn, since every way out closes as they empty."""
        return [
            state
            for state in self.flowing
            if all(vanishes_with(flow.rate, state) for flow in self.flows if flow.source == state)
        ]

    @cached_property
    def closed_groups(self) -> list[list[str]]:
        """Sets of linked compartments that nobody enters or leaves."""
        groups: list[set[str | None]] = []
        for flow in self.flows:
            ends = {flow.source, flow.target}
            touched = [group for group in groups if group & ends]
            groups = [group for group in groups if not group & ends] + [ends.union(*touched)]
        return [[state for state in self.states if state in group] for group in groups if None not in group]

    def without_priors(self) -> "System":
        """With flat priors on the named parameters, within the same bounds."""
        flat = {name: Prior("flat", (), prior.lower, prior.upper) for name, prior in self.parameters.items()}
        return replace(self, parameters=flat)

    def counts_incidence(self, column: str) -> bool:
        used = names(*self.observations[column].arguments.values())
        return any(flow.incidence in used for flow in self.flows)

    def networks_in(self, *trees: Expression) -> list[Network]:
        used = names(*trees)
        return [network for network in self.networks if used & set(network.output_names)]

    def mentioned(self, *trees: Expression) -> set[str]:
        """The names in the trees and in the inputs of the networks that they read."""
        return names(*trees, *(tree for network in self.networks_in(*trees) for tree in network.inputs))
