"""A metric for NUTS from the posterior's curvature, which needs far fewer draws than their covariance does.

It is dense, except in `loose` coordinates: a network's weights, whose symmetries average their correlations away.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bnode_stan.arrays import Floats, Integers
from bnode_stan.engines.metric import SHARED, Dense, Metric
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.threads import Workers
from bnode_stan.samplers.units import natural_units

_LARGEST_BLOCK = 1200  # and all blocks together cost no more to apply than one of this size
_LARGEST_POOL = 500  # past this, series do better with blocks of their own
_SOUGHT, _KRYLOV_DEPTH = 20, 9
_FLAT, _FLATTEST = 0.25, 0.01  # curvatures, in units of the blocks
_PROBE = 0.05  # finite differences, in units of the present metric
_MOST_GROWTH = 1e4  # of a variance, in one update


def first_metric(loose: NDArray[np.bool_], series: Integers | None = None) -> Metric:
    """With its blocks laid out, and no scale known.

    Given each coordinate's `series`, or SHARED, a large model has blocks within each series. Without, it has none.
    """
    dense = np.flatnonzero(~loose)
    if series is None:
        groups = [dense[None]] * (len(loose) <= _LARGEST_BLOCK)
    elif len(dense) <= (_LARGEST_POOL if series.max() > 0 else _LARGEST_BLOCK):
        groups = [dense[None]]
    else:
        shared, own = dense[series[dense] == SHARED], dense[series[dense] != SHARED]
        own = own[np.argsort(series[own], kind="stable")].reshape(max(series.max() + 1, 1), -1)
        widest = np.clip(_LARGEST_BLOCK**2 // len(dense), 1, _LARGEST_BLOCK)
        groups = [
            part
            for places in (shared[None], own)
            for part in np.array_split(places, max(math.ceil(places.shape[1] / widest), 1), axis=1)
        ]
    blocks = (Dense(x, np.tile(0.01 * np.eye(x.shape[1]), (len(x), 1, 1))) for x in groups if x.size)
    return Metric(np.ones(len(loose)), tuple(blocks))


def curvature(target: Target, group: Dense, position: Floats) -> Floats | None:
    """The Hessian of -log density on each block, in the metric's units, with its signs dropped.

    Series hardly depend on one another, so their blocks are probed at once. Random signs cancel what is left.
    """
    gradient, columns = target.log_density_gradient(position)[1], []
    rng = np.random.default_rng(0)
    for directions in np.moveaxis(group.factors, -1, 0):
        signs = rng.choice([-1, 1], (len(directions), 1))
        for step in (_PROBE * signs, -_PROBE * signs, _PROBE / 100 * signs):
            moved = position.copy()
            moved[group.places] += step * directions
            value, other = target.log_density_gradient(moved)
            if np.isfinite(value):
                columns.append((gradient - other)[group.places] / step)
                break
        else:
            return None
    values, vectors = _eigen(np.stack(columns, axis=1) @ group.factors)
    return np.asarray((vectors * np.abs(values)) @ vectors.mT)


def from_curvature(target: Target, metric: Metric, positions: Floats, workers: Workers) -> Metric:
    """The inverse of the mean curvature at the positions."""

    def fitted(group: Dense) -> Dense:
        found = workers.share(lambda position: curvature(target, group, position), list(positions))
        usable = [hessian for hessian in found if hessian is not None]
        if not usable:
            return group
        values, vectors = _eigen(np.mean(usable, axis=0))
        return Dense(group.places, group.factors @ (vectors / np.sqrt(np.maximum(values, 1 / _MOST_GROWTH))))

    return Metric(metric.variances, tuple(map(fitted, metric.dense)))


def at_starts(target: Target, metric: Metric, starts: Floats, workers: Workers) -> Metric:
    """From curvature alone, with no scale known: each pass probes at the scale that the last one found."""
    if (units := natural_units(target.log_density_gradient, starts[0], target.groups)) is not None:
        metric = _in_units(metric, units)
    for _ in range(4):
        before, metric = metric, from_curvature(target, metric, starts[:2], workers)
        # The new factor is the old one times orthogonal columns, whose lengths say how each variance grew.
        growths = (
            np.square(np.linalg.solve(old.factors, new.factors)).sum(axis=1).max()
            for old, new in zip(before.dense, metric.dense, strict=True)
        )
        if max(growths, default=0) < 0.98 * _MOST_GROWTH:
            break
    return metric


def _in_units(metric: Metric, units: Floats) -> Metric:
    variances = np.square(units)
    variances[metric.places] = 1
    blocks = (Dense(x.places, units[x.places][..., None] * np.eye(x.places.shape[1])) for x in metric.dense)
    return Metric(variances, tuple(blocks))


def from_draws(metric: Metric, positions: Floats, gradients: Floats) -> Metric:
    """Correct a metric by (chains, draws, size) draws and their gradients.

    The result is the geometric mean of the draws' covariance and the inverse of the gradients', as in nutpie.
    For a Gaussian that the metric already fits, their sampling errors cancel.
    """
    size = positions.shape[-1]
    offsets, slopes = (
        (a - a.mean(axis=1, keepdims=True)).reshape(-1, size).T for a in (positions, gradients)
    )
    spread, steepness = np.square(offsets).sum(axis=1), np.square(slopes).sum(axis=1)
    moved = (spread > 0) & (steepness > 0)
    variances = np.where(moved, np.sqrt(spread / np.where(moved, steepness, 1)), metric.variances)
    variances[metric.places] = 1

    def corrected(group: Dense) -> Dense:
        x, g = np.linalg.solve(group.factors, offsets[group.places]), group.factors.mT @ slopes[group.places]
        prior = (5 + x.shape[1]) * np.eye(x.shape[1])
        root = _root(g @ g.mT + prior)
        inverse_root = np.linalg.inv(root)
        mean = inverse_root @ _root(root @ (x @ x.mT + prior) @ root) @ inverse_root
        return Dense(group.places, group.factors @ _root(mean))

    return Metric(variances, tuple(map(corrected, metric.dense)))


def with_slow_directions(target: Target, metric: Metric, positions: Floats, workers: Workers) -> Metric:
    """Stretch what blocks miss: the few moves that many series, or many times, make together.

    They are the flattest directions of the mean curvature, sought in a Krylov space.
    """
    places, size = metric.places, len(metric.variances)
    if sum(len(group.places) for group in metric.dense) < 2:
        return metric

    def slopes(position: Floats, moves: Floats) -> Floats:
        here = target.log_density_gradient(position)[1]
        found = [target.log_density_gradient(position + _PROBE * move) for move in moves.T]
        return np.transpose([np.isfinite(value) * (here - there) / _PROBE for value, there in found])

    back = Metric(metric.variances, tuple(Dense(group.places, group.factors.mT) for group in metric.dense))
    fresh = np.random.default_rng(0).standard_normal((len(places), _SOUGHT))
    basis = images = np.empty((len(places), 0))
    for _ in range(_KRYLOV_DEPTH):
        fresh = np.linalg.qr(np.hstack([basis, fresh]))[0][:, -_SOUGHT:]
        basis, standard = np.hstack([basis, fresh]), np.zeros((size, _SOUGHT))
        standard[places] = fresh
        moves = [metric.positions(standard)] * len(positions)
        fresh = back.positions(np.mean(workers.share(slopes, list(positions), moves), axis=0))[places]
        images = np.hstack([images, fresh])
    reduced = basis.T @ images
    values, vectors = np.linalg.eigh((reduced + reduced.T) / 2)
    flat = np.flatnonzero(values < _FLAT)[:_SOUGHT]
    directions = np.zeros((len(flat), size))
    directions[:, places] = (basis @ vectors[:, flat]).T
    return replace(
        metric, directions=directions, stretches=np.maximum(np.abs(values[flat]), _FLATTEST) ** -0.5
    )


def _eigen(matrices: Floats) -> tuple[Floats, Floats]:
    """Of the symmetric parts. The values come as rows, to scale the vectors."""
    values, vectors = np.linalg.eigh((matrices + matrices.mT) / 2)
    return values[:, None], vectors


def _root(matrices: Floats) -> Floats:
    values, vectors = _eigen(matrices)
    return np.asarray((vectors * np.sqrt(np.maximum(values, 1e-14 * values[..., -1:]))) @ vectors.mT)
