"""Stan text for events: a function for each, and the lines with which a solver applies those that are due."""

from dataclasses import dataclass

from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.system import TIME_NAME, Event
from bnode_stan.program.cells import CellDialect
from bnode_stan.program.expressions import KINDS, arguments_for
from bnode_stan.program.symbols import Symbols


@dataclass(frozen=True)
class Jumps:
    """The solver keeps `latest`: each column's states at its start, or just after its last event so far."""

    symbols: Symbols

    @property
    def _numbered(self) -> list[tuple[int, Event]]:
        return list(enumerate(self.symbols.system.events, 1))

    @property
    def latest(self) -> str:
        return "latest" if self._numbered else "start"

    def _covariates(self, *events: Event) -> list[str]:
        system = self.symbols.system
        used = system.mentioned(*(tree for event in events for tree in event.values.values()))
        return [name for name in system.covariates if name in used]

    def grid(self, p: str) -> list[Declaration]:
        """Data that are laid out like `clock`, under the prefix p."""
        shape, of, size = (f"{p}n_steps + 1", f"{p}n_columns"), self.symbols.of, self.symbols.size
        return [
            *(
                Declaration("int", f"{p}due{n}", shape, 0, 1, f"1 when event {n} happens")
                for n, _ in self._numbered
            ),
            *(
                Declaration("real" if size(x) else "matrix", p + of("ticks", x), (*size(x), *shape))
                for x in self._covariates(*self.symbols.system.events)
            ),
        ]

    def definitions(self) -> list[str]:
        return [line for number, event in self._numbered for line in (*self._definition(number, event), "")]

    def _definition(self, number: int, event: Event) -> list[str]:
        dialect, of, system = CellDialect(self.symbols, None), self.symbols.of, self.symbols.system
        trees, rows = list(event.values.values()), self.symbols.rows(system.states)
        used = system.mentioned(*trees)
        declared = ["vector before", *[f"real {TIME_NAME}"] * (TIME_NAME in used)]
        declared += [f"{KINDS[len(self.symbols.size(x))]} {of('u', x)}" for x in self._covariates(event)]
        declared += [item.declared(dialect) for item in arguments_for(self.symbols, trees)]
        body = [
            dialect.declared("x", state, f"before[{row}]") for state, row in rows.items() if state in used
        ]
        body += [*dialect.networks(trees), f"vector[{system.count(rows)}] after = before;"]
        for state, tree in event.values.items():
            after, shape = f"after[{rows[state]}]", system.groups.shape(state)
            body.append(f"{after} = {dialect.filled(tree, shape)};")
            if state in system.flowing:  # it may be emptied, to within rounding, but not overdrawn
                refusal = ['reject("an event makes a compartment negative");']
                slack = f"1e-9 * abs(before[{rows[state]}])"
                overdrawn = f"sum(fmin({after} + {slack}, 0)) < 0" if shape else f"{after} < -{slack}"
                body += braced(f"if ({overdrawn})", refusal)
                body.append(f"{after} = {dialect.floored(state, after)};")
        return [
            f"// The states just after event {number}, from those just before it.",
            *braced(f"vector after_event{number}({', '.join(declared)})", [*body, "return after;"]),
        ]

    def _call(self, number: int, event: Event, before: str, tick: str, after: str = "latest[:, c]") -> str:
        trees = list(event.values.values())
        passed = [before, *[f"clock[{tick}, c]"] * (TIME_NAME in self.symbols.system.mentioned(*trees))]
        passed += [self.symbols.cells_at("ticks", name, f"{tick}, c") for name in self._covariates(event)]
        passed += [item.passed("c") for item in arguments_for(self.symbols, trees)]
        return f"{after} = after_event{number}({', '.join(passed)});"

    def at_start(self) -> list[str]:
        """Declare `latest`, with the events that happen at the very start."""
        due = [
            line
            for number, event in self._numbered
            for line in braced(f"if (due{number}[1, c])", [self._call(number, event, "latest[:, c]", "1")])
        ]
        system = self.symbols.system
        declared = f"matrix[{system.count(system.states)}, n_columns] latest = start;"
        return [declared, *braced("for (c in 1:n_columns)", due)] if due else []

    def in_place(self, states: str, tick: str, first: list[str], last: list[str]) -> list[str]:
        """Apply those due in column c at that row of `clock` to a vector of the states, between other lines."""
        return [
            line
            for number, event in self._numbered
            for line in braced(
                f"if (due{number}[{tick}, c])",
                [*first, self._call(number, event, states, tick, states), *last],
            )
        ]

    def after_step(self, tick: str, pick: str = "") -> list[str]:
        """Apply those due in column c at that row of `clock`. `pick` takes the column from a present state."""
        now = {state: self.symbols.of("now", state) + pick for state in self.symbols.system.states}
        lines = []
        for number, event in self._numbered:
            body = [self._call(number, event, f"[{', '.join(now.values())}]'", tick)]
            body += [f"{now[x]} = latest[{row}, c];" for row, x in enumerate(now, 1) if x in event.values]
            lines += braced(f"if (due{number}[{tick}, c])", body)
        return lines
