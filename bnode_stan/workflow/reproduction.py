"""R_t as the largest eigenvalue of the next-generation matrix F V⁻¹ (van den Driessche and Watmough, 2002).

F holds the new infections that one member of each infected compartment causes in a unit of time, and V the rates
at which members move on. Both are taken along each draw's path, with the networks and the noise as they were.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import cell_name
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import FUNCTIONS, OPERATORS, Call, Expression, Name, evaluate, names
from bnode_stan.model.groups import split_key
from bnode_stan.model.structure import realised
from bnode_stan.model.system import Flow, System
from bnode_stan.workflow.evaluate import FittedValues

_Cells = list[tuple[str, str, Floats]]  # the row and the column of a matrix, and what is added there


@dataclass(frozen=True)
class _Rates:
    """A model's flows along some paths, where `values` holds the networks' outputs too."""

    system: System
    values: dict[str, Any]
    _slopes: dict[str, dict[str, Floats]] = field(default_factory=dict)

    def of(self, flow: Flow) -> Floats:
        return evaluate(realised(self.system, flow), self.values)

    def slopes(self, flow: Flow) -> dict[str, Floats]:
        """How fast the flow grows with each state, or 0 if it falls. A population that divides it is held still."""
        if flow.name not in self._slopes:
            gains = self._gains(realised(self.system, flow))[1]
            self._slopes[flow.name] = {x: np.maximum(gain, 0) / self._steps[x] for x, gain in gains.items()}
        return self._slopes[flow.name]

    @cached_property
    def _steps(self) -> dict[str, Floats]:
        sizes = {
            x: np.nanmax(np.abs(self.values[x]), axis=1, keepdims=True) for x in self.system.compartments
        }
        return {state: 1e-6 * (size + 1e-12) for state, size in sizes.items()}

    def _gains(self, tree: Expression) -> tuple[Floats, dict[str, Floats]]:
        """The tree's value, and what it gains when each state in it takes a small step."""
        if not isinstance(tree, Call):
            return evaluate(tree, self.values), {x: self._steps[x] for x in names(tree) if x in self._steps}
        values, gains = zip(*map(self._gains, tree.arguments), strict=True)
        moved = (gains[0], {}) if tree.function == "/" else gains
        states = dict.fromkeys(state for own in moved for state in own)
        function = (OPERATORS | FUNCTIONS)[tree.function].numeric
        with np.errstate(all="ignore"):
            value = function(*values)
            if tree.function == "+":
                both = {x: gains[0][x] + gains[1][x] for x in gains[0].keys() & gains[1]}
                return value, gains[0] | gains[1] | both
            pairs = list(zip(values, moved, strict=True))
            return value, {
                x: function(*(part + own.get(x, 0) for part, own in pairs)) - value for x in states
            }

    def drivers(self, flow: Flow) -> list[str]:
        """The compartments, other than its source, that make the flow grow."""
        return [x for x, slope in self.slopes(flow).items() if x != flow.source and (slope > 0).any()]

    def per_member(self, flow: Flow, states: list[str]) -> dict[str, Floats]:
        """The flow, shared among the members of the compartments that cause it."""
        whole, slopes = self.of(flow), {x: self.slopes(flow).get(x, np.zeros(1)) for x in states}
        explained = sum(self.values[state] * slope for state, slope in slopes.items())
        with np.errstate(all="ignore"):
            if len(states) == 1:
                members = self.values[states[0]]
                return {states[0]: np.where(members > 0, whole / members, slopes[states[0]])}
            return {x: slope * np.where(explained > 0, whole / explained, 1) for x, slope in slopes.items()}


