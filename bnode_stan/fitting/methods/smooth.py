"""Smooth functional tempering as a sampler, and what it adds to a fit."""

import math

import numpy as np
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.errors import InputError
from bnode_stan.fitting.methods.density import TemperedSampling
from bnode_stan.fitting.methods.spline_setup import smoothed
from bnode_stan.model.delays import has_filters
from bnode_stan.model.expressions import Name
from bnode_stan.model.model import Model
from bnode_stan.problem.problem import Problem
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.metropolis.chains import Chains
from bnode_stan.samplers.metropolis.kernels import kernel_for
from bnode_stan.samplers.optimise import climb
from bnode_stan.samplers.runner import Run
from bnode_stan.samplers.settings import Optimise, SmoothTempering
from bnode_stan.samplers.tempering.ladders import BarrierLadder, Ladder
from bnode_stan.samplers.tempering.penalty_family import BelowExact, PenaltyFamily
from bnode_stan.samplers.tempering.swaps import ParallelTempering

_FIRST_RUNGS = 6
_APPROXIMATE = (
    "SFT2 is approximate: it fits a spline with a free start, and forecasts from the spline's end. "
    "Its bands leave out the spline's own uncertainty."
)


class SmoothSampling(TemperedSampling):
    """SFT1 starts its splines at the initial states, and has the exact posterior as its top rung. SFT2 does neither."""

    settings_type, budget = SmoothTempering, 2_000_000

    def fitted_model(self, model: Model) -> Model:
        if model.system.noise:
            raise InputError(
                "Process noise already relaxes the equations, which is what smooth functional tempering is for. "
                "Use --sampler nuts or pt, or set process_noise = false."
            )
        if model.groups:
            raise InputError("Smooth functional tempering does not take groups. Use --sampler nuts or pt.")
        if has_filters(model.system):
            raise InputError(
                "Smooth functional tempering does not take delayed() or average(). Use --sampler nuts or pt."
            )
        if model.events:
            raise InputError(
                "Smooth functional tempering fits splines, which cannot jump at the model's events. "
                "Use --sampler nuts or pt."
            )
        return model

    def begin(self, problem: Problem, starts: Floats) -> Run:
        settings, exact, metric = self.settings, self._target(problem, fit_program(problem)), None
        self.found = found = smoothed(
            problem, settings, starts, np.random.default_rng([self.plan.seed, 1]), self.workers
        )
        self._family = PenaltyFamily(found.smoother.profile, found.best, exact, self.workers)
        finite, most = (
            settings.rungs and settings.rungs - settings.initial_states,
            settings.max_rungs - settings.initial_states,
        )
        ladder = Ladder() if settings.penalties else BarrierLadder(finite, most)
        count = finite or min(_FIRST_RUNGS, most)
        levels = np.array(settings.penalties or np.geomspace(found.stiffest, found.loosest, count))
        first = np.tile([peak.position for peak in found.peaks], (len(levels), 1, 1))
        if settings.initial_states:
            short = Optimise(iterations=100, tolerance=0.05)
            ends = [climb(exact.log_density_gradient, short, peak.position) for peak in found.peaks]
            top = np.array(
                [
                    end.position if end.value > exact.log_density(own) - 1 else own
                    for end, own in zip(ends, starts, strict=True)
                ]
            )
            ladder, levels = BelowExact(ladder), np.append(math.inf, levels)
            first, metric = (
                np.concatenate([top[None], first]),
                self.metric(exact, top, ParameterLayout(problem).loose()),
            )
        else:
            self.notes, self.problems = (_APPROXIMATE,), found.problems
            if idle := [name for name in self._unused(problem) if name not in self._read_off(problem)]:
                self.notes += (f"It leaves {', '.join(idle)} at the prior. Read the states instead.",)
        chains = Chains(self._family, kernel_for(settings.kernel, exact.size), levels, first, metric)
        sampler = ParallelTempering(chains, ladder, settings.swaps, keep_rungs=True, level_name="penalty")
        return self._run(sampler, exact.identity, starts, self.plan.warmup)

    def solver_error(self, problem: Problem, drawn: Draws) -> float:
        return super().solver_error(problem, drawn) if self.settings.initial_states else 0.0

    def generate(self, problem: Problem, positions: Floats, seed: int) -> dict[str, Floats]:
        """In SFT2, paths and forecasts follow each draw's spline, which also gives its initial states."""
        if self.settings.initial_states:
            return super().generate(problem, positions, seed)
        output, stan_names = (
            self._generate(self.found.stiffest, positions, seed),
            ParameterLayout(problem).stan_names,
        )
        for parameter, state in self._read_off(problem).items():
            first = output["states"][:, :, list(problem.system.reported).index(state)]
            first = first.reshape(*first.shape[:2], problem.data.n_series, -1)[..., 0]
            output[stan_names[parameter]] = first if problem.shape_of(parameter) else first.mean(axis=-1)
        return output

    def _unused(self, problem: Problem) -> list[str]:
        """The parameters that only set initial states, if the splines are free of those."""
        system = problem.system
        idle = system.mentioned(*system.initial.values()) - system.mentioned(*system.observing, *system.rates)
        return [name for name in system.parameters if name in idle and not self.settings.initial_states]

    def _generate(self, penalty: float, positions: Floats, seed: int) -> dict[str, Floats]:
        distinct, which = np.unique(positions.reshape(-1, positions.shape[-1]), axis=0, return_inverse=True)
        solved = self.workers.map(
            lambda x: self._family.smooth(penalty, x, 1e-3).coefficients, list(distinct)
        )
        coefficients = np.array(solved)[which.reshape(positions.shape[:-1])]
        return self.found.smoother.generate(positions, coefficients, seed)

    def _read_off(self, problem: Problem) -> dict[str, str]:
        """The parameters that are no more than a state at the first time, and those states."""
        system, data = problem.system, problem.data
        found = {}
        for state, tree in system.initial.items() if data.points.numbers[0] == data.start else ():
            link, name = system.links.get(state, (None, state))
            start = getattr(tree, "arguments", [tree])[0] if link else tree
            if isinstance(start, Name) and start.text in self._unused(problem):
                found[start.text] = name
        return found

    def groups(self, problem: Problem, drawn: Draws) -> dict[str, xr.Dataset]:
        """`smooths` has each column's mean along the spline of each finite rung's last draw, and the knots."""
        assert drawn.tempering is not None
        assert drawn.tempering.rung_positions is not None
        levels, rung_positions = drawn.tempering.levels, drawn.tempering.rung_positions
        splines, of = self.found.smoother.splines, ParameterLayout(problem).symbols.of
        rungs, data = np.flatnonzero(np.isfinite(levels)), problem.data
        outputs = [self._generate(levels[rung], rung_positions[:1, -1, rung], 1) for rung in rungs]
        variables = {}
        for column in problem.system.observations:
            means = np.array([output[of("mean", column)] for output in outputs])
            table = means.reshape(len(rungs), data.n_series, -1)
            variables[tree_name(f"{column}_mean")] = (("rung", SERIES, TIME), table)
        coordinates = {
            "rung": rungs + 1,
            SERIES: np.array(data.series or [""], dtype=str),
            TIME: np.asarray(data.points.times),
            "knot": splines.knots,
            "state": np.array(problem.system.states, dtype=str),
            "spread": ("state", splines.spreads),
        }
        return super().groups(problem, drawn) | {"smooths": xr.Dataset(variables, coordinates)}
