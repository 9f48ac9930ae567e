"""Chains of one kernel on a ladder of densities, with no swaps. On one rung this is plain MCMC."""

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats
from bnode_stan.errors import InputError
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.metropolis.kernels import Kernel, StepInfo
from bnode_stan.samplers.metropolis.tuning import Tuning
from bnode_stan.samplers.metropolis.walkers import DensityFamily, Walkers
from bnode_stan.samplers.runner import Arrays


class Chains:
    """`starts` is (chains, size), or (rungs, chains, size). The chains pool what they learn in warm-up."""

    def __init__(
        self,
        family: DensityFamily,
        kernel: Kernel,
        levels: Floats,
        starts: Floats,
        inverse_metric: Floats | None = None,
    ) -> None:
        self.family, self.kernel, self.levels = family, kernel, levels
        self.default_warmup, self.default_thin = kernel.default_warmup, kernel.default_thin
        self.points = Walkers.at(
            np.broadcast_to(starts, (len(levels), *starts.shape[-2:])), kernel.uses_gradients
        )
        tuning = Tuning.initial(kernel.first_step, self.points.size, inverse_metric)
        self.tuning = tuning.taken(np.zeros(len(levels), dtype=np.int64))
        self.warmup_counts = np.zeros(2)  # failures and evaluations

    def begin(self, rng: Generator) -> None:
        everywhere = np.ones(self.points.log_density.shape, dtype=bool)
        self.points = self.family.evaluate(
            self.levels, self.points.positions, everywhere, self.kernel.uses_gradients
        )
        if not np.isfinite(self.points.log_density).all():
            raise InputError(
                "The density is zero, or the solve fails, where a chain starts. Give other starts."
            )

    def move(self, rng: Generator) -> StepInfo:
        self.points, info = self.kernel.step(self.points, self.family, self.levels, self.tuning, rng)
        return info

    def warm(self, rng: Generator, iteration: int, total: int) -> None:
        info = self.move(rng)
        self.kernel.adapt(self.tuning, self.points, info, (iteration + 1) / total)
        self.warmup_counts += info.failed.sum(), info.evaluations.sum()

    def draw(self, rng: Generator, thin: int) -> Arrays:
        return self.record([self.move(rng) for _ in range(thin)])

    def record(self, steps: list[StepInfo]) -> Arrays:
        totals = np.array([(info.acceptance, info.failed, info.evaluations) for info in steps]).sum(axis=0)
        return {
            "positions": self.points.positions[0].copy(),
            "lp": self.points.log_density[0].copy(),
            "acceptance": totals[0].T / len(steps),
            "counts": totals[1:].sum(axis=1).T,
        }

    def state(self) -> Arrays:
        return {
            "levels": self.levels,
            "points": self.points.table,
            **self.tuning.arrays(),
            "warmup_counts": self.warmup_counts,
        }

    def restore(self, state: Arrays) -> None:
        self.levels = state["levels"]
        self.points = Walkers(state["points"], self.points.size)
        self.tuning = Tuning.from_arrays(state)
        self.warmup_counts = state["warmup_counts"]

    def summarise(self, records: Arrays) -> Draws:
        statistics = {
            "acceptance_rate": records["acceptance"][..., 0],
            "step_size": np.full_like(records["lp"], self.tuning.steps[0]),
        }
        return self.draws(records, statistics)

    def draws(self, records: Arrays, statistics: dict[str, Floats]) -> Draws:
        """The records' positions, densities and counts, with further statistics."""
        counts = records["counts"]
        failures, evaluations = self.warmup_counts + counts.sum(axis=(0, 1))
        common = {"lp": records["lp"], "failures": counts[..., 0], "evaluations": counts[..., 1]}
        return Draws(records["positions"], common | statistics, int(failures), int(evaluations))
