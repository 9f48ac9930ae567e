"""The groups `prior` and `prior_predictive`, which ArviZ's plots of priors read."""

import xarray as xr
from numpy.random import Generator

from bnode_stan.draws.netcdf import tree_name
from bnode_stan.errors import InputError
from bnode_stan.problem.problem import Problem
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.results import datasets
from bnode_stan.results.forward import run_briefly
from bnode_stan.results.simulate import prior_draws

_DRAWS = 250


def prior_groups(problem: Problem, rng: Generator) -> dict[str, xr.Dataset]:
    """There are none if some prior is flat, or if the solver could not follow the priors' terms in t."""
    system, points = problem.system, problem.data.points
    try:
        values = prior_draws(problem, _DRAWS, rng)
        output = run_briefly(problem, values, int(rng.integers(2**31)))
    except InputError:
        return {}
    of = ParameterLayout(problem).symbols.of
    fitted_names = {"future_states": "states", "future_noises": "noises"}
    fitted_names |= {of("expected", column): of("mean", column) for column in system.grouped.observations}
    # A draw whose solve fails loses its parameters too, so they are put back.
    drawn = {fitted_names.get(name, name): x[None] for name, x in (output | values).items()}
    simulated = datasets.predictions(problem, output, points.times, 1)
    return {
        "prior": datasets.posterior(problem, drawn),
        "prior_predictive": simulated[[tree_name(column) for column in system.observations]],
    }
