"""What a fit asks of any sampler."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.checks import check
from bnode_stan.draws.diagnostics import LEAST_ESS
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError
from bnode_stan.fitting.plan import Plan, usable_cores
from bnode_stan.fitting.progress import Report
from bnode_stan.fitting.solver_choice import step_error
from bnode_stan.model.model import Model
from bnode_stan.problem.problem import Problem
from bnode_stan.program.fit import fit_program
from bnode_stan.samplers.checkpoints import checkpoint_file, prune
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.optimise import Optima
from bnode_stan.samplers.runner import Run, Sampler
from bnode_stan.samplers.threads import Workers


class Sampling(ABC):
    """One sampler at work on one fit. It begins a run, and another each time that the solver is refined."""

    settings_type: ClassVar[type]
    compiled = False  # whether CmdStan can run it
    one_point = False  # whether it gives one best point in place of draws
    local = False  # whether it stays near its starts, so that a step that suits those will do
    first_draws = 1000  # over all chains; fewer would leave the outer quantiles to a handful
    budget = 2_000_000  # evaluations of the density, unless the user gives another
    ess = LEAST_ESS  # at which sampling may stop

    def __init__(self, settings: Any, plan: Plan, progress: Report) -> None:
        check("engine", plan.engine, ("stanli", "cmdstan").__contains__, "stanli or cmdstan")
        if plan.engine == "cmdstan" and not self.compiled:
            raise InputError(
                "CmdStan runs only NUTS: other samplers need the density in process. Use stanli."
            )
        self.settings, self.plan, self.progress = settings, plan, progress
        self.cores = plan.cores or usable_cores()
        self.workers = Workers(self.cores)
        self.notes: tuple[str, ...] = ()  # for the user, on how the latest run was set up
        self.problems: tuple[str, ...] = ()  # reasons, found in setting it up, to call it unconverged
        self._checkpoints: list[Path] = []

    def fitted_model(self, model: Model) -> Model:
        """The model as this sampler fits it. One that it cannot fit is refused here."""
        return model

    @abstractmethod
    def begin(self, problem: Problem, starts: Floats) -> Run | Optima:
        """A run from the (chains, size) starts. Its draws have the coordinates of the problem's own program."""

    def generate(self, problem: Problem, positions: Floats, seed: int) -> dict[str, Floats]:
        """Stan's output at the draws."""
        return InProcess(fit_program(problem, generate=True)).generate(positions, seed)

    def solver_error(self, problem: Problem, drawn: Draws) -> float:
        return step_error(problem, drawn.positions)

    def groups(self, problem: Problem, drawn: Draws) -> dict[str, xr.Dataset]:
        """Further groups for the fit's tree."""
        return {}

    def _run(self, sampler: Sampler, identity: str, starts: Floats, warmup: int | None) -> Run:
        """The checkpoint is named after all that decides the draws, so only the same call resumes from it."""
        plan, folder = self.plan, None if self.plan.checkpoints is None else Path(self.plan.checkpoints)
        decisive = identity, self.settings, plan.engine, plan.seed, plan.warmup, plan.thin, starts
        if file := checkpoint_file(folder, *decisive):
            self._checkpoints.append(file)
            prune(file.parent, self._checkpoints)
        return Run(
            sampler, seed=plan.seed, warmup=warmup, thin=plan.thin, checkpoint=file, progress=self.progress
        )
