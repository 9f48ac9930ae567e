"""Sampling the hub model's weights, until the forecasts that they give have converged."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bnode_stan.arrays import Floats
from bnode_stan.checks import check, check_whole
from bnode_stan.draws.diagnostics import Diagnostics, judge
from bnode_stan.engines.stanli import InProcess
from bnode_stan.hub.program import NETWORK_WEIGHTS, Field, forecast_program, simulate, training_program
from bnode_stan.hub.windows import STRETCH_WEEKS, Windows
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.nuts.chains import NutsChains
from bnode_stan.samplers.nuts.metric_adaptation import first_metric
from bnode_stan.samplers.optimise import best_starts, optimise
from bnode_stan.samplers.runner import Progress, Run
from bnode_stan.samplers.settings import Nuts, Optimise
from bnode_stan.samplers.stan_targets import StanTarget
from bnode_stan.samplers.threads import Workers

_LENGTHS = (250, 500, 750, 1000, 1500)  # draws a chain at which convergence is judged
_REMEDY = "a longer --warmup, or fewer --hidden units"
_DEPTH = 6  # forecasts mix within 63 steps; only the network's symmetries would use more
_PROBES = 12

Arrays = dict[str, Floats]


@dataclass(frozen=True)
class Effort:
    sampler: Literal["nuts", "map"] = "nuts"
    chains: int = 4
    warmup: int = 150
    draws: int | None = None
    cores: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check("sampler", self.sampler, ("nuts", "map").__contains__, "nuts or map")
        for name, least in ("chains", 1), ("warmup", 0), ("draws", 1), ("cores", 1), ("seed", 0):
            check_whole(name, getattr(self, name), least)


def find_posterior(
    field: Field, windows: Windows, power: Floats, effort: Effort, progress: Callable[[Progress], None] | None
) -> tuple[Arrays, Arrays, Diagnostics]:
    """The weights, the sampler's statistics and the verdict."""
    program = training_program(field, windows, power)
    target, engine = StanTarget(program), InProcess(program)
    cores = effort.cores or min(effort.chains, os.cpu_count() or 1)
    workers = Workers(cores)
    starts = np.random.default_rng(effort.seed).normal(0, 0.2, (effort.chains, target.size))

    if effort.sampler == "map":
        best = optimise(
            target, Optimise(iterations=10_000, tolerance=0.01), starts[:1], workers, progress
        ).draws()
        verdict = Diagnostics(np.nan, "", np.nan, "", 1, 1, best.evaluations, best.failures, best.problems)
        return engine.generate(best.positions, effort.seed), best.statistics, verdict

    starts = best_starts(target, starts, effort.chains, workers)
    chains = NutsChains(
        engine, target, Nuts(max_depth=_DEPTH), cores, starts, first_metric(_in_network(engine))
    )
    chains.remedy = _REMEDY
    run = Run(chains, seed=effort.seed, warmup=effort.warmup, progress=progress)
    for length in (effort.draws,) if effort.draws else _LENGTHS:
        drawn = run.draws(length)
        weights = engine.generate(drawn.positions, effort.seed)
        verdict = _judged(field, windows, weights, drawn)
        if verdict.converged:
            break
    return weights, drawn.statistics, verdict


def _in_network(engine: InProcess) -> NDArray[np.bool_]:
    """Which coordinates are the network's weights."""
    places = engine.constrain(np.arange(engine.size, dtype=float))
    network = [places[name].ravel() for name in NETWORK_WEIGHTS if name in places]
    return np.isin(np.arange(engine.size), np.concatenate([[], *network]))


def _judged(field: Field, windows: Windows, weights: Arrays, drawn: Draws) -> Diagnostics:
    """On the noise's weights, and on noiseless forecasts from windows of every level, quietest first."""
    by_level = np.argsort(windows.recent[:, -1])
    probes = windows.take(by_level[np.linspace(0, len(windows) - 1, _PROBES).astype(int)])
    chains, draws = drawn.positions.shape[:2]
    trend = simulate(forecast_program(field, probes), weights, chains * draws, 0)["trend"]
    trend = trend.reshape(chains, draws, _PROBES, STRETCH_WEEKS)
    quantities = {
        f"window {probe + 1}, week {week}": trend[:, :, probe, week - 1]
        for probe in range(_PROBES)
        for week in (1, STRETCH_WEEKS)
    }
    noise = weights["noise_weights"]
    quantities |= {f"noise_weights[{k + 1}]": noise[:, :, k] for k in range(noise.shape[2])}
    quantities["logit_persistence"] = weights["logit_persistence"]
    found = judge(
        quantities,
        evaluations=drawn.evaluations,
        failures=drawn.failures,
        problems=drawn.problems,
        remedy=_REMEDY,
    )
    return replace(found, divergences=drawn.divergences, moved_chains=drawn.moved_chains)
