"""Fixed steps of the classical Runge-Kutta method, taken by all columns at once."""

from bnode_stan.engines.blocks import braced
from bnode_stan.model.expressions import Expression, Name, names, total
from bnode_stan.model.system import TIME_NAME
from bnode_stan.program.expressions import Dialect
from bnode_stan.program.networks import network_values
from bnode_stan.program.solvers.solve import Solve

# The least shares of a compartment that a stage, and a whole step, may leave. They act only if the step is too long.
STAGE_FLOOR, STEP_FLOOR = "1e-3", "1e-9"


class Rk4(Solve):
    """For one column, the steps are written so that stanli can fuse them into one run of scalar arithmetic.

    That is two to six times as fast. The run must hold no operation on vectors, and read at most six variables.
    """

    def _arguments(self, prefix: str, start: str, noises: list[str]) -> dict[str, str]:
        given = super()._arguments(prefix, start, noises)
        if packed := [given.pop(declared) for declared in self._packed]:
            given["vector unknowns"] = f"[{', '.join(packed)}]'"
        return given

    @property
    def _packed(self) -> list[str]:
        """The declarations of the scalars that are not data. They are passed as one vector."""
        known = [f"real {self.symbols.value(x)}" for x in self._fixed if x not in self.system.parameters]
        every = super()._arguments("", "", self.path.noisy)
        return [x for x in every if x.startswith("real ") and x not in known and not self._columns.width]

    def _unpacked(self) -> list[str]:
        """An argument may be built anew for each use, so the vector is copied first."""
        lines = [f"{declared} = packed[{number}];" for number, declared in enumerate(self._packed, 1)]
        return [f"vector[{len(lines)}] packed = unknowns;", *lines] if lines else []

    @property
    def _fixed(self) -> list[str]:
        return self.symbols.fixed([*self.system.rates, *self.system.jumps])

    def _networks(self) -> tuple[list[str], list[str]]:
        """Lines for before the steps, and for each stage. A network that reads no state is applied only once."""
        system, of, dialect = self.system, self.symbols.of, self._columns
        ahead = Dialect(self.symbols, "3 * n_steps")
        before, staged = [], []
        for network in system.networks_in(*system.rates):
            output: list[Expression] = [Name(network.output_names[0])]
            used = names(*network.inputs)
            if dialect.width or used & set(system.states):
                staged += network_values(dialect, output)
                continue
            values, table = of("net", network.name), of("table", network.name)
            starts, ends = "clock[1:n_steps, 1]", "clock[2:n_steps + 1, 1]"
            inputs = {"t": f"append_row(append_row({starts}, ({starts} + {ends}) / 2), {ends})'"}
            inputs = inputs if TIME_NAME in used else {}
            for name in used & set(system.covariates):
                inputs[of("u", name)] = f"to_row_vector(rep_matrix({of('steps', name)}[:, 1], 3))"
            lines = [f"{ahead.type} {name} = {inputs[name]};" for name in sorted(inputs)]
            before += [
                f"matrix[{network.outputs}, 3 * n_steps] {table};  // at the steps' starts, middles and ends",
                *braced("", [*lines, *network_values(ahead, output), f"{table} = {values};"]),
            ]
            staged.append(f"vector[{network.outputs}] {values} = {table}[:, k + (stage %/% 2) * n_steps];")
        return before, staged

    def _body(self) -> list[str]:
        dialect = self._columns
        of, system, kind = self.symbols.of, self.system, dialect.type
        one = "" if dialect.width else ", 1"
        zero = dialect.full(total([]))
        tracks = [f"track{row}" for row in range(1, self.path.rows + 1)]
        moving = [*(flow.name for flow in system.flows), *system.equations]
        kept = [of("now", state) for state in system.states]
        kept += [of("total", flow.name) for flow in system.counted_flows]

        stage = [f"{kind} t = clock[k{one}] + offsets[stage] * h;"] * self._uses_time()
        tables, networks = self._networks()
        stage += [*networks, *self._rates_given_networks(dialect)]
        stage += [f"{of('total', name)} += weights[stage] * {of('d', name)};" for name in moving]
        ahead = [f"{kind} reach = offsets[stage + 1] * h;"]
        for state in self._read_states():
            moved = f"{of('now', state)} + reach {dialect.times} {self.change(state, 'd')}"
            floored = (
                f"fmax({moved}, {STAGE_FLOOR} * {of('now', state)})"
                if state in system.never_negative
                else moved
            )
            ahead.append(f"{of('x', state)} = {floored};")
        stage += braced("if (stage < 4)", ahead)

        step = [f"{kind} h = clock[k + 1{one}] - clock[k{one}];"]
        step += [f"{kind} {of('u', name)} = {of('steps', name)}[k{one}];" for name in self.covariates]
        step += [f"{kind} {of('x', state)} = {of('now', state)};" for state in self._read_states()]
        step += [f"{kind} {of('total', name)} = {zero};" for name in moving]
        interval = self.path.before_step(dialect, f"event[k]{one}", f"track{{row}}[k{one}] = {{value}};")
        timed = self.path.reads_states and self._uses_time()
        step += braced("", [f"{kind} t = clock[k{one}];", *interval]) if timed else interval
        step += braced("for (stage in 1:4)", stage)
        step += [f"{of('total', name)} = {of('total', name)} {dialect.times} h;" for name in moving]
        for state in system.states:
            now, change = of("now", state), self.change(state, "total")
            if state in system.never_negative:
                # Never quite 0, as a network may read its log.
                rest = f"positive_part((1 - {STEP_FLOOR}) * {now} + {change})"
                step.append(f"{now} = 1e-300 + {STEP_FLOOR} * {now} + {rest};")
            else:
                step.append(f"{now} += {change};")
        step += self._rescaled(dialect, one)
        if jumps := self.jumps.after_step("k + 1", "[c]" if dialect.width else ""):
            step += braced("for (c in 1:n_columns)", jumps)
        step += self.path.after_step(f"event[k]{one}", "k")
        step += [f"{track}[k + 1{one}] = {value};" for track, value in zip(tracks, kept, strict=False)]

        lines = [*self._unpacked(), *tables]
        lines += ["vector[4] offsets = rk4_offsets();", "vector[4] weights = rk4_weights();"]
        lines += [
            f"matrix[n_steps + 1, n_columns] {x} = rep_matrix(0, n_steps + 1, n_columns);" for x in tracks
        ]
        lines += [f"{kind} {of('boost', flow.name)} = {zero} + 1;" for flow in system.noisy_flows]
        lines += self.jumps.at_start()
        for row, state in enumerate(system.states, 1):
            now = of("now", state)
            lines += [f"{kind} {now} = {self.jumps.latest}[{row}{one}];", f"track{row}[1{one}] = {now};"]
        return [
            *lines,
            *braced("for (k in 1:n_steps)", step),
            f"return [{', '.join(f'to_row_vector({track})' for track in tracks)}];",
        ]
