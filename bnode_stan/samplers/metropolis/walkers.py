"""Families of densities, evaluated for every rung and chain at once."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bnode_stan.arrays import Floats, Integers, Mask
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.threads import Workers


@dataclass(frozen=True)
class Walkers:
    """A point for each rung and chain, in one array so that moving them all is one operation.

    `table` is (rungs, chains, columns). The columns are the log density on the point's own rung, the base,
    the tempered term, the position and, for kernels that use it, the gradient. NaN marks an unknown gradient.
    """

    table: Floats
    size: int

    @classmethod
    def at(cls, positions: Floats, gradients: bool) -> "Walkers":
        """Points that are not evaluated yet, and so have no density."""
        size = positions.shape[-1]
        table = np.empty((*positions.shape[:-1], 3 + size * (1 + gradients)))
        table[..., :3] = -np.inf
        table[..., 3 : 3 + size] = positions
        table[..., 3 + size :] = 0.0
        return cls(table, size)

    @property
    def log_density(self) -> Floats:
        return self.table[..., 0]

    @property
    def base(self) -> Floats:
        return self.table[..., 1]

    @property
    def tempered(self) -> Floats:
        return self.table[..., 2]

    @property
    def positions(self) -> Floats:
        return self.table[..., 3 : 3 + self.size]

    @property
    def gradients(self) -> Floats:
        return self.table[..., 3 + self.size :]

    def replaced(self, where: Mask, others: "Walkers") -> "Walkers":
        return Walkers(np.where(where[..., None], others.table, self.table), self.size)

    def taken(self, rungs: Integers) -> "Walkers":
        """A copy with each point from the given (rungs, chains) rung of its own chain."""
        return Walkers(self.table[rungs, np.arange(rungs.shape[1])], self.size)


class DensityFamily(Protocol):
    """Densities on one space, indexed by a level. A ladder is a list of levels, the target's first."""

    def evaluate(self, levels: Floats, positions: Floats, where: Mask, gradients: bool) -> Walkers:
        """Each rung's (rungs, chains, size) positions at its level; -inf on failure and outside `where`."""

    def adopt(self, levels: Floats, points: Walkers, where: Mask) -> None:
        """Correct the points in `where`, which have just come from other levels, in place."""


class PowerFamily:
    """A target's tempered term to a power, which is the level. A swap costs no evaluation."""

    def __init__(self, target: Target, workers: Workers) -> None:
        self._target = target
        self._workers = workers

    def evaluate(self, levels: Floats, positions: Floats, where: Mask, gradients: bool) -> Walkers:
        points = Walkers.at(positions, gradients)
        rungs, chains = where.nonzero()
        rows = list(positions[rungs, chains])
        if not rows:
            return points
        if gradients:
            results = self._workers.map(self._target.parts_gradient, rows, levels[rungs].tolist())
            points.table[rungs, chains, 1:3] = [result[:2] for result in results]
            points.gradients[rungs, chains] = [result[2] for result in results]
        else:
            points.table[rungs, chains, 1:3] = self._workers.map(self._target.parts, rows)
        self._weigh(levels, points)
        return points

    def adopt(self, levels: Floats, points: Walkers, where: Mask) -> None:
        self._weigh(levels, points)
        if points.gradients.size:
            points.gradients[where] = np.nan

    @staticmethod
    def _weigh(levels: Floats, points: Walkers) -> None:
        heated = len(levels) - (levels[-1] == 0)  # 0 × -inf would be NaN
        points.log_density[:] = points.base
        points.log_density[:heated] += levels[:heated, None] * points.tempered[:heated]
