"""Adam, an optimiser for a target that has minibatches (Kingma and Ba, with Loshchilov and Hutter's weight decay)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats
from bnode_stan.samplers.target import Target

_MOMENTUM, _MEMORY = 0.9, 0.99  # what the running means of the gradient and of its square keep at each step
_RAMP = 200  # steps over which the rate rises, while those means settle


@dataclass(frozen=True)
class Adam:
    steps: int
    rate: float
    """About how far each coordinate moves in a step, at first. It falls to zero in a straight line."""
    decay: float
    """How hard the position is pulled towards zero, as a share of the rate."""


def ascend(target: Target, start: Floats, settings: Adam, rng: Generator) -> tuple[Floats, Floats]:
    """Climb the target's density, one random batch at a step.

    Returns the last position, and the root mean square of each coordinate's gradient near it.
    """
    position, mean, square = start.copy(), np.zeros_like(start), np.zeros_like(start)
    usual_length = np.inf
    for step in range(1, settings.steps + 1):
        gradient = target.batches[int(rng.integers(len(target.batches)))].log_density_gradient(position)[1]
        # One wild batch must not undo the climb.
        length = float(np.linalg.norm(gradient)) + 1e-300
        gradient *= min(2 * usual_length / length, 1)
        usual_length = length if step == 1 else 0.98 * usual_length + 0.02 * min(length, 2 * usual_length)
        mean += (1 - _MOMENTUM) * (gradient - mean)
        square += (1 - _MEMORY) * (np.square(gradient) - square)
        rate = settings.rate * min(step / _RAMP, 1 - step / settings.steps)
        unbiased = np.sqrt(1 - _MEMORY**step) / (1 - _MOMENTUM**step)
        position *= 1 - rate * settings.decay
        position += rate * unbiased * mean / (np.sqrt(square) + 1e-7 * usual_length)
    return position, np.sqrt(square / (1 - _MEMORY**settings.steps))
