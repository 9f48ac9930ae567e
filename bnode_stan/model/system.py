"""The checked system that every form of model comes down to."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import chain, repeat
from typing import Any

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME, cell_name
from bnode_stan.model.expressions import Expression, Name, Shape, across, names, vanishes_with
from bnode_stan.model.groups import At, Groups, placed, split_key
from bnode_stan.model.networks import Network, WeightPrior
from bnode_stan.model.observations import Observation
from bnode_stan.model.priors import Prior
from bnode_stan.model.written_out import Writer

TIME_NAME = "t"
SPACING = Name("spacing()")
DAY = Name("day()")
PACE = Name("pace()")
COLUMN_SCALES = ("first", "sum", "peak")
TOTAL = Name("total()")


def scale(kind: str, of: str) -> Name:
    """A number measured from the data, such as spread(x), unless the model's [scales] sets it."""
    return Name(f"{kind}({of})")


def observed(column: str) -> str:
    """What `Groups` calls an observed column, since a state with other groups may have the column's name."""
    return f"observed({column})"


_Labels = tuple[tuple[str, str], ...]  # pairs of a group and one of its labels


@dataclass(frozen=True)
class Flow:
    """It has a rate in each cell of its `groups`. An end that lacks one of those takes the sum over it."""

    source: str | None
    target: str | None
    rate: Expression
    part_of: str = ""  # in a system with stages, the name of the model's flow that this one helps to carry
    within: bool = False  # whether it leads from one stage of a compartment to the next, or into a delay
    groups: Shape = ()
    source_at: _Labels = ()  # in the source's groups that the flow lacks
    target_at: _Labels = ()
    shift: str = ""  # the group along which it moves people on by one label
    cell: tuple[str, ...] = ()  # in a system that is written out, which cell of the model's flow this is

    @property
    def written(self) -> str:
        """The name of the flow in the model, whose process noise this one takes."""
        return self.part_of or f"{self.source or ''} -> {self.target or ''}".strip()

    @cached_property
    def name(self) -> str:
        return cell_name(
            f"{self.source or self.target} of {self.written}" if self.within else self.written, self.cell
        )

    @cached_property
    def incidence(self) -> str:
        return cell_name(f"incidence({replace(self, cell=()).name})", self.cell)

    @property
    def noise(self) -> str:
        return f"noise({self.written})"

    def leaving(self, amount: Expression, groups: Groups) -> Expression:
        """What the cells of the source lose, if the flow carries this amount."""
        return self._at_end(amount, groups, str(self.source), self.source_at)

    def entering(self, amount: Expression, groups: Groups) -> Expression:
        moved = across("shift", self.shift, amount) if self.shift else amount
        return self._at_end(moved, groups, str(self.target), self.target_at)

    def _at_end(self, amount: Expression, groups: Groups, state: str, at: _Labels) -> Expression:
        return placed(
            groups.summed(amount, (x for x in self.groups if x not in groups.shape(state))), dict(at)
        )

    def written_out(self, writer: Writer) -> list["Flow"]:
        def end(state: str | None, at: At) -> str | None:
            return state and writer.name(state, at)

        return [
            Flow(
                end(self.source, {**at, **dict(self.source_at)}),
                end(self.target, {**onward, **dict(self.target_at)}),
                writer.cell(self.rate, at),
                self.written,
                self.within,
                cell=tuple(at.values()),
            )
            for at in writer.groups.places(self.groups)
            if (onward := writer.groups.moved(at, self.shift, 1) if self.shift else at) is not None
        ]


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
    constants: dict[str, float]  # one that has groups is here cell by cell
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
    groups: Groups = field(default_factory=Groups)
    derived: frozenset[str] = frozenset()  # those of `reported` that are no states
    _unstaged: "System | None" = None
    _grouped: "System | None" = None

    @property
    def grouped(self) -> "System":
        """The system that this one was written out from, or else itself. Stan is written from that."""
        return self._grouped or self

    @property
    def has_groups(self) -> bool:
        return bool(self.grouped.groups)

    @cached_property
    def written_out(self) -> "System":
        """The same model with no groups: each cell, such as S[child], is a name of its own.

        This is a model's `system`, which data, scales and results go by.
        """
        if not self.groups:
            return self
        writer, cells, shape = Writer(self.groups), self.groups.cells, self.groups.shape
        return System(
            self.constants,
            {
                cell: replace(prior, arguments=tuple(arguments), lower=lower, upper=upper)
                for name, prior in self.parameters.items()
                for cell, lower, upper, *arguments in zip(
                    cells(name),
                    *(
                        writer.cells(tree, shape(name)) if tree else repeat(None)
                        for tree in (prior.lower, prior.upper, *prior.arguments)
                    ),
                    strict=False,
                )
            },
            frozenset(chain(*map(cells, self.per_series))),
            tuple(chain(*map(cells, self.covariates))),
            tuple(chain(*map(writer.networks, self.networks))),
            writer.table(self.initial),
            writer.table(self.equations),
            tuple(each for flow in self.flows for each in flow.written_out(writer)),
            writer.table(self.reported),
            {
                cell: seen.mapped(partial(writer.cell, at=at))
                for column, seen in self.observations.items()
                for cell, at in zip(
                    self.cells_of(column), self.groups.places(shape(observed(column))), strict=True
                )
            },
            self.noise,
            self.links,
            tuple(Event(event.times, writer.table(event.values)) for event in self.events),
            {
                cell: list(own)
                for state, stages in self.stages.items()
                for cell, *own in zip(cells(state), *map(cells, stages), strict=True)
            },
            derived=frozenset(chain(*map(cells, self.derived))),
            _unstaged=self._unstaged and self._unstaged.written_out,
            _grouped=self,
        )

    @cached_property
    def constant_names(self) -> list[str]:
        """As the model has them, where `constants` has their cells."""
        return list(dict.fromkeys(split_key(x)[0] if self.groups else x for x in self.constants))

    def cells_of(self, column: str) -> list[str]:
        """The frame's columns for an observed name: cases[child] and so on, or itself if it has no groups."""
        return self.groups.cells(observed(column)) if self.groups.shape(observed(column)) else [column]

    def share_sets(self, column: str) -> list[list[str]]:
        """The cells of a multinomial column, in the sets that each share one total."""
        cells, size = self.cells_of(column), self.groups.sizes(self.groups.shape(observed(column)))[-1]
        return [cells[first : first + size] for first in range(0, len(cells), size)]

    def rows(self, names: Iterable[str]) -> dict[str, range]:
        """The rows that these names fill in a table with one for each cell, counting from 0."""
        found, taken = {}, 0
        for name in names:
            found[name] = range(taken, taken := taken + len(self.groups.cells(name)))
        return found

    def count(self, names: Iterable[str]) -> int:
        """How many cells these names have."""
        return sum(len(self.groups.cells(name)) for name in names)

    @property
    def unstaged(self) -> "System":
        """The same model with every compartment in one piece, and observations that have no delay or window."""
        return self._unstaged or self

    @property
    def recorded(self) -> dict[str, Expression]:
        """What a fit keeps of each path: all that is reported, and then each stage."""
        stages = set(chain(*self.stages.values()))
        return self.reported | {state: Name(state) for state in self.initial if state in stages}

    def even_stages(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values of stages, if those of their compartments were shared out evenly."""
        given = {state: stages for state, stages in self.stages.items() if state in values}
        return {stage: values[state] / len(stages) for state, stages in given.items() for stage in stages}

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
        """Of each name that varies over time or by series, which of those it does."""
        along_path = [TIME_NAME, *self.initial, *self.covariates, *(flow.incidence for flow in self.flows)]
        along_path += [name for network in self.networks for name in network.output_names]
        own = self.per_series | self.column_scales if several_series else ()
        return dict.fromkeys(own, (SERIES,)) | dict.fromkeys(along_path, (TIME, SERIES))

    @property
    def noisy_flows(self) -> list[Flow]:
        """All the cells of a flow take the same noise, so these keep their groups."""
        return [flow for flow in self.grouped.flows if self.noise and flow.name in self.noise.sizes]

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
        flows = self.written_out.flows
        overdrawn = {
            flow.source for flow in flows if flow.source and not vanishes_with(flow.rate, flow.source)
        }
        return [state for state in self.flowing if overdrawn.isdisjoint(self.groups.cells(state))]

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
        priors = self.grouped.parameters
        flat = {name: Prior("flat", (), prior.lower, prior.upper) for name, prior in priors.items()}
        return replace(self.grouped, parameters=flat).written_out

    def prior_quantiles(
        self,
        level: Callable[[str], Floats],
        known: Mapping[str, Any],
        held: Mapping[str, float] | None = None,
    ) -> dict[str, Floats]:
        """Each parameter at its `level` of its prior, given the values of any parameters that the prior mentions."""
        found: dict[str, Floats] = {}
        for name, prior in self.parameters.items():
            found[name] = prior.quantile(level(name), ChainMap(found, known))  # type: ignore[arg-type]
            if held and name in held:
                found[name] = np.full_like(found[name], held[name])
        return found

    def counts_incidence(self, column: str) -> bool:
        used = names(*self.observations[column].arguments.values())
        return any(flow.incidence in used for flow in self.flows)

    def holds_new_counts(self, column: str) -> bool:
        """Unlike an incidence, a mean over the reporting period does not grow with its length."""
        return self.counts_incidence(column) and self.unstaged.counts_incidence(column)

    def networks_in(self, *trees: Expression) -> list[Network]:
        used = names(*trees)
        return [network for network in self.networks if used & set(network.output_names)]

    def mentioned(self, *trees: Expression) -> set[str]:
        """The names in the trees and in the inputs of the networks that they read."""
        return names(*trees, *(tree for network in self.networks_in(*trees) for tree in network.inputs))
