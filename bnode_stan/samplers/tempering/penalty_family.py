"""The ladder of smooth functional tempering, whose levels are penalties."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bnode_stan.arrays import Floats, Integers, Mask
from bnode_stan.samplers.metropolis.walkers import Walkers
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.tempering.ladders import Ladder
from bnode_stan.samplers.tempering.profile import Profile, Smooth
from bnode_stan.samplers.threads import Workers


class PenaltyFamily:
    """The profile at each penalty, and at an infinite one the `exact` posterior.

    Every inner solve on a rung starts from one smooth, the `peak`'s at that penalty, so each density is a
    function of the position alone. The solves hold the noise at the peak's, since a spline that is free to
    interpolate would drive it to zero; the noise has the density that the peak's residuals give it.
    """

    def __init__(self, profile: Profile, peak: Smooth, exact: Target, workers: Workers) -> None:
        self._profile, self._peak, self._exact, self._workers = profile, peak, exact, workers
        self._noisy = bool(profile.noise.any())
        self._anchor = lru_cache(maxsize=256)(lambda penalty: profile.anchor(peak, penalty))
        self._slopes = lru_cache(maxsize=64)(lambda penalty: profile.slopes(self._anchor(penalty), penalty))
        # A state that stays put is offered to the same neighbour again.
        self._remembered = lru_cache(maxsize=2048)(self._density)

    def smooth(self, penalty: float, position: Floats, tolerance: float = 1e-5) -> Smooth:
        anchor = self._anchor(penalty)
        if self._noisy:
            position = np.where(self._profile.noise, anchor.position, position)
        bulk = 6 + 1.5 * len(position)  # nats below a peak, within which nearly all the mass lies
        guess = anchor.coefficients + self._slopes(penalty) @ (position - anchor.position)
        return self._profile.solve(position, penalty, anchor, tolerance, anchor.value - bulk, guess)

    def _density(self, penalty: float, packed: bytes, gradients: bool) -> tuple[float, Floats | None]:
        position = np.frombuffer(packed).copy()
        if penalty == math.inf:
            if gradients:
                return self._exact.log_density_gradient(position)
            return self._exact.log_density(position), None
        # The value's error is of second order in the coefficients', and the gradient's of first.
        smooth = self.smooth(penalty, position, 1e-4 if gradients else 0.02)
        if not self._noisy:
            return smooth.value, smooth.gradient
        noise, peak = self._profile.noise, self._peak
        value, gradient = self._profile.at(np.where(noise, position, peak.position), peak.coefficients, 0.0)
        assert smooth.gradient is not None
        return smooth.value + value, np.where(noise, gradient[: len(position)], smooth.gradient)

    def evaluate(self, levels: Floats, positions: Floats, where: Mask, gradients: bool) -> Walkers:
        points = Walkers.at(positions, gradients)
        self.adopt(levels, points, where)
        return points

    def adopt(self, levels: Floats, points: Walkers, where: Mask) -> None:
        rungs, chains = where.nonzero()
        packed = [position.tobytes() for position in points.positions[rungs, chains]]
        gradients = bool(points.gradients.size)
        found = self._workers.map(self._remembered, levels[rungs].tolist(), packed, [gradients] * len(packed))
        points.log_density[rungs, chains] = [value for value, _ in found]
        if gradients and found:
            points.gradients[rungs, chains] = [gradient for _, gradient in found]


@dataclass(frozen=True)
class BelowExact(Ladder):
    """The first rung is the exact posterior, and another ladder tunes the rest."""

    finite: Ladder

    def rebuilt(self, levels: Floats, swap_rates: Floats) -> tuple[Floats, Integers]:
        penalties, sources = self.finite.rebuilt(levels[1:], swap_rates[1:])
        return np.append(math.inf, penalties), np.append(0, sources + 1)
