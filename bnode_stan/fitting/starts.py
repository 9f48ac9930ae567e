"""Where chains start: guesses from the priors and the data, optimised a little."""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats, Mask
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.fitting.solver_choice import (
    cheapest,
    following,
    is_stiff,
    may_refine,
    refined,
    sensitivities,
    step_error,
)
from bnode_stan.model.expressions import names
from bnode_stan.model.model import Model
from bnode_stan.model.system import System
from bnode_stan.problem.bind import Bound, bind_dataset
from bnode_stan.problem.parameterisation import FlowNoise
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout, Values
from bnode_stan.samplers.optimise import Optimum, optimise
from bnode_stan.samplers.settings import Optimise
from bnode_stan.samplers.stan_targets import StanTarget
from bnode_stan.samplers.threads import Workers

_SCREENED = 128  # prior draws tried, when the ODE is exact and its posterior may have many modes
_CLIMBED = 12
_GROSS_ERROR = 0.5  # nats, at a start; smaller errors are judged on the draws
_MANY_SENSITIVITIES = 10  # from which the search for starts is quicker by fixed steps
_NEGLIGIBLE = 8.0  # nats below the best mode


def guessed_positions(
    problem: Problem, sketch: Sketch, count: int, rng: Generator, reach: float = 0.96
) -> Floats:
    """Unconstrained points whose named parameters cover the middle `reach` of their priors evenly."""
    guesses = ParameterLayout(problem).guesses(sketch, count, rng, reach)
    return np.array(list(map(InProcess(fit_program(problem)).unconstrain, guesses)))


def boxed(problem: Problem) -> Mask | None:
    """The coordinates of an exact model's parameters that have two bounds."""
    system = problem.system
    bounded = [name for name, prior in system.parameters.items() if prior.lower and prior.upper]
    return None if system.noise or system.networks else ParameterLayout(problem).mask(bounded)


class _Climbable(StanTarget):
    """The sampled density, with no slope along the held coordinates, so that an optimiser leaves them be."""

    held: Mask

    def log_density_gradient(self, position: Floats) -> tuple[float, Floats]:
        value, gradient = super().log_density_gradient(position)
        return value, np.where(self.held, 0, gradient)

    def log_jacobian_gradient(self, position: Floats) -> tuple[float, Floats]:
        return 0.0, np.zeros(self.size)


def _held(system: System) -> set[str]:
    """The parameters and layers to hold fixed while optimising, if the model has process noise.

    At the mode, the process noise shrinks towards zero, or the path passes through every datum and the observation
    noise does. Both are far from the posterior's mass. Hidden weights too are more typical as they were drawn.
    """
    if not system.noise:
        return set()
    held = names(system.noise.timescale, *system.noise.sizes.values())
    for seen in system.observations.values():
        held |= names(*seen.arguments.values()) - names(seen.centre)
    return held | {layer for network in system.networks for layer in network.layer_names[:-1]}


def climbed(
    problem: Problem, candidates: list[Values], count: int, workers: Workers, held: Collection[str] = ()
) -> list[Optimum]:
    """The ends of climbs from the `count` best candidates, the highest first. Empty if none is possible.

    The `held` parameters keep the values that the candidates give them.
    """
    program, layout = fit_program(problem), ParameterLayout(problem)
    target, engine = _Climbable(program), InProcess(program)
    target.held, target.groups = layout.mask([*_held(problem.system), *held]), layout.groups()
    target.boxed = boxed(problem)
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
    ends = climbed(relaxed, ParameterLayout(relaxed).guesses(sketch, 4 * count, rng), count, workers)
    engine = InProcess(fit_program(relaxed))
    return [engine.generate(end.position, 1) for end in ends]


