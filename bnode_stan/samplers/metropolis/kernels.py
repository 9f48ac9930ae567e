"""Markov transitions. Each moves every chain on every rung at once, which keeps Python's share small."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats, Mask
from bnode_stan.samplers.metropolis.tuning import MOMENTS, Tuning, falling_gain
from bnode_stan.samplers.metropolis.walkers import DensityFamily, Walkers
from bnode_stan.samplers.settings import Hamiltonian, RandomWalk

_MOST_FOR_JUMPS = 40  # parameters
_REFITS = tuple(int(3 * MOMENTS * progress) for progress in (0.5, 0.8, 1.0))


@dataclass(frozen=True)
class StepInfo:
    """What happened to each (rung, chain)."""

    acceptance: Floats
    failed: Mask
    evaluations: Floats
    probe: Floats  # the whitened vectors that the metric learns from; empty after a jump


class Kernel(Protocol):
    """One transition that leaves each rung's density invariant. All that it learns is kept in `Tuning`."""

    uses_gradients: bool
    first_step: float
    default_warmup: int
    default_thin: int

    def step(
        self, points: Walkers, family: DensityFamily, levels: Floats, tuning: Tuning, rng: Generator
    ) -> tuple[Walkers, StepInfo]: ...

    def adapt(self, tuning: Tuning, points: Walkers, info: StepInfo, progress: float) -> None:
        """Learn from a step of warm-up, whose `progress` runs from 0 to 1."""


