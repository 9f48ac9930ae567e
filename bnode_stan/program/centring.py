"""Stan text for the noise that flows take in each interval, which is centred where the data pin it down."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bnode_stan.model.expressions import Name, names, total
from bnode_stan.model.structure import hazard, is_infection
from bnode_stan.model.system import Flow
from bnode_stan.program.blocks import braced
from bnode_stan.program.expressions import Dialect
from bnode_stan.program.networks import network_values

if TYPE_CHECKING:
    from bnode_stan.program.solvers import Solve


@dataclass(frozen=True)
class Centring:
    """Flows whose parameters are what the data pin down, in place of standardised noise. The model is the same.

    For each interval that is one flow's log amount, if the `column` counts it, or else each flow's log hazard.
    Intervals whose counts are too small to be `pinned` keep their standardised noise.
    """

    flows: tuple[Flow, ...] = ()
    column: str | None = None


UNCENTRED = Centring()


def new_interval(solve: "Solve", dialect: Dialect, at: str, record: str) -> list[str]:
    """Set each noisy flow's multiplier. `at` indexes the noise; `record` formats a store to an extra row."""
    of = solve.symbols.of

    def given(flow: Flow) -> str:
        return f"{of('noise', flow.name)}[{at}]"

    def boosts(flows: Iterable[Flow], noise: Callable[[Flow], str]) -> list[str]:
        return [f"{of('boost', flow.name)} = exp({noise(flow)});" for flow in flows]

    def taken(flow: Flow) -> str:
        return of("taken", flow.name)

    lines = boosts((flow for flow in solve.system.noisy_flows if flow not in solve.centred), given)
    if solve.centring.column:
        centred = _from_amount(solve, dialect, solve.centred[0], at, record)
    else:
        centred = network_values(dialect, list(map(hazard, solve.centred)))
        centred += [
            f"{dialect.type} {taken(f)} = {given(f)} - log({dialect.full(hazard(f))});" for f in solve.centred
        ]
    if solve.centred:
        centred += boosts(solve.centred, taken)
        centred += [record.format(row=solve.noise_row(flow), value=taken(flow)) for flow in solve.centred]
        lines += [*braced("if (centred)", centred)[:-1], *braced("} else", boosts(solve.centred, given))]
    return braced("if (event[k] > 0)", lines) if lines else []


def _from_amount(solve: "Solve", dialect: Dialect, flow: Flow, at: str, record: str) -> list[str]:
    """Declare the noise that makes the flow carry about the exponential of its parameter in this interval.

    Where the flow grows with its own target, as infection does, the growth within the interval is allowed
    for to first order about the balance of inflow and outflow. That keeps the recursion stable.
    """
    of, kind, times = solve.symbols.of, dialect.type, dialect.times
    exits = total(other.rate for other in solve.system.flows if other.source == flow.target)
    lines = [*network_values(dialect, [flow.rate, exits]), f"{kind} pin = pinned[{at}];"]
    amount = given = f"{of('noise', flow.name)}[{at}]"
    jacobian = "(1 - pin) * log(kick)"
    if is_infection(solve.system, flow):  # as a share of those left, who can then never be overdrawn
        amount = f"({amount} + log({dialect.text(Name(str(flow.source)))}))"
    if flow.target and names(exits) and flow.target in names(flow.rate):
        lines += [
            f"{kind} leaving = span[event[k]] * ({dialect.full(exits)});",
            f"{kind} damping = 1 + 0.5 * leaving {dialect.over} {dialect.text(Name(flow.target))};",
        ]
        amount = f"log(leaving) + ({amount} - log(leaving)) {dialect.over} damping"
        jacobian += f" - pin {times} log(damping)"
    centred = f"{amount} - log(span[event[k]] * ({dialect.full(flow.rate)}))"
    standardised = f"keep * log({of('boost', flow.name)}) + kick * {given}"
    return [
        *lines,
        record.format(row=solve.rows, value=jacobian),
        f"{kind} {of('taken', flow.name)} = pin {times} ({centred}) + (1 - pin) {times} ({standardised});",
    ]
