"""A metric for NUTS from the posterior's curvature, which needs far fewer draws than their covariance does.

It is dense, except in `loose` coordinates: a network's weights, whose symmetries average their correlations away.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bnode_stan.arrays import Floats
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.workers import Workers

_LARGEST_DENSE = 1200
_PROBE = 0.05  # finite differences, in units of the present metric
_MOST_GROWTH = 1e4  # of a variance, in one update


@dataclass(frozen=True)
class Metric:
    """The inverse metric is factor × factorᵀ on the `dense` coordinates, and `variances` on the others."""

    dense: NDArray[np.bool_]
    factor: Floats
    variances: Floats

    @classmethod
    def initial(cls, loose: NDArray[np.bool_]) -> "Metric":
        dense = ~loose if len(loose) <= _LARGEST_DENSE else np.zeros_like(loose)
        return cls(dense, 0.01 * np.eye(dense.sum()), np.ones((~dense).sum()))

    @property
    def inverse(self) -> Floats:
        if not self.dense.any():
            return self.variances
        whole = np.zeros((len(self.dense), len(self.dense)))
        block = self.factor @ self.factor.T
        whole[np.ix_(self.dense, self.dense)] = (block + block.T) / 2
        whole[~self.dense, ~self.dense] = self.variances
        return whole


def curvature(target: Target, metric: Metric, position: Floats) -> Floats | None:
    """The Hessian of -log density on the dense coordinates, in the metric's units, with its signs dropped."""
    gradient = target.log_density_gradient(position)[1]
    columns = []
    for direction in metric.factor.T:
        for step in (_PROBE, -_PROBE, _PROBE / 100):
            moved = position.copy()
            moved[metric.dense] += step * direction
            value, other = target.log_density_gradient(moved)
            if np.isfinite(value):
                columns.append((gradient - other)[metric.dense] / step)
                break
        else:
            return None
    hessian = np.array(columns) @ metric.factor
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    return np.asarray((vectors * np.abs(values)) @ vectors.T)


def from_curvature(target: Target, metric: Metric, positions: Floats, workers: Workers) -> Metric:
    """The inverse of the mean curvature at the positions."""
    if not metric.dense.any():
        return metric
    found = workers.share(lambda position: curvature(target, metric, position), list(positions))
    usable = [hessian for hessian in found if hessian is not None]
    if not usable:
        return metric
    values, vectors = np.linalg.eigh(np.mean(usable, axis=0))
    factor = metric.factor @ (vectors / np.sqrt(np.maximum(values, 1 / _MOST_GROWTH)))
    return Metric(metric.dense, factor, metric.variances)


def at_starts(target: Target, metric: Metric, starts: Floats, workers: Workers) -> Metric:
    """From curvature alone, with no scale known: each pass probes at the scale that the last one found."""
    for _ in range(4):
        before, metric = metric, from_curvature(target, metric, starts[:2], workers)
        growth = np.linalg.svd(np.linalg.solve(before.factor, metric.factor))[1].max(initial=0) ** 2
        if growth < 0.98 * _MOST_GROWTH:
            break
    return metric


def from_draws(metric: Metric, positions: Floats, gradients: Floats) -> Metric:
    """Correct a metric by (chains, draws, size) draws and their gradients.

    The result is the geometric mean of the draws' covariance and the inverse of the gradients', as in nutpie.
    For a Gaussian that the metric already fits, their sampling errors cancel.
    """
    size = positions.shape[-1]
    x, g = ((a - a.mean(axis=1, keepdims=True)).reshape(-1, size) for a in (positions, gradients))
    loose, dense = ~metric.dense, metric.dense
    spread, steepness = np.square(x[:, loose]).sum(axis=0), np.square(g[:, loose]).sum(axis=0)
    moved = (spread > 0) & (steepness > 0)
    variances = np.where(moved, np.sqrt(spread / np.where(moved, steepness, 1)), metric.variances)
    if not dense.any():
        return Metric(dense, metric.factor, variances)
    x, g = np.linalg.solve(metric.factor, x[:, dense].T).T, g[:, dense] @ metric.factor
    prior = (5 + dense.sum()) * np.eye(dense.sum())
    root = _power(g.T @ g + prior, 0.5)
    inverse_root = np.linalg.inv(root)
    mean = inverse_root @ _power(root @ (x.T @ x + prior) @ root, 0.5) @ inverse_root
    return Metric(dense, metric.factor @ _power(mean, 0.5), variances)


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return np.asarray((vectors * np.maximum(values, 1e-14 * values[-1]) ** exponent) @ vectors.T)
