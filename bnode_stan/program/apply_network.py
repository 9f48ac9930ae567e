"""The Stan program that applies one network to given inputs."""

from dataclasses import replace

from bnode_stan.arrays import Floats
from bnode_stan.engines.blocks import Declaration, StanBlocks, braced
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.model.expressions import ZERO, Name
from bnode_stan.model.networks import Network
from bnode_stan.problem.problem import Problem
from bnode_stan.program.expressions import Dialect
from bnode_stan.program.library import linked
from bnode_stan.program.networks import (
    network_data,
    network_values,
    scale_declarations,
    scaled_layers,
    weight_declarations,
)
from bnode_stan.program.symbols import Symbols


def network_outputs(problem: Problem, network: Network, layers: list[Floats], inputs: Floats) -> Floats:
    """(draws, outputs, points), from each layer's (draws, units, columns) and (draws, inputs, points)."""
    stand_ins = [f"input({number})" for number in range(len(network.inputs))]
    network = replace(network, name=network.owner, inputs=tuple(map(Name, stand_ins)))
    symbols = Symbols(
        replace(problem.system, networks=(network,), initial=dict.fromkeys(stand_ins, ZERO)), False
    )
    body = [
        *scaled_layers(symbols, network),
        *(f"row_vector[n] {symbols.value(name)} = inputs[{row}];" for row, name in enumerate(stand_ins, 1)),
        *network_values(Dialect(symbols, "n"), [Name(network.output_names[0])]),
        f"outputs = {symbols.of('net', network.name)};",
    ]
    blocks = StanBlocks(
        "Written by bnode_stan, to apply a network.",
        data=[Declaration("int", "n"), *scale_declarations(symbols)],
        parameters=[*weight_declarations(symbols), Declaration("matrix", "inputs", (len(stand_ins), "n"))],
        generated=[f"matrix[{network.outputs}, n] outputs;", *braced("", body)],
    )
    program = StanProgram.of(linked(blocks), network_data(symbols, problem.scales) | {"n": inputs.shape[-1]})
    positions = program.positions(dict(zip(program.parameter_names(), (*layers, inputs), strict=True)))
    return InProcess(program).generate(positions, 1)["outputs"]
