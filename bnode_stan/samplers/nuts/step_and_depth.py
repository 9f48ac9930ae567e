"""The step size and the length of NUTS's trajectories, from rounds of warm-up."""

import numpy as np

from bnode_stan.engines.protocol import BlockDraws

_LEAST_SIZE = 100  # with fewer coordinates, trajectories differ in length for good reasons
_SHORTEST = 0.9 * np.pi  # a unit Gaussian turns back at pi


def joined(blocks: list[BlockDraws]) -> BlockDraws:
    names = blocks[0].statistics
    statistics = {name: np.hstack([block.statistics[name] for block in blocks]) for name in names}
    return BlockDraws(np.hstack([block.positions for block in blocks]), statistics)


def next_step(latest: BlockDraws, pooled: BlockDraws, acceptance: float) -> float:
    """The rejection rate goes about as the square of the step. A chain that is stuck halves it."""
    last = np.exp(np.log(latest.statistics["step_size"]).mean())
    if latest.statistics["acceptance_rate"].mean(axis=1).min() < 0.1:
        return float(last / 2)
    rejected = 1.001 - pooled.statistics["acceptance_rate"].mean()
    wanted = np.sqrt((1 - acceptance) / rejected * np.square(pooled.statistics["step_size"]).mean())
    return float(np.clip(wanted, last / 2, 2 * last))


def longest_useful(block: BlockDraws, depth: int) -> float:
    """The length in time past which a trajectory need not double, or infinity if too few made a U-turn in time.

    In many dimensions all trajectories would turn at about the same time. One that ends just short of it misses the
    turn, and circles until it reaches `depth`. The shortest ones show the time, as they turned in their second half.
    """
    if block.positions.shape[-1] < _LEAST_SIZE:
        return np.inf
    found = block.statistics
    turned = (found["tree_depth"] < depth) & (found["diverging"] == 0) & (found["acceptance_rate"] > 0.5)
    times = np.where(turned, found["n_steps"] * found["step_size"], np.inf)
    return float(max(0.55 * np.quantile(times, 0.2, method="higher"), _SHORTEST))


def depth_for(time: float, step: float, most: int) -> int:
    return int(np.clip(np.ceil(np.log2(1 + time / step)), 1, most))
