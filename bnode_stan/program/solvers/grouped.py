"""The solvers for a system with groups. Each state is a vector of its cells, and the columns go one by one."""

from abc import abstractmethod
from dataclasses import replace

from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.expressions import Call, Expression, Name, Shape, names, total
from bnode_stan.program.cells import CellDialect
from bnode_stan.program.expressions import Argument, arguments_for
from bnode_stan.program.solvers.adaptive import Adaptive
from bnode_stan.program.solvers.rk4 import STAGE_FLOOR, STEP_FLOOR
from bnode_stan.program.solvers.solve import Solve

_SLOTS = "(n_steps + 1) * n_columns"
_RECORD = "path[{row}, here] = {value};"


class _Grouped(Solve):
    """`here` is the slot at which step k of column c begins."""

    def grid(self, p: str) -> list[Declaration]:
        shapes = {p + self.symbols.of("steps", x): self.symbols.size(x) for x in self.system.covariates}
        return [
            replace(item, kind="real", shape=(*size, *item.shape))
            if (size := shapes.get(item.name))
            else item
            for item in super().grid(p)
        ]

    @property
    def _cells(self) -> CellDialect:
        return CellDialect(self.symbols, None, "c")

    @property
    def _n_states(self) -> int:
        return self.system.count(self.system.states)

    @property
    def _moving(self) -> dict[str, Shape]:
        """The flows and the states with equations, which each have a rate."""
        shape = self.symbols.groups.shape
        return {x.name: x.groups for x in self.system.flows} | {x: shape(x) for x in self.system.equations}

    def _rates(self, dialect: CellDialect) -> list[str]:
        system, of, lines = self.system, self.symbols.of, dialect.networks(self.system.rates)
        noisy = {x.name: of("boost", x.written) for x in system.flows if x.written in self.path.noisy}
        for (name, shape), rate in zip(self._moving.items(), self._rate_trees, strict=True):
            text = dialect.filled(rate, shape)
            text = f"{noisy[name]} * ({text})" if name in noisy else text
            lines.append(f"{dialect.type_of(shape)} {of('d', name)} = {text};")
        return lines

    @property
    def _rate_trees(self) -> list[Expression]:
        return [*(flow.rate for flow in self.system.flows), *self.system.equations.values()]

    def change(self, state: str, prefix: str) -> str:
        if state in self.system.equations:
            return self.symbols.of(prefix, state)
        groups, flows = self.symbols.groups, self.system.flows
        tree = total(x.entering(Name(x.incidence), groups) for x in flows if x.target == state)
        tree -= total(x.leaving(Name(x.incidence), groups) for x in flows if x.source == state)
        return f"({replace(self._cells, amounts=prefix).filled(tree, groups.shape(state))})"

    def _held(self) -> list[str]:
        """Declare the covariates of step k."""
        return [
            self._cells.declared("u", name, self.symbols.cells_at("steps", name, "k, c"))
            for name in self.covariates
        ]

    def _read(self, prefix: str, states: list[str], source: str) -> list[str]:
        """Declare some states from the text of a vector or a column, with {} for its rows."""
        rows = self.symbols.rows(self.system.states)
        return [self._cells.declared(prefix, state, source.format(rows[state])) for state in states]

    def _floored(self, slot: str) -> list[str]:
        rows = self.symbols.rows(self.system.states)
        places = {state: f"path[{rows[state]}, {slot}]" for state in self.system.never_negative}
        return [f"{place} = {self._cells.floored(state, place)};" for state, place in places.items()]

    def _jumps(self, tick: str, slot: str, afterwards: list[str]) -> list[str]:
        """Apply the events that are due to the path's slot."""
        return self.jumps.in_place(f"path[1:{self._n_states}, {slot}]", tick, self._floored(slot), afterwards)

    def _body(self) -> list[str]:
        return [
            f"matrix[{self.path.rows}, {_SLOTS}] path = rep_matrix(0, {self.path.rows}, {_SLOTS});",
            *(f"real {self.symbols.of('boost', flow.name)} = 1;" for flow in self.system.noisy_flows),
            *self.jumps.at_start(),
            *braced(
                "for (c in 1:n_columns)",
                [f"path[1:{self._n_states}, (c - 1) * (n_steps + 1) + 1] = {self.jumps.latest}[:, c];"],
            ),
            *self._advance(),
            "return path;",
        ]

    @abstractmethod
    def _advance(self) -> list[str]: ...


