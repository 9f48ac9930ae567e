"""A few combinations of the segments that hold nearly all that they can say about a wide last layer.

A network is a smooth function of its inputs, so the regression that whitens it has a low effective rank.
The choice of basis decides only how fast the chains mix.
"""

from dataclasses import replace

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.model.expressions import evaluate, names
from bnode_stan.model.structure import shares_factorisation
from bnode_stan.model.system import PACE, scale
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.scales import medians, typical_values
from bnode_stan.problem.sketch import Sketch

_RIDGES = 400
_FAINTEST = 0.1  # a combination's prior variance, over that of its noise
_MOST_RANK = 128
_MOST_FEATURES = 257  # the factorisation grows with their cube


def whitened(problem: Problem, sketch: Sketch) -> Problem:
    """The problem with a basis where one serves. Without one, a very wide layer is not whitened."""
    network, basis = problem.parts.whitened, _segment_basis(problem, sketch)
    too_wide = network is not None and basis is None and network.shapes[-1][1] > _MOST_FEATURES
    return replace(problem, basis=basis, whiten=not too_wide)


def _segment_basis(problem: Problem, sketch: Sketch) -> Floats | None:
    """(segments, rank), orthonormal. None where the layer is narrow, or its inputs cannot be foreseen."""
    system, data, network = problem.system, problem.data, problem.parts.whitened
    if network is None or system.noise is None or not shares_factorisation(system, network):
        return None
    if names(*network.inputs) & set(system.states) - set(sketch.observed):
        return None
    typical, times = typical_values(sketch, problem.scales), data.points.numbers
    edges = np.append(data.start, problem.knots)
    middles = (edges[1:] + edges[:-1]) / 2
    paths = [np.resize(evaluate(tree, typical), (data.n_series, len(times))) for tree in network.inputs]
    inputs = np.array([np.concatenate([np.interp(middles, times, row) for row in path]) for path in paths]).T
    centres, spreads = (problem.scales[scale(kind, network.name).text] for kind in ("centres", "spreads"))
    standard = np.nan_to_num((inputs - centres) / spreads).clip(-1e3, 1e3) / np.sqrt(len(paths))

    width = network.layers.prior_scale
    slopes = width * np.random.default_rng(0).standard_normal((len(paths) + 1, _RIDGES))
    ridges = np.tanh(standard @ slopes[1:] + slopes[0]) / np.sqrt(_RIDGES)
    noise = evaluate(system.noise.sizes[system.states[0]], problem.known | medians(system, problem.known))
    signal = width * evaluate(PACE, problem.scales) / noise * np.sqrt(np.tile(np.diff(edges), data.n_series))
    vectors, values, _ = np.linalg.svd(signal[:, None] * ridges, full_matrices=False)
    rank = int(np.clip((values**2 > _FAINTEST).sum(), 1, _MOST_RANK))
    return vectors[:, :rank] if rank < 0.7 * network.shapes[-1][1] else None
