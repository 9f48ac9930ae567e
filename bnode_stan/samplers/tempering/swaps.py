"""Parallel tempering: any kernel, on any family of densities."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats, Integers
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.metropolis.chains import Chains
from bnode_stan.samplers.metropolis.kernels import acceptance_probability
from bnode_stan.samplers.metropolis.walkers import Walkers
from bnode_stan.samplers.runner import Arrays
from bnode_stan.samplers.tempering.ladders import Ladder
from bnode_stan.samplers.tempering.report import TemperingReport, stepping_stones

# The shares of warm-up after which the ladder is rebuilt. The last stretch tunes the kernels to the last one.
_ROUND_ENDS = (0.05, 0.1, 0.2, 0.3, 0.45, 0.7)

# Where a state has been: nowhere that counts, on the target rung, or on the hottest since the target.
_FRESH, _LEFT_TARGET, _RETURNING = 0, 1, 2


class ParallelTempering:
    """Each iteration moves every rung, then swaps. Each chain is a whole ladder; all have the same levels.

    `evidence` says that the levels are powers of a likelihood, down to a proper prior.
    """

    def __init__(
        self,
        chains: Chains,
        ladder: Ladder,
        swaps: str = "even-odd",
        *,
        keep_rungs: bool = False,
        evidence: bool = False,
        level_name: str = "power",
    ) -> None:
        self.default_warmup, self.default_thin = chains.default_warmup, chains.default_thin
        self._chains, self._ladder, self._swaps = chains, ladder, swaps
        self._keep_rungs, self._evidence, self._level_name = keep_rungs, evidence, level_name
        self._sweeps = 0
        self._start_round()

    def _start_round(self) -> None:
        rungs, chains = self._chains.points.log_density.shape
        self._round = np.zeros((2, rungs - 1))
        self._journeys = np.full((rungs, chains), _FRESH)

    def begin(self, rng: Generator) -> None:
        self._chains.begin(rng)

    def warm(self, rng: Generator, iteration: int, total: int) -> None:
        chains = self._chains
        chains.warm(rng, iteration, total)
        tally = self._swap(rng)[0].sum(axis=-1)
        self._round += tally
        levels = self._ladder.nudged(chains.levels, tally[0] / tally[1], iteration)
        sources = None
        if any(iteration == int(end * total) for end in _ROUND_ENDS) and self._round[1].min() >= 10:
            levels, sources = self._ladder.rebuilt(levels, self._round[0] / self._round[1])
            chains.points = Walkers(chains.points.table[sources], chains.points.size)
            chains.tuning = chains.tuning.taken(sources)
            self._start_round()
        if levels is not chains.levels:
            chains.levels = levels
            chains.family.adopt(levels, chains.points, np.ones(self._journeys.shape, dtype=bool))
        if iteration == total - 1:
            self._start_round()

    def draw(self, rng: Generator, thin: int) -> Arrays:
        steps, tallies, trips = zip(
            *((self._chains.move(rng), *self._swap(rng)) for _ in range(thin)), strict=True
        )
        points = self._chains.points
        record = self._chains.record(list(steps))
        record["swaps"] = np.add.reduce(tallies).T
        record["round_trips"] = np.add.reduce(trips, dtype=float)
        record["tempered"] = points.tempered.T.copy()
        if self._keep_rungs:
            record["rung_positions"] = points.positions.swapaxes(0, 1).copy()
        return record

    def _swap(self, rng: Generator) -> tuple[Floats, Integers]:
        """Give (summed acceptance or attempts, gaps, chains) for neighbours, and each chain's round trips."""
        rungs, count = self._journeys.shape
        own, columns = np.arange(rungs)[:, None], np.arange(count)
        self._sweeps += 1
        parity = int(rng.random() < 0.5) if self._swaps == "neighbour" else self._sweeps % 2
        partners = _neighbours(rungs, count, parity)
        proposed, acceptance = self._propose(partners)
        tried = partners[:-1] > own[:-1]
        tally = np.array([acceptance[:-1] * tried, tried])
        if self._swaps == "random":  # the neighbours were only measured, to judge the ladder by
            partners = _random_pairs(rungs, count, rng)
            proposed, acceptance = self._propose(partners)

        shared_uniform = rng.random((rungs, count))[np.minimum(partners, own), columns]
        accepted = shared_uniform < acceptance
        self._chains.points = self._chains.points.replaced(accepted, proposed)

        journeys = self._journeys = np.where(accepted, self._journeys[partners, columns], self._journeys)
        round_trips = journeys[0] == _RETURNING
        journeys[0] = _LEFT_TARGET
        journeys[-1, journeys[-1] == _LEFT_TARGET] = _RETURNING
        return tally, round_trips

    def _propose(self, partners: Integers) -> tuple[Walkers, Floats]:
        """Every point on its partner's rung, and the probability P_k(ψ_l) P_l(ψ_k) / P_k(ψ_k) P_l(ψ_l)."""
        chains = self._chains
        paired = partners != np.arange(len(partners))[:, None]
        proposed = chains.points.taken(partners)
        chains.family.adopt(chains.levels, proposed, paired)
        gains = proposed.log_density - chains.points.log_density
        return proposed, acceptance_probability(
            gains + gains[partners, np.arange(partners.shape[1])]
        ) * paired

    def state(self) -> Arrays:
        own = {"sweeps": np.array(self._sweeps), "round": self._round, "journeys": self._journeys}
        return self._chains.state() | own

    def restore(self, state: Arrays) -> None:
        self._chains.restore(state)
        self._sweeps, self._round, self._journeys = int(state["sweeps"]), state["round"], state["journeys"]

    def summarise(self, records: Arrays) -> Draws:
        levels = self._chains.levels
        accepted, tried = records["swaps"].sum(axis=(0, 1)).T
        evidence = self._evidence and levels[-1] == 0 and records["round_trips"].any()
        log_evidence, error = stepping_stones(levels, records["tempered"]) if evidence else (None, None)
        report = TemperingReport(
            levels=levels,
            swap_rates=accepted / np.where(tried > 0, tried, np.nan),
            acceptance_rates=records["acceptance"].mean(axis=(0, 1)),
            round_trips=records["round_trips"],
            log_evidence=log_evidence,
            log_evidence_error=error,
            rung_positions=records.get("rung_positions"),
            level_name=self._level_name,
        )
        draws = self._chains.summarise(records)
        statistics = draws.statistics | {"round_trips": records["round_trips"]}
        return replace(draws, statistics=statistics, problems=report.problems(), tempering=report)


@lru_cache(maxsize=16)
def _neighbours(rungs: int, chains: int, parity: int) -> Integers:
    """Each (rung, chain)'s partner among the even or the odd pairs. A rung with none has itself."""
    partners = np.arange(rungs)
    colder = np.arange(parity, rungs - 1, 2)
    partners[colder], partners[colder + 1] = colder + 1, colder
    return np.broadcast_to(partners[:, None], (rungs, chains))


def _random_pairs(rungs: int, chains: int, rng: Generator) -> Integers:
    order = rng.random((rungs, chains)).argsort(axis=0)
    partners = np.empty_like(order)
    np.put_along_axis(partners, order, order[_neighbours(rungs, 1, 0)[:, 0]], axis=0)
    return partners
