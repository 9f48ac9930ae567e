"""Setting any sampler to work on a problem."""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from bnode_stan.arrays import Floats, Mask
from bnode_stan.checks import check, check_whole
from bnode_stan.engines.cmdstan import Compiled, require_cmdstan
from bnode_stan.engines.preconditioned import Preconditioned
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.fitting.guided import Guide
from bnode_stan.fitting.smooth_runs import SmoothLadder
from bnode_stan.fitting.starts import guesses
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.guides import noisy_copy
from bnode_stan.program.minibatches import minibatches
from bnode_stan.program.variables import loose_coordinates, named_groups, series_coordinates
from bnode_stan.samplers import driver
from bnode_stan.samplers.checkpoints import checkpoint_file, prune
from bnode_stan.samplers.nuts.chains import Nuts, NutsChains, Shown
from bnode_stan.samplers.nuts.metric_adaptation import at_starts, first_metric
from bnode_stan.samplers.optimise import Optima
from bnode_stan.samplers.runner import Progress, Run, Sampler
from bnode_stan.samplers.settings import (
    SAMPLER_NAMES,
    Langevin,
    Optimise,
    Settings,
    SmoothTempering,
    settings_for,
)
from bnode_stan.samplers.stan_targets import SplitStanTarget, StanTarget
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.threads import Workers
from bnode_stan.samplers.units import natural_units

SAMPLERS = ("nuts", *SAMPLER_NAMES)
_ENGINES: dict[str, type[InProcess | Compiled]] = {"stanli": Preconditioned, "cmdstan": Compiled}
_LEAST_DENSE = 0.1  # of the coordinates; if nearly all are weights, a learnt diagonal serves better


@dataclass(frozen=True)
class Plan:
    """How to sample, checked before any work is done."""

    settings: Settings | Nuts
    engine: str
    chains: int
    warmup: int | None
    draws: int | None
    thin: int | None
    cores: int
    seed: int
    checkpoints: Path | None
    budget: int | None = None

    def __post_init__(self) -> None:
        for name, least in {"chains": 1, "warmup": 0, "draws": 1, "thin": 1, "cores": 1, "seed": 0}.items():
            check_whole(name, getattr(self, name), least)
        check_whole("budget", self.budget, 1)
        check("engine", self.engine, _ENGINES.__contains__, " or ".join(_ENGINES))
        if self.engine == "cmdstan":
            if not isinstance(self.settings, Nuts):
                raise InputError(
                    "CmdStan runs only NUTS: other samplers need the density in process. Use stanli."
                )
            require_cmdstan()


