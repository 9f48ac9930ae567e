import numpy as np
import pytest
from samplers.known_posteriors import (
    CHAINS,
    LOG_EVIDENCE,
    assert_correlated,
    assert_expectation,
    assert_normal,
    correlated,
    one_datum,
    split_program,
    start,
)
from scipy.stats import norm

from bnode_stan.errors import InputError
from bnode_stan.samplers.metropolis.chains import Chains
from bnode_stan.samplers.metropolis.kernels import kernel_for
from bnode_stan.samplers.metropolis.walkers import Walkers
from bnode_stan.samplers.runner import Run
from bnode_stan.samplers.settings import Hamiltonian, RandomWalk, Tempering
from bnode_stan.samplers.stan_targets import SplitStanTarget
from bnode_stan.samplers.tempering.ladders import Ladder
from bnode_stan.samplers.tempering.report import stepping_stones
from bnode_stan.samplers.tempering.swaps import ParallelTempering

KERNELS = [RandomWalk(), Hamiltonian(max_steps=3)]
SWAPS = ["even-odd", "neighbour", "random"]


def temper(target, draws, warmup, chains=CHAINS, **settings):
    starts = np.full((1, target.size), 1.0)
    run = start(target, Tempering(**settings), seed=0, chains=chains, warmup=warmup, starts=starts)
    return run.draws(draws)


def assert_evidence(report, expected, at_most):
    assert report.log_evidence_error < at_most
    assert report.log_evidence == pytest.approx(expected, abs=4.5 * report.log_evidence_error)


def two_modes():
    """Modes at ±1 with sd 0.02, which the prior weighs e to 1."""
    likelihood = "log_likelihood += normal_lpdf(1 | abs(x), 0.02);"
    return SplitStanTarget(split_program("real x", "normal_lpdf(x | 0.5, 1)", likelihood))


