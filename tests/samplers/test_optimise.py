import math

import numpy as np
import pytest
from samplers.known_posteriors import blow_up, one_datum, split_program, start

from bnode_stan.engines.protocol import StanProgram
from bnode_stan.errors import InputError
from bnode_stan.samplers.optimise import climb, optimise
from bnode_stan.samplers.settings import Optimise, RandomWalk
from bnode_stan.samplers.stan_targets import SplitStanTarget, StanTarget
from bnode_stan.samplers.threads import Workers

TWO_PEAKS = "log_mix(0.9, normal_lpdf(x | 1, 0.1), normal_lpdf(x | -1, 0.1))"


def whole(parameters, density):
    return StanTarget(StanProgram(f"parameters {{ {parameters}; }} model {{ target += {density}; }}", {}))


def best(target, objective="map", **options):
    draws = start(target, Optimise(objective, **options), seed=0).draws(1)
    assert draws.problems == ()
    return draws.positions.item()


def test_map_leaves_the_jacobian_out():
    mode = math.exp(best(whole("real<lower=0> x", "lognormal_lpdf(x | 0, 1)")))
    assert mode == pytest.approx(math.exp(-1), rel=1e-4)


def test_mle_leaves_the_prior_and_the_jacobian_out():
    program = split_program(
        "real<lower=0> x", "std_normal_lpdf(x)", "log_likelihood += normal_lpdf(2 | x, 1);"
    )
    assert math.exp(best(SplitStanTarget(program), "mle")) == pytest.approx(2, rel=1e-4)


def test_map_follows_the_temperature():
    assert best(one_datum(temperature=0.25)) == pytest.approx(1.6, rel=1e-4)


def test_further_starts_find_the_higher_peak():
    target, lower = whole("real x", TWO_PEAKS), np.array([[-1.01]])
    found = [
        start(target, Optimise(starts=n), seed=0, starts=lower).draws(1).positions.item() for n in (1, 8)
    ]
    assert found == pytest.approx([-1, 1], abs=1e-3)


def test_the_search_backs_away_from_failed_solves():
    draws = start(blow_up(), Optimise(starts=1), seed=0, starts=np.array([[-0.1]])).draws(1)
    assert draws.failures > 0
    assert draws.problems == ()
    assert draws.positions.item() == pytest.approx(8 / 17, abs=1e-3)


@pytest.mark.parametrize(
    ("target", "iterations"),
    [
        (("vector[2] x", "-square(1 - x[1]) - 100 * square(x[2] - square(x[1]))"), 2),
        (("real x", "x < 3 ? x : negative_infinity()"), 2000),
    ],
)
def test_stopping_short_of_a_maximum_is_a_problem(target, iterations):
    draws = start(whole(*target), Optimise(starts=3, iterations=iterations), seed=0).draws(1)
    assert "None of the 3 starts" in draws.problems[0]


def test_chains_start_from_the_best_of_spare_starts():
    starts = np.array([[-1.2], [1.3], [-0.9], [0.8]])
    run = start(whole("real x", TWO_PEAKS), RandomWalk(1e-8), seed=0, chains=2, warmup=0, starts=starts)
    assert run.draws(1).positions.ravel() == pytest.approx([1, 1], abs=0.02)


def test_mle_needs_parts():
    with pytest.raises(InputError, match="Use map"):
        best(whole("real x", "-square(x)"), "mle")


def test_a_model_defined_nowhere_is_refused():
    with pytest.raises(InputError, match="random starts"):
        best(whole("real x", "log(-1 - square(x))"), starts=1)


def test_hops_find_a_peak_that_no_start_leads_to():
    # Each coordinate has a high and a low peak, and each start has at most two at the high one.
    target = whole("vector[4] x", " + ".join(TWO_PEAKS.replace("(x", f"(x[{i}]") for i in range(1, 5)))
    starts = 2.0 * np.vstack([np.zeros(4), np.eye(4), [1, 1, 0, 0]]) - 1
    found = start(target, Optimise(starts=6), seed=0, starts=starts).draws(1)
    assert found.positions.ravel() == pytest.approx(np.ones(4), abs=1e-3)


def test_the_work_of_a_start_is_bounded_and_its_best_point_kept():
    heights = []

    def misleading(x):
        heights.append(-1 / (len(heights) // 15 + 1))
        return heights[-1], np.ones(2)

    end = climb(misleading, Optimise(iterations=30, tolerance=1e-9), np.zeros(2))
    assert end.evaluations < 350
    assert end.value == max(heights)
    assert not end.converged


def test_a_maximum_on_a_bound_is_reached_from_a_wild_start():
    density = "normal_lpdf({7.0, 8.0} | x, 10^s)"
    target = whole("real<lower=-5, upper=5> x; real<lower=-5, upper=5> s", density)
    target.boxed = np.ones(2, dtype=bool)
    end = optimise(target, Optimise(), np.array([[-2.0, -4.0]]), Workers(1)).ends[0]
    assert end.value == pytest.approx(-np.log(2 * np.pi * 6.5) - 1, abs=1e-3)
    assert end.evaluations < 100
