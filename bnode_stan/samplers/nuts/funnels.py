"""Finding a funnel from how the posterior's curvature changes with the sizes of its noises."""

import numpy as np
from scipy.linalg import eigh

from bnode_stan.arrays import Floats, Integers
from bnode_stan.engines.funnel import Funnel
from bnode_stan.engines.metric import Dense, Metric
from bnode_stan.samplers.nuts.metric_adaptation import curvature
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.threads import Workers

_FLATTEST = 1e-3  # curvature, in units of the metric
_TRUSTED = 0.6  # of each slope; the whole of it overshoots in the tails, where transitions then diverge


class Straightened(Target):
    def __init__(self, target: Target, funnel: Funnel) -> None:
        self._target, self._funnel = target, funnel
        self.size, self.identity = target.size, target.identity

    def log_density(self, position: Floats) -> float:
        return self.log_density_gradient(position)[0]

    def log_density_gradient(self, position: Floats) -> tuple[float, Floats]:
        value, gradient = self._target.log_density_gradient(self._funnel.spread(position))
        return value + float(self._funnel.log_jacobian(position)), self._funnel.pulled_back(
            position, gradient
        )

    def log_jacobian_gradient(self, position: Floats) -> tuple[float, Floats]:
        raise NotImplementedError("a straightened target is only sampled")


def find_funnel(
    target: Target, metric: Metric, sizes: Integers, positions: Floats, workers: Workers
) -> Funnel | None:
    """From (chains, draws, size) positions, and a metric with one dense block, which holds the `sizes`.

    The curvature is measured an sd above and below each size. The basis is the one in which both curvatures of the
    first size are diagonal, and the slopes follow from the ratios of the diagonals.
    """
    block, factor = metric.dense[0].places[0], metric.dense[0].factors[0]
    others = ~np.isin(block, sizes)
    group = Dense(block[others][None], np.linalg.qr(factor[others].T).R.T[None])
    steps = np.array([min(np.linalg.norm(factor[block == size]), 0.5) for size in sizes])
    shifts = steps[:, None] * (np.arange(target.size) == sizes[:, None])
    probes = [start + sign * shift for shift in shifts for sign in (1, -1) for start in positions[:4, -1]]
    found = [x for x in workers.share(lambda probe: curvature(target, group, probe), probes) if x is not None]
    if len(found) < len(probes):
        return None
    count = int(others.sum())
    curvatures = np.reshape(found, (len(sizes), 2, -1, count, count)).mean(axis=2) + _FLATTEST * np.eye(count)
    basis = eigh(*curvatures[0])[1]
    above, below = np.log((basis * (curvatures @ basis)).sum(axis=-2)).transpose(1, 2, 0)
    slopes = _TRUSTED * np.clip((below - above) / (4 * steps), -1, 1)
    return Funnel(sizes, block[others], positions.mean(axis=(0, 1)), group.factors[0] @ basis, slopes)
