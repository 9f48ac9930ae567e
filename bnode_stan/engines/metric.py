"""An inverse metric for NUTS: dense in blocks, and diagonal elsewhere."""

from dataclasses import dataclass, field

import numpy as np

from bnode_stan.arrays import Floats, Integers
from bnode_stan.engines.funnel import Funnel

SHARED = -1  # the label of a coordinate that belongs to no one series


@dataclass(frozen=True)
class Dense:
    """Blocks of one size. On each row of `places`, the inverse metric is its factor × factorᵀ."""

    places: Integers  # (blocks, size)
    factors: Floats  # (blocks, size, size)


@dataclass(frozen=True)
class Metric:
    """Before the blocks' factors apply, their coordinates are stretched along a few orthonormal `directions`.

    With a `funnel`, which only `Preconditioned` applies, this is a metric on the straightened coordinates.
    """

    variances: Floats  # of every coordinate, and 1 in the dense blocks
    dense: tuple[Dense, ...] = ()
    directions: Floats = field(default_factory=lambda: np.empty((0, 0)))  # (directions, coordinates)
    stretches: Floats = field(default_factory=lambda: np.empty(0))
    funnel: Funnel | None = None

    def _stretched(self, columns: Floats, power: int) -> Floats:
        if not len(self.stretches):
            return columns
        return columns + (self.directions.T * (self.stretches**power - 1)) @ (self.directions @ columns)

    def positions(self, standard: Floats) -> Floats:
        """From (..., coordinates, columns) in the blocks' own units."""
        moved = self._stretched(standard, 1).copy()
        for group in self.dense:
            moved[..., group.places, :] = group.factors @ moved[..., group.places, :]
        return moved

    def standard(self, positions: Floats) -> Floats:
        """The way back, for (coordinates, columns)."""
        moved = positions.copy()
        for group in self.dense:
            moved[group.places] = np.linalg.solve(group.factors, moved[group.places])
        return self._stretched(moved, -1)

    @property
    def places(self) -> Integers:
        """The dense coordinates, block after block."""
        return np.concatenate([np.empty(0, dtype=int), *(group.places.ravel() for group in self.dense)])

    @property
    def kind(self) -> str:
        # Stan takes a matrix of one cell for singular if that is below 1e-8.
        return "dense_e" if self.dense and len(self.variances) > 1 else "diag_e"

    @property
    def inverse(self) -> Floats:
        """As Stan takes it: a diagonal, or a whole matrix."""
        if not self.dense:
            return self.variances
        factor = self.positions(np.diag(np.sqrt(self.variances)))
        return factor @ factor.T if self.kind == "dense_e" else np.square(factor[0])
