"""A change of variables that straightens the funnel between the size of a noise and the path that it spreads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnode_stan.arrays import Floats, Integers


@dataclass(frozen=True)
class Funnel:
    """The coordinates at `places` spread about the `centre` as those at `sizes` grow.

    Along each column of `basis`, the log of that spread is linear in the sizes, with a row of `slopes`. A slope of
    0 leaves a direction centred, and 1 makes it non-centred. Positions have their coordinates last.
    """

    sizes: Integers
    places: Integers
    centre: Floats  # of every coordinate
    basis: Floats  # (places, places)
    slopes: Floats  # (places, sizes)

    @cached_property
    def inverse(self) -> Floats:
        return np.asarray(np.linalg.inv(self.basis))

    def _log_spreads(self, positions: Floats) -> Floats:
        return np.asarray((positions - self.centre)[..., self.sizes] @ self.slopes.T)

    def _along(self, positions: Floats) -> Floats:
        return np.asarray((positions - self.centre)[..., self.places] @ self.inverse.T)

    def spread(self, straight: Floats, power: int = 1) -> Floats:
        """From straightened positions to the program's own, or back if `power` is -1."""
        moved = straight.copy()
        moved[..., self.places] += (
            np.expm1(power * self._log_spreads(straight)) * self._along(straight)
        ) @ self.basis.T
        return moved

    def log_jacobian(self, positions: Floats) -> Floats:
        return np.asarray(self._log_spreads(positions).sum(axis=-1))

    def pulled_back(self, straight: Floats, gradient: Floats) -> Floats:
        """The gradient at a straightened position, from the program's own. It includes the Jacobian's."""
        along = np.exp(self._log_spreads(straight)) * (gradient[self.places] @ self.basis)
        pulled = gradient.copy()
        pulled[self.places] = along @ self.inverse
        pulled[self.sizes] += (1 + along * self._along(straight)) @ self.slopes
        return pulled
