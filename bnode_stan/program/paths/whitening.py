"""Stan text that samples a network's last layer as the standardised residual of a regression.

Given the states at the ends of each segment and the hidden layers, the segments' increments are nearly linear
in the last layer. The change of variables is exact whether or not they are, so the posterior is unchanged.
"""

from bnode_stan.engines.blocks import braced
from bnode_stan.model.expressions import ONE, ZERO
from bnode_stan.model.networks import Network
from bnode_stan.model.structure import linear_uses, shares_factorisation
from bnode_stan.model.system import TIME_NAME
from bnode_stan.program.expressions import Dialect
from bnode_stan.program.networks import hidden_scale, last_hidden_layer, network_values, scaled_layers
from bnode_stan.program.symbols import Symbols


def last_layer(symbols: Symbols, network: Network, projected: bool) -> list[str]:
    """Set the last layer and log_jacobian, given `start`, `finish` and `kick_sd` for every column.

    If `projected`, the regression's cases are the combinations of segments in the columns of `basis`.
    """
    system, of, uses = symbols.system, symbols.of, linear_uses(symbols.system, network)
    series = Dialect(symbols, "n_columns", "column_series")
    trees = [*network.inputs, *(tree for use in uses for tree in (use.factor, use.offset))]
    used = system.mentioned(*trees)
    features = network.shapes[-1][1]
    centre, spread = hidden_scale(network, features - 1)
    prior_scale = network.layers.prior_scale

    lines = scaled_layers(symbols, network, -1)
    lines += ["row_vector[n_columns] duration = clock[n_steps + 1] - clock[1];"]
    lines += ["row_vector[n_columns] t = clock[1] + duration / 2;"] * (TIME_NAME in used)
    lines += [
        f"row_vector[n_columns] {of('u', x)} = {of('steps', x)}[1];" for x in system.covariates if x in used
    ]
    lines += [
        f"row_vector[n_columns] {of('x', state)} = (start[{row}] + finish[{row}]) / 2;"
        for row, state in enumerate(system.states, 1)
        if state in used
    ]
    lines += network_values(series, trees)
    lines.append(f"matrix[{features}, n_columns] units = {last_hidden_layer(series, network)};")

    def gain(index: int) -> str:
        row = system.states.index(uses[index].state) + 1
        return f"({of('gains', network.name)}[{index + 1}] / kick_sd[{row}])"

    shared = shares_factorisation(system, network)
    for group in [range(len(uses))] if shared else [range(i, i + 1) for i in range(len(uses))]:
        first, rows = group[0], f"{group[0] + 1}:{group[-1] + 1}"
        targets = []
        for index in group:
            row = system.states.index(uses[index].state) + 1
            known = (
                "" if uses[index].offset == ZERO else f" - duration .* ({series.full(uses[index].offset)})"
            )
            match = f" * ({gain(first)} / {gain(index)})" if index != first else ""
            targets.append(f"(finish[{row}] - start[{row}]{known}) ./ sqrt(duration) / kick_sd[{row}]{match}")
        factor = "" if uses[first].factor == ONE else f" .* ({series.full(uses[first].factor)})"
        weight = f"{prior_scale!r} * {gain(first)} * sqrt(duration){factor}"
        fitted = (
            f"{'few_cases' if projected else 'regression'}_weights(L, X, [{', '.join(targets)}]"
            f"{' * basis' * projected}, {of('residual', network.name)}[{rows}])"
        )
        lines += braced(
            "",
            [
                *_design(features, centre, spread, weight, projected),
                f"{of('w', network.layer_names[-1])}[{rows}] = {prior_scale!r} * {fitted};",
                f"log_jacobian += {len(group)} * ({features} * log({prior_scale!r}) - sum(log(diagonal(L))));",
            ],
        )
    return lines


def _design(features: int, centre: float, spread: float, weight: str, projected: bool) -> list[str]:
    """Declare the regression's design X, and the factor L."""
    cases, size = ("n_basis", "n_basis") if projected else ("n_columns", features)
    weighted = (
        f"units * (rep_matrix(({weight})', n_basis) .* basis)"
        if projected
        else f"units .* rep_matrix({weight}, {features})"
    )
    return [
        f"matrix[{features}, {cases}] weighted = {weighted};",
        f"matrix[{features}, {cases}] X = append_row((weighted[1:{features - 1}]"
        f" - rep_matrix({centre!r} * weighted[{features}], {features - 1})) / {spread!r}, weighted[{features}]);",
        f"matrix[{size}, {size}] L = cholesky_decompose(add_diag({'' if projected else 't'}crossprod(X), 1.0));",
    ]
