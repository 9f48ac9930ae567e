"""NUTS on a fit's program."""

from bnode_stan.arrays import Floats
from bnode_stan.engines.cmdstan import Compiled, require_cmdstan
from bnode_stan.engines.preconditioned import Preconditioned
from bnode_stan.fitting.methods.base import Sampling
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
        chains = NutsChains(engine, target, self.settings, self.cores, starts, metric, shown)
        if self._chains:
            chains.take_over(self._chains)
        warmup, self._chains = None if self._chains else self.plan.warmup, chains
        return self._run(chains, target.identity, starts, warmup)
