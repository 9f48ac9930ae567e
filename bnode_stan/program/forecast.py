"""The Stan program that continues draws into the future, or simulates from the start.

Its parameters are plain values in the model's own terms, so a saved fit does not depend on how it was sampled.
"""

from bnode_stan.program.blocks import braced, program_text
from bnode_stan.program.networks import weight_declarations
from bnode_stan.program.parts import FUTURE, Parts


def forecast_text(parts: Parts) -> str:
    system = parts.system
    parameters = [parts.declare(name) for name in system.parameters]
    parameters += weight_declarations(parts.symbols)
    parameters.append(f"matrix[{len(system.states)}, n_series] last_state;")
    parameters += [f"matrix[{len(system.noisy_flows)}, n_series] last_noise;"] * bool(system.noisy_flows)
    body = [
        *parts.layers(),
        *parts.initial(),
        f"matrix[{len(system.states)}, n_series] origin = from_start ? initial : last_state;",
        *parts.future("origin", "last_noise", "from_start"),
    ]
    return program_text(
        "Written by bnode_stan, to run given draws forward.",
        {
            "functions": parts.functions(),
            "data": [*parts.shared_data(), *parts.grid_data(FUTURE), "int<lower=0, upper=1> from_start;"],
            "parameters": parameters,
            "generated quantities": [*parts.future_declarations(f"{FUTURE}n_points"), *braced("", body)],
        },
    )
