"""Stan text for networks: their scales, their value, and the prior on their weights."""

import math
from typing import Any

from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.expressions import ONE, Expression
from bnode_stan.model.networks import Network
from bnode_stan.model.system import scale
from bnode_stan.problem.scales import Scales
from bnode_stan.program.expressions import Dialect
from bnode_stan.program.symbols import Symbols

# tanh(z) = 2 inv_logit(2 z) - 1 is folded into the weights, since inv_logit is twice as fast.
_ACTIVATIONS = {
    "tanh": "inv_logit({})",
    "sigmoid": "inv_logit({})",
    "relu": "fmax({}, 0.0)",
    "softplus": "log1p_exp({})",
}
# What each turns into exactly 1. One more unit then serves the next biases, which saves copying the layer.
_GIVES_ONE = {"tanh": 40.0, "sigmoid": 40.0, "relu": 1.0, "softplus": math.log(math.e - 1)}
_SCALE_KINDS = ("centres", "spreads", "gains")
_MOST_WRITTEN_OUT = 40  # weights


def scale_declarations(symbols: Symbols) -> list[Declaration]:
    found = []
    for network in symbols.system.networks:
        centres, spreads, gains = (symbols.of(kind, network.name) for kind in _SCALE_KINDS)
        inputs, outputs = (len(network.inputs),), (network.outputs,)
        found += [
            Declaration("vector", centres, inputs, note="the network reads (input - centre) / spread"),
            Declaration("vector", spreads, inputs, lower=0),
            Declaration("vector", gains, outputs, lower=0, note="and its outputs are multiplied by these"),
        ]
    return found


def network_data(symbols: Symbols, scales: Scales) -> dict[str, Any]:
    """The values of each network's scales, and of the priors on its weights."""
    values: dict[str, Any] = {
        symbols.of(kind, network.name): scales[scale(kind, network.name).text]
        for network in symbols.system.networks
        for kind in _SCALE_KINDS
    }
    for layer, prior in symbols.system.weight_priors.items():
        values[symbols.of("wmean", layer)] = prior.mean.ravel(order="F")
        values[symbols.of("wspread", layer)] = prior.spread.ravel(order="F")
    return values


def weight_declarations(symbols: Symbols) -> list[Declaration]:
    return [
        Declaration("matrix", symbols.of("w", layer), prior.mean.shape, note="biases last")
        for layer, prior in symbols.system.weight_priors.items()
    ]


def hidden_scale(network: Network, width: int) -> tuple[float, float]:
    """The centre and spread that turn a hidden layer, as computed, into the next layer's inputs."""
    root = math.sqrt(width) if network.layers.scaled else 1.0
    return (0.5, 0.5 * root) if network.layers.activation == "tanh" else (0.0, root)


def scaled_layers(symbols: Symbols, network: Network, count: int | None = None) -> list[str]:
    """Declare the layers that the solver applies, or the first `count`, from the raw weights."""
    lines = []
    for index, (layer, (units, columns)) in enumerate(zip(network.layer_names, network.shapes, strict=True)):
        n = columns - 1
        if index == 0:
            root = f" * sqrt({n}.0)" if network.layers.scaled and n > 1 else ""
            inputs = f"{symbols.of('centres', network.name)}, {symbols.of('spreads', network.name)}{root}"
        else:
            inputs = ", ".join(f"rep_vector({value!r}, {n})" for value in hidden_scale(network, n))
        last, activation = index == len(network.shapes) - 1, network.layers.activation
        gain = (
            symbols.of("gains", network.name)
            if last
            else f"rep_vector({1 + (activation == 'tanh')}, {units})"
        )
        value = f"scaled_layer({symbols.of('w', layer)}, {n}, {inputs}, {gain})"
        if not last:
            value = f"append_row({value}, append_col(rep_row_vector(0, {n}), {_GIVES_ONE[activation]!r}))"
        lines.append(f"matrix[{units + (not last)}, {columns}] {symbols.of('layer', layer)} = {value};")
    return lines[:count]


def last_hidden_layer(dialect: Dialect, network: Network) -> str:
    """Text for what the output layer reads, whose last row is ones."""
    inputs = ", ".join(dialect.full(tree) for tree in (*network.inputs, ONE))
    text = f"[{inputs}]" if dialect.width else f"[{inputs}]'"
    for layer in network.layer_names[:-1]:
        text = _ACTIVATIONS[network.layers.activation].format(
            f"{dialect.symbols.of('layer', layer)} * {text}"
        )
    return text


def network_values(dialect: Dialect, trees: list[Expression]) -> list[str]:
    """Declare the outputs of each network that the trees read."""
    symbols, lines = dialect.symbols, []
    for network in symbols.system.networks_in(*trees):
        if not dialect.width and sum(map(math.prod, network.shapes)) <= _MOST_WRITTEN_OUT:
            lines += _unit_by_unit(dialect, network)
            continue
        kind = (
            f"matrix[{network.outputs}, {dialect.width}]" if dialect.width else f"vector[{network.outputs}]"
        )
        lines.append(
            f"{kind} {symbols.of('net', network.name)} = {symbols.of('layer', network.layer_names[-1])}"
            f" * {last_hidden_layer(dialect, network)};"
        )
    return lines


def _unit_by_unit(dialect: Dialect, network: Network) -> list[str]:
    """Declare a small network's outputs by sums of scalars, which cost less than products of tiny matrices."""
    of, outputs = dialect.symbols.of, dialect.symbols.of("net", network.name)
    values, body = list(map(dialect.text, network.inputs)), []
    for depth, (layer, (units, columns)) in enumerate(zip(network.layer_names, network.shapes, strict=True)):
        read, weights = [f"in{depth + 1}_{number}" for number in range(1, columns)], of("layer", layer)
        body += [f"real {name} = {value};" for name, value in zip(read, values, strict=True)]
        factors = [*(f" * {name}" for name in read), ""]  # the bias comes last
        sums = [
            " + ".join(f"{weights}[{unit}, {column}]{factor}" for column, factor in enumerate(factors, 1))
            for unit in range(1, units + 1)
        ]
        values = list(map(_ACTIVATIONS[network.layers.activation].format, sums))
    body += [f"{outputs}[{unit}] = {text};" for unit, text in enumerate(sums, 1)]
    return [f"vector[{network.outputs}] {outputs};", *braced("", body)]


def weight_priors(symbols: Symbols) -> tuple[list[Declaration], list[str]]:
    """The data of the priors on all weights, and the lines that add their densities."""
    data, lines = [], []
    for layer, prior in symbols.system.weight_priors.items():
        if prior.family == "flat":
            continue
        mean, spread = symbols.of("wmean", layer), symbols.of("wspread", layer)
        weights, size = f"to_vector({symbols.of('w', layer)})", prior.mean.size
        data += [
            Declaration("vector", mean, (size,), note="of each weight's prior, by column"),
            Declaration("vector", spread, (size,), lower=0),
        ]
        if prior.family == "p_norm":
            constant = f"{size * (math.log(2) + math.lgamma(1 + 1 / prior.p))!r} + sum(log({spread}))"
            lines.append(
                f"target += -sum(pow(abs(({weights} - {mean}) ./ {spread}), {prior.p!r})) - ({constant});"
            )
        else:
            density = "double_exponential" if prior.family == "laplace" else "normal"
            lines.append(f"target += {density}_lpdf({weights} | {mean}, {spread});")
    return data, lines
