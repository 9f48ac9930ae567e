"""The hub model's two Stan programs, bound to their data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.hub.windows import Windows, to_level
from bnode_stan.program.library import stan_functions

NETWORK_WEIGHTS = ("hidden_weights", "output_weights")  # which a linear ODE lacks
_TAIL = 5.0  # degrees of freedom of the noise
_SHARED = 0.5  # of a shock's variance; it joins locations' paths, and leaves each one's first stretch alone


@dataclass(frozen=True)
class Field:
    """The size of the network, where 0 leaves a linear ODE, and the solver's steps in a week."""

    hidden: int = 6
    steps_per_week: int = 1

    def __post_init__(self) -> None:
        if self.hidden < 0 or self.steps_per_week < 1:
            raise InputError("--hidden must be 0 or more, and --steps-per-week 1 or more.")


def stan_code(name: str) -> str:
    """stan/NAME.stan with its includes filled in, so that it stands alone."""
    if name == "library":
        return stan_functions("gaussians_rng") + "\n\n"
    text = (files("bnode_stan.hub") / "stan" / f"{name}.stan").read_text(encoding="utf-8")
    return re.sub(r"^#include (\w+)\.stan\n", lambda line: stan_code(line[1]), text, flags=re.MULTILINE)


def training_program(field: Field, windows: Windows, power: Floats) -> StanProgram:
    return StanProgram(stan_code("train"), _shared_data(field, windows) | {"power": power})


def forecast_program(
    field: Field,
    windows: Windows,
    stretches: int = 1,
    revision_sd: Floats | float = 0,
    highest: Floats | float = 99,
    spread: float = 1,
) -> StanProgram:
    """The windows must end in one week, if paths are to go past the first stretch."""
    data = _shared_data(field, windows)
    del data["future"]
    data |= {
        "stretches": stretches,
        "revision_sd": np.zeros_like(windows.recent) + revision_sd,
        "lowest": to_level(np.zeros(len(windows))),
        "highest": np.zeros(len(windows)) + highest,
        "spread": spread,
        "shared": _SHARED,
    }
    return StanProgram(stan_code("forecast"), data)


def simulate(program: StanProgram, weights: Mapping[str, Floats], count: int, seed: int) -> dict[str, Floats]:
    """Run a forecast program `count` times, on (chains, draws, ...) of weights taken evenly and in order."""
    engine = InProcess(program)
    chains, draws = weights["encoder"].shape[:2]
    used, order = np.unique(np.arange(count) * chains * draws // count, return_inverse=True)
    names = program.parameter_names()
    positions = [
        engine.unconstrain(
            {name: weights[name][divmod(k, draws)] if name in weights else [] for name in names}
        )
        for k in used
    ]
    return engine.generate(np.array(positions)[order], seed)


def _shared_data(field: Field, windows: Windows) -> dict[str, object]:
    sizes = {"hidden": field.hidden, "steps_per_week": field.steps_per_week, "N": len(windows)}
    return {**sizes, "tail": _TAIL, **windows.arrays()}
