"""Smooth functional tempering as a sampler, and what it adds to a fit."""

import math

import numpy as np
import xarray as xr
from numpy.random import Generator

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.fitting.smoothing import smoothed
from bnode_stan.model.expressions import Name
from bnode_stan.problem.problem import Problem
from bnode_stan.samplers.metropolis.chains import Chains
from bnode_stan.samplers.metropolis.kernels import kernel_for
from bnode_stan.samplers.optimise import climb
from bnode_stan.samplers.settings import Optimise, SmoothTempering
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.tempering.ladders import BarrierLadder, Ladder
from bnode_stan.samplers.tempering.penalty_family import BelowExact, PenaltyFamily
from bnode_stan.samplers.tempering.swaps import ParallelTempering
from bnode_stan.samplers.threads import Workers

_FIRST_RUNGS = 6


class SmoothLadder:
    """The rungs for a problem. `exact` is its ordinary posterior, which only SFT1 evaluates."""

    def __init__(
        self,
        problem: Problem,
        settings: SmoothTempering,
        exact: Target,
        starts: Floats,
        rng: Generator,
        workers: Workers,
    ) -> None:
        self._problem, self._settings, self._workers = problem, settings, workers
        self.pinned = settings.initial_states
        self.found = found = smoothed(problem, settings, starts, rng, workers)
        self._path = PenaltyFamily(found.smoother.profile, found.best, exact, workers)
        self.starts = np.array([peak.position for peak in found.peaks])
        if self.pinned:
            short = Optimise(iterations=100, tolerance=0.05)
            ends = [climb(exact.log_density_gradient, short, start) for start in self.starts]
            self.starts = np.array(
                [
                    end.position if end.value > exact.log_density(own) - 1 else own
                    for end, own in zip(ends, starts, strict=True)
                ]
            )

    def sampler(self, inverse_metric: Floats | None) -> ParallelTempering:
        settings, found = self._settings, self.found
        finite = settings.rungs and settings.rungs - self.pinned
        most = settings.max_rungs - self.pinned
        ladder = Ladder() if settings.penalties else BarrierLadder(finite, most)
        count = finite or min(_FIRST_RUNGS, most)
        levels = np.array(settings.penalties or np.geomspace(found.stiffest, found.loosest, count))
        starts = np.tile([peak.position for peak in found.peaks], (len(levels), 1, 1))
        if self.pinned:
            ladder, levels = BelowExact(ladder), np.append(math.inf, levels)
            starts = np.concatenate([self.starts[None], starts])
        kernel = kernel_for(settings.kernel, starts.shape[-1])
        chains = Chains(self._path, kernel, levels, starts, inverse_metric)
        return ParallelTempering(chains, ladder, settings.swaps, keep_rungs=True, level_name="penalty")

    def _generate(self, penalty: float, positions: Floats, seed: int) -> dict[str, Floats]:
        distinct, which = np.unique(positions.reshape(-1, positions.shape[-1]), axis=0, return_inverse=True)
        solved = self._workers.map(lambda x: self._path.smooth(penalty, x, 1e-3).coefficients, list(distinct))
        coefficients = np.array(solved)[which.reshape(positions.shape[:-1])]
        return self.found.smoother.generate(positions, coefficients, seed)

    def generate(self, positions: Floats, seed: int) -> dict[str, Floats]:
        """SFT2's output: paths and forecasts follow each draw's spline, which also gives its initial states."""
        output, data = self._generate(self.found.stiffest, positions, seed), self._problem.data
        for parameter, state in self._read_off().items():
            first = output["states"][:, :, list(self._problem.system.reported).index(state)]
            first = first.reshape(*first.shape[:2], data.n_series, -1)[..., 0]
            shape = self._problem.shape_of(parameter)
            output[self._problem.parts.symbols.value(parameter)] = first if shape else first.mean(axis=-1)
        return output

    def unused(self) -> list[str]:
        """The parameters that only set initial states, if the splines are free of those."""
        system = self._problem.system
        trees = [tree for seen in system.observations.values() for tree in seen.arguments.values()]
        idle = system.mentioned(*system.initial.values()) - system.mentioned(
            *trees, *self._problem.parts.solve.trees
        )
        return [name for name in system.parameters if name in idle and not self.pinned]

    def _read_off(self) -> dict[str, str]:
        """The parameters that are no more than a state at the first time, and those states."""
        system, data = self._problem.system, self._problem.data
        found = {}
        for state, tree in system.initial.items() if data.points.numbers[0] == data.start else ():
            link, name = system.links.get(state, (None, state))
            start = getattr(tree, "arguments", [tree])[0] if link else tree
            if isinstance(start, Name) and start.text in self.unused():
                found[start.text] = name
        return found

    def notes(self) -> tuple[str, ...]:
        if self.pinned:
            return ()
        note = (
            "SFT2 is approximate: it fits a spline with a free start, and forecasts from the spline's end. "
            "Its bands leave out the spline's own uncertainty."
        )
        idle = [name for name in self.unused() if name not in self._read_off()]
        return (note, *[f"It leaves {', '.join(idle)} at the prior. Read the states instead."] * bool(idle))

    def smooths(self, levels: Floats, rung_positions: Floats) -> xr.Dataset:
        """Each column's mean along the spline of each finite rung's last draw, with the knots and spreads."""
        problem, splines = self._problem, self.found.smoother.splines
        rungs, data = np.flatnonzero(np.isfinite(levels)), problem.data
        outputs = [self._generate(levels[rung], rung_positions[:1, -1, rung], 1) for rung in rungs]
        variables = {}
        for column in problem.system.observations:
            means = np.array([output[problem.parts.symbols.of("mean", column)] for output in outputs])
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
        return xr.Dataset(variables, coordinates)
