"""What each of a program's unconstrained coordinates stands for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnode_stan.arrays import Integers
from bnode_stan.engines.metric import SHARED
from bnode_stan.engines.stanli import InProcess
from bnode_stan.problem.problem import Problem


def coordinates(engine: InProcess, chosen: dict[str, Any], otherwise: Any = False) -> NDArray[Any]:
    """A label for each coordinate. A chosen parameter has one label, or an array that broadcasts to its shape."""
    shaped = engine.constrain(np.zeros(engine.size))
    return np.concatenate(
        [np.broadcast_to(chosen.get(name, otherwise), x.shape).ravel(order="F") for name, x in shaped.items()]
    )


def named_groups(problem: Problem, engine: InProcess) -> list[Integers]:
    """The coordinates of each named parameter. All others are standardised, and only these may have any size."""
    numbers = {problem.parts.symbols.value(name): i for i, name in enumerate(problem.system.parameters)}
    labels = coordinates(engine, numbers, -1)
    return [np.flatnonzero(labels == number) for number in numbers.values()]


def loose_coordinates(problem: Problem, engine: InProcess) -> NDArray[np.bool_]:
    """The weights that the networks' symmetries move: all but the output biases."""
    of, chosen = problem.parts.symbols.of, dict[str, Any]()
    for network in problem.system.networks:
        if network.layers.hidden:
            chosen |= {of("w", layer): True for layer in network.layer_names}
            chosen[of("w", network.layer_names[-1])] = (
                np.arange(network.shapes[-1][1]) < network.layers.hidden[-1]
            )
            chosen[of("residual", network.name)] = True
    return coordinates(engine, chosen)


def series_coordinates(problem: Problem, engine: InProcess) -> Integers:
    """The number of the series that each belongs to, or SHARED."""
    system, symbols, series = problem.system, problem.parts.symbols, np.arange(problem.data.n_series)
    own = [symbols.value(name) for name in system.parameters if problem.shape_of(name)]
    own += [symbols.of("z", flow.name) for flow in system.noisy_flows]
    return coordinates(
        engine, dict.fromkeys(own, series) | {"knots": series.repeat(len(problem.knots))}, SHARED
    )
