"""NUTS on the small hand-written programs that update the forecaster, nowcast, and estimate R_t."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.engines.cmdstan import Compiled
from bnode_stan.engines.metric import Metric
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.fitting.methods.base import Sampling
from bnode_stan.fitting.until_converged import diagnosed, sample_enough
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.nuts.chains import NutsChains
from bnode_stan.samplers.runner import Run
from bnode_stan.samplers.stan_targets import StanTarget

Output = TypeVar("Output")

_WARMUP = 40  # for standardised parameters, which leave only the step to tune
_ACCEPTANCE = 0.92  # Their densities are steep where a scale is small, and longer steps diverge there.


def sampled(
    program: StanProgram,
    starts: Floats | int,
    sampling: Sampling,
    read: Callable[[Floats], tuple[Output, dict[str, Floats]]],
) -> tuple[Draws, Output, Diagnostics]:
    """Sample until converged. `read` turns positions into the output, and the quantities that must converge.

    `starts` are those of the chains, from which a dense metric is learned. If the parameters are standardised and so
    need none, it is their number.
    """
    plan, settings, metric, warmup = sampling.plan, sampling.settings, None, sampling.plan.warmup
    if isinstance(starts, int):
        settings = replace(settings, target_acceptance=settings.target_acceptance or _ACCEPTANCE)
        metric, warmup = Metric(np.ones(starts)), _WARMUP if warmup is None else warmup
        starts = np.random.default_rng([plan.seed, 0]).standard_normal((plan.chains, starts))
    engine = (Compiled if plan.engine == "cmdstan" else InProcess)(program)
    chains = NutsChains(engine, StanTarget(program), settings, sampling.cores, starts, metric)
    run = Run(chains, seed=plan.seed, warmup=warmup, thin=plan.thin, progress=sampling.progress)

    def examine(drawn: Draws) -> tuple[Output, Diagnostics]:
        output, watched = read(drawn.positions)
        return output, diagnosed(drawn, watched)

    return sample_enough(run, sampling, examine, 2 * starts.shape[1])
