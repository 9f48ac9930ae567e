"""What all solvers share: the signature of `solve`, which advances columns of states, and the rates.

`solve` returns a row for each state, then each counted flow's amount in the step just taken, then any rows that
the parameterisation adds. Its columns are called slots: (column - 1) * (n_steps + 1) + step + 1.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.system import TIME_NAME, System
from bnode_stan.program.events import Jumps
from bnode_stan.program.expressions import Dialect, arguments_for
from bnode_stan.program.networks import network_values
from bnode_stan.program.paths.exact import ExactPath
from bnode_stan.program.solvers.terms import with_repeats_named
from bnode_stan.program.symbols import Symbols


@dataclass(frozen=True)
class Solve(ABC):
    path: ExactPath
    method: str
    name: str = "solve"

    adaptive = False

    @property
    def symbols(self) -> Symbols:
        return self.path.symbols

    @property
    def system(self) -> System:
        return self.path.system

    @property
    def jumps(self) -> Jumps:
        return Jumps(self.symbols)

    @property
    def covariates(self) -> list[str]:
        used = self.system.mentioned(*self.system.rates)
        return [name for name in self.system.covariates if name in used]

    @property
    def _columns(self) -> Dialect:
        return Dialect(
            self.symbols, "n_columns" if self.symbols.several_series or self.path.in_segments else None
        )

    def settings(self) -> list[Declaration]:
        """The data that tune the solver, on whichever grid."""
        return []

    def grid(self, p: str) -> list[Declaration]:
        """The data that describe the steps to take, under the prefix p."""
        steps, columns = f"{p}n_steps", f"{p}n_columns"
        event = Declaration(
            "int", f"{p}event", (steps,), note="the interval whose noise acts at each step, or 0"
        )
        return [
            Declaration("int", steps, lower=1),
            Declaration("int", columns, lower=1, note="series, or their segments, which advance together"),
            Declaration("matrix", f"{p}clock", (f"{steps} + 1", columns), note="the times between steps"),
            *(
                Declaration("matrix", p + self.symbols.of("steps", x), (steps, columns))
                for x in self.system.covariates
            ),
            Declaration("int", f"{p}column_series", (columns,)),
            *[event] * bool(self.path.noisy),
            *self.jumps.grid(p),
        ]

    def _arguments(self, prefix: str, start: str, noises: list[str]) -> dict[str, str]:
        """From each argument's declaration to what a call on the grid with the prefix passes."""
        of, series = self.symbols.of, f"{prefix}column_series"
        return {
            **{item.argument: prefix + item.name for item in self.grid("") if item.name != "column_series"},
            **{item.argument: item.name for item in self.settings()},
            **self.path.arguments(prefix),
            "matrix start": start,
            **{f"matrix {of('noise', name)}": x for name, x in zip(self.path.noisy, noises, strict=True)},
            **{
                x.declared(self._columns): x.passed(series)
                for x in arguments_for(self.symbols, [*self.system.rates, *self.system.jumps])
            },
        }

    def call(self, prefix: str, start: str, noises: list[str]) -> str:
        return f"{self.name}({', '.join(self._arguments(prefix, start, noises).values())})"

    def definition(self) -> list[str]:
        return [
            "// The path from each column of `start`: a row for each state and counted flow, a column a step.",
            *braced(
                f"matrix {self.name}({', '.join(self._arguments('', '', self.path.noisy))})", self._body()
            ),
        ]

    @abstractmethod
    def _body(self) -> list[str]: ...

    def rates(self, dialect: Dialect) -> list[str]:
        """Declare each flow's and equation's rate at the present x, t and covariates."""
        return [*network_values(dialect, self.system.rates), *self._rates_given_networks(dialect)]

    def _rates_given_networks(self, dialect: Dialect) -> list[str]:
        of, (dialect, lines) = self.symbols.of, with_repeats_named(dialect, self.system.rates)
        for flow in self.system.flows:
            boost = f" {dialect.times} {of('boost', flow.written)}" if flow.written in self.path.noisy else ""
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

    def _rescaled(self, dialect: Dialect, column: str) -> list[str]:
        """Restore each closed group's total, which moves only by rounding unless a state was floored."""
        lines = []
        for group in self.system.closed_groups:
            now = [self.symbols.of("now", state) for state in group]
            rows = [self.system.states.index(state) + 1 for state in group]
            whole = " + ".join(f"{self.jumps.latest}[{row}{column}]" for row in rows)
            ratio = f"({whole}) {dialect.over} ({' + '.join(now)} + 1e-300)"
            body = [f"{dialect.type} ratio = {ratio};", *(f"{x} = {x} {dialect.times} ratio;" for x in now)]
            lines += braced("", body)
        return lines

    def _uses_time(self) -> bool:
        return TIME_NAME in self.system.mentioned(*self.system.rates)

    def _read_states(self) -> list[str]:
        used = self.system.mentioned(*self.system.rates)
        return [state for state in self.system.states if state in used]