@pytest.mark.parametrize("swaps", SWAPS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_rung_has_its_own_gaussian_and_together_they_give_the_evidence(kernel, swaps):
    report = temper(
        one_datum(), 250, 60, kernel=kernel, swaps=swaps, powers=[1, 0.25, 0], keep_rungs=True
    ).tempering
    assert_normal(report.rung_positions[..., 0], [1, 0.4, 0], np.sqrt([0.5, 0.8, 1]))
    assert_evidence(report, LOG_EVIDENCE, at_most=0.03)


@pytest.mark.parametrize("kernel", KERNELS)
def test_tempering_the_whole_posterior_widens_it_in_place(kernel):
    powers = np.array([1, 0.25, 0.05])
    draws = temper(one_datum(), 250, 60, kernel=kernel, powers=powers, tempered="posterior", keep_rungs=True)
    assert_normal(draws.tempering.rung_positions[..., 0], 1, np.sqrt(0.5 / powers))
    assert draws.tempering.log_evidence is None


@pytest.mark.parametrize(
    ("kernel", "swaps", "ladder"),
    [
        (KERNELS[0], "random", "barrier"),
        (KERNELS[0], "neighbour", "adaptive"),
        (KERNELS[1], "even-odd", "barrier"),
    ],
)
def test_a_program_without_parts_is_tempered_whole(kernel, swaps, ladder):
    draws = temper(
        correlated(), 200, 400, kernel=kernel, swaps=swaps, ladder=ladder, rungs=3, hottest_power=0.1
    )
    assert_correlated(draws.positions)


@pytest.mark.parametrize("ladder", ["barrier", "adaptive"])
def test_a_tuned_ladder_gives_unequal_modes_their_weights(ladder):
    draws = temper(two_modes(), 1400, 300, ladder=ladder)
    sides = norm.pdf([1, -1], 0.5, np.hypot(1, 0.02))
    assert_expectation(draws.positions > 0, sides[0] / sides.sum(), at_most=0.015)
    assert_evidence(draws.tempering, np.log(sides.sum()), at_most=0.05)
    assert draws.problems == ()


def test_the_barrier_ladder_evens_the_swap_rates_on_about_twice_the_barrier_in_rungs():
    # For sds from 1 down to s, the barrier is (2/π) log(1/s).
    likelihood = "log_likelihood += normal_lpdf(0 | x, 1e-4);"
    target = SplitStanTarget(split_program("real x", "std_normal_lpdf(x)", likelihood))
    report = temper(target, 200, 600, chains=8).tempering
    barrier = 2 / np.pi * np.log(1e4)
    assert report.barrier == pytest.approx(barrier, rel=0.15)
    assert len(report.swap_rates) == pytest.approx(2 * barrier, abs=2)
    assert np.ptp(report.swap_rates) < 0.25


def test_the_adaptive_ladder_reaches_its_swap_rate():
    options = {"ladder": "adaptive", "rungs": 4, "swap_target": 0.4, "tempered": "posterior"}
    report = temper(one_datum(), 300, 400, chains=16, **options).tempering
    assert report.swap_rates == pytest.approx([0.4] * 3, abs=0.06)


def test_a_cold_adaptive_ladder_grows_until_it_reaches_the_prior():
    report = temper(one_datum(temperature=1e-14), 100, 1000, chains=4, ladder="adaptive").tempering
    assert len(report.levels) > 10
    assert report.swap_rates.min() > 0.1


def test_round_trips_take_two_sweeps_a_rung_when_every_swap_succeeds():
    flat = SplitStanTarget(split_program("real x", "std_normal_lpdf(x)", "log_likelihood += -1;"))
    report = temper(flat, 108, 0, chains=1, powers=[1, 0.5, 0.2, 0]).tempering
    assert report.barrier == pytest.approx(0)
    assert report.round_trips[0, 8:].sum() == 50  # four states, each once in eight sweeps
    assert report.round_trips[0, :6].sum() == 0


def test_no_round_trip_means_not_converged_and_no_evidence():
    draws = temper(one_datum(temperature=1e-12), 50, 200, chains=2, powers=[1, 0])
    assert "2 of 2 chains made no round trip" in draws.problems[0]
    assert draws.tempering.log_evidence is None


@pytest.mark.parametrize("kernel", KERNELS)
def test_where_the_likelihood_fails_adds_nothing_to_the_evidence(kernel):
    target = SplitStanTarget(split_program("real x", "std_normal_lpdf(x)", 'if (x < 0) reject("negative");'))
    draws = temper(target, 300, 60, kernel=kernel, powers=[1, 0])
    assert draws.positions.min() >= 0
    assert draws.failures > 0
    assert_evidence(draws.tempering, np.log(0.5), at_most=0.03)


def test_the_error_of_the_evidence_allows_for_autocorrelation():
    rng, powers = np.random.default_rng(0), np.array([1, 0.25, 0])
    x = rng.normal(2 * powers / (1 + powers), (1 + powers) ** -0.5, size=(200, 4, 80, 3)).repeat(5, axis=2)
    estimates, errors = np.transpose([stepping_stones(powers, norm.logpdf(2, run)) for run in x])
    assert np.std((estimates - LOG_EVIDENCE) / errors) == pytest.approx(1, abs=4.5 / np.sqrt(2 * 200))


class ShiftedNormals:
    """N(level, 1): a path that is not the powers of anything."""

    def evaluate(self, levels, positions, where, gradients):
        points = Walkers.at(positions, gradients)
        self.adopt(levels, points, where)
        return points

    def adopt(self, levels, points, where):
        points.log_density[where] = norm.logpdf(points.positions[..., 0], levels[:, None])[where]


def test_the_loop_takes_any_path_of_densities():
    levels = np.array([0.0, 1.0, 2.5])
    chains = Chains(ShiftedNormals(), kernel_for(None, 1), levels, np.zeros((CHAINS, 1)))
    draws = Run(ParallelTempering(chains, Ladder(), keep_rungs=True), seed=0, warmup=60).draws(300)
    assert_normal(draws.tempering.rung_positions[..., 0], levels, 1)
    assert draws.problems == ()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"tempered": "likelihood"}, "Temper the whole"), ({"powers": [1, 0]}, "End the ladder above 0")],
)
def test_a_program_without_parts_has_no_prior_to_reach(settings, message):
    with pytest.raises(InputError, match=message):
        temper(correlated(), 1, 0, **settings)