def sampler_settings(sampler: str, options: dict[str, Any]) -> Settings | Nuts:
    check("sampler", sampler, SAMPLERS.__contains__, f"one of {', '.join(SAMPLERS)}")
    if sampler != "nuts":
        return settings_for(sampler, **options)
    given = {name: value for name, value in options.items() if value is not None}
    known = [field.name for field in fields(Nuts)]
    if unknown := sorted(set(given) - set(known)):
        raise InputError(f"nuts cannot take {' or '.join(unknown)}. Its settings are {', '.join(known)}.")
    return Nuts(**given)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runs:
    """Starts a plan's runs: one, and another each time that the solver's step is refined.

    `smooth` is the latest run's ladder of splines, if it has one, and `notes` say how that run was set up.
    """

    def __init__(self, plan: Plan, progress: Callable[[Progress], None]) -> None:
        self._plan, self._progress = plan, progress
        self._workers = Workers(plan.cores)
        self._chains: NutsChains | None = None
        self._checkpoints: list[Path] = []
        self.smooth: SmoothLadder | None = None
        self.notes: tuple[str, ...] = ()

    def begin(self, problem: Problem, starts: Floats) -> Run | Optima:
        settings, system = self._plan.settings, problem.system
        sampled = problem
        if isinstance(settings, Optimise) and settings.objective == "mle":
            # Taking a very tight prior away from the posterior would leave the likelihood no digits.
            sampled = replace(problem, system=system.without_priors(), followed=problem.forcing)
        program = sampled.fit_program(jacobians=not isinstance(settings, Optimise))
        if isinstance(settings, Nuts):
            if copy := noisy_copy(problem):
                guide = Guide(problem, copy)
                return self._nuts(copy, guide.program, settings, guide.guided(starts), guide.exact)
            return self._nuts(problem, program, settings, starts)
        engine, rng = InProcess(program), np.random.default_rng([self._plan.seed, 1])
        loose = loose_coordinates(problem, engine)
        batches = []
        if isinstance(settings, Langevin) and settings.minibatches:
            batches = minibatches(problem, settings.batch_size)
            used = f"one of {len(batches)} minibatches" if batches else "all the data"
            self.notes = (f"Each step of SGLD used {used}.",)
        target = SplitStanTarget(program, batches, proper_prior=system.proper)
        target.groups = named_groups(problem, engine)
        if isinstance(settings, Optimise) and (lacking := settings.starts - len(starts)) > 0:
            more = guesses(problem, Sketch(system, problem.data), lacking, rng)
            starts = np.vstack([starts, *(x for x in map(engine.unconstrain, more) if np.isfinite(x).all())])
        if not isinstance(settings, SmoothTempering):
            return self.on_target(target, starts, loose)
        self.smooth = smooth = SmoothLadder(problem, settings, target, starts, rng, self._workers)
        self.notes = smooth.notes()
        metric = self._metric(target, smooth.starts, loose) if smooth.pinned else None
        return self._run(smooth.sampler(metric), self._plan.warmup, target.identity, starts)

    def on_target(self, target: Target, starts: Floats, loose: Mask | None = None) -> Run | Optima:
        """A run of a sampler that needs no more than a density."""
        plan = self._plan
        assert not isinstance(plan.settings, Nuts | SmoothTempering)
        run = driver.start(
            target,
            plan.settings,
            seed=plan.seed,
            chains=plan.chains,
            cores=plan.cores,
            warmup=plan.warmup,
            thin=plan.thin,
            starts=starts,
            inverse_metric=self._metric(target, starts, loose),
            checkpoints=plan.checkpoints,
            progress=self._progress,
        )
        if isinstance(run, Run):
            self._own(run.checkpoint)
        return run

    def _metric(self, target: Target, starts: Floats, loose: Mask | None) -> Floats | None:
        """From the curvature at the starts, unless the user has fixed the size of the moves."""
        moves = getattr(self._plan.settings, "kernel", self._plan.settings)
        fixed = isinstance(moves, Optimise) or getattr(moves, "variance", None)
        if fixed or not getattr(moves, "adapt_metric", True) or not getattr(moves, "precondition", True):
            return None
        metric = first_metric(np.zeros(target.size, dtype=bool) if loose is None else loose)
        if len(metric.places) < _LEAST_DENSE * target.size:
            units = natural_units(target.log_density_gradient, starts[0], target.groups)
            return None if units is None else np.square(units)
        return at_starts(target, metric, starts, self._workers).inverse

    def _nuts(
        self,
        problem: Problem,
        program: StanProgram,
        settings: Nuts,
        starts: Floats,
        shown: Shown | None = None,
    ) -> Run:
        """On a program that has the coordinates of the problem's own."""
        plan, target, own = self._plan, StanTarget(program), InProcess(problem.fit_program())
        engine, target.groups = _ENGINES[plan.engine](program), named_groups(problem, own)
        series = series_coordinates(problem, own) if isinstance(engine, Preconditioned) else None
        metric = first_metric(loose_coordinates(problem, own), series)
        chains = NutsChains(engine, target, settings, plan.cores, starts, metric, shown)
        if self._chains:
            chains.take_over(self._chains)
        warmup, self._chains = None if self._chains else plan.warmup, chains
        return self._run(chains, warmup, target.identity, starts)

    def _run(self, sampler: Sampler, warmup: int | None, identity: str, starts: Floats) -> Run:
        plan = self._plan
        file = checkpoint_file(
            plan.checkpoints, identity, plan.settings, plan.engine, plan.seed, plan.warmup, plan.thin, starts
        )
        self._own(file)
        return Run(
            sampler, seed=plan.seed, warmup=warmup, thin=plan.thin, checkpoint=file, progress=self._progress
        )

    def _own(self, checkpoint: Path | None) -> None:
        if checkpoint:
            self._checkpoints.append(checkpoint)
            prune(checkpoint.parent, self._checkpoints)
