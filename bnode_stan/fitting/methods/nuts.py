"""NUTS on a fit's program."""

import numpy as np

from bnode_stan.arrays import Floats, Integers
from bnode_stan.engines.cmdstan import Compiled, require_cmdstan
from bnode_stan.engines.metric import Metric
from bnode_stan.engines.preconditioned import Preconditioned
from bnode_stan.fitting.methods.base import Sampling
from bnode_stan.model.expressions import ZERO, names
from bnode_stan.model.model import Model
from bnode_stan.problem.problem import Problem
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.program.variants.guided import Guide, noisy_copy
from bnode_stan.samplers.nuts.chains import NutsChains
from bnode_stan.samplers.nuts.metric_adaptation import first_metric
from bnode_stan.samplers.runner import Run
from bnode_stan.samplers.settings import Nuts
from bnode_stan.samplers.stan_targets import StanTarget

_MOST_SIZES = 4


def _noise_sizes(problem: Problem, metric: Metric) -> Integers | None:
    """The coordinates of the unknown sizes of the process noise, and then of any observations' sds.

    There are none without process noise, or if the path is too large for one dense block.
    """
    system, layout = problem.system, ParameterLayout(problem)
    if not system.noise or [len(group.places) for group in metric.dense] != [1]:
        return None
    chosen = sorted(names(*system.noise.sizes.values()))
    for seen in system.observations.values():
        chosen += sorted(names(seen.arguments.get("sd", ZERO)))
    single = [x for x in dict.fromkeys(chosen) if x in system.parameters and not problem.shape_of(x)]
    return np.array([layout.mask([x]).argmax() for x in single[:_MOST_SIZES]]) if single else None


class NutsSampling(Sampling):
    settings_type, compiled, local = Nuts, True, True
    _chains: NutsChains | None = None  # of the run before, whose tuning the next one takes over

    def fitted_model(self, model: Model) -> Model:
        if self.plan.engine == "cmdstan":
            require_cmdstan()
        return model

    def begin(self, problem: Problem, starts: Floats) -> Run:
        """An exact neural ODE is sampled beside a noisy copy of its path, if that straightens its posterior."""
        program, shown, copy = fit_program(problem), None, noisy_copy(problem)
        if copy:
            guide = Guide(problem, copy)
            program, starts, shown = guide.program, guide.guided(starts), guide.exact
        target, layout, compiled = (
            StanTarget(program),
            ParameterLayout(copy or problem),
            self.plan.engine == "cmdstan",
        )
        engine, target.groups = Compiled(program) if compiled else Preconditioned(program), layout.groups()
        metric = first_metric(layout.loose(), None if compiled else layout.series())
        sizes = None if compiled or copy else _noise_sizes(problem, metric)
        chains = NutsChains(engine, target, self.settings, self.cores, starts, metric, shown, sizes)
        if self._chains:
            chains.take_over(self._chains)
        warmup, self._chains = None if self._chains else self.plan.warmup, chains
        return self._run(chains, target.identity, starts, warmup)
