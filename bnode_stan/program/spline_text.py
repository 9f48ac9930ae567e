"""The Stan program of smooth functional tempering: a spline is the path, and the equations are a penalty."""

from dataclasses import dataclass

from bnode_stan.model.system import TIME_NAME
from bnode_stan.program.blocks import braced
from bnode_stan.program.expressions import Dialect, arguments_for
from bnode_stan.program.parts import Parts
from bnode_stan.program.solvers import Solve
from bnode_stan.program.variants import field_values, variant_text


@dataclass(frozen=True)
class _Spline(Solve):
    """`logged` states are splines of their logs. A `pinned` spline starts at the initial states."""

    logged: frozenset[str]
    pinned: bool

    def data(self) -> list[tuple[str, str, str]]:
        """The type as an argument, the type as data, and the name of all that the functions read."""
        of, row = self.symbols.of, "row_vector[n_sites]"
        return [
            ("int", "int", "n_nodes"),
            ("matrix", "matrix[4, n_nodes]", "node_basis"),
            ("array[] int", "array[4 * n_nodes] int", "node_active"),
            ("array[] int", "array[n_nodes] int", "node_piece"),
            ("int", "int", "n_pieces_between_knots"),
            ("int", "int", "n_sites"),
            ("matrix", "matrix[4, n_sites]", "site_basis"),
            ("matrix", "matrix[4, n_sites]", "site_slopes"),
            ("array[] int", "array[4 * n_sites] int", "site_active"),
            ("row_vector", row, "site_weight"),
            ("row_vector", row, "site_time"),
            *(("row_vector", row, of("sites", name)) for name in self.covariates),
            ("vector", f"vector[{len(self.system.states)}]", "spline_spread"),
        ]

    def applied(self, function: str) -> str:
        coefficients = "coefficients"
        if self.pinned:
            first = [
                f"log(initial[{row}])" if state in self.logged else f"initial[{row}]"
                for row, state in enumerate(self.system.states, 1)
            ]
            coefficients = f"append_col([{', '.join(first)}], coefficients)"
        fixed = [item.passed("site_series") for item in arguments_for(self.symbols, self.trees)]
        return f"{function}({', '.join([*(name for *_, name in self.data()), coefficients, *fixed])})"

    def call(self, prefix: str, start: str, noises: list[str], centred: bool = False) -> str:
        return super().call(prefix, start, noises, centred) if prefix else self.applied("spline_path")

    def _state(self, state: str, where: str) -> str:
        row = self.system.states.index(state) + 1
        value = f"spline_at(n_{where}s, c[{row}], {where}_basis, {where}_active)"
        return f"exp({value})" if state in self.logged else value

    def definition(self) -> list[str]:
        system, of, sites = self.system, self.symbols.of, Dialect(self.symbols, "n_sites")
        declared = [f"data {kind} {name}" for kind, _, name in self.data()] + ["matrix c"]
        head = ", ".join(declared + [x.declared(sites) for x in arguments_for(self.symbols, self.trees)])
        used = system.mentioned(*self.trees) | self.logged
        rates = [f"{sites.type} {of('x', x)} = {self._state(x, 'site')};" for x in system.states if x in used]
        rates += [f"{sites.type} t = site_time;"] * (TIME_NAME in used)
        rates += [f"{sites.type} {of('u', name)} = {of('sites', name)};" for name in self.covariates]
        rates += self.rates(sites)

        rows, amounts = [self._state(state, "node") for state in system.states], []
        for flow in system.counted_flows:
            both = f"to_matrix(site_weight .* {of('d', flow.name)}, 2, n_pieces_between_knots)"
            amounts.append(f"append_col(0, [1, 1] * {both})[node_piece]")
        path = [*(rates if amounts else []), f"return [{', '.join(rows + amounts)}];"]

        misfit = [*rates, "real total = 0;"]
        for row, state in enumerate(system.states, 1):
            rate = self.change(state, "d") + (f" ./ {of('x', state)}" if state in self.logged else "")
            gap = f"spline_at(n_sites, c[{row}], site_slopes, site_active) - {rate}"
            misfit.append(f"total += dot_product(site_weight, square({gap})) / square(spline_spread[{row}]);")
        return [
            *super().definition(),
            "",
            "// The spline with coefficients c, laid out like the result of `solve`.",
            *braced(f"matrix spline_path({head})", path),
            "",
            "// The integral of the squared gap between the spline's slope and the equations, in spreads.",
            *braced(f"real misfit({head})", [*misfit, "return total;"]),
        ]


def spline_text(parts: Parts, logged: frozenset[str], pinned: bool) -> str:
    """Its parameters are the fit's, then the coefficients, then the penalty λ."""
    spline = _Spline(**field_values(parts.solve), logged=logged, pinned=pinned)
    data = [f"{kind} {name};" for _, kind, name in spline.data()]
    penalised = [*parts.layers(), *parts.initial(), f"target += -penalty * {spline.applied('misfit')};"]
    additions = {
        "data": [*data, "array[n_sites] int site_series;", "int n_coefficients;"],
        "parameters": [f"matrix[{len(parts.system.states)}, n_coefficients] coefficients;", "real penalty;"],
        "model": braced("", penalised),
    }
    return variant_text(parts, spline, additions)
