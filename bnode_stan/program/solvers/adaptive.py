"""Stan's ode_rk45 and ode_bdf, started afresh wherever a covariate or the noise changes, or an event happens."""

from dataclasses import replace

from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.expressions import Expression
from bnode_stan.program.expressions import Argument, Dialect, arguments_for
from bnode_stan.program.solvers.solve import Solve
from bnode_stan.program.solvers.terms import Naming, Worked, steady_terms


class Adaptive(Solve):
    adaptive = True

    def settings(self) -> list[Declaration]:
        tolerance = Declaration("real", "tolerance", (2,), lower=0, note="relative, absolute")
        return [tolerance, Declaration("int", "max_steps", lower=1)]

    def grid(self, p: str) -> list[Declaration]:
        count = Declaration("int", f"{p}n_pieces", lower=0)
        return [*super().grid(p), count, Declaration("int", f"{p}pieces", (count.name, 3))]

    def definition(self) -> list[str]:
        return [*self._field(), "", *super().definition()]

    def _field_arguments(self) -> list[Argument]:
        of = self.symbols.of
        held = [of("u", name) for name in self.covariates]
        held += [of("boost", flow.name) for flow in self.system.noisy_flows]
        (steady, others), text = self._steady(), Dialect(self.symbols, None, "c").text
        worked = [Worked("real", name, value=text(tree)) for tree, name in steady.items()]
        return [*(Argument("real", name) for name in held), *arguments_for(self.symbols, others), *worked]

    def _steady(self) -> tuple[dict[Expression, str], list[Expression]]:
        steady, others = steady_terms(self.symbols, self.system.rates)
        return {tree: f"steady{number}" for number, tree in enumerate(steady, 1)}, others

    def _field(self) -> list[str]:
        dialect, of, system = (
            Naming(self.symbols, None, named=self._steady()[0]),
            self.symbols.of,
            self.system,
        )
        declared = ["real t", "vector state", *(item.declared(dialect) for item in self._field_arguments())]
        rates = [self.change(state, "d") for state in system.states]
        rates += [of("d", flow.name) for flow in system.counted_flows]
        body = [f"real {of('x', x)} = state[{system.states.index(x) + 1}];" for x in self._read_states()]
        body += [*self.rates(dialect), f"return [{', '.join(rates)}]';"]
        return braced(f"vector field({', '.join(declared)})", body)

    def _body(self) -> list[str]:
        dialect, of, system = Dialect(self.symbols, None), self.symbols.of, self.system
        n_states, n_counted = len(system.states), len(system.counted_flows)
        numbered = list(enumerate(system.states, 1))

        output = []
        for row, state in numbered:
            value = f"solution[i, {row}]"
            floored = f"positive_part({value})" if state in system.never_negative else value
            output.append(f"real {of('now', state)} = {floored};")
        output += self._rescaled(dialect, ", c")
        output += self.jumps.after_step("k + i")
        output += self.path.after_step("event[k + i - 1], c", "k + i - 1")
        kept = [of("now", state) for state in system.states]
        kept += [
            f"solution[i, {row}] - (i > 1 ? solution[i - 1, {row}] : 0)"
            for row in range(n_states + 1, n_states + n_counted + 1)
        ]
        output.append(f"path[1:{len(kept)}, here + i] = [{', '.join(kept)}]';")

        piece = [
            "int c = pieces[piece, 1];",
            "int k = pieces[piece, 2];",
            "int n = pieces[piece, 3];",
            "int here = (c - 1) * (n_steps + 1) + k;",
            *(f"real {of('u', name)} = {of('steps', name)}[k, c];" for name in self.covariates),
        ]
        interval = self.path.before_step(
            replace(dialect, series="c"), "event[k], c", "path[{row}, here] = {value};"
        )
        if self.path.reads_states:
            here = [
                f"real {of('x', x)} = path[{row}, here];" for row, x in numbered if x in self._read_states()
            ]
            interval = braced("", [*["real t = clock[k, c];"] * self._uses_time(), *here, *interval])
        piece += [
            *interval,
            self._solution(n_states, n_counted),
            *braced("for (i in 1:n)", output),
        ]
        first = f"path[1:{n_states}, (c - 1) * (n_steps + 1) + 1] = {self.jumps.latest}[:, c];"
        slots = "(n_steps + 1) * n_columns"
        return [
            f"matrix[{self.path.rows}, {slots}] path = rep_matrix(0, {self.path.rows}, {slots});",
            *(f"real {of('boost', flow.name)} = 1;" for flow in system.noisy_flows),
            *self.jumps.at_start(),
            *braced("for (c in 1:n_columns)", [first]),
            "// A piece is a run of steps with the same covariates and noise: its column, first step and length.",
            *braced("for (piece in 1:n_pieces)", piece),
            "return path;",
        ]

    def _solution(self, n_states: int, n_counted: int) -> str:
        """The call of Stan's solver over one piece, in which the counted flows start from zero."""
        state = f"path[1:{n_states}, here]"
        state = f"append_row({state}, rep_vector(0, {n_counted}))" if n_counted else state
        passed = ["field", state, "clock[k, c]", "to_array_1d(clock[k + 1:k + n, c])"]
        passed += ["tolerance[1]", "tolerance[2]", "max_steps"]
        passed += [item.passed("c") for item in self._field_arguments()]
        return (
            f"array[n] vector[{n_states + n_counted}] solution = ode_{self.method}_tol({', '.join(passed)});"
        )
