"""The Stan program of smooth functional tempering: a spline is the path, and the equations are a penalty."""

from bnode_stan.engines.blocks import Declaration, StanBlocks, braced
from bnode_stan.model.system import TIME_NAME
from bnode_stan.program.expressions import Dialect, arguments_for
from bnode_stan.program.fit import fit_blocks
from bnode_stan.program.parts import Parts


def spline_blocks(parts: Parts, logged: frozenset[str], fixed_start: bool) -> StanBlocks:
    """Its parameters are the fit's, then the coefficients, then the penalty λ.

    The `logged` states are splines of their logs. With a `fixed_start`, the splines begin at the initial states.
    """
    system, sites = parts.system, ("n_sites",)
    data = [
        *(Declaration("int", name) for name in ("n_nodes", "n_pieces_between_knots", "n_sites")),
        Declaration("matrix", "node_basis", (4, "n_nodes")),
        Declaration("int", "node_active", ("4 * n_nodes",)),
        Declaration("int", "node_piece", ("n_nodes",)),
        *(Declaration("matrix", name, (4, "n_sites")) for name in ("site_basis", "site_slopes")),
        Declaration("int", "site_active", ("4 * n_sites",)),
        *(Declaration("row_vector", name, sites) for name in ("site_weight", "site_time")),
        *(Declaration("row_vector", parts.symbols.of("sites", x), sites) for x in parts.solve.covariates),
        Declaration("vector", "spline_spread", (len(system.states),)),
    ]
    first = [
        f"log(initial[{row}])" if x in logged else f"initial[{row}]" for row, x in enumerate(system.states, 1)
    ]
    coefficients = f"append_col([{', '.join(first)}], coefficients)" if fixed_start else "coefficients"
    fixed, dialect = arguments_for(parts.symbols, system.rates), Dialect(parts.symbols, "n_sites")
    declared = ", ".join([*(x.argument for x in data), "matrix c", *(x.declared(dialect) for x in fixed)])
    passed = ", ".join([*(x.name for x in data), coefficients, *(x.passed("site_series") for x in fixed)])
    return fit_blocks(
        parts,
        lambda start, noises: f"spline_path({passed})",
        functions=_functions(parts, dialect, logged, declared),
        data=[*data, Declaration("int", "site_series", sites), Declaration("int", "n_coefficients")],
        parameters=[
            Declaration("matrix", "coefficients", (len(system.states), "n_coefficients")),
            Declaration("real", "penalty"),
        ],
        model=braced(
            "", [*parts.path.layers(), *parts.path.initial(), f"target += -penalty * misfit({passed});"]
        ),
    )


def _functions(parts: Parts, sites: Dialect, logged: frozenset[str], head: str) -> list[str]:
    system, of, solve = parts.system, parts.symbols.of, parts.solve

    def state_at(state: str, where: str) -> str:
        value = f"spline_at(n_{where}s, c[{system.states.index(state) + 1}], {where}_basis, {where}_active)"
        return f"exp({value})" if state in logged else value

    used = system.mentioned(*system.rates) | logged
    rates = [f"{sites.type} {of('x', x)} = {state_at(x, 'site')};" for x in system.states if x in used]
    rates += [f"{sites.type} t = site_time;"] * (TIME_NAME in used)
    rates += [f"{sites.type} {of('u', name)} = {of('sites', name)};" for name in solve.covariates]
    rates += solve.rates(sites)

    rows, amounts = [state_at(state, "node") for state in system.states], []
    for flow in system.counted_flows:
        both = f"to_matrix(site_weight .* {of('d', flow.name)}, 2, n_pieces_between_knots)"
        amounts.append(f"append_col(0, [1, 1] * {both})[node_piece]")
    path = [*(rates if amounts else []), f"return [{', '.join(rows + amounts)}];"]

    misfit = [*rates, "real total = 0;"]
    for row, state in enumerate(system.states, 1):
        rate = solve.change(state, "d") + (f" ./ {of('x', state)}" if state in logged else "")
        gap = f"spline_at(n_sites, c[{row}], site_slopes, site_active) - {rate}"
        misfit.append(f"total += dot_product(site_weight, square({gap})) / square(spline_spread[{row}]);")
    return [
        "",
        "// The spline with coefficients c, laid out like the result of `solve`.",
        *braced(f"matrix spline_path({head})", path),
        "",
        "// The integral of the squared gap between the spline's slope and the equations, in spreads.",
        *braced(f"real misfit({head})", [*misfit, "return total;"]),
    ]
