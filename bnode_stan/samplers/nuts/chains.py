"""Stan's NUTS, run in blocks, with a metric that all chains learn together."""

from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats, Integers
from bnode_stan.engines.funnel import Funnel
from bnode_stan.engines.metric import Dense, Metric
from bnode_stan.engines.protocol import SAMPLER_STATISTICS, Block, BlockDraws, Engine
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.nuts.funnels import Straightened, find_funnel
from bnode_stan.samplers.nuts.metric_adaptation import (
    at_starts,
    first_metric,
    from_curvature,
    from_draws,
    with_slow_directions,
)
from bnode_stan.samplers.nuts.step_and_depth import depth_for, joined, longest_useful, next_step
from bnode_stan.samplers.runner import Arrays
from bnode_stan.samplers.settings import Nuts
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.threads import Workers

Shown = Callable[[Floats], Floats]

_BLOCK = 50
_STAGES = (0.0, 0.1, 0.3, 0.7, 1.0)  # of warm-up; the metric is learned anew after each but the last
_FIRST_TUNING = 10  # fewer would end on the first, overlong steps
_ROUND, _MOST_ROUNDS = 6, 8  # iterations at one step, and steps tried in a stage
_MOST_DIVERGENT = 0.02
_MOST_CUTS = 5  # of the step, after warm-up


def _too_divergent(block: BlockDraws) -> bool:
    return bool(block.statistics["diverging"].mean() > _MOST_DIVERGENT / 2)


