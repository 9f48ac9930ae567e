"""The samplers that need no more than a density: the optimisers, the random walk, SGLD and parallel tempering."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np
import xarray as xr

from bnode_stan.arrays import Floats, Mask
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.fitting.methods.base import Sampling
from bnode_stan.fitting.starts import boxed
from bnode_stan.model.model import Model
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.program.variants.minibatches import minibatches
from bnode_stan.results.tempering_groups import ladder_groups
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.langevin import LangevinChains
from bnode_stan.samplers.metropolis.chains import Chains
from bnode_stan.samplers.metropolis.kernels import kernel_for
from bnode_stan.samplers.metropolis.walkers import PowerFamily
from bnode_stan.samplers.nuts.metric_adaptation import at_starts, first_metric
from bnode_stan.samplers.optimise import Optima, optimise, random_starts
from bnode_stan.samplers.runner import Run
from bnode_stan.samplers.settings import Langevin, Optimise, RandomWalk, Tempering
from bnode_stan.samplers.stan_targets import SplitStanTarget
from bnode_stan.samplers.target import Target, WholePosterior
from bnode_stan.samplers.tempering.ladders import ladder_for
from bnode_stan.samplers.tempering.swaps import ParallelTempering
from bnode_stan.samplers.units import natural_units

_LEAST_DENSE = 0.1  # of the coordinates; if nearly all are weights, a learnt diagonal serves better


class DensitySampling(Sampling):
    def begin(self, problem: Problem, starts: Floats) -> Run | Optima:
        target = self._target(problem, fit_program(problem))
        return self.on_target(target, starts, self.metric(target, starts, ParameterLayout(problem).loose()))

    @abstractmethod
    def on_target(self, target: Target, starts: Floats, metric: Floats | None) -> Run | Optima:
        """A run on any density. `metric` is a guess at its variances or its covariance."""

    def _target(self, problem: Problem, program: StanProgram) -> Target:
        target = SplitStanTarget(program, self._batches(problem), proper_prior=problem.system.proper)
        target.groups = ParameterLayout(problem).groups()
        return target

    def _batches(self, problem: Problem) -> list[StanProgram]:
        return []

    def metric(self, target: Target, starts: Floats, loose: Mask | None = None) -> Floats | None:
        """From the curvature at the starts, unless the user has fixed the size of the moves."""
        if self.one_point or not self.settings.learns_metric:
            return None
        metric = first_metric(np.zeros(target.size, dtype=bool) if loose is None else loose)
        if len(metric.places) < _LEAST_DENSE * target.size:
            units = natural_units(target.log_density_gradient, starts[0], target.groups)
            return None if units is None else np.square(units)
        return at_starts(target, metric, starts, self.workers).inverse


class Optimising(DensitySampling):
    settings_type, one_point = Optimise, True

    def fitted_model(self, model: Model) -> Model:
        self.notes = (
            "This is one best point, so its forecast's bands leave out what is unknown about the model.",
        )
        if self.settings.objective == "map" or not model.system.noise:
            return model
        # Free process noise would pass the path through the data and leave the parameters with no maximum.
        self.notes += (
            "Process noise has no maximum likelihood, so mle fitted the exact equations. map keeps the noise.",
        )
        return model.with_noise(False)

    def begin(self, problem: Problem, starts: Floats) -> Optima:
        climbed, rng = problem, np.random.default_rng([self.plan.seed, 1])
        if self.settings.objective == "mle":
            # Taking a very tight prior away from the posterior would leave the likelihood no digits.
            climbed = replace(problem, system=problem.system.without_priors(), followed=problem.forcing)
        program = fit_program(climbed, jacobians=False)
        if (lacking := self.settings.starts - len(starts)) > 0:
            guesses = ParameterLayout(problem).guesses(Sketch(problem.system, problem.data), lacking, rng)
            more = map(InProcess(program).unconstrain, guesses)
            starts = np.vstack([starts, *(x for x in more if np.isfinite(x).all())])
        target = self._target(problem, program)
        target.boxed = boxed(problem)
        return self.on_target(target, starts, None)

    def on_target(self, target: Target, starts: Floats, metric: Floats | None) -> Optima:
        if (lacking := self.settings.starts - len(starts)) > 0:
            starts = np.vstack(
                [starts, random_starts(target, lacking, np.random.default_rng([self.plan.seed, 1]))]
            )
        rng = np.random.default_rng([self.plan.seed, 7])
        return optimise(target, self.settings, starts, self.workers, self.progress, rng)


class WalkSampling(DensitySampling):
    settings_type, first_draws, budget = RandomWalk, 2000, 4_000_000
    local = True

    def on_target(self, target: Target, starts: Floats, metric: Floats | None) -> Run:
        family, kernel = (
            PowerFamily(WholePosterior(target), self.workers),
            kernel_for(self.settings, target.size),
        )
        return self._run(
            Chains(family, kernel, np.ones(1), starts, metric), target.identity, starts, self.plan.warmup
        )


class LangevinSampling(DensitySampling):
    settings_type, first_draws, local = Langevin, 2000, True

    def _batches(self, problem: Problem) -> list[StanProgram]:
        if not self.settings.minibatches:
            return []
        batches = minibatches(problem, self.settings.batch_size)
        used = f"one of {len(batches)} minibatches" if batches else "all the data"
        self.notes = (f"Each step of SGLD used {used}.",)
        return batches

    def on_target(self, target: Target, starts: Floats, metric: Floats | None) -> Run:
        chains = LangevinChains(target, self.settings, self.workers, starts, metric)
        return self._run(chains, target.identity, starts, self.plan.warmup)


class TemperedSampling(DensitySampling):
    settings_type: ClassVar[type] = Tempering
    first_draws, budget = 4000, 4_000_000
    ess = 1500  # a mode's weight then has an error of about 0.015, so 0.05 is three of them

    def on_target(self, target: Target, starts: Floats, metric: Floats | None) -> Run:
        settings = self.settings
        if settings.tempered == "likelihood" and not target.has_parts:
            raise InputError(
                "This program does not keep its likelihood apart from its prior. "
                'Temper the whole of it, with tempered="posterior".'
            )
        heated = WholePosterior(target) if settings.tempered == "posterior" else target
        ladder, powers = ladder_for(settings, heated.proper_base)
        kernel = kernel_for(settings.kernel, target.size)
        chains = Chains(PowerFamily(heated, self.workers), kernel, powers, starts, metric)
        sampler = ParallelTempering(
            chains, ladder, settings.swaps, keep_rungs=settings.keep_rungs, evidence=heated.proper_base
        )
        return self._run(sampler, target.identity, starts, self.plan.warmup)

    def groups(self, problem: Problem, drawn: Draws) -> dict[str, xr.Dataset]:
        assert drawn.tempering is not None
        if (positions := drawn.tempering.rung_positions) is None:
            return ladder_groups(drawn.tempering, {})
        named = ParameterLayout(problem).named(InProcess(fit_program(problem)).constrain(positions))
        return ladder_groups(drawn.tempering, {x: named[x] for x in named if x not in self._unused(problem)})

    def _unused(self, problem: Problem) -> list[str]:
        """The named parameters that the rungs leave at their priors."""
        return []
