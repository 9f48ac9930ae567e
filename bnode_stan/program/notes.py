"""What an exported program gains for its reader: its states by name, and the meaning of its constants."""

import textwrap
from dataclasses import replace

from bnode_stan.engines.blocks import Declaration, StanBlocks, braced
from bnode_stan.program.parts import Parts
from bnode_stan.program.paths.exact import FUTURE
from bnode_stan.program.solvers.rk4 import STAGE_FLOOR, STEP_FLOOR

_DATA = {
    "tolerance": "of the solver: relative, absolute",
    "max_steps": "that the solver may take between two times",
    "n_steps": "between the times in `clock`",
    "column_series": "the series of each column",
    "span": "the length of each interval",
    "point_series": "the series of each point",
    "point_time": "the time of each point",
    "last_slot": "each series' last column in the path",
    "interval_slot": "the column in the path at which each interval begins",
    "end_slot": "the column in the path at which each segment ends",
    "n_pieces": "runs of steps that one call of the solver takes",
    "pieces": "each one's column, first step and length",
    "state_centre": "a state is its centre, plus its spread times its knot",
    "start_time": "when the initial states hold",
    "forecast": "1 continues the path over the future's steps",
}
_FLOORS = f"""A Runge-Kutta stage leaves at least {STAGE_FLOOR} of a compartment, and a step {STEP_FLOOR}.
Those floors act only if the step is too long. 1e-300 keeps a log or a ratio finite."""
_NETWORKS = """A network's scales are folded into its layer_ matrices, with tanh(z) as 2 * inv_logit(2 * z) - 1.
A hidden layer has one more unit, whose constant input (such as 40) makes it 1, for the next layer's biases."""

_MEANINGS = {
    "spacing": "the reporting period, which is dt in the model",
    "day": "the length of a day",
    "noise_step": "how often the process noise changes",
    "noise_factor": "how many times the usual process noise the data asked for",
    "pace": "the share of their spread that the states cross in a unit of time",
    "total": "the sum of the states",
    "first": "the first value of that column, for a single period",
    "sum": "the sum of that column",
    "peak": "the highest value of that column, for a single period",
    "centre": "about the mean of that state over the data",
    "spread": "about the sd of that state over the data",
    "rate": "about how fast that state changes",
}


def meaning(name: str) -> str:
    """Of a scale that is measured from the data. A name of the model's own needs none."""
    kind, bracket, _ = name.partition("(")
    return _MEANINGS.get(kind, "") if bracket else ""


def explained(blocks: StanBlocks, parts: Parts) -> StanBlocks:
    """The tuned program with comments, and with a generated quantity for each of the model's states."""
    system, symbols = parts.system, parts.symbols
    notes = {symbols.value(name): meaning(name) or "a constant of the model" for name in parts.known}
    notes |= _DATA | {FUTURE + name: note for name, note in _DATA.items()}

    def noted(item: Declaration) -> Declaration:
        return replace(item, note=item.note or notes.get(item.name, ""))

    first = [symbols.of("x", state) for state in system.states]
    first += [symbols.of("total", flow.name) for flow in system.counted_flows]
    heading = [
        blocks.heading,
        "It is written for speed. `bnode export --plain` writes one to read and to edit.",
    ]
    heading += textwrap.wrap(f"A path's first rows are those of {', '.join(first)}.", 110)
    heading += [_FLOORS] * (bool(system.flows) and not parts.solve.adaptive) + [_NETWORKS] * bool(
        system.networks
    )
    named = ["// The states and derived quantities by name: at each point, and in the forecast."]
    for prefix, p, switch in (("path", "", "generate"), ("ahead", FUTURE, "forecast")):
        filled = []
        for name, rows in symbols.rows(system.reported).items():
            cells, width = system.count([name]), f"{switch} * {p}n_points"
            kind = f"matrix[{cells}, {width}]" if system.groups.shape(name) else f"row_vector[{width}]"
            named.append(f"{kind} {symbols.of(prefix, name)};")
            filled.append(f"{symbols.of(prefix, name)} = {p}states[{rows}];")
        named += braced(f"if ({switch})", filled)
    return replace(blocks, heading="\n".join(heading), data=list(map(noted, blocks.data))).extended(
        generated=named
    )
