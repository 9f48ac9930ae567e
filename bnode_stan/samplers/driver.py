"""One way to start any sampler on a target."""

import pathlib
from collections.abc import Callable

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.checks import check_whole
from bnode_stan.errors import InputError
from bnode_stan.samplers.checkpoints import checkpoint_file
from bnode_stan.samplers.langevin import LangevinChains
from bnode_stan.samplers.metropolis.chains import Chains
from bnode_stan.samplers.metropolis.kernels import kernel_for
from bnode_stan.samplers.metropolis.walkers import PowerFamily
from bnode_stan.samplers.optimise import Optima, best_starts, optimise, random_starts
from bnode_stan.samplers.runner import Progress, Run, Sampler
from bnode_stan.samplers.settings import Langevin, Optimise, RandomWalk, Tempering
from bnode_stan.samplers.target import Target, WholePosterior
from bnode_stan.samplers.tempering.ladders import ladder_for
from bnode_stan.samplers.tempering.swaps import ParallelTempering
from bnode_stan.samplers.threads import Workers


def start(
    target: Target,
    settings: Optimise | RandomWalk | Langevin | Tempering,
    *,
    seed: int,
    chains: int = 4,
    cores: int = 1,
    warmup: int | None = None,
    thin: int | None = None,
    starts: Floats | None = None,
    inverse_metric: Floats | None = None,
    checkpoints: pathlib.Path | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Run | Optima:
    """Set a sampler up. Then `.draws(n)` gives the first n draws a chain, and may be asked again for more.

    Parameters
    ----------
    warmup, thin
        Iterations before the first draw, and from one draw to the next. Each sampler has its defaults.
    starts
        (count, size) unconstrained points. One for each chain is used as it is, and fewer are reused. Of
        more, each is climbed a little and the best are kept. By default, four random ones a chain.
        An optimiser tries them all, and adds random ones up to `Optimise.starts`.
    inverse_metric
        A guess at the posterior's variances or covariance, from which the kernel's scales start.
    checkpoints
        A folder. The run's file there is named after all that decides its draws, so the same call resumes
        or extends it, on any number of cores, and no other call touches it.
    """
    for name, value, least in ("seed", seed, 0), ("chains", chains, 1), ("cores", cores, 1):
        check_whole(name, value, least)
    if target.size == 0:
        raise InputError("The model has no unknown parameters, so there is nothing to fit. Give one a prior.")
    given = _checked(starts, target.size)
    workers = Workers(cores)
    rng = np.random.default_rng([seed, 1])
    if isinstance(settings, Optimise):
        if len(given) < settings.starts:
            given = np.concatenate([given, random_starts(target, settings.starts - len(given), rng)])
        return optimise(target, settings, given, workers, progress)

    checkpoint = checkpoint_file(
        checkpoints, target.identity, settings, seed, chains, warmup, thin, given, inverse_metric
    )
    if checkpoint is not None and checkpoint.exists():
        first = np.zeros((chains, target.size))  # the checkpoint replaces them
    elif 0 < len(given) <= chains:
        first = np.resize(given, (chains, target.size))
    else:
        first = best_starts(
            target, given if len(given) else random_starts(target, 4 * chains, rng), chains, workers
        )
    sampler = _sampler(target, settings, workers, first, inverse_metric)
    return Run(sampler, seed=seed, warmup=warmup, thin=thin, checkpoint=checkpoint, progress=progress)


def _checked(starts: Floats | None, size: int) -> Floats:
    given = np.empty((0, size)) if starts is None else np.atleast_2d(np.array(starts, dtype=float, order="C"))
    if given.shape[1:] != (size,) or not np.isfinite(given).all():
        raise InputError(
            f"The starts, of shape {given.shape}, do not fit. Give rows of {size} finite numbers."
        )
    return given


def _sampler(
    target: Target,
    settings: RandomWalk | Langevin | Tempering,
    workers: Workers,
    starts: Floats,
    inverse_metric: Floats | None,
) -> Sampler:
    if isinstance(settings, Langevin):
        return LangevinChains(target, settings, workers, starts, inverse_metric)
    if isinstance(settings, RandomWalk):
        path = PowerFamily(WholePosterior(target), workers)
        return Chains(path, kernel_for(settings, target.size), np.ones(1), starts, inverse_metric)
    if settings.tempered == "likelihood" and not target.has_parts:
        raise InputError(
            "This program does not keep its likelihood apart from its prior. "
            'Temper the whole of it, with tempered="posterior".'
        )
    if settings.tempered == "posterior":
        target = WholePosterior(target)
    ladder, powers = ladder_for(settings, target.proper_base)
    kernel = kernel_for(settings.kernel, target.size)
    return ParallelTempering(
        Chains(PowerFamily(target, workers), kernel, powers, starts, inverse_metric),
        ladder,
        settings.swaps,
        keep_rungs=settings.keep_rungs,
        evidence=target.proper_base,
    )
