"""The step size and the metric of each rung."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats, Integers
from bnode_stan.errors import InputError

_LARGEST_DENSE = 40  # beyond this, warm-up is too short to learn correlations
_MOMENTS = 64


@dataclass
class Scales:
    """A move on a rung is step × factor × a standard normal, so factor × factorᵀ is the inverse metric.

    `steps` is (rungs,). `factors` is (rungs, size) for a diagonal metric, or (rungs, size, size).
    `visited` is (rungs, moments, chains, size): points from warm-up, for kernels that jump.
    """

    steps: Floats
    factors: Floats
    visited: Floats

    @classmethod
    def initial(cls, step: float, size: int, inverse_metric: Floats | None = None) -> "Scales":
        """One rung's."""
        if inverse_metric is None:
            factor = np.eye(size) if size <= _LARGEST_DENSE else np.ones(size)
        else:
            factor = _root(np.asarray(inverse_metric, dtype=float), size)
        return cls(np.array([step]), factor[None], np.empty((1, 0, 0, size)))

    @property
    def dense(self) -> bool:
        return self.factors.ndim == 3

    def taken(self, rungs: Integers) -> "Scales":
        return Scales(self.steps[rungs], self.factors[rungs], self.visited[rungs])

    def colour(self, vectors: Floats) -> Floats:
        """Turn (rungs, chains, size) vectors from the whitened space into displacements."""
        return vectors @ self.factors.mT if self.dense else vectors * self.factors[:, None]

    def whiten(self, gradients: Floats) -> Floats:
        """Gradients with respect to the whitened space."""
        return gradients @ self.factors if self.dense else gradients * self.factors[:, None]

    def stretch(self, vectors: Floats, amounts: Floats) -> None:
        """Lengthen moves along each whitened vector by about exp(amount), one for each (rung, chain)."""
        lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
        directions = vectors / np.maximum(lengths, 1e-300)
        if self.dense:
            # The amounts may not sum to -1 along one direction, where the factor would turn singular.
            amounts = amounts / np.maximum(1, 2 * np.abs(amounts).sum(axis=1, keepdims=True))
            self.factors = self.factors + self.colour(directions).mT @ (amounts[..., None] * directions)
        else:
            self.factors = self.factors * np.exp((amounts[..., None] * directions**2).sum(axis=1).clip(-1, 1))

    def remember(self, positions: Floats, progress: float) -> None:
        """Keep (rungs, chains, size) positions, evenly spread over the latest third of warm-up."""
        if not self.visited.size:
            self.visited = np.repeat(positions[:, None], _MOMENTS, axis=1)
        self.visited[:, int(3 * _MOMENTS * progress) % _MOMENTS] = positions

    def differences(self, chains: int, rng: Generator) -> Floats:
        """For each rung and chain, the difference of two of the rung's remembered points."""
        rungs, *_, size = self.visited.shape
        points = self.visited.reshape(rungs, -1, size)
        pairs = points[np.arange(rungs)[:, None], rng.integers(points.shape[1], size=(2, rungs, chains))]
        return np.asarray(pairs[0] - pairs[1])

    def tune_steps(self, surplus_acceptance: Floats, progress: float) -> None:
        """A Robbins-Monro step towards the wanted acceptance rate."""
        gain = falling_gain(1.0, 0.02, progress)
        self.steps = (self.steps * np.exp(gain * surplus_acceptance.mean(axis=1))).clip(1e-12, 1e6)


def falling_gain(first: float, last: float, progress: float) -> float:
    """A rate of learning that falls geometrically as warm-up goes from 0 to 1."""
    return float(first * min(1.0, last / first) ** progress)


def _root(inverse_metric: Floats, size: int) -> Floats:
    if np.isfinite(inverse_metric).all():
        if inverse_metric.shape == (size,) and (inverse_metric > 0).all():
            return np.sqrt(inverse_metric)
        if inverse_metric.shape == (size, size) and np.linalg.eigvalsh(inverse_metric)[0] > 0:
            return np.asarray(np.linalg.cholesky(inverse_metric), dtype=float)
    raise InputError(
        f"The inverse metric is not a covariance of {size} parameters. "
        f"Give {size} positive variances, or a positive definite matrix."
    )
