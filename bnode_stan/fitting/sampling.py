"""Setting any sampler to work on a problem."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from bnode_stan.arrays import Floats
from bnode_stan.engines.compiled import Compiled, require_cmdstan
from bnode_stan.engines.in_process import InProcess
from bnode_stan.errors import InputError
from bnode_stan.fitting.starts import loose_coordinates
from bnode_stan.program.problem import Problem
from bnode_stan.samplers import driver
from bnode_stan.samplers.nuts import Nuts, NutsChains
from bnode_stan.samplers.optimise import Optima
from bnode_stan.samplers.run import Progress, Run
from bnode_stan.samplers.settings import SAMPLER_NAMES, Optimise, Settings, check, check_whole, settings_for
from bnode_stan.samplers.stan_targets import SplitStanTarget, StanTarget

SAMPLERS = ("nuts", *SAMPLER_NAMES)
_ENGINES: dict[str, type[InProcess | Compiled]] = {"stanli": InProcess, "cmdstan": Compiled}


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

    def __post_init__(self) -> None:
        for name, least in {"chains": 1, "warmup": 0, "draws": 1, "thin": 1, "cores": 1, "seed": 0}.items():
            check_whole(name, getattr(self, name), least)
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


class Runs:
    """Starts a plan's runs: one, and another each time that the solver's step is refined."""

    def __init__(self, plan: Plan, progress: Callable[[Progress], None]) -> None:
        self._plan, self._progress = plan, progress
        self._chains: NutsChains | None = None

    def begin(self, problem: Problem, starts: Floats) -> Run | Optima:
        plan, system = self._plan, problem.system
        if isinstance(plan.settings, Nuts):
            return self._nuts(problem, plan.settings, starts)
        priors = [prior.name for prior in system.parameters.values()]
        proper = "flat" not in priors + [network.layers.prior for network in system.networks]
        return driver.start(
            SplitStanTarget(
                problem.fit_program(jacobians=not isinstance(plan.settings, Optimise)), proper_prior=proper
            ),
            plan.settings,
            seed=plan.seed,
            chains=plan.chains,
            cores=plan.cores,
            warmup=plan.warmup,
            thin=plan.thin,
            starts=starts,
            checkpoints=plan.checkpoints,
            progress=self._progress,
        )

    def _nuts(self, problem: Problem, settings: Nuts, starts: Floats) -> Run:
        plan, program = self._plan, problem.fit_program()
        target, loose = StanTarget(program), loose_coordinates(problem, InProcess(program))
        chains = NutsChains(_ENGINES[plan.engine](program), target, settings, plan.cores, starts, loose)
        if self._chains:
            chains.take_over(self._chains)
        warmup, self._chains = None if self._chains else plan.warmup, chains
        checkpoint = None
        if plan.checkpoints:
            run = (target.identity, settings, plan.engine, plan.seed, plan.warmup, plan.thin, starts.tolist())
            checkpoint = (
                plan.checkpoints / f"checkpoint-{hashlib.sha256(repr(run).encode()).hexdigest()[:16]}.npz"
            )
        return Run(
            chains,
            seed=plan.seed,
            warmup=warmup,
            thin=plan.thin,
            checkpoint=checkpoint,
            progress=self._progress,
        )