class GroupedRk4(_Grouped):
    """A floor doubles the cost of a state, so one is kept only where a negative value would give NaN."""

    @property
    def _fragile(self) -> set[str]:
        """The compartments that a log, a root or a power reads."""

        def under(tree: Expression) -> set[str]:
            if not isinstance(tree, Call):
                return set()
            if tree.function in ("log", "log10", "sqrt", "logit", "pow"):
                return names(tree.arguments[0])
            return set().union(*map(under, tree.arguments))

        inputs = [tree for network in self.system.networks for tree in network.inputs]
        return set().union(*map(under, [*self.system.rates, *inputs])) & set(self.system.never_negative)

    def _advance(self) -> list[str]:
        system, of, cells, fragile = self.system, self.symbols.of, self._cells, self._fragile
        sums = [(of("total", name), of("d", name)) for name in self._moving]

        def moved(state: str, change: str, floor: str) -> str:
            now = of("now", state)
            return (
                f"fmax({now} + {change}, 1e-300 + {floor} * {now})"
                if state in fragile
                else f"{now} + {change}"
            )

        stage = ["real t = clock[k, c] + offsets[stage] * h;"] * self._uses_time()
        stage += [
            *self._rates(cells),
            *braced("if (stage == 1)", [f"{kept} = {rate};" for kept, rate in sums])[:-1],
            *braced("} else if (stage < 4)", [f"{kept} += 2 * {rate};" for kept, rate in sums])[:-1],
            *braced("} else", [f"{kept} = h / 6 * ({kept} + {rate});" for kept, rate in sums]),
        ]
        ahead = [
            f"{of('x', x)} = {moved(x, 'reach * ' + self.change(x, 'd'), STAGE_FLOOR)};"
            for x in self._read_states()
        ]
        stage += braced("if (stage < 4)", ["real reach = offsets[stage + 1] * h;", *ahead])

        step = ["int here = (c - 1) * (n_steps + 1) + k;", "real h = clock[k + 1, c] - clock[k, c];"]
        step += self._held()
        step += [cells.declared("x", state, of("now", state)) for state in self._read_states()]
        step += [f"{cells.type_of(shape)} {of('total', name)};" for name, shape in self._moving.items()]
        interval = self.path.before_step(cells, "event[k], c", _RECORD)
        timed = self.path.reads_states and self._uses_time()
        step += braced("", ["real t = clock[k, c];", *interval]) if timed else interval
        step += braced("for (stage in 1:4)", stage)
        step += [f"{of('now', x)} = {moved(x, self.change(x, 'total'), STEP_FLOOR)};" for x in system.states]
        kept = {state: of("now", state) for state in system.states}
        kept |= {flow.incidence: of("total", flow.name) for flow in system.counted_flows}
        rows = self.symbols.rows(kept)
        step += [f"path[{rows[name]}, here + 1] = {value};" for name, value in kept.items()]
        step += self._jumps(
            "k + 1", "here + 1", [f"{kept[x]} = path[{rows[x]}, here + 1];" for x in system.states]
        )

        column = self._read("now", system.states, self.jumps.latest + "[{}, c]")
        column += braced("for (k in 1:n_steps)", step)
        return ["vector[4] offsets = rk4_offsets();", *braced("for (c in 1:n_columns)", column)]


class GroupedAdaptive(_Grouped, Adaptive):
    def _field_arguments(self) -> list[Argument]:
        of, size = self.symbols.of, self.symbols.size
        held = [Argument("vector" if size(name) else "real", of("u", name)) for name in self.covariates]
        held += [Argument("real", of("boost", flow.name)) for flow in self.system.noisy_flows]
        return [*held, *arguments_for(self.symbols, self.system.rates)]

    def _field(self) -> list[str]:
        dialect, system = CellDialect(self.symbols, None), self.system
        declared = ["real t", "vector state", *(item.declared(dialect) for item in self._field_arguments())]
        rates = [(self.change(state, "d"), self.symbols.groups.shape(state)) for state in system.states]
        rates += [(self.symbols.of("d", flow.name), flow.groups) for flow in system.counted_flows]
        body = [*self._read("x", self._read_states(), "state[{}]"), *self._rates(dialect)]
        return braced(f"vector field({', '.join(declared)})", [*body, f"return {dialect.stacked(rates)};"])

    def _advance(self) -> list[str]:
        n_states = self._n_states
        n_counted = self.system.count(flow.incidence for flow in self.system.counted_flows)
        counted = f"{n_states + 1}:{n_states + n_counted}"
        output = [f"path[1:{n_states + n_counted}, here + i] = solution[i];"]
        output += braced("if (i > 1)", [f"path[{counted}, here + i] -= solution[i - 1, {counted}];"]) * bool(
            n_counted
        )
        output += self._jumps("k + i", "here + i", [])
        interval = self.path.before_step(self._cells, "event[k], c", _RECORD)
        if self.path.reads_states:
            here = self._read("x", self._read_states(), "path[{}, here]")
            interval = braced("", [*["real t = clock[k, c];"] * self._uses_time(), *here, *interval])
        piece = [
            *(f"int {name} = pieces[piece, {place}];" for place, name in enumerate("ckn", 1)),
            "int here = (c - 1) * (n_steps + 1) + k;",
            *self._held(),
            *interval,
            self._solution(n_states, n_counted),
            *braced("for (i in 1:n)", output),
        ]
        return [
            "// A piece is a run of steps with the same covariates and noise: its column, first step and length.",
            *braced("for (piece in 1:n_pieces)", piece),
        ]