class NutsChains:
    """A sampler for `Run`. The engine samples, and the target serves to measure curvature.

    `shown` turns the sampled positions into those that are handed out, if they differ. `sizes` are the
    coordinates of any noises' sizes, whose funnel is straightened; the engine must then be `Preconditioned`.
    """

    default_warmup = 130
    default_thin = 1
    remedy = "--target-acceptance 0.95, or tighter priors"

    def __init__(
        self,
        engine: Engine,
        target: Target,
        settings: Nuts,
        cores: int,
        starts: Floats,
        metric: Metric | None = None,
        shown: Shown | None = None,
        sizes: Integers | None = None,
    ) -> None:
        self._sizes = sizes
        self._shown = shown or (lambda positions: positions)
        self._engine, self._target, self._settings, self._cores = engine, target, settings, cores
        self._workers = Workers(cores)
        self.positions = np.array(starts, dtype=float)
        self.metric = metric or first_metric(np.zeros(target.size, dtype=bool))
        self._step, self._tuned = 0.1, False
        self._acceptance = settings.target_acceptance or 0.8
        self._warmup_gradients = self._cuts = 0.0
        self._moved = np.zeros(len(starts), dtype=bool)
        self._longest = np.inf  # the length in time past which a trajectory is not doubled again
        # Draws that are made but not handed out: (chains, draws, size + statistics).
        self._waiting = np.empty((len(starts), 0, target.size + len(SAMPLER_STATISTICS)))

    def take_over(self, other: "NutsChains") -> None:
        """Go on with the tuning of chains on a nearly equal posterior, so that a short warm-up will do."""
        met_divergences = other._acceptance > self._acceptance
        if met_divergences or other.positions.shape != self.positions.shape:
            return
        self.restore(other.state() | {"positions": self.positions, "waiting": self._waiting})
        self.default_warmup, self._tuned = 20, True

    def begin(self, rng: Generator) -> None:
        if not self._tuned:
            self.metric = at_starts(self._target, self.metric, self.positions, self._workers)

    def warm(self, rng: Generator, iteration: int, total: int) -> None:
        """A whole stage, at its last iteration."""
        edges = sorted({round(share * total) for share in (_STAGES if total >= 60 else (0, 1))})
        if iteration + 1 not in edges:
            return
        stage = edges.index(iteration + 1)
        length = edges[stage] - edges[stage - 1]
        last = edges[stage] == total
        # Until the metric has been learned from draws, long trajectories cost much and add little.
        depth = self._settings.max_depth if stage > 2 or last else min(self._settings.max_depth, 4 + stage)
        block = self._tune(rng, length, depth, afresh=stage == 1 and not self._tuned)
        if stage > 2 and _too_divergent(block) and self._settings.target_acceptance is None:
            allowed = 1 - self._acceptance
            fewer = max(allowed / (2 if block.statistics["diverging"].mean() < 0.05 else 4), 0.05)
            self._acceptance, self._step = 1 - fewer, self._step * np.sqrt(fewer / allowed)
        if not last:
            self._learn(block, rng, settled=stage > 1)

    def _tune(self, rng: Generator, length: int, depth: int, afresh: bool) -> BlockDraws:
        """About `length` iterations that tune the step, and the later ones' draws.

        Stan's tuning finds a step from any start, but over few iterations it swings widely and ends too short.
        So it makes only the first guess, which the chains' pooled acceptance then corrects, round by round.
        """
        blocks: list[BlockDraws] = []
        rounds = 1 if afresh and length < 20 else int(np.clip(length // _ROUND, 1, _MOST_ROUNDS))
        for number in range(rounds):
            tuning = _FIRST_TUNING * (afresh and number == 0)
            draws = max(length // rounds - tuning, 4)
            cap = depth_for(self._longest, self._step, depth)
            blocks.append(self._block(rng, tuning, draws, cap))
            self._warmup_gradients += (tuning + draws) * blocks[-1].statistics["n_steps"].mean(axis=1).sum()
            if not afresh:
                self._longest = min(self._longest, longest_useful(blocks[-1], cap))
            later = joined(blocks[len(blocks) // 3 :])
            self._step = next_step(blocks[-1], later, self._acceptance)
        return later

    def _learn(self, block: BlockDraws, rng: Generator, settled: bool) -> None:
        levels = block.statistics["lp"].mean(axis=1)
        # A chain this far below the best is stuck where there is no mass, and would spoil the metric.
        sound = levels > levels.max() - 20 - 4 * np.sqrt(self._target.size / 2)
        self.positions[~sound] = rng.choice(block.positions[levels.argmax()], (~sound).sum())
        self._moved = self._moved | ~sound
        positions, target, funnel = block.positions[sound], self._target, None
        if settled and self._sizes is not None:
            funnel = find_funnel(target, self.metric, self._sizes, positions, self._workers)
        if funnel:
            positions, target = funnel.spread(positions, -1), Straightened(target, funnel)
        gradients = self._workers.share(
            lambda chain: [target.log_density_gradient(position)[1] for position in chain],
            list(positions),
        )
        curved = from_curvature(target, self.metric, positions[:4, -1], self._workers)
        corrected = from_draws(curved, positions, np.array(gradients))
        self.metric = replace(
            with_slow_directions(target, corrected, positions[:4, -1], self._workers), funnel=funnel
        )

    def _block(self, rng: Generator, warmup: int, draws: int, depth: int) -> BlockDraws:
        seed = int(rng.integers(1, 2**31))
        tuned = self.metric, self._step
        block = self._engine.nuts(
            Block(self.positions, *tuned, warmup, draws, seed, self._acceptance, depth, self._cores)
        )
        self.positions = block.positions[:, -1].copy()
        return block

    def draw(self, rng: Generator, thin: int) -> Arrays:
        while self._waiting.shape[1] < thin:
            block = self._block(
                rng, 0, _BLOCK, depth_for(self._longest, self._step, self._settings.max_depth)
            )
            if self._settings.target_acceptance is None and self._cuts < _MOST_CUTS and _too_divergent(block):
                # Warm-up missed a narrow region. Every step is valid, so the draws so far can stay.
                self._step, self._cuts = 0.75 * self._step, self._cuts + 1
            fresh = np.dstack([block.positions, *block.statistics.values()])
            self._waiting = np.concatenate([self._waiting, fresh], axis=1)
        taken, self._waiting = self._waiting[:, :thin], self._waiting[:, thin:]
        size = self._target.size
        spent = taken[:, :, size + list(SAMPLER_STATISTICS.values()).index("n_steps")].sum(axis=1)
        return {"positions": taken[:, -1, :size], "statistics": taken[:, -1, size:], "gradients": spent}

    def state(self) -> Arrays:
        funnel = self.metric.funnel
        return {
            **{f"funnel_{x.name}": getattr(funnel, x.name) for x in fields(Funnel) if funnel},
            "positions": self.positions,
            **{f"factors{i}": group.factors for i, group in enumerate(self.metric.dense)},
            "variances": self.metric.variances,
            "directions": self.metric.directions,
            "stretches": self.metric.stretches,
            "tuning": np.array(
                [self._step, self._acceptance, self._warmup_gradients, self._cuts, self._longest]
            ),
            "waiting": self._waiting,
            "moved": self._moved,
        }

    def restore(self, state: Arrays) -> None:
        self.positions, self._waiting, self._moved = state["positions"], state["waiting"], state["moved"]
        dense = (Dense(group.places, state[f"factors{i}"]) for i, group in enumerate(self.metric.dense))
        parts = [state[key] for x in fields(Funnel) if (key := f"funnel_{x.name}") in state]
        funnel = Funnel(*parts) if parts else None
        self.metric = Metric(
            state["variances"], tuple(dense), state["directions"], state["stretches"], funnel
        )
        self._step, self._acceptance, self._warmup_gradients, self._cuts, self._longest = map(
            float, state["tuning"]
        )

    def summarise(self, records: Arrays) -> Draws:
        columns = np.moveaxis(records["statistics"], -1, 0)
        statistics = dict(zip(SAMPLER_STATISTICS.values(), columns, strict=True))
        diverged = statistics["diverging"].mean()
        problem = f"{diverged:.1%} of the transitions diverged, so part of the posterior was missed. Try {self.remedy}."
        gradients = int(self._warmup_gradients + records["gradients"].sum())
        failures = int(statistics["diverging"].sum())
        problems = (problem,) if diverged > _MOST_DIVERGENT else ()
        positions, moved = self._shown(records["positions"]), int(self._moved.sum())
        return Draws(
            positions, statistics, failures, gradients, problems, divergences=failures, moved_chains=moved
        )