class RandomWalkKernel:
    """The covariance adapts by Vihola's robust rule, which learns a mode's shape, not the modes' spread.

    Some steps are jumps instead: independent proposals from a mixture fitted to the points of warm-up.
    """

    uses_gradients = False

    def __init__(self, settings: RandomWalk, size: int) -> None:
        self._adapts = settings.adapts
        self._jumps = settings.jumps if self._adapts else settings.jumps or 0.0
        self._wanted = settings.target_acceptance or 0.234 + 0.206 / size
        self.first_step = math.sqrt(settings.variance or 1 / size)
        self.default_warmup = min(400 + 300 * size, 20_000)
        self.default_thin = min((size + 1) // 2, 20)

    def step(
        self, points: Walkers, family: DensityFamily, levels: Floats, tuning: Tuning, rng: Generator
    ) -> tuple[Walkers, StepInfo]:
        everywhere = np.ones(points.log_density.shape, dtype=bool)
        chains, balance = len(everywhere[0]), np.zeros(everywhere.shape)
        share = min(max(3 * tuning.jump_rate, 0.05), 0.8) if self._jumps is None else self._jumps
        if tuning.mixtures and rng.random() < share:
            noise, positions = np.empty(0), tuning.mixtures.draw(chains, rng)
            heights = tuning.mixtures.log_density(np.concatenate([points.positions, positions], axis=1))
            balance = heights[:, :chains] - heights[:, chains:]
        else:
            noise = rng.standard_normal(points.positions.shape)
            positions = points.positions + tuning.steps[:, None, None] * tuning.colour(noise)
        proposed = family.evaluate(levels, positions, everywhere, gradients=False)
        acceptance = acceptance_probability(proposed.log_density - points.log_density + balance)
        moved = points.replaced(rng.random(acceptance.shape) < acceptance, proposed)
        return moved, StepInfo(acceptance, proposed.log_density == -np.inf, everywhere * 1.0, noise)

    def adapt(self, tuning: Tuning, points: Walkers, info: StepInfo, progress: float) -> None:
        if self._jumps != 0 and tuning.dense and points.size <= _MOST_FOR_JUMPS:
            before = tuning.moment
            tuning.remember(points.positions, progress)
            if any(before < moment <= tuning.moment for moment in _REFITS):
                tuning.fit_mixtures()
        if not info.probe.size:
            tuning.jump_rate += 0.05 * (float(info.acceptance.mean()) - tuning.jump_rate)
        if not (self._adapts and info.probe.size):
            return
        surplus = info.acceptance - self._wanted
        tuning.tune_steps(surplus, progress)
        gain = falling_gain(min(0.5, 4 / info.probe.shape[-1]) if tuning.dense else 0.5, 0.02, progress)
        tuning.stretch(info.probe, gain * surplus)


class HamiltonianKernel:
    """The metric tends to the gradients' covariance, which is a mode's precision however far off the rest."""

    uses_gradients = True
    default_warmup = 600
    default_thin = 1

    def __init__(self, settings: Hamiltonian, size: int) -> None:
        self._settings = settings
        self.first_step = settings.step_size or 0.1 * size**-0.25

    def step(
        self, points: Walkers, family: DensityFamily, levels: Floats, tuning: Tuning, rng: Generator
    ) -> tuple[Walkers, StepInfo]:
        unknown = np.isnan(points.gradients[..., 0])
        if unknown.any():
            points.gradients[unknown] = family.evaluate(levels, points.positions, unknown, True).gradients[
                unknown
            ]
        shape = unknown.shape
        # Both are random, since a fixed length of trajectory can return to where it began.
        steps = tuning.steps[:, None] * rng.uniform(0.8, 1.2, shape)
        counts = np.ceil(self._most_steps(tuning)[:, None] * (1 - rng.random()))  # shared, for full batches
        momenta = rng.standard_normal(points.positions.shape)
        energy = 0.5 * np.vecdot(momenta, momenta) - points.log_density

        forces = first_forces = tuning.whiten(points.gradients)
        end, taken, gain = points, np.zeros(shape), np.zeros(shape)
        moving = np.ones(shape, dtype=bool)
        while moving.any():
            half = (0.5 * steps * moving)[..., None]
            momenta = momenta + half * forces
            positions = end.positions + 2 * half * tuning.colour(momenta)
            reached = family.evaluate(levels, positions, moving, gradients=True)
            end = reached if moving.all() else end.replaced(moving, reached)
            forces = tuning.whiten(end.gradients)
            momenta += half * forces
            taken += moving
            gain = energy + end.log_density - 0.5 * np.vecdot(momenta, momenta)
            moving &= (taken < counts) & (gain > -_DIVERGENCE)

        acceptance = acceptance_probability(gain)
        moved = points.replaced(rng.random(shape) < acceptance, end)
        return moved, StepInfo(acceptance, end.log_density == -np.inf, taken + unknown, first_forces)

    def _most_steps(self, tuning: Tuning) -> Floats:
        """A learnt dense metric makes a mode a standard normal, which a time of π crosses."""
        most = np.full_like(tuning.steps, self._settings.max_steps)
        learnt = tuning.dense and self._settings.adapt_metric
        return np.minimum(most, np.ceil(np.pi / tuning.steps)) if learnt else most

    def adapt(self, tuning: Tuning, points: Walkers, info: StepInfo, progress: float) -> None:
        if self._settings.step_size is None:
            tuning.tune_steps(info.acceptance - self._settings.target_acceptance, progress)
        if not self._settings.adapt_metric or progress > 0.9:
            return
        _, chains, size = info.probe.shape
        first = 0.1 / size if tuning.dense else 0.02
        gain = min(
            falling_gain(first, first / 10, progress), 0.5 / (chains * (_clip(size) if tuning.dense else 1))
        )
        # Shrink along each whitened gradient and grow all round: at rest when their covariance is I.
        tuning.stretch(info.probe, -gain * np.minimum(np.vecdot(info.probe, info.probe), _clip(size)))
        tuning.factors *= math.exp(gain * chains)


_DIVERGENCE = 1000.0


def _clip(size: int) -> float:
    """A bound on a whitened gradient's squared length, which a Gaussian's seldom passes."""
    return 2.0 * size + 6


def acceptance_probability(log_ratios: Floats) -> Floats:
    """min(1, exp(log ratio)), and 0 for NaN."""
    return np.asarray(np.fmax(np.exp(np.minimum(log_ratios, 0.0)), 0.0))


def kernel_for(settings: RandomWalk | Hamiltonian | None, size: int) -> Kernel:
    settings = settings or (RandomWalk() if size <= 12 else Hamiltonian())
    if isinstance(settings, RandomWalk):
        return RandomWalkKernel(settings, size)
    return HamiltonianKernel(settings, size)
