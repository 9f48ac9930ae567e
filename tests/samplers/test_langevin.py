import numpy as np
import pytest
from samplers.known_posteriors import (
    CHAINS,
    assert_correlated,
    assert_normal,
    blow_up,
    correlated,
    gaussian,
    start,
)

from bnode_stan.engines.protocol import StanProgram
from bnode_stan.samplers.settings import Langevin
from bnode_stan.samplers.stan_targets import StanTarget

BIAS = 0.1  # in variance: the 5% in standard deviation that the default step allows


def test_a_step_of_a_hundredth_gives_a_standard_normal():
    settings = Langevin(step_size=0.01, precondition=False)
    starts = np.random.default_rng(0).normal(size=(CHAINS, 1))
    draws = start(
        gaussian([0], [[1]]), settings, seed=0, chains=CHAINS, warmup=0, thin=100, starts=starts
    ).draws(150)
    assert_normal(draws.positions, 0, 1, variance_bias=0.0025)
    assert draws.approximate


def test_preconditioning_keeps_sds_of_one_and_ten():
    run = start(
        gaussian([0, 0], np.diag([1, 100])), Langevin(step_size=0.1), seed=0, chains=CHAINS, warmup=100
    )
    assert_normal(run.draws(200).positions, 0, np.array([1, 10]), variance_bias=0.03)


def test_the_default_step_recovers_a_correlated_gaussian():
    draws = start(correlated(), Langevin(), seed=0, chains=CHAINS, warmup=200).draws(200)
    assert_correlated(draws.positions, BIAS)
    assert draws.problems == ()


def test_the_default_step_allows_for_the_noise_of_minibatches():
    code = """
    data { int N; vector[N] y; real scale; }
    parameters { real x; }
    model { target += std_normal_lpdf(x) + scale * normal_lpdf(y | x, 1); }"""
    y = np.linspace(-1, 3, 8)
    batches = [StanProgram(code, {"N": 2, "y": part, "scale": 4.0}) for part in np.split(y, 4)]
    target = StanTarget(StanProgram(code, {"N": 8, "y": y, "scale": 1.0}), batches)
    noisy, exact = (
        start(target, Langevin(minibatches=used), seed=0, chains=CHAINS, warmup=100, thin=thin).draws(200)
        for used, thin in [(True, 50), (False, 1)]
    )
    assert_normal(noisy.positions, y.sum() / 9, 1 / 3, variance_bias=BIAS)
    assert noisy.statistics["step_size"].mean() < exact.statistics["step_size"].mean() / 4


def test_draws_are_resampled_by_the_steps_of_the_schedule():
    settings = Langevin(step_size=0.035, offset=0.25, decay=0.65, precondition=False)
    draws = start(gaussian([0], [[1]]), settings, seed=0, chains=1, warmup=0, thin=1).draws(500)
    schedule = 0.035 * (0.25 + np.arange(500)) ** -0.65
    copies = np.isclose(draws.statistics["step_size"].T, schedule, rtol=1e-9, atol=0).sum(axis=0)
    assert copies.sum() == 500
    assert abs(copies - 500 * schedule / schedule.sum()).max() <= 1
    assert len(np.unique(draws.positions)) == np.count_nonzero(copies)


def test_a_failed_solve_shortens_the_step():
    run = start(blow_up(), Langevin(step_size=0.05, precondition=False), seed=0, chains=2, warmup=0, thin=1)
    draws = run.draws(300)
    assert draws.failures > 0
    assert draws.positions.max() < 0.5
    assert draws.statistics["step_size"].min() <= 0.025
    assert draws.statistics["step_size"][:, 150:].max() == pytest.approx(0.05)


def test_an_unstable_step_stays_finite_and_is_reported():
    run = start(gaussian([0], [[1e-4]]), Langevin(step_size=0.5, precondition=False), seed=0, warmup=0)
    draws = run.draws(100)
    assert abs(draws.positions).max() < 10
    assert "Lower step_size" in draws.problems[0]
