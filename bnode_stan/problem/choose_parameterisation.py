"""Choosing, from the data, the parameterisation under which the chains will mix fastest."""

from dataclasses import replace

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.model.expressions import evaluate, names
from bnode_stan.model.networks import Network
from bnode_stan.model.structure import shares_factorisation, whitened_network
from bnode_stan.model.system import PACE, scale
from bnode_stan.problem.parameterisation import LEAST_PINNING_COUNT, FlowNoise, Segments
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.scales import medians, typical_values
from bnode_stan.problem.sketch import Sketch

_LEAST_PINNED = 4  # intervals of each series; with fewer, the data do not determine the noise
_RIDGES = 400
_FAINTEST = 0.1  # a combination's prior variance, over that of its noise
_MOST_RANK = 128
_MOST_FEATURES = 257  # the factorisation grows with their cube


def parameterised(problem: Problem, sketch: Sketch) -> Problem:
    chosen = problem.parameterisation
    if problem.system.noisy_flows:
        chosen = _flow_noise(problem)
    elif problem.system.noisy_states:
        network = whitened_network(problem.system)
        basis = _segment_basis(problem, sketch, network) if network else None
        too_wide = network and basis is None and network.shapes[-1][1] > _MOST_FEATURES
        chosen = Segments(None if too_wide else network, basis)
    return replace(problem, parameterisation=chosen)


def _flow_noise(problem: Problem) -> FlowNoise:
    """A long series of counts determines the one flow that it shows. Measurements determine every flow.

    The cells of a flow with groups share its noise, so the counts determine their total.
    """
    system, data, flows = problem.system.grouped, problem.data, problem.system.noisy_flows
    if any(np.isnan(values).all() for values in data.values.values()):  # as in a simulation
        return FlowNoise()
    shown = {
        x: names(seen.centre) for x, seen in system.observations.items() if seen.counts and not seen.is_shares
    }
    pairs = [(flow, column) for flow in flows for column in shown if flow.incidence in shown[column]]
    pairs += [(flow, column) for flow in flows for column in shown if flow.target in shown[column]]
    pairs += [(flows[0], column) for column in shown]
    if not pairs:
        return FlowNoise(() if system.groups else tuple(flows))
    flow, column = pairs[0]
    if (
        flow.source and flow.source not in system.compartments
    ):  # a last stage starts empty, with no log amount
        return FlowNoise()
    periods = np.diff(np.append(data.start, problem.knots)) / data.clock.spacing.length
    smooth = np.sum(list(map(Sketch(problem.system, data).positive, system.cells_of(column))), axis=0)
    amounts = np.array([np.interp(problem.knots, data.points.numbers, row) * periods for row in smooth]).T
    # One series needs just one large count, as NUTS straightens the funnel that its small ones make.
    enough = (amounts >= LEAST_PINNING_COUNT).sum() >= (
        1 if data.n_series == 1 else _LEAST_PINNED * data.n_series
    )
    return FlowNoise((flow,), column, amounts) if enough and len(amounts) >= _LEAST_PINNED else FlowNoise()


def _segment_basis(problem: Problem, sketch: Sketch, network: Network) -> Floats | None:
    """A few orthonormal combinations of the segments that hold nearly all that they say about a wide last layer.

    A network is a smooth function of its inputs, so the regression that whitens it has a low effective rank.
    The result is (segments, rank), or None if the layer is narrow or its inputs cannot be foreseen.
    """
    system, data = problem.system, sketch.data
    if system.noise is None or not shares_factorisation(system, network):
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
