import numpy as np
import pytest
from samplers.known_posteriors import (
    CHAINS,
    assert_correlated,
    assert_expectation,
    assert_normal,
    blow_up,
    correlated,
    gaussian,
    one_datum,
    start,
)
from scipy.stats import truncnorm

from bnode_stan.samplers.metropolis.chains import Chains
from bnode_stan.samplers.metropolis.kernels import acceptance_probability, kernel_for
from bnode_stan.samplers.metropolis.walkers import PowerFamily
from bnode_stan.samplers.runner import Run
from bnode_stan.samplers.settings import Hamiltonian, RandomWalk
from bnode_stan.samplers.threads import Workers


def run_kernel(target, settings, draws, warmup, chains=CHAINS, inverse_metric=None):
    path, starts = PowerFamily(target, Workers(1)), np.zeros((chains, target.size))
    sampler = Chains(path, kernel_for(settings, target.size), np.ones(1), starts, inverse_metric)
    return Run(sampler, seed=0, warmup=warmup).draws(draws)


def test_a_fixed_random_walk_has_the_variance_that_it_was_given():
    draws = start(one_datum(), RandomWalk(variance=1.5), seed=0, chains=CHAINS, warmup=50).draws(600)
    assert_normal(draws.positions, 1, 0.5**0.5)
    exact_acceptance = 2 / np.pi * np.arctan(2 * (0.5 / 1.5) ** 0.5)
    assert_expectation(draws.statistics["acceptance_rate"], exact_acceptance, at_most=0.01)


@pytest.mark.parametrize(
    ("settings", "draws", "warmup"), [(RandomWalk(), 400, 800), (Hamiltonian(), 200, 200)]
)
def test_a_kernel_learns_a_correlated_gaussian(settings, draws, warmup):
    assert_correlated(run_kernel(correlated(), settings, draws, warmup).positions)


def test_hmc_learns_a_diagonal_metric_in_many_dimensions():
    sds = np.geomspace(0.03, 10, 50)
    draws = run_kernel(gaussian(np.zeros(50), np.diag(sds**2)), Hamiltonian(max_steps=6), 200, 200)
    assert_normal(draws.positions, 0, sds)
    assert draws.statistics["acceptance_rate"].mean() == pytest.approx(0.8, abs=0.05)


def test_hmc_keeps_a_given_step_and_metric():
    sds = np.array([0.001, 100])
    settings = Hamiltonian(step_size=1.2, max_steps=2, adapt_metric=False)
    draws = run_kernel(gaussian([0, 0], np.diag(sds**2)), settings, 200, 20, inverse_metric=sds**2)
    assert_normal(draws.positions, 0, sds)
    assert (draws.statistics["step_size"] == 1.2).all()


@pytest.mark.parametrize("settings", [RandomWalk(), Hamiltonian(max_steps=3)])
def test_failed_solves_are_counted_rejections(settings):
    draws = run_kernel(blow_up(), settings, 150, 60, chains=16)
    assert draws.failures > draws.statistics["failures"].sum() > 0
    assert draws.positions.max() < 0.5
    mean, sd = 8 / 17, 17**-0.5
    assert_expectation(draws.positions, truncnorm.mean(-np.inf, (0.5 - mean) / sd, mean, sd), at_most=0.015)


def test_a_nan_ratio_is_never_accepted():
    assert acceptance_probability(np.array([np.nan, -np.inf, 0.0, np.inf])).tolist() == [0, 0, 1, 1]
