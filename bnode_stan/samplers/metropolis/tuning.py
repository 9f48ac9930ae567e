"""The step size and the metric of each rung."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bnode_stan.arrays import Floats, Integers
from bnode_stan.errors import InputError
from bnode_stan.samplers.metropolis.mixtures import Mixtures

_LARGEST_DENSE = 40  # beyond this, warm-up is too short to learn correlations
MOMENTS = 128
_ARRAYS = ("steps", "factors", "visited", "moment", "jump_rate")


@dataclass
class Tuning:
    """A move on a rung is step × factor × a standard normal, so factor × factorᵀ is the inverse metric.

    `steps` is (rungs,). `factors` is (rungs, size) for a diagonal metric, or (rungs, size, size).
    `visited` is (rungs, moments, chains, size): points from warm-up, the latest at `moment`. Jumps come
    from the `mixtures` fitted to them, and have lately been accepted at `jump_rate`.
    """

    steps: Floats
    factors: Floats
    visited: Floats
    moment: int = 0
    jump_rate: float = 0.1
    mixtures: Mixtures | None = None

    @classmethod
    def initial(cls, step: float, size: int, inverse_metric: Floats | None = None) -> "Tuning":
        """One rung's."""
        if inverse_metric is None:
            factor = np.eye(size) if size <= _LARGEST_DENSE else np.ones(size)
        else:
            factor = _root(np.asarray(inverse_metric, dtype=float), size)
        return cls(np.array([step]), factor[None], np.empty((1, 0, 0, size)))

    @property
    def dense(self) -> bool:
        return self.factors.ndim == 3

    def taken(self, rungs: Integers) -> "Tuning":
        kept = self.steps[rungs], self.factors[rungs], self.visited[rungs]
        return Tuning(*kept, self.moment, self.jump_rate, self.mixtures and self.mixtures.taken(rungs))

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
            self.visited = np.repeat(positions[:, None], MOMENTS, axis=1)
        slots = np.arange(self.moment + 1, int(3 * MOMENTS * progress) + 1)
        self.visited[:, slots % MOMENTS] = positions[:, None]
        self.moment += len(slots)

    def fit_mixtures(self) -> None:
        rungs, *_, size = self.visited.shape
        # The best random walk has 2.38² / size times the covariance.
        shapes = self.steps[:, None, None] * self.factors * np.sqrt(size) / 2.38
        self.mixtures = Mixtures.fitted(self.visited.reshape(rungs, -1, size), shapes)

    def arrays(self) -> dict[str, Floats]:
        own = {name: np.asarray(getattr(self, name)) for name in _ARRAYS}
        fitted = self.mixtures
        return own | (
            {"weights": fitted.weights, "means": fitted.means, "roots": fitted.roots} if fitted else {}
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, Floats]) -> "Tuning":
        steps, factors, visited, moment, rate = (arrays[name] for name in _ARRAYS)
        fitted = Mixtures(arrays["weights"], arrays["means"], arrays["roots"]) if "roots" in arrays else None
        return cls(steps, factors, visited, int(moment), float(rate), fitted)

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
            return np.diag(np.sqrt(inverse_metric)) if size == 1 else np.sqrt(inverse_metric)
        if inverse_metric.shape == (size, size):
            with suppress(np.linalg.LinAlgError):
                return np.asarray(np.linalg.cholesky(inverse_metric), dtype=float)
    raise InputError(
        f"The inverse metric is not a covariance of {size} parameters. "
        f"Give {size} positive variances, or a positive definite matrix."
    )
