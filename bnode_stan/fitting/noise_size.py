"""Measuring how much process noise a model's states need, where the model leaves that to the default."""

import math
from dataclasses import replace

import numpy as np

from bnode_stan.engines.stanli import InProcess
from bnode_stan.fitting.interrupts import stop_if_interrupted
from bnode_stan.fitting.methods.nuts import NutsSampling
from bnode_stan.fitting.plan import Plan
from bnode_stan.fitting.starts import find_solver_and_starts
from bnode_stan.model.expressions import evaluate, names
from bnode_stan.model.process_noise import NOISE_FACTOR, STATE_NOISE
from bnode_stan.model.system import scale
from bnode_stan.problem.bind import Bound, bind_dataset
from bnode_stan.problem.choose_parameterisation import parameterised
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.samplers.settings import Nuts
from bnode_stan.samplers.threads import Workers

_LEAST = 1 / 3  # of the factor; less noise is slower to sample, and hardly changes a forecast
# Under their own priors the networks are slow to bend, and the pilot would take a sharp field for noise.
_LOOSER = {"gains": 3.0, "spreads": 0.5}
_CHAINS, _WARMUP, _DRAWS, _DEPTH = 2, 80, 50, 5


def with_noise_measured(bound: Bound, cores: int = 1) -> Bound:
    """With the scale `noise_factor()` at its median in a short pilot run, in which it is a parameter.

    Left a parameter, it would mix far slower than all else wherever the system is nearly exact. The pilot has a
    seed of its own, so that every seed and sampler meets the same posterior.
    """
    model, frame, problem, sketch = bound
    noise = problem.system.noise
    if not noise or NOISE_FACTOR.text not in names(*noise.sizes.values()) - set(model.scales):
        return bound
    usual = float(evaluate(STATE_NOISE, problem.scales))
    section = {"size": f"lognormal({math.log(usual)!r}, 1)", "step": noise.step}
    looser = {
        scale(kind, network.name).text: np.multiply(
            problem.scales[scale(kind, network.name).text], factor
        ).tolist()
        for network in problem.system.networks
        for kind, factor in _LOOSER.items()
    }
    freed = model.with_noise(True, process_noise=section, scales=problem.scales | looser)
    pilot, starts = find_solver_and_starts(
        Bound(freed, frame, *bind_dataset(freed, problem.data)),
        _CHAINS,
        np.random.default_rng(0),
        Workers(cores),
    )
    sampling = NutsSampling(
        Nuts(max_depth=_DEPTH), Plan(_CHAINS, _WARMUP, cores=cores), lambda _: stop_if_interrupted()
    )
    drawn = InProcess(fit_program(pilot)).constrain(sampling.begin(pilot, starts).draws(_DRAWS).positions)
    factor = max(np.median(ParameterLayout(pilot).named(drawn)["process_noise"]) / usual, _LEAST)
    scales = problem.scales | {NOISE_FACTOR.text: float(f"{factor:.2g}")}
    return bound._replace(problem=parameterised(replace(problem, scales=scales), sketch))