def reproduction_numbers(along: FittedValues, infectious: list[str]) -> dict[str, Floats]:
    """Of each infection whose cycle passes through these cells of a compartment: (draws, times, series).

    Groups that infect one another have one "R_t". Those that do not, such as strains, each have one: "R_t[alpha]".
    """
    # Stages keep the mean stay and the share that takes each way out, and so the reproduction number.
    system = along.fit.model.system.unstaged
    outputs = {name: along(Name(name)) for network in system.networks for name in network.output_names}
    rates = _Rates(system, along.values | outputs)
    drivers = {flow: rates.drivers(flow) for flow in system.flows}
    cycles = _cycles(system.compartments, drivers, infectious)
    # A cell that infects nobody, such as one whose people are isolated, is a cycle of its own.
    cycles = [
        x for x in cycles if any(f.target in x and set(drivers[f]) & set(x) for f in drivers)
    ] or cycles[:1]
    groups, name = system.grouped.groups, split_key(infectious[0])[0]
    labels = dict(zip(groups.cells(name), groups.combinations(groups.shape(name)), strict=True))
    found = {}
    for cycle in cycles:
        cells = [cell for cell in infectious if cell in cycle]
        held = [list(dict.fromkeys(x)) for x in zip(*(labels[cell] for cell in cells), strict=True)]
        sizes = groups.sizes(groups.shape(name))
        telling = ["+".join(x) for x, size in zip(held, sizes, strict=True) if len(x) < size and cycles[1:]]
        found[cell_name("R_t", telling)] = _of_cycle(along, rates, drivers, cycle, cells[0])
    return found


def _of_cycle(
    along: FittedValues, rates: _Rates, drivers: dict[Flow, list[str]], infected: list[str], infectious: str
) -> Floats:
    system, place = rates.system, {state: index for index, state in enumerate(infected)}
    causes = {flow: [x for x in drivers[flow] if x in place] for flow in system.flows}
    driven = [flow for flow in system.flows if causes[flow] and flow.target in infected]
    if not driven or set(infected) - {flow.source for flow in system.flows}:
        raise InputError(
            f'R_t needs a flow of infection that "{infectious}" drives, and a way out of each infected compartment. '
            "Name another compartment as infectious, or use derive."
        )
    # Shedding into a reservoir, such as water, is a stage on the way to the next infection and not one itself.
    entered = {flow.target for flow in driven if flow.source} or {flow.target for flow in driven}
    new: _Cells = []
    moves: _Cells = []
    for flow in driven:
        for cause, each in rates.per_member(flow, causes[flow]).items():
            cells, sign = (new, 1) if flow.target in entered else (moves, -1)
            cells.append((str(flow.target), cause, sign * each))
    for flow in system.flows:
        if flow.source and flow.source in infected:
            leaving = rates.per_member(flow, [flow.source])[flow.source]
            moves.append((flow.source, flow.source, leaving))
            if flow.target and flow.target in infected and flow not in driven:
                moves.append((flow.target, flow.source, -leaving))

    def matrix(cells: _Cells, time: int) -> Floats:
        found = np.zeros((along.shape[0], along.shape[2], len(infected), len(infected)))
        for row, column, values in cells:
            found[..., place[row], place[column]] += np.broadcast_to(values, along.shape)[:, time]
        return found

    return np.stack([_radius(matrix(new, t), matrix(moves, t)) for t in range(along.shape[1])], axis=1)


def _cycles(compartments: list[str], drivers: dict[Flow, list[str]], through: list[str]) -> list[list[str]]:
    """The compartments that infection passes through on its way from each of these and back to it.

    That leaves out those who can be infected, those who no longer infect, and counters.
    """
    place, leads = compartments.index, np.zeros((len(compartments), len(compartments)))
    for flow, causes in drivers.items():
        if flow.target:
            leads[[place(x) for x in causes or filter(None, [flow.source])], place(flow.target)] = 1
    labels = connected_components(leads, connection="strong")[1]
    wanted = dict.fromkeys(labels[place(x)] for x in through)
    return [[x for x, label in zip(compartments, labels, strict=True) if label == own] for own in wanted]


def _radius(new: Floats, moves: Floats) -> Floats:
    """Of (draws, series, n, n) matrices. It is NaN where a draw blew up, or where nobody leaves."""
    radius = np.full(new.shape[:2], np.nan)
    sound = np.asarray(np.isfinite(new + moves).all(axis=(2, 3)))
    sound[sound] = np.linalg.slogdet(moves[sound])[0] != 0
    # Only the compartments that new infections enter have rows that are not zero.
    entered = np.flatnonzero(new.any(axis=(0, 1, 3)))
    generation = (new[sound] @ np.linalg.inv(moves[sound]))[:, entered][:, :, entered]
    radius[sound] = np.abs(np.linalg.eigvals(generation)).max(axis=-1, initial=0)
    return radius
