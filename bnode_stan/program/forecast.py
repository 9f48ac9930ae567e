"""The Stan program that continues draws into the future, or simulates from the start.

Its parameters are plain values in the model's own terms, so a saved fit does not depend on how it was sampled.
"""

from bnode_stan.engines.blocks import Declaration, StanBlocks, braced
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.problem.dataset import Points
from bnode_stan.problem.problem import Problem
from bnode_stan.program.data import future_data, shared_data
from bnode_stan.program.library import linked
from bnode_stan.program.networks import weight_declarations
from bnode_stan.program.parts import Parts
from bnode_stan.program.paths.exact import FUTURE


def forecast_program(problem: Problem, points: Points, *, from_start: bool = False) -> StanProgram:
    parts, system = Parts.of(problem.plain()), problem.system
    parameters = [*map(parts.declare, parts.system.parameters), *weight_declarations(parts.symbols)]
    for name, rows in (("last_state", system.states), ("last_noise", system.noisy_flows)):
        parameters += [Declaration("matrix", name, (len(rows), "n_series"))] * bool(rows)
    body = [
        *parts.path.layers(),
        *parts.path.initial(),
        f"matrix[{len(system.states)}, n_series] origin = from_start ? initial : last_state;",
        *parts.future("origin", "last_noise", "from_start"),
    ]
    data = [*parts.shared_data(), *parts.path.data(fitting=False), *parts.grid_data(FUTURE)]
    blocks = StanBlocks(
        "Written by bnode_stan, to run given draws forward.",
        parts.functions(),
        [*data, Declaration("int", "from_start", (), 0, 1)],
        parameters,
        generated=[*parts.future_declarations(f"{FUTURE}n_points"), *braced("", body)],
    )
    values = shared_data(problem, parts) | future_data(problem, parts, points, from_start)
    return StanProgram.of(linked(blocks), values | {"from_start": int(from_start)})
