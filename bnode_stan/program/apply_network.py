"""The Stan program that applies one network to given inputs."""

from dataclasses import replace

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.model.expressions import ZERO, Name
from bnode_stan.model.system import Network, scale
from bnode_stan.problem.problem import Problem
from bnode_stan.program.blocks import braced, program_text
from bnode_stan.program.expressions import Dialect
from bnode_stan.program.networks import (
    SCALE_KINDS,
    network_values,
    scale_declarations,
    scaled_layers,
    weight_declarations,
)
from bnode_stan.program.symbols import Symbols


def network_outputs(problem: Problem, network: Network, layers: list[Floats], inputs: Floats) -> Floats:
    """(draws, outputs, points), from each layer's (draws, units, columns) and (draws, inputs, points)."""
    stand_ins = [f"input({number})" for number in range(len(network.inputs))]
    network = replace(network, inputs=tuple(map(Name, stand_ins)))
    symbols = Symbols(
        replace(problem.system, networks=(network,), initial=dict.fromkeys(stand_ins, ZERO)), False
    )
    body = [
        *scaled_layers(symbols, network),
        *(f"row_vector[n] {symbols.value(name)} = inputs[{row}];" for row, name in enumerate(stand_ins, 1)),
        *network_values(Dialect(symbols, "n"), [Name(network.output_names[0])]),
        f"outputs = {symbols.of('net', network.name)};",
    ]
    code = program_text(
        "Written by bnode_stan, to apply a network.",
        {
            "functions": [],
            "data": ["int n;", *scale_declarations(symbols)],
            "parameters": [*weight_declarations(symbols), f"matrix[{len(stand_ins)}, n] inputs;"],
            "generated quantities": [f"matrix[{network.outputs}, n] outputs;", *braced("", body)],
        },
    )
    data = {
        symbols.of(kind, network.name): problem.scales[scale(kind, network.name).text] for kind in SCALE_KINDS
    }
    positions = np.hstack([x.reshape(len(x), -1, order="F") for x in (*layers, inputs)])
    return InProcess(StanProgram(code, data | {"n": inputs.shape[-1]})).generate(positions, 1)["outputs"]
