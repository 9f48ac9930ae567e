"""The path of a system with noise on its flows, which is centred wherever the data determine it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.expressions import ONE, Expression, Name, Shape, call, evaluate, names, total
from bnode_stan.model.process_noise import memory
from bnode_stan.model.structure import hazard, is_infection
from bnode_stan.model.system import Flow
from bnode_stan.problem.parameterisation import FlowNoise
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.scales import typical_values
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.cells import CellDialect
from bnode_stan.program.expressions import Dialect
from bnode_stan.program.networks import network_values
from bnode_stan.program.paths.exact import FUTURE, ExactPath, Solved

_SHAPE = ("n_intervals", "n_series")


@dataclass(frozen=True)
class FlowNoisePath(ExactPath):
    """`solve` gains a row for the noise that each centred flow took, and one for a centred amount's log Jacobian."""

    form: FlowNoise

    @property
    def reads_states(self) -> bool:  # type: ignore[override]
        return bool(self.form.centred)

    @property
    def rows(self) -> int:
        return super().rows + len(self.form.centred) + bool(self.form.column)

    def _noise_row(self, flow: Flow) -> int:
        return super().rows + self.form.centred.index(flow) + 1

    @property
    def _uncentred(self) -> list[str]:
        return [flow.name for flow in self.system.noisy_flows if flow not in self.form.centred]

    @property
    def _keep(self) -> Expression:
        assert self.system.noise is not None
        return memory(self.system.noise)

    @property
    def _kick(self) -> str:
        """The sd of the fresh noise that the centred flow takes in each interval."""
        assert self.system.noise is not None
        size = self.system.noise.sizes[self.form.centred[0].name]
        return Dialect(self.symbols, None).text(size * call("sqrt", ONE - call("pow", self._keep, 2)))

    def _size_and_keep(self, flow: str) -> str:
        return f"{self.noise_size(flow)}, {Dialect(self.symbols, None).text(self._keep)}"

    def data(self, fitting: bool) -> list[Declaration]:
        slots = Declaration("int", "interval_slot", ("n_columns * n_intervals",))
        pinned = Declaration("matrix", "pinned", _SHAPE, 0, 1, "1 where the counts fix the flow")
        return [slots] * bool(self.form.centred) + [pinned] * bool(self.form.column)

    def values(self, problem: Problem) -> dict[str, Any]:
        return {"pinned": self.form.pinned} if self.form.column else {}

    def parameters(self) -> list[Declaration]:
        found = super().parameters()
        centred = (
            "the log amount or share where pinned" if self.form.column else "the log hazard in each interval"
        )
        for flow in self.system.noisy_flows:
            note = centred if flow in self.form.centred else "standardised process noise"
            found.append(Declaration("matrix", self.symbols.of("z", flow.name), _SHAPE, note=note))
        return found

    def guess(self, problem: Problem, sketch: Sketch) -> dict[str, Any]:
        form, of, shape = self.form, self.symbols.of, (len(problem.knots), problem.data.n_series)
        values = {of("z", flow): np.zeros(shape) for flow in self.noisy}
        for flow in form.centred:
            typical = typical_values(sketch, problem.scales)
            typical |= problem.system.even_stages(typical)
            if form.column and form.amounts is not None:
                share = 1.0 if self.system.counts_incidence(form.column) else 0.3
                if is_infection(self.system, flow):
                    share /= (
                        sum(float(np.max(typical[x])) for x in self.system.groups.cells(str(flow.source)))
                        or 1
                    )
                values[of("z", flow.name)] = np.log(np.where(form.pinned, form.amounts * share, 1))
            else:
                usual = float(np.median(np.abs(evaluate(hazard(flow), typical))))
                values[of("z", flow.name)] += np.log(usual if 0 < usual < np.inf else 1)
        return values

    def series_of(self, problem: Problem) -> dict[str, Any]:
        return {self.symbols.of("z", flow): np.arange(problem.data.n_series) for flow in self.noisy}

    def priors(self) -> list[str]:
        return [f"target += std_normal_lpdf(to_vector({self.symbols.of('z', x)}));" for x in self._uncentred]

    def path(self, solved: Solved, slots: str) -> list[str]:
        of, shape, lines = self.symbols.of, ", ".join(_SHAPE), [*self.layers(), *self.initial()]
        for name in self._uncentred:
            given = f"{shape}, {of('z', name)}, rep_row_vector(0, n_series), 1, {self._size_and_keep(name)}"
            lines.append(f"matrix[{shape}] {of('noise', name)} = autoregression({given});")
        noises = [of("noise" if name in self._uncentred else "z", name) for name in self.noisy]
        lines.append(f"matrix[{self.rows}, {slots}] path = {solved('initial', noises)};")
        for flow in self.form.centred:
            taken = f"to_matrix(path[{self._noise_row(flow)}, interval_slot], {shape})"
            lines.append(f"matrix[{shape}] {of('noise', flow.name)} = {taken};")
        return lines

    def path_priors(self) -> list[str]:
        lines = []
        for flow in self.form.centred:
            given = f"n_intervals, {self.symbols.of('noise', flow.name)}, {self._size_and_keep(flow.name)}"
            lines.append(f"target += autoregression_log_density({given});")
        if self.form.column:
            standardised = f"sum(1 - pinned) * log({self._kick})"
            lines.append(f"target += jacobians * (sum(path[{self.rows}, interval_slot]) + {standardised});")
        return lines

    def future_noise(self, row: int, normals: str, before: str, fresh: str) -> str:
        given = f"{normals}, {before}[{row}], {fresh}, {self._size_and_keep(self.noisy[row - 1])}"
        return f"autoregression({FUTURE}n_intervals, n_series, {given})"

    def arguments(self, prefix: str) -> dict[str, str]:
        # Only the fit's own grid, which has no prefix, is centred. A forecast passes the noise itself.
        found = {"data int centred": str(int(not prefix))} if self.form.centred else {}
        if self.form.column:
            found |= {"data vector span": f"{prefix}span", "data matrix pinned": "pinned"}
            found |= {"real keep": Dialect(self.symbols, None).text(self._keep), "real kick": self._kick}
        return found

    def before_step(self, dialect: Dialect, at: str, record: str) -> list[str]:
        """Set the multiplier of each noisy flow, if an interval begins here."""
        of = self.symbols.of

        def given(flow: Flow) -> str:
            return f"{of('noise', flow.name)}[{at}]"

        def boosts(flows: Iterable[Flow], noise: Callable[[Flow], str]) -> list[str]:
            return [f"{of('boost', flow.name)} = exp({noise(flow)});" for flow in flows]

        def taken(flow: Flow) -> str:
            return of("taken", flow.name)

        lines = boosts((flow for flow in self.system.noisy_flows if flow not in self.form.centred), given)
        if self.form.column:
            centred = self._from_amount(dialect, self.form.centred[0], at, record)
        else:
            centred = network_values(dialect, list(map(hazard, self.form.centred)))
            centred += [
                f"{dialect.type} {taken(f)} = {given(f)} - log({dialect.full(hazard(f))});"
                for f in self.form.centred
            ]
        if self.form.centred:
            centred += boosts(self.form.centred, taken)
            centred += [
                record.format(row=self._noise_row(flow), value=taken(flow)) for flow in self.form.centred
            ]
            lines += [
                *braced("if (centred)", centred)[:-1],
                *braced("} else", boosts(self.form.centred, given)),
            ]
        return braced("if (event[k] > 0)", lines)

    def _from_amount(self, dialect: Dialect, flow: Flow, at: str, record: str) -> list[str]:
        """Declare the noise that makes the flow carry about the exponential of its parameter in this interval.

        Where the flow grows with its own target, as infection does, the growth within the interval is allowed
        for to first order about the balance of inflow and outflow. That keeps the recursion stable.
        """
        of, kind, times = self.symbols.of, dialect.type, dialect.times
        groups = self.system.groups

        def whole(tree: Expression, shape: Shape) -> Expression:
            return groups.summed(groups.spread(tree, shape), shape)

        def members(state: str | None) -> str:
            return dialect.text(whole(Name(str(state)), groups.shape(str(state))), 4)

        rate, cells = whole(flow.rate, flow.groups), CellDialect(self.symbols, dialect.width, dialect.series)
        exits = total(whole(x.rate, x.groups) for x in self.system.flows if x.source == flow.target)
        lines = [*cells.networks([rate, exits]), f"{kind} pin = pinned[{at}];"]
        amount = given = f"{of('noise', flow.name)}[{at}]"
        if is_infection(self.system, flow):  # as a share of those left, who can then never be overdrawn
            amount = f"({amount} + log({members(flow.source)}))"
        if flow.target and names(exits) and flow.target in names(flow.rate):
            lines += [
                f"{kind} leaving = span[event[k]] * ({dialect.full(exits)});",
                f"{kind} damping = 1 + 0.5 * leaving {dialect.over} {members(flow.target)};",
            ]
            amount = f"log(leaving) + ({amount} - log(leaving)) {dialect.over} damping"
            lines.append(record.format(row=self.rows, value=f"-pin {times} log(damping)"))
        centred = f"{amount} - log(span[event[k]] * ({dialect.full(rate)}))"
        standardised = f"keep * log({of('boost', flow.name)}) + kick * {given}"
        return [
            *lines,
            f"{kind} {of('taken', flow.name)} = pin {times} ({centred}) + (1 - pin) {times} ({standardised});",
        ]
