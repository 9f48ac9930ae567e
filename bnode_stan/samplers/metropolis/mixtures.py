"""A mixture of Student t for each rung, fitted in warm-up, from which whole new points are proposed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats, Integers

_COMPONENTS = 4
_DEGREES = 10


@dataclass(frozen=True)
class Mixtures:
    """`weights` is (rungs, components), `means` adds (size,), and the scales' Cholesky `roots` (size, size)."""

    weights: Floats
    means: Floats
    roots: Floats

    @classmethod
    def fitted(cls, points: Floats, shapes: Floats) -> "Mixtures":
        """To (rungs, count, size) points. `shapes` are factors of a guess at each rung's local covariance."""
        best = [_best(*rung) for rung in zip(points, shapes, strict=True)]
        return cls(
            *(np.concatenate([getattr(x, name) for x in best]) for name in ("weights", "means", "roots"))
        )

    def taken(self, rungs: Integers) -> "Mixtures":
        return Mixtures(self.weights[rungs], self.means[rungs], self.roots[rungs])

    @cached_property
    def _prepared(self) -> tuple[Floats, Floats, Floats]:
        with np.errstate(divide="ignore"):
            heights = np.log(self.weights) - np.log(np.diagonal(self.roots, axis1=-1, axis2=-2)).sum(axis=-1)
        ends = self.weights.cumsum(axis=1)
        inverses = np.ascontiguousarray(np.linalg.inv(self.roots).mT, dtype=float)
        return inverses, heights[..., None], (ends / ends[:, -1:])[:, None]

    def draw(self, chains: int, rng: Generator) -> Floats:
        rungs, _, size = self.means.shape
        own = np.arange(rungs)[:, None]
        chosen = (rng.random((rungs, chains, 1)) > self._prepared[2]).sum(axis=-1)
        noise = rng.standard_normal((rungs, chains, size, 1))
        noise *= np.sqrt(_DEGREES / rng.chisquare(_DEGREES, (rungs, chains, 1, 1)))
        return np.asarray(self.means[own, chosen] + (self.roots[own, chosen] @ noise)[..., 0])

    def log_density(self, positions: Floats) -> Floats:
        """Of (rungs, count, size) positions, up to a constant."""
        inverses, heights, _ = self._prepared
        white = (positions[:, None] - self.means[:, :, None]) @ inverses
        kernels = np.log1p(np.vecdot(white, white) / _DEGREES) * -(_DEGREES + positions.shape[-1]) / 2
        return np.asarray(np.logaddexp.reduce(heights + kernels, axis=1))


def _best(points: Floats, shape: Floats) -> Mixtures:
    """Clusters by k-means, as many as the information criterion allows for correlated points."""
    count, size = points.shape
    white = np.linalg.solve(shape, points.T).T
    centres, labels, scored = white.mean(axis=0, keepdims=True), np.zeros(count, dtype=np.int64), []
    for clusters in range(1, _COMPONENTS + 1):
        for _ in range(6 * (clusters > 1)):
            labels = np.square(white[:, None] - centres).sum(axis=-1).argmin(axis=1)
            for label in np.unique(labels):
                centres[label] = white[labels == label].mean(axis=0)
        mixture = _of_clusters(points, labels, shape)
        cost = clusters * (size + 1) * (size + 2) / 2 * np.log(count)
        scored.append((mixture.log_density(points[None]).sum() - cost, mixture))
        centres = np.vstack([centres, white[np.square(white - centres[labels]).sum(axis=-1).argmax()]])
    return max(scored, key=lambda pair: pair[0])[1]


def _of_clusters(points: Floats, labels: Integers, shape: Floats) -> Mixtures:
    size = points.shape[1]
    weights, means = np.zeros(_COMPONENTS), np.zeros((_COMPONENTS, size))
    roots = np.tile(np.eye(size), (_COMPONENTS, 1, 1))
    for label in np.unique(labels):
        members = points[labels == label]
        weights[label], means[label] = len(members) / len(points) + 0.03, members.mean(axis=0)
        # The guess counts as a few points, so that a small cluster has some width. QR keeps its digits.
        rows = np.vstack([members - means[label], np.sqrt(size) * shape.T]) / np.sqrt(len(members) + size)
        upper = np.asarray(np.linalg.qr(rows, mode="r"))
        roots[label] = upper.T * np.sign(np.diag(upper))
    return Mixtures(weights[None] / weights.sum(), means[None], roots[None])
