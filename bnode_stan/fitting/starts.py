"""Where chains start: guesses from the priors and the data, climbed a little."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bnode_stan.arrays import Floats
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import evaluate, names
from bnode_stan.model.structure import hazard, is_infection
from bnode_stan.model.system import scale
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.scales import typical_values
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.variables import coordinates, named_groups
from bnode_stan.samplers.optimise import Optimum, optimise
from bnode_stan.samplers.settings import Optimise
from bnode_stan.samplers.stan_targets import StanTarget
from bnode_stan.samplers.threads import Workers

Values = dict[str, Any]

_SCREENED = 128  # prior draws tried, when the ODE is exact and its posterior may have many modes
_CLIMBED = 12
_NEGLIGIBLE = 8.0  # nats below the best mode


def guesses(
    problem: Problem, sketch: Sketch, count: int, rng: Generator, reach: float = 0.96
) -> list[Values]:
    """Values for every Stan parameter. Named ones cover the middle `reach` of their priors evenly."""
    system, symbols = problem.system, problem.parts.symbols
    found: list[Values] = [{"beta": []} for _ in range(count)]
    for name, prior in system.parameters.items():
        levels = 0.5 + reach * ((rng.permutation(count) + rng.random(count)) / count - 0.5)
        drawn = prior.quantile(levels[:, None], problem.known)
        for values, value in zip(found, drawn, strict=True):
            values[symbols.value(name)] = np.resize(value, problem.shape_of(name))
    whitened, path = problem.parts.whitened, _path_guess(problem, sketch)
    for values in found:
        values |= path
        for network in system.networks:
            for layer, shape in zip(network.layer_names[:-1], network.shapes, strict=False):
                values[symbols.of("w", layer)] = network.layers.prior_scale * rng.standard_normal(shape)
            last = ("residual", network.name) if network == whitened else ("w", network.layer_names[-1])
            values[symbols.of(*last)] = 0.01 * rng.standard_normal(network.shapes[-1])
    return found


def _path_guess(problem: Problem, sketch: Sketch) -> Values:
    system, data, knots, of = problem.system, problem.data, problem.knots, problem.parts.symbols.of
    values: Values = {
        of("z", flow.name): np.zeros((len(knots), data.n_series)) for flow in system.noisy_flows
    }

    def at_knots(table: Floats) -> Floats:
        return np.array([np.interp(knots, data.points.numbers, row) for row in table])

    if system.segmented:
        values["knots"] = np.zeros((len(system.states), data.n_series * len(knots)))
        for row, state in zip(values["knots"], system.states, strict=True):
            if state in sketch.observed:
                centre, spread = (problem.scales[scale(kind, state).text] for kind in ("centre", "spread"))
                row[:] = (at_knots(sketch.observed[state]).ravel() - centre) / spread
    if column := problem.centring.column:
        flow = problem.centring.flows[0]
        share = 1.0 if system.counts_incidence(column) else 0.3
        if is_infection(system, flow):
            share /= float(np.max(typical_values(sketch, problem.scales)[str(flow.source)])) or 1
        values[of("z", flow.name)] = problem.pinned(column) * np.log(problem.amounts(column) * share)
    else:
        for flow in problem.centring.flows:
            usual = float(np.median(np.abs(evaluate(hazard(flow), typical_values(sketch, problem.scales)))))
            values[of("z", flow.name)] += np.log(usual if 0 < usual < np.inf else 1)
    return values


class _Climbable(StanTarget):
    """The sampled density, with no slope along the held coordinates, so that an optimiser leaves them be."""

    held: NDArray[np.bool_]

    def log_density_gradient(self, position: Floats) -> tuple[float, Floats]:
        value, gradient = super().log_density_gradient(position)
        return value, np.where(self.held, 0, gradient)

    def log_jacobian_gradient(self, position: Floats) -> tuple[float, Floats]:
        return 0.0, np.zeros(self.size)


def _held(problem: Problem, engine: InProcess) -> NDArray[np.bool_]:
    """What a mode misplaces when there is process noise.

    The noise's size would shrink to nothing, or the path would pass through every datum and leave the
    observations with none. Hidden weights are more typical as they were drawn.
    """
    system, symbols = problem.system, problem.parts.symbols
    if not system.noise:
        return np.zeros(engine.size, dtype=bool)
    sizes = names(system.noise.timescale, *system.noise.sizes.values())
    for seen in system.observations.values():
        sizes |= names(*seen.arguments.values()) - names(seen.centre)
    held = [symbols.value(name) for name in sizes]
    held += [symbols.of("w", layer) for network in system.networks for layer in network.layer_names[:-1]]
    return coordinates(engine, dict.fromkeys(held, True))


def climbed(problem: Problem, candidates: list[Values], count: int, workers: Workers) -> list[Optimum]:
    """The ends of climbs from the `count` best candidates, the highest first. Empty if none is possible."""
    program = problem.fit_program()
    target, engine = _Climbable(program), InProcess(program)
    target.held, target.groups = _held(problem, engine), named_groups(problem, engine)
    positions = [engine.unconstrain(values) for values in candidates]
    heights = np.array(workers.share(target.log_density, positions))
    best = [positions[i] for i in np.argsort(-heights, kind="stable")[:count] if heights[i] > -np.inf]
    try:
        ends = (
            optimise(target, Optimise(iterations=400, tolerance=0.05), np.array(best), workers).ends
            if best
            else []
        )
    except InputError:
        return []
    return [end for end in ends if end.value > -np.inf]


def _through_noise(
    relaxed: Problem, sketch: Sketch, count: int, rng: Generator, workers: Workers
) -> list[Values]:
    """Parameters that fit a path tied to the data, which has far fewer false modes than the exact ODE."""
    ends = climbed(relaxed, guesses(relaxed, sketch, 4 * count, rng), count, workers)
    engine = InProcess(relaxed.fit_program())
    return [engine.generate(end.position, 1) for end in ends]


def find_starts(
    problem: Problem,
    sketch: Sketch,
    relaxed: tuple[Problem, Sketch] | None,
    chains: int,
    rng: Generator,
    workers: Workers,
) -> tuple[Problem, Floats] | None:
    """A start for each chain, and the problem in the form that they are for. None if no guess is possible."""
    system = problem.system
    if system.noise:
        ends = climbed(problem, guesses(problem, sketch, 16 * chains, rng, 0.8), chains + 2, workers)
        if not ends and problem.centring.flows:  # a flow that stops has no log amount
            return find_starts(replace(problem, may_centre=False), sketch, None, chains, rng, workers)
        return (
            (problem, np.resize([end.position for end in ends], (chains, len(ends[0].position))))
            if ends
            else None
        )
    candidates = guesses(problem, sketch, _SCREENED, rng)
    ends = [] if system.networks and relaxed else climbed(problem, candidates, _CLIMBED, workers)
    if relaxed:
        shared = [
            {name: values.get(name, default) for name, default in candidates[0].items()}
            for values in _through_noise(*relaxed, chains + 2, rng, workers)
        ]
        ends += climbed(problem, shared, len(shared), workers)
    ends = sorted(ends or climbed(problem, candidates, _CLIMBED, workers), key=lambda end: -end.value)
    return (problem, _far_apart(ends, chains)) if ends else None


def _far_apart(ends: list[Optimum], chains: int) -> Floats:
    """Put chains in different modes where several matter, so that R-hat can tell."""
    good = np.array([end.position for end in ends if end.value > ends[0].value - _NEGLIGIBLE])
    chosen = [0]
    while len(chosen) < chains:
        chosen.append(int(np.linalg.norm(good[:, None] - good[chosen], axis=-1).min(axis=1).argmax()))
    return good[chosen]