def _find_starts(
    problem: Problem,
    sketch: Sketch,
    relaxed: tuple[Problem, Sketch] | None,
    chains: int,
    rng: Generator,
    workers: Workers,
    given: Mapping[str, Floats],
) -> tuple[Problem, Floats] | None:
    """A start for each chain, and the problem in the form that they are for. None if no guess is possible."""
    system, layout, form = problem.system, ParameterLayout(problem), problem.parameterisation
    chosen = partial(layout.overlaid, named=given)
    if system.noise:
        candidates = [chosen(values) for values in layout.guesses(sketch, 16 * chains, rng, 0.8)]
        ends = climbed(problem, candidates, chains + 2, workers, given)
        if not ends and isinstance(form, FlowNoise) and form.centred:  # a flow that stops has no log amount
            return _find_starts(problem.plain(), sketch, None, chains, rng, workers, given)
        return (
            (problem, np.resize([end.position for end in ends], (chains, len(ends[0].position))))
            if ends
            else None
        )
    candidates = [chosen(values) for values in layout.guesses(sketch, _SCREENED, rng)]
    ends = [] if system.networks and relaxed else climbed(problem, candidates, _CLIMBED, workers, given)
    if relaxed:
        shared = [
            chosen({name: values.get(name, default) for name, default in candidates[0].items()})
            for values in _through_noise(*relaxed, chains + 2, rng, workers)
        ]
        ends += climbed(problem, shared, len(shared), workers, given)
    ends = sorted(ends or climbed(problem, candidates, _CLIMBED, workers, given), key=lambda end: -end.value)
    return (problem, _far_apart(ends, chains)) if ends else None


def _far_apart(ends: list[Optimum], chains: int) -> Floats:
    """Put chains in different modes where several matter, so that R-hat can tell."""
    good = np.array([end.position for end in ends if end.value > ends[0].value - _NEGLIGIBLE])
    chosen = [0]
    while len(chosen) < chains:
        chosen.append(int(np.linalg.norm(good[:, None] - good[chosen], axis=-1).min(axis=1).argmax()))
    return good[chosen]


def find_solver_and_starts(
    bound: Bound, chains: int, rng: Generator, workers: Workers, given: Mapping[str, Floats] | None = None
) -> tuple[Problem, Floats]:
    """The problem with a solver that can solve it, and a good start for each chain, with any `given` values."""
    model, _, problem, sketch = bound
    if not (problem.system.parameters or problem.system.networks or problem.system.noise):
        raise InputError("The model has no unknown parameters, so there is nothing to fit. Give one a prior.")
    probes = guessed_positions(problem, sketch, 5, rng, 0.6)
    undecided = model.solver == "auto" and problem.stepping.method == "rk45"
    if undecided and is_stiff(problem, probes):
        problem = problem.stepped(method="bdf")
    relaxed = _relaxed(model, problem)
    search = partial(_find_starts, sketch=sketch, relaxed=relaxed, chains=chains, rng=rng, workers=workers)
    if sensitivities(problem) >= _MANY_SENSITIVITIES:
        quick = cheapest(model, problem, probes, near_data=False)
        found = None if quick is problem else search(quick, given=given or {})
        if found and step_error(quick, found[1][:1]) < _GROSS_ERROR and not is_stiff(problem, found[1]):
            return following(problem, found[1]), found[1]
    while True:
        found = search(problem, given=given or {})
        error = np.inf
        if found:
            problem, probes = following(*found), found[1]
            error = step_error(problem, probes[:1]) if may_refine(model, problem) else 0
        if error < _GROSS_ERROR:
            if undecided and problem.stepping.method == "rk45" and is_stiff(problem, probes):
                problem = problem.stepped(method="bdf")
            return problem, probes
        if not (found or (not problem.stepping.adaptive and may_refine(model, problem))):
            raise InputError(
                "The density is zero, or the solve fails, at every start tried. Check for a log or a root of "
                "something that can be negative, an sd that can be zero, a compartment that starts or goes "
                "below zero, and priors that exclude the data. For a stiff system, try --solver bdf."
                + " An event may overdraw a compartment." * bool(problem.system.events)
                + " The start values that were given may be the cause." * bool(given)
            )
        problem = refined(problem, error, probes)


def _relaxed(model: Model, problem: Problem) -> tuple[Problem, Sketch] | None:
    """The same equations on segments, if they are exact and every state can be tied to its data."""
    system = problem.system
    if (
        system.noise
        or system.flows
        or system.unstaged is not system
        or system.has_groups
        or problem.stepping.method == "bdf"
        or len(problem.data.points.numbers) < 4
    ):
        return None
    same = {
        name: value
        for name, value in problem.scales.items()
        if name.startswith(("centres", "spreads", "gains"))
    }
    loosened = model.with_noise(True, solver="rk4", scales=same)
    return bind_dataset(loosened, problem.data)
