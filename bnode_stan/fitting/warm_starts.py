"""Starting points that the user may choose: values of their own, an earlier fit's draws, or the priors'."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats
from bnode_stan.checks import check
from bnode_stan.data.frame import SERIES
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.fitting.starts import climbed, find_solver_and_starts
from bnode_stan.problem.bind import Bound
from bnode_stan.problem.problem import Problem
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout, Values
from bnode_stan.results.fit import Fit
from bnode_stan.results.load import load
from bnode_stan.samplers.threads import Workers
from bnode_stan.wording import suggestion

Start = Fit | str | Path | Mapping[str, float | Sequence[float]] | None


def starting_points(
    bound: Bound, start: Start, chains: int, rng: Generator, workers: Workers
) -> tuple[Problem, Floats]:
    """The problem, which does not depend on the start, and a point for each chain."""
    wanted = 'a Fit, its file, "prior", or values such as {"beta": 0.5}'
    check("start", start, lambda given: isinstance(given, Fit | str | Path | Mapping), wanted)
    if start is None:
        return find_solver_and_starts(bound, chains, rng, workers)
    model, _, problem, sketch = bound
    if isinstance(start, Mapping):
        by_cell = model.system.grouped.groups.by_cell(start)
        given = {name: _start_value(problem, name, value) for name, value in by_cell.items()}
        return find_solver_and_starts(bound, chains, rng, workers, given)
    layout = ParameterLayout(problem)
    if start == "prior":
        engine = InProcess(fit_program(problem))
        drawn = [engine.unconstrain(layout.guesses(sketch, 1, rng, 1.0)[0]) for _ in range(10 * chains)]
        sound = [position for position in drawn if engine.log_density(position) > -np.inf]
        if not sound:
            raise InputError("The solve fails at every draw from the priors that was tried. Leave out start.")
        return problem, np.resize(sound, (chains, engine.size))
    earlier = start if isinstance(start, Fit) else load(start)
    if (earlier.model.solver, earlier.model.step) == (model.solver, model.step) and (
        earlier.stepping.method == problem.stepping.method or earlier.stepping.method == "bdf"
    ):
        problem = replace(problem, stepping=earlier.stepping)
    candidates = [
        _overlaid(problem, layout, values, earlier, rng) for values in layout.guesses(sketch, chains, rng)
    ]
    ends = climbed(problem, candidates, chains, workers)
    if not ends:  # the new data rule the old draws out
        return find_solver_and_starts(bound, chains, rng, workers)
    return problem, np.resize([end.position for end in ends], (chains, len(ends[0].position)))


def _start_value(problem: Problem, name: str, value: Any) -> Floats:
    parameters = problem.system.parameters
    if name not in parameters:
        raise InputError(f'start names "{name}", which is no parameter. {suggestion(str(name), parameters)}')
    shape = problem.shape_of(name)
    try:
        numbers = np.broadcast_to(np.asarray(value, dtype=float), shape).copy()
    except (TypeError, ValueError):
        wanted = f"a number, or one for each of the {shape[0]} series" if shape else "a number"
        raise InputError(f"The start of {name} is {value!r:.60}. Make it {wanted}.") from None
    lower, upper = parameters[name].bounds(problem.known)
    if not ((numbers > lower) & (numbers < upper)).all():
        raise InputError(
            f"The start of {name} is {value!r:.60}. Make it a number strictly between its prior's bounds, "
            f"{lower.max():g} and {upper.min():g}."
        )
    return numbers


def _overlaid(
    problem: Problem, layout: ParameterLayout, values: Values, earlier: Fit, rng: Generator
) -> Values:
    """A guess, with one earlier draw's parameters and weights wherever their names and shapes agree."""
    posterior, system = earlier.tree["posterior"].to_dataset(), problem.system
    draw = posterior.isel({dim: rng.integers(posterior.sizes[dim]) for dim in ("chain", "draw")})
    if SERIES in draw.dims:
        draw = draw.reindex({SERIES: problem.data.series})
    layers = {x: layout.stan_names[x] for x in system.weight_priors if layout.stan_names[x] in values}
    taken = {}
    for name, guess in (layout.named(values) | {x: values[stan] for x, stan in layers.items()}).items():
        if tree_name(name) in draw and draw[tree_name(name)].shape == guess.shape:
            old = draw[tree_name(name)].to_numpy()
            prior = system.parameters.get(name)
            lower, upper = prior.bounds(problem.known) if prior else (-np.inf, np.inf)
            taken[name] = np.where((old > lower) & (old < upper), old, guess)
    if not taken:
        raise InputError("The earlier fit shares no parameter with this model. Leave out start.")
    return layout.overlaid(values, taken) | {stan: taken[x] for x, stan in layers.items() if x in taken}
