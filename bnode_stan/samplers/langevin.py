"""Stochastic gradient Langevin dynamics (Welling and Teh), preconditioned."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats, Integers, Mask
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.metropolis.chains import Chains
from bnode_stan.samplers.metropolis.kernels import HamiltonianKernel
from bnode_stan.samplers.metropolis.walkers import PowerFamily
from bnode_stan.samplers.runner import Arrays
from bnode_stan.samplers.settings import Hamiltonian, Langevin
from bnode_stan.samplers.target import Target, WholePosterior
from bnode_stan.samplers.threads import Workers

# A step ε is stable while ελ < 4 for a curvature λ. A gradient noise v inflates a variance by εv/4.
_SHARE_OF_LEAPFROG = 0.1  # of the squared leapfrog step h² in one dimension; h shrinks as size^(-1/4)
_NOISE_ALLOWANCE = 0.2
_LONGEST_DRIFT = 5.0  # in lengths of the injected noise; a stable chain stays under 1


class LangevinChains:
    """θ ← θ + (ε/2) M ∇log p + √(εM) z. The preconditioner M is fixed after warm-up, so needs no correction.

    A chain whose proposal fails stays put and halves its step, which then recovers. A step that would
    throw the chain far away is shortened, and marked as diverging.
    With the default step, z is the mean of this step's draw and the last one's (Leimkuhler and Matthews).
    That has no bias on a Gaussian at any stable step, where independent draws inflate a variance by ελ/4.
    """

    def __init__(
        self,
        target: Target,
        settings: Langevin,
        workers: Workers,
        starts: Floats,
        inverse_metric: Floats | None,
    ) -> None:
        self._settings, self._workers = settings, workers
        self._batches = target.batches if settings.minibatches and target.batches else [target]
        self._piloted = settings.precondition or settings.step_size is None
        pilot = HamiltonianKernel(Hamiltonian(max_steps=16, adapt_metric=settings.precondition), target.size)
        metric = inverse_metric if settings.precondition else np.ones(target.size)
        self._chains = Chains(PowerFamily(WholePosterior(target), workers), pilot, np.ones(1), starts, metric)
        self.default_warmup = pilot.default_warmup if self._piloted else 2000
        self.default_thin = min(max(10, target.size // 4), 100)
        self._iterations = 0
        self._last_noise = np.zeros_like(starts)
        self._back_off = np.ones(len(starts))

    def begin(self, rng: Generator) -> None:
        self._chains.begin(rng)

    def warm(self, rng: Generator, iteration: int, total: int) -> None:
        if self._piloted:
            self._chains.warm(rng, iteration, total)
        else:
            self._chains.warmup_counts += self._step(rng)[1].sum(), len(self._back_off)

    def draw(self, rng: Generator, thin: int) -> Arrays:
        steps, failures, shortened = np.array([self._step(rng) for _ in range(thin)]).sum(axis=0)
        points = self._chains.points
        return {
            "positions": points.positions[0].copy(),
            "lp": points.log_density[0].copy(),
            "counts": np.column_stack([failures, np.full_like(failures, thin)]),
            "step_size": steps / thin,
            "diverging": shortened > 0,
        }

    def _step(self, rng: Generator) -> tuple[Floats, Mask, Mask]:
        """Each chain's step size, whether it failed, and whether it was shortened."""
        settings, points, tuning = self._settings, self._chains.points, self._chains.tuning
        if self._iterations == 0:
            tuning.steps = np.array(
                [settings.step_size or self._safe_step() * settings.offset**settings.decay]
            )
        planned = tuning.steps[0] * (settings.offset + self._iterations) ** -settings.decay * self._back_off
        self._iterations += 1

        forces = tuning.whiten(points.gradients)[0]
        longest = (2 * _LONGEST_DRIFT) ** 2 * points.size / (np.vecdot(forces, forces) + 1e-100)
        steps = np.minimum(planned, longest)
        noise = rng.standard_normal(forces.shape)
        if settings.step_size is None:
            noise, self._last_noise = (noise + self._last_noise) / 2, noise
        move = 0.5 * steps[:, None] * forces + np.sqrt(steps)[:, None] * noise
        proposed = points.positions[0] + tuning.colour(move[None])[0]

        batches = [self._batches[index] for index in rng.integers(len(self._batches), size=len(steps))]
        values, gradients = map(
            np.array, zip(*self._workers.map(_gradient, batches, list(proposed)), strict=True)
        )
        sound = values > -np.inf
        np.copyto(points.positions[0], proposed, where=sound[:, None])
        np.copyto(points.gradients[0], gradients, where=sound[:, None])
        np.copyto(points.log_density[0], values, where=sound)
        self._back_off = (self._back_off * np.where(sound, 1.2, 0.5)).clip(1e-12, 1)
        return steps, ~sound, longest < planned

    def _safe_step(self) -> float:
        """Small beside the curvature that the pilot met, and beside the noise of the minibatches."""
        points, tuning = self._chains.points, self._chains.tuning
        step = min(_SHARE_OF_LEAPFROG * points.size**0.5, 1) * float(tuning.steps[0]) ** 2
        count = len(self._batches)
        if count == 1:
            return step
        noise = 1e-100
        for position in points.positions[0].copy():
            results = self._workers.map(_gradient, self._batches, [position] * count)
            forces = tuning.whiten(np.array([[gradient for _, gradient in results]]))[0]
            noise += float(np.linalg.norm(forces - forces.mean(axis=0), ord=2)) ** 2 / count
        return min(step, _NOISE_ALLOWANCE * len(self._back_off) / noise)

    def state(self) -> Arrays:
        own = {
            "iterations": np.array(self._iterations),
            "back_off": self._back_off,
            "noise": self._last_noise,
        }
        return self._chains.state() | own

    def restore(self, state: Arrays) -> None:
        self._chains.restore(state)
        self._iterations, self._back_off = int(state["iterations"]), state["back_off"]
        self._last_noise = state["noise"]

    def summarise(self, records: Arrays) -> Draws:
        """Draws are resampled in order, in proportion to their steps, so that each weighs the same."""
        chosen = np.array([_resampled(steps) for steps in records["step_size"]])
        rows = np.arange(len(chosen))[:, None]
        weighed = records | {name: records[name][rows, chosen] for name in ("positions", "lp", "step_size")}
        draws = self._chains.draws(weighed, {name: weighed[name] for name in ("step_size", "diverging")})
        share = records["diverging"].mean()
        problem = f"The step was unstable in {share:.0%} of the draws. Lower step_size, or leave it out."
        return replace(draws, approximate=True, problems=(problem,) if share > 0.01 else ())


def _gradient(batch: Target, position: Floats) -> tuple[float, Floats]:
    return batch.log_density_gradient(position)


def _resampled(weights: Floats) -> Integers:
    ends = weights.cumsum()
    marks: Floats = (np.arange(len(ends)) + 0.5) * ends[-1] / len(ends)
    return np.searchsorted(ends, marks)
