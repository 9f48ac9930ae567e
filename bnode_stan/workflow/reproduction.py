"""R_t as the largest eigenvalue of the next-generation matrix F V⁻¹ (van den Driessche and Watmough, 2002).

F holds the new infections that one member of each infected compartment causes in a unit of time, and V the rates
at which members move on. Both are taken along each draw's path, with the networks and the noise as they were.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from bnode_stan.arrays import Floats
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import Call, Expression, Name, evaluate, names
from bnode_stan.model.structure import realised
from bnode_stan.model.system import Flow, System
from bnode_stan.workflow.evaluate import FittedValues

_NUDGED = Name("nudged()")
_Cells = list[tuple[str, str, Floats]]  # the row and the column of a matrix, and what is added there


@dataclass(frozen=True)
class _Rates:
    """A model's flows along some paths, where `values` holds the networks' outputs too."""

    system: System
    values: dict[str, Any]

    def of(self, flow: Flow) -> Floats:
        return evaluate(realised(self.system, flow), self.values)

    def slope(self, flow: Flow, state: str) -> Floats:
        """How fast the flow grows with the state, or 0 if it falls. A population that divides it is held still."""
        rate, x = _nudged(realised(self.system, flow), state), self.values[state]
        step = 1e-6 * (np.nanmax(np.abs(x), axis=1, keepdims=True) + 1e-12)
        gain = evaluate(rate, self.values | {_NUDGED.text: x + step}) - self.of(flow)
        return np.asarray(np.maximum(gain, 0) / step)

    def drivers(self, flow: Flow) -> list[str]:
        """The compartments, other than its source, that make the flow grow."""
        read = names(flow.rate) - {flow.source}
        return [x for x in self.system.compartments if x in read and (self.slope(flow, x) > 0).any()]

    def per_member(self, flow: Flow, states: list[str]) -> dict[str, Floats]:
        """The flow, shared among the members of the compartments that cause it."""
        slopes = {state: self.slope(flow, state) for state in states}
        explained = sum(self.values[state] * slope for state, slope in slopes.items())
        with np.errstate(all="ignore"):
            if len(states) == 1:
                members = self.values[states[0]]
                return {states[0]: np.where(members > 0, self.of(flow) / members, slopes[states[0]])}
            return {
                x: slope * np.where(explained > 0, self.of(flow) / explained, 1)
                for x, slope in slopes.items()
            }


def _nudged(tree: Expression, state: str) -> Expression:
    if not isinstance(tree, Call):
        return _NUDGED if tree == Name(state) else tree
    held = tree.arguments[1:] if tree.function == "/" else ()
    moved = tree.arguments[: len(tree.arguments) - len(held)]
    return Call(tree.function, (*(_nudged(argument, state) for argument in moved), *held))


def reproduction_number(along: FittedValues, infectious: str) -> Floats:
    """Of the infection whose cycle passes through the compartment: (draws, times, series)."""
    # Stages keep the mean stay and the share that takes each way out, and so the reproduction number.
    system = along.fit.model.system.unstaged
    outputs = {name: along(Name(name)) for network in system.networks for name in network.output_names}
    rates = _Rates(system, along.values | outputs)
    drivers = {flow: rates.drivers(flow) for flow in system.flows}
    infected = _cycle(system.compartments, drivers, infectious)
    causes = {flow: [x for x in drivers[flow] if x in infected] for flow in system.flows}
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
            found[..., infected.index(row), infected.index(column)] += np.broadcast_to(values, along.shape)[
                :, time
            ]
        return found

    return np.stack([_radius(matrix(new, t), matrix(moves, t)) for t in range(along.shape[1])], axis=1)


def _cycle(compartments: list[str], drivers: dict[Flow, list[str]], through: str) -> list[str]:
    """The compartments that infection passes through on its way from this one and back to it.

    That leaves out those who can be infected, those who no longer infect, and counters.
    """
    place, leads = compartments.index, np.zeros((len(compartments), len(compartments)))
    for flow, causes in drivers.items():
        if flow.target:
            leads[[place(x) for x in causes or filter(None, [flow.source])], place(flow.target)] = 1
    labels = connected_components(leads, connection="strong")[1]
    return [x for x in compartments if labels[place(x)] == labels[place(through)]]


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
