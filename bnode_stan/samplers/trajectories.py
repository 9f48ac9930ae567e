"""The step and the length of NUTS's trees, from rounds of warm-up."""

import numpy as np

from bnode_stan.engines.seam import BlockDraws

_LEAST_TREES = 16
_NEARLY = 0.8  # of the way to its turn, a tree has done its work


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


def turning_time(block: BlockDraws, depth: int) -> float:
    """The length of its trees, if there are enough, all sound, and all turned at one depth. Otherwise infinite."""
    found, steps = block.statistics, block.statistics["n_steps"]
    alike = steps.size >= _LEAST_TREES and np.ptp(steps) == 0 and found["tree_depth"].max() < depth
    sound = found["acceptance_rate"].mean() > 0.5 and not found["diverging"].any()
    return float((steps * found["step_size"]).mean()) if alike and sound else np.inf


def depth_for(turn: float, step: float, most: int) -> int:
    """On a round posterior, a tree that ends just short of its turn misses it, and goes round and round."""
    return int(np.clip(np.ceil(np.log2(1 + _NEARLY * turn / step)), 1, most))
