"""Stan text for `solve`, which advances columns of states by fixed RK4 steps or by an adaptive solver.

It returns a row for each state, then each counted flow's amount in the step just taken, then the noise that
each centred flow took, and the log Jacobian of a centred amount.
Its columns are slots: (column - 1) * (n_steps + 1) + step + 1.
"""

import re
from dataclasses import dataclass

from bnode_stan.model.expressions import ONE, Expression, call, total
from bnode_stan.model.process_noise import memory
from bnode_stan.model.system import TIME_NAME, Flow, System
from bnode_stan.program.blocks import braced
from bnode_stan.program.centring import Centring, new_interval
from bnode_stan.program.expressions import Argument, Dialect, arguments_for
from bnode_stan.program.networks import network_values
from bnode_stan.program.symbols import Symbols


@dataclass(frozen=True)
class Solve:
    symbols: Symbols
    method: str  # rk4, rk45 or bdf
    wide: bool  # several columns at once
    centring: Centring

    @property
    def centred(self) -> tuple[Flow, ...]:
        return self.centring.flows

    def noise_row(self, flow: Flow) -> int:
        return len(self.system.states) + len(self.system.counted_flows) + self.centred.index(flow) + 1

    @property
    def system(self) -> System:
        return self.symbols.system

    @property
    def rows(self) -> int:
        return (
            len(self.system.states)
            + len(self.system.counted_flows)
            + len(self.centred)
            + bool(self.centring.column)
        )

    @property
    def slots(self) -> str:
        """How many columns a call on the fit's grid returns."""
        return "(n_steps + 1) * n_columns"

    @property
    def trees(self) -> list[Expression]:
        return [*self.system.equations.values(), *(flow.rate for flow in self.system.flows)]

    @property
    def covariates(self) -> list[str]:
        used = self.system.mentioned(*self.trees)
        return [name for name in self.system.covariates if name in used]

    @property
    def noisy(self) -> list[str]:
        return list(self.system.noise.sizes) if self.system.noise else []

    def _grid(self) -> list[tuple[str, str]]:
        """The type and name of each argument that comes from a grid."""
        grid = [("int", "n_steps"), ("int", "n_columns"), ("matrix", "clock")]
        grid += [("matrix", self.symbols.of("steps", name)) for name in self.covariates]
        if self.noisy:
            grid.append(("array[] int", "event"))
        if self.centring.column:
            grid.append(("vector", "span"))
        return grid + [("array[,] int", "pieces")] * (self.method != "rk4")

    def call(self, prefix: str, start: str, noises: list[str], centred: bool = False) -> str:
        """A call on the grid whose data carry the prefix."""
        passed = [prefix + name for _, name in self._grid()]
        passed += ["tolerance", "max_steps"] * (self.method != "rk4")
        passed += [str(int(centred))] * bool(self.centred)
        if self.centring.column and (noise := self.system.noise):
            keep = memory(noise)
            kick = noise.sizes[self.centred[0].name] * call("sqrt", ONE - call("pow", keep, 2))
            passed += ["pinned", *map(Dialect(self.symbols, None).text, (keep, kick))]
        fixed = [item.passed(f"{prefix}column_series") for item in arguments_for(self.symbols, self.trees)]
        return f"solve({', '.join([*passed, start, *noises, *fixed])})"

    def definition(self) -> list[str]:
        columns = Dialect(self.symbols, "n_columns" if self.wide else None)
        declared = [f"data {kind} {name}" for kind, name in self._grid()]
        declared += ["data array[] real tolerance", "data int max_steps"] * (self.method != "rk4")
        declared += ["data int centred"] * bool(self.centred)
        declared += ["data matrix pinned", "real keep", "real kick"] * bool(self.centring.column)
        declared += ["matrix start", *(f"matrix {self.symbols.of('noise', name)}" for name in self.noisy)]
        declared += [item.declared(columns) for item in arguments_for(self.symbols, self.trees)]
        head = f"matrix solve({', '.join(declared)})"
        comment = (
            "// The path from each column of `start`: a row for each state and counted flow, a column a step."
        )
        if self.method == "rk4":
            return [comment, *braced(head, self._fixed_steps(columns))]
        return [*self._field(), "", comment, *braced(head, self._adaptive())]

    # What both solvers share.

    def rates(self, dialect: Dialect) -> list[str]:
        """Declare each flow's and equation's rate at the present x, t and covariates."""
        of, lines = self.symbols.of, network_values(dialect, self.trees)
        for flow in self.system.flows:
            boost = f" {dialect.times} {of('boost', flow.name)}" if flow.name in self.noisy else ""
            text = f"({dialect.full(flow.rate)})" if boost else dialect.full(flow.rate)
            lines.append(f"{dialect.type} {of('d', flow.name)} = {text}{boost};")
        for state, tree in self.system.equations.items():
            lines.append(f"{dialect.type} {of('d', state)} = {dialect.full(tree)};")
        return lines

    def change(self, state: str, prefix: str) -> str:
        """A state's change, from the variables with the prefix."""
        of = self.symbols.of
        if state in self.system.equations:
            return of(prefix, state)
        terms = [f"+ {of(prefix, flow.name)}" for flow in self.system.flows if flow.target == state]
        terms += [f"- {of(prefix, flow.name)}" for flow in self.system.flows if flow.source == state]
        return f"({' '.join(terms).removeprefix('+ ')})"

    def _rescaled(self, dialect: Dialect, start: str) -> list[str]:
        """Restore each closed group's total, which moves only by rounding unless a state was floored."""
        lines = []
        for group in self.system.closed_groups:
            now = [self.symbols.of("now", state) for state in group]
            whole = " + ".join(start.format(self.system.states.index(state) + 1) for state in group)
            ratio = f"({whole}) {dialect.over} ({' + '.join(now)} + 1e-300)"
            body = [f"{dialect.type} ratio = {ratio};", *(f"{x} = {x} {dialect.times} ratio;" for x in now)]
            lines += braced("", body)
        return lines

    # Fixed steps.

    def _fixed_steps(self, dialect: Dialect) -> list[str]:
        of, system, kind = self.symbols.of, self.system, dialect.type
        one = "" if self.wide else ", 1"
        zero = dialect.full(total([]))
        tracks = [f"track{row}" for row in range(1, self.rows + 1)]
        moving = [*(flow.name for flow in system.flows), *system.equations]
        kept = [of("now", state) for state in system.states]
        kept += [of("total", flow.name) for flow in system.counted_flows]

        stage = [f"{kind} t = clock[k{one}] + offsets[stage] * h;"] * self._uses_time()
        stage += self.rates(dialect)
        stage += [f"{of('total', name)} += weights[stage] * {of('d', name)};" for name in moving]
        ahead = [f"{kind} reach = offsets[stage + 1] * h;"]
        for state in self._read_states():
            moved = f"{of('now', state)} + reach {dialect.times} {self.change(state, 'd')}"
            floored = f"fmax({moved}, 1e-3 * {of('now', state)})" if state in system.never_negative else moved
            ahead.append(f"{of('x', state)} = {floored};")
        stage += braced("if (stage < 4)", ahead)

        step = [f"{kind} h = clock[k + 1{one}] - clock[k{one}];"]
        step += [f"{kind} {of('u', name)} = {of('steps', name)}[k{one}];" for name in self.covariates]
        step += [f"{kind} {of('x', state)} = {of('now', state)};" for state in self._read_states()]
        step += [f"{kind} {of('total', name)} = {zero};" for name in moving]
        interval = new_interval(self, dialect, f"event[k]{one}", f"track{{row}}[k{one}] = {{value}};")
        timed = self.centred and self._uses_time()
        step += braced("", [f"{kind} t = clock[k{one}];", *interval]) if timed else interval
        step += braced("for (stage in 1:4)", stage)
        step += [f"{of('total', name)} = {of('total', name)} {dialect.times} h;" for name in moving]
        for state in system.states:
            now, change = of("now", state), self.change(state, "total")
            if state in system.never_negative:
                # Never quite 0, as a network may read its log.
                step.append(f"{now} = 1e-300 + 1e-9 * {now} + positive_part((1 - 1e-9) * {now} + {change});")
            else:
                step.append(f"{now} += {change};")
        step += self._rescaled(dialect, f"start[{{}}{one}]")
        step += self._kicks(f"event[k]{one}", "k")
        step += [f"{track}[k + 1{one}] = {value};" for track, value in zip(tracks, kept, strict=False)]

        lines = ["vector[4] offsets = [0, 0.5, 0.5, 1]';", "vector[4] weights = [1, 2, 2, 1]' / 6.0;"]
        lines += [
            f"matrix[n_steps + 1, n_columns] {x} = rep_matrix(0, n_steps + 1, n_columns);" for x in tracks
        ]
        lines += [f"{kind} {of('boost', flow.name)} = {zero} + 1;" for flow in system.noisy_flows]
        for row, state in enumerate(system.states, 1):
            lines += [f"{kind} {of('now', state)} = start[{row}{one}];", f"track{row}[1] = start[{row}];"]
        return [
            *lines,
            *braced("for (k in 1:n_steps)", step),
            f"return [{', '.join(f'to_row_vector({track})' for track in tracks)}];",
        ]

    def _uses_time(self) -> bool:
        return TIME_NAME in self.system.mentioned(*self.trees)

    def _read_states(self) -> list[str]:
        used = self.system.mentioned(*self.trees)
        return [state for state in self.system.states if state in used]

    def _kicks(self, at: str, step: str) -> list[str]:
        if not self.system.segmented:
            return []
        of = self.symbols.of
        kicks = [f"{of('now', state)} += {of('noise', state)}[{at}];" for state in self.system.states]
        return braced(f"if (event[{step}] > 0)", kicks)

    # The adaptive solvers.

    def _field_arguments(self) -> list[Argument]:
        of = self.symbols.of
        held = [of("u", name) for name in self.covariates]
        held += [of("boost", flow.name) for flow in self.system.noisy_flows]
        return [*(Argument("real", name) for name in held), *arguments_for(self.symbols, self.trees)]

    def _field(self) -> list[str]:
        dialect, of, system = Dialect(self.symbols, None), self.symbols.of, self.system
        declared = ["real t", "vector state", *(item.declared(dialect) for item in self._field_arguments())]
        rates = [self.change(state, "d") for state in system.states]
        rates += [of("d", flow.name) for flow in system.counted_flows]
        body = [f"real {of('x', x)} = state[{system.states.index(x) + 1}];" for x in self._read_states()]
        body += [*self.rates(dialect), f"return [{', '.join(rates)}]';"]
        return braced(f"vector field({', '.join(declared)})", body)

    def _adaptive(self) -> list[str]:
        dialect, of, system = Dialect(self.symbols, None), self.symbols.of, self.system
        n_states, n_counted = len(system.states), len(system.counted_flows)
        numbered = list(enumerate(system.states, 1))

        output = []
        for row, state in numbered:
            value = f"solution[i, {row}]"
            floored = f"positive_part({value})" if state in system.never_negative else value
            output.append(f"real {of('now', state)} = {floored};")
        output += self._rescaled(dialect, "start[{}, c]")
        output += self._kicks("event[k + i - 1], c", "k + i - 1")
        kept = [of("now", state) for state in system.states]
        kept += [f"solution[i, {n_states + row}]" for row in range(1, n_counted + 1)]
        output.append(f"path[1:{len(kept)}, here + i] = [{', '.join(kept)}]';")

        piece = [
            "int c = pieces[piece, 1];",
            "int k = pieces[piece, 2];",
            "int n = pieces[piece, 3];",
            "int here = (c - 1) * (n_steps + 1) + k;",
            *(f"real {of('u', name)} = {of('steps', name)}[k, c];" for name in self.covariates),
        ]
        interval = new_interval(self, dialect, "event[k], c", "path[{row}, here] = {value};")
        if self.centred:
            interval = self._at_piece_start(interval)
        state = f"path[1:{n_states}, here]"
        state = f"append_row({state}, rep_vector(0, {n_counted}))" if n_counted else state
        passed = ["field", state, "clock[k, c]", "to_array_1d(clock[k + 1:k + n, c])"]
        passed += ["tolerance[1]", "tolerance[2]", "max_steps"]
        passed += [item.passed("c") for item in self._field_arguments()]
        piece += [
            *interval,
            f"array[n] vector[{n_states + n_counted}] solution = ode_{self.method}_tol({', '.join(passed)});",
            *braced("for (i in 1:n)", output),
        ]
        slots = "(n_steps + 1) * n_columns"
        return [
            f"matrix[{self.rows}, {slots}] path = rep_matrix(0, {self.rows}, {slots});",
            *(f"real {of('boost', flow.name)} = 1;" for flow in system.noisy_flows),
            *braced(
                "for (c in 1:n_columns)", [f"path[1:{n_states}, (c - 1) * (n_steps + 1) + 1] = start[:, c];"]
            ),
            "// A piece is a run of steps with the same covariates and noise: its column, first step and length.",
            *braced("for (piece in 1:size(pieces))", piece),
            "return path;",
        ]

    def _at_piece_start(self, lines: list[str]) -> list[str]:
        """The lines, where x and t are those at the start of the piece, and per-series values are its own."""
        system, own = self.system, ["real t = clock[k, c];"] * self._uses_time()
        own += [
            f"real {self.symbols.of('x', state)} = path[{system.states.index(state) + 1}, here];"
            for state in self._read_states()
        ]
        for item in self._field_arguments():
            if item.per_series:
                lines = [re.sub(rf"\b{item.name}\b", item.passed("c"), line) for line in lines]
        return braced("", [*own, *lines])
