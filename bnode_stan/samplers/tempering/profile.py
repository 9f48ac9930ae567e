"""Profiling a spline's coefficients out of a penalised density."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpbtrf, dpbtrs

from bnode_stan.arrays import Floats, Mask
from bnode_stan.samplers.optimise import climb
from bnode_stan.samplers.settings import Optimise
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.units import natural_units

_MOST_STEPS = 60
_STEPS_A_HESSIAN = 8
_PROBE = 1e-6
_SLACK = 0.02  # of the depth below `floor`, added to the tolerance

_Pair = tuple[Floats, Floats, float]


@dataclass(frozen=True)
class Smooth:
    """Coefficients for the parameters at `position`, with the log density there and its gradient in them.

    `factor` is the banded Cholesky factor of a Hessian in the coefficients, here or nearby.
    """

    position: Floats
    coefficients: Floats
    value: float = -math.inf
    gradient: Floats | None = None
    factor: Floats | None = None


@dataclass(frozen=True)
class Profile:
    """log P(ψ) = log p(ψ) − J(ĉ(ψ); ψ), from a `joint` density over ψ, the coefficients c, and λ.

    Its Hessian in c is zero beyond `band` of the diagonal. `units` has the usual size of a change in each
    coefficient, and `noise` marks the parameters that only set the scatter of the observations.
    """

    joint: Target
    band: int
    units: Floats
    noise: Mask

    def at(self, position: Floats, coefficients: Floats, penalty: float) -> tuple[float, Floats]:
        return self.joint.log_density_gradient(np.concatenate([position, coefficients, [penalty]]))

    def solve(
        self,
        position: Floats,
        penalty: float,
        start: Smooth,
        tolerance: float = 1e-6,
        floor: float = -math.inf,
        guess: Floats | None = None,
    ) -> Smooth:
        """Maximise over the coefficients, to within `tolerance` nats. The result depends on nothing else.

        This is L-BFGS from the start's Hessian, which is renewed only if progress is slow, so that a solve
        near the start costs two or three gradients. Far below `floor`, less precision will do.
        It begins at a `guess`, unless that is below both the floor and the start's own coefficients.
        """
        size = len(position)
        point = np.concatenate([position, start.coefficients if guess is None else guess, [penalty]])
        value, gradient = self.joint.log_density_gradient(point)
        if guess is not None and not value > floor:
            plain = np.concatenate([position, start.coefficients, [penalty]])
            if (other := self.joint.log_density_gradient(plain))[0] > value:
                point, (value, gradient) = plain, other
        factor, fresh, pairs = start.factor, False, list[_Pair]()
        for _ in range(_MOST_STEPS if value > -math.inf else 0):
            if factor is None or len(pairs) == _STEPS_A_HESSIAN:
                factor, fresh, pairs = self._factor(point, gradient), True, []
            direction = _direction(factor, pairs, gradient[size:-1])
            gain = 0.5 * float(direction @ gradient[size:-1])
            if gain < tolerance + _SLACK * max(floor - value - gain, 0):
                value += gain
                break
            found = self._line_search(point, value, direction, gain)
            if found is None:
                if fresh and not pairs:
                    break
                factor = None
                continue
            moved, bent = (found[0] - point)[size:-1], (gradient - found[2])[size:-1]
            point, value, gradient = found
            if (curvature := float(moved @ bent)) > 0:
                pairs.append((moved, bent, curvature))
            else:
                factor = None
        return Smooth(position, point[size:-1], value, gradient[:size], factor)

    def _line_search(
        self, point: Floats, value: float, direction: Floats, gain: float
    ) -> tuple[Floats, float, Floats] | None:
        step = 1.0
        for _ in range(12):
            trial = point.copy()
            trial[-1 - len(direction) : -1] += step * direction
            reached, gradient = self.joint.log_density_gradient(trial)
            if reached > value + 1e-3 * step * gain:
                return trial, reached, gradient
            step *= min(max(step * gain / (2 * step * gain + value - reached), 0.1), 0.5)
        return None

    def _factor(self, point: Floats, gradient: Floats) -> Floats:
        """Coefficients over twice the band apart are probed together. A ridge makes the result positive."""
        count, colours = len(self.units), 2 * self.band + 1
        free = slice(-1 - count, -1)
        changes = np.zeros((colours, count + self.band))
        for colour in range(min(colours, count)):
            probed = point.copy()
            probed[free][colour::colours] += _PROBE * self.units[colour::colours]
            value, other = self.joint.log_density_gradient(probed)
            changes[colour, :count] = (gradient - other)[free] * (value > -math.inf)
        columns = np.arange(count)
        bands = changes[columns % colours, columns + np.arange(self.band + 1)[:, None]] / (
            _PROBE * self.units
        )
        diagonal = bands[0].copy()
        ridge = (
            np.abs(diagonal) + (1e-3 * np.median(np.abs(diagonal) * self.units**2) + 1e-12) / self.units**2
        )
        for share in np.logspace(-9, 3, 13):
            bands[0] = diagonal + share * ridge
            factor, failed = dpbtrf(bands, lower=1)
            if not failed:
                return np.asarray(factor)
        return np.asarray(np.sqrt(ridge)[None])

    def anchor(self, start: Smooth, penalty: float) -> Smooth:
        """The smooth at another penalty, with its own Hessian."""
        found = self.solve(start.position, penalty, replace(start, factor=None))
        return self.solve(start.position, penalty, replace(found, factor=None))

    def slopes(self, anchor: Smooth, penalty: float) -> Floats:
        """How the best coefficients move with each parameter, as (coefficients, parameters)."""
        size = len(anchor.position)
        if anchor.factor is None:
            return np.zeros((len(self.units), size))
        at = partial(self.at, coefficients=anchor.coefficients, penalty=penalty)
        units = natural_units(lambda x: ((found := at(x))[0], found[1][:size]), anchor.position)
        probes = _PROBE if units is None else 1e-3 * units
        forces = np.array(
            [at(point)[1][size:-1] for point in anchor.position + probes * np.eye(size + 1, size)]
        )
        return np.asarray(dpbtrs(anchor.factor, (forces[:-1] - forces[-1]).T / probes, lower=1)[0])

    def peak(self, start: Smooth, penalty: float) -> Smooth:
        """Climb the profile, with the noise held."""
        best = self.anchor(start, penalty)

        def objective(position: Floats) -> tuple[float, Floats]:
            nonlocal best
            found = self.solve(position.copy(), penalty, best, floor=best.value - 1)
            best = found if found.value > best.value else best
            assert found.gradient is not None
            return found.value, np.where(self.noise, 0, found.gradient)

        climb(
            objective, Optimise(iterations=min(10 + 4 * len(self.noise), 150), tolerance=0.05), best.position
        )
        return best

    def with_fitted_noise(self, smooth: Smooth) -> Smooth:
        """With the noise at its mode, given the smooth's residuals."""

        def objective(position: Floats) -> tuple[float, Floats]:
            value, gradient = self.at(position, smooth.coefficients, 0.0)
            return value, gradient[: len(position)] * self.noise

        if not self.noise.any():
            return smooth
        return replace(smooth, position=climb(objective, Optimise(iterations=50), smooth.position).position)


def _direction(factor: Floats, pairs: list[_Pair], gradient: Floats) -> Floats:
    """The two loops of L-BFGS."""
    weights = []
    for moved, bent, curvature in reversed(pairs):
        weights.append(moved @ gradient / curvature)
        gradient = gradient - weights[-1] * bent
    direction: Floats = dpbtrs(factor, gradient, lower=1)[0]
    for moved, bent, curvature in pairs:
        direction += (weights.pop() - bent @ direction / curvature) * moved
    return direction
